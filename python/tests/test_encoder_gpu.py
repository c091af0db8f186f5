"""The encoder's kernels, on both of their paths, against float64."""

import contextlib
import json
import os
import shutil
import threading
from unittest import mock

import numpy as np
import pytest
from scipy.special import ndtr, softmax
from support import assert_same, sanitizer_test
from text_models import assert_alike, tiny_model

import gogpu

pytestmark = pytest.mark.gpu

COSINES = {"float32": 1 - 1e-9, "float16": 0.99999, "bfloat16": 0.9999, "fp8": 0.997}
NARROW = {"hidden": 128, "heads": 4, "intermediate": 192, "max_tokens": 300}
WIDE = {"hidden": 768, "heads": 12, "intermediate": 1024, "max_tokens": 300}
# Neighbours that fill 128 rows, so that on Hopper attention runs inside the product before it.
FUSED = [1, 127, 128, 63, 65, 17, 47, 64, 30, 97]
UNFUSED = [300, 1, 129, 16, 2, 77]


def reference(folder, texts):
    weights = pytest.importorskip("safetensors.numpy").load_file(folder / "model.safetensors")
    weights = {name: values.astype(np.float64) for name, values in weights.items()}
    config = json.loads((folder / "config.json").read_text())

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def encode(ids):
        places = {"word": ids, "position": np.arange(len(ids)), "token_type": 0}
        x = norm(sum(weights[f"embeddings.{kind}_embeddings.weight"][at] for kind, at in places.items()), "embeddings")
        for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"])):
            q, k, v = (
                linear(x, f"{layer}.attention.self.{part}")
                .reshape(len(x), config["num_attention_heads"], -1)
                .swapaxes(0, 1)
                for part in ("query", "key", "value")
            )
            attended = (softmax(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2]), axis=2) @ v).swapaxes(0, 1).reshape(x.shape)
            x = norm(x + linear(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
            z = linear(x, f"{layer}.intermediate.dense")
            x = norm(x + linear(z * ndtr(z), f"{layer}.output.dense"), f"{layer}.output")
        return x.sum(0) / np.linalg.norm(x.sum(0))

    return np.array([encode(ids) for ids in texts])


def draw(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(1000, size=length) for length in lengths]


def has_fp8():
    return gogpu.devices()[0].compute_capability >= (8, 9)


def open_encoder(folder, dtype="float16", portable=False):
    if dtype == "fp8" and not has_fp8():
        with pytest.raises(ValueError, match=r"fp8 needs a GPU of compute capability 8\.9"):
            gogpu.Encoder(folder, dtype=dtype, devices="cuda")
        pytest.skip("needs fp8")
    with mock.patch.dict(os.environ, _GOGPU_PORTABLE_ENCODER=str(int(portable))):
        return gogpu.Encoder(folder, dtype=dtype, devices="cuda")


def encode(encoder, texts):
    return encoder.encode_tokens(
        texts, out=gogpu.asarray(np.full((len(texts), encoder.dim), np.nan, np.float32), "cuda")
    ).numpy()


@pytest.mark.parametrize(
    ("dtype", "portable", "sizes"),
    [
        *((dtype, False, NARROW) for dtype in ("float16", "bfloat16", "fp8")),
        *((dtype, True, NARROW) for dtype in ("float16", "float32", "fp8")),
        ("float16", False, {"hidden": 21, "heads": 3, "intermediate": 397, "max_tokens": 300}),
    ],
)
def test_odd_lengths(dtype, portable, sizes):
    folder = tiny_model(**sizes)
    encoder = open_encoder(folder, dtype, portable)
    for lengths in (FUSED, UNFUSED, [3], [5], [1]):  # the last three share a graph
        texts = draw(lengths)
        assert_alike(encode(encoder, texts), reference(folder, texts), COSINES[dtype])


@pytest.mark.parametrize("dtype", ["float16", "fp8"])
def test_a_full_batch_gives_each_text_its_own_vector(dtype):
    folder = tiny_model(**WIDE)
    encoder, texts = open_encoder(folder, dtype), draw(FUSED * 25)
    rows = encode(encoder, texts)
    assert_alike(rows[::23], reference(folder, texts[::23]), COSINES[dtype])
    # One long text takes attention out of the product, and moves the others to new rows.
    beside_a_long_one = encode(encoder, draw([131]) + texts)[1:]
    alone = np.concatenate([encode(encoder, [ids]) for ids in texts[:10]])
    for other in (beside_a_long_one, alone):
        if gogpu.devices()[0].compute_capability == (9, 0):
            assert_same(other, rows[: len(other)])
        else:
            assert_alike(other, rows[: len(other)], COSINES[dtype])


@pytest.mark.parametrize(
    ("dtype", "hidden", "heads", "intermediate"),
    [("float16", 312, 12, 1200), ("float16", 384, 12, 1536), ("float16", 1024, 16, 1024), ("fp8", 192, 4, 320)],
)
def test_other_widths_in_batches_of_every_size(dtype, hidden, heads, intermediate):
    folder = tiny_model(hidden=hidden, heads=heads, intermediate=intermediate, max_tokens=512)
    encoder = open_encoder(folder, dtype)
    # The third leaves a cluster of blocks with one group, and the last two spill into a second batch.
    for lengths in ([512], [512, 511, 3] * 4, [128] * 33, [1] * 4097, [97, 31] * 133):
        texts = draw(lengths)
        some = [0, len(texts) // 2, -1]
        rows = encode(encoder, texts)
        assert np.isfinite(rows).all()
        assert_alike(rows[some], reference(folder, [texts[i] for i in some]), COSINES[dtype])


@pytest.mark.parametrize("portable", [False, True])
def test_an_overflow_spoils_no_later_batch(portable, tmp_path):
    files = pytest.importorskip("safetensors.numpy")
    folder = shutil.copytree(tiny_model(**NARROW), tmp_path / "model")
    weights = files.load_file(folder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][0] *= 1e7
    files.save_file(weights, folder / "model.safetensors")
    encoder = open_encoder(folder, portable=portable)
    for lengths in ([60, 45], [131, 2]):
        with pytest.raises(ValueError, match="overflows float16"):
            encoder.encode_tokens(np.zeros((8, 64), np.int32))
        texts = [np.maximum(ids, 1) for ids in draw(lengths)]
        assert_alike(encoder.encode_tokens(texts), reference(folder, texts), COSINES["float16"])


def test_graphs_are_made_beside_a_thread_that_synchronises():
    encoder, stop, failures = open_encoder(tiny_model(**NARROW)), threading.Event(), []

    def synchronize():
        try:
            while not stop.is_set():
                gogpu.synchronize()
        except gogpu.Error as error:
            failures.append(error)

    thread, texts = threading.Thread(target=synchronize), draw([9] * 70)
    with contextlib.ExitStack() as stack:
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        parts = [encoder.encode_tokens(texts[:count]) for count in range(1, 71, 3)]
    assert not failures
    for part in parts:
        assert_alike(part, parts[-1][: len(part)], COSINES["float16"])


def test_closing_frees_the_workspace():
    before = gogpu.memory_stats("cuda").in_use
    with open_encoder(tiny_model(**NARROW), portable=True) as encoder:
        encoder.encode_tokens(draw(UNFUSED))
        assert gogpu.memory_stats("cuda").in_use > before
    assert gogpu.memory_stats("cuda").in_use <= before


def test_a_model_that_is_too_wide():
    with pytest.raises(ValueError, match=r"heads of at most 128, got 256 in heads of 256: use device"):
        open_encoder(tiny_model(hidden=256, heads=1))


def launch_every_kernel():
    for dtype, portable in [("float16", False), ("float16", True)] + [("fp8", False)] * has_fp8():
        encoder = open_encoder(tiny_model(**NARROW), dtype, portable)
        for lengths in ([63, 65, 111], [130, 1, 7]):
            encoder.encode_tokens(draw(lengths))


test_sanitizer = sanitizer_test(launch_every_kernel)
