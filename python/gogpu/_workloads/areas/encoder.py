"""The sentence encoder, against transformers, on models with seeded weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gogpu import _peers
from gogpu._encoder.encoder import Encoder
from gogpu._workloads.context import Context
from gogpu._workloads.models import SHAPES, texts, write_model
from gogpu._workloads.timing import OURS, time_calls, time_work
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult

_PEER = "transformers float16"


def _model(context: Context, shape: str) -> tuple[str, Callable[..., Any]]:
    """A model's folder, and transformers' way from token ids to its vectors."""
    torch, transformers = context.torch(), _peers.load("transformers")

    def load() -> tuple[TemporaryDirectory[str], Any]:
        folder = TemporaryDirectory(prefix="gogpu-model-")
        write_model(folder.name, shape)
        transformers.logging.disable_progress_bar()
        model = transformers.BertModel.from_pretrained(folder.name, attn_implementation="sdpa")
        model.pooler = None
        return folder, model.to(context.device, torch.float16)

    folder, model = context.shared(f"encoder.{shape}", load)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def peer(ids: Any, mask: Any = None) -> Any:
        states = model(ids, attention_mask=mask).last_hidden_state
        total = (states if mask is None else states * mask[..., None]).sum(1, dtype=torch.float32)
        return torch.nn.functional.normalize(total)

    return folder.name, peer


def _require_alike(actual: Any, expected: Any, cosine: float) -> None:
    """The rows have unit length, so their distance also catches a wrong scale."""
    least = 1 - float((actual - expected).square().sum(1).max()) / 2
    if not least >= cosine:
        raise WrongResult(f"a vector's cosine with that of transformers is {least:.5f}, which is under {cosine}")


def _batch(dtype: Any, ragged: bool, context: Context) -> Times:
    torch = context.torch()
    if dtype == "fp8" and context.device != "cpu" and torch.cuda.get_device_capability() < (8, 9):
        raise _peers.Unavailable("this GPU has no fp8")
    shape, count = ("tiny", 5) if context.quick else ("base", 256)
    folder, peer = _model(context, shape)
    hidden, _, layers, wide, vocabulary, _ = SHAPES[shape]
    random = np.random.default_rng(0)
    ids, lengths = random.integers(vocabulary, size=(count, 64), dtype=np.int32), np.full(count, 64)
    given: Any = ids
    mask = None  # which lets transformers use its fastest attention
    if ragged:
        lengths = random.integers(8, 65, count)
        given = [row[:length] for row, length in zip(ids, lengths, strict=True)]
        mask = torch.as_tensor(np.arange(64) < lengths[:, None], device=context.device)
    theirs = partial(peer, torch.as_tensor(ids, device=context.device), mask)
    out = torch.full((count, hidden), float("nan"), device=context.device)
    with Encoder(folder, dtype=dtype, devices=context.device) as encoder:
        ours = partial(encoder.encode_tokens, given, out=out)
        _require_alike(ours(), theirs(), 0.99 if dtype == "fp8" else 0.999)
        times = time_work(context, {OURS: ours, _PEER: theirs}, _PEER)
    return times.with_flops(int(4 * layers * hidden * (lengths * (2 * hidden + wide + lengths)).sum()))


def _queries(count: int, context: Context) -> Times:
    torch = context.torch()
    folder, peer = _model(context, "tiny" if context.quick else "minilm")
    tokenizer = _peers.load("tokenizers").Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.enable_padding()
    queries = texts(folder, min(count, 3) if context.quick else count)

    def theirs() -> Any:
        ids = torch.tensor([each.ids for each in tokenizer.encode_batch(queries)], device=context.device)
        return peer(ids, ids != 0 if count > 1 else None).cpu()

    with Encoder(folder, devices=context.device) as encoder:
        ours = partial(encoder.encode, queries)
        _require_alike(torch.from_numpy(ours()), theirs(), 0.999)
        method = "median wall time, from strings to vectors on the host"
        return time_calls(context, {OURS: ours, _PEER: theirs}, _PEER, 1 if context.quick else 5, method)


def workloads() -> Iterator[Workload]:
    group = "BERT-base with seeded weights, 256 texts of 64 tokens, or of 8 to 64 if ragged"
    for dtype, must, aim in [
        ("float16", Goal("speed", 1.45), Goal("speed", 1.75)),
        ("bfloat16", Goal("speed", 1.45), Goal("speed", 1.75)),
        ("fp8", Goal("ms", 5), Goal("speed", 2.4)),
    ]:
        yield Workload(f"encoder.base.{dtype}", group, _PEER, partial(_batch, dtype, False), must, aim)
    yield Workload("encoder.base.float16.ragged", group, _PEER, partial(_batch, "float16", True), Goal("speed", 1.45))
    group = "Short queries, through a seeded model of all-MiniLM-L6-v2's shape"
    for count in (1, 32, 512):
        yield Workload(f"encoder.minilm.{count}", group, _PEER, partial(_queries, count), Goal("speed", 1.45))
