"""What gogpu.distributed exports."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gogpu._encoder.arguments import as_texts
from gogpu._encoder.encoder import Encoder, Role
from gogpu._errors import Error


@contextlib.contextmanager
def process_group() -> Iterator[str]:
    """Joins the processes that torchrun started, and gives this one's device, such as "cuda:1".

    It uses NCCL if each process has a GPU of its own, and gloo if they share GPUs or have none. Without torchrun, or in
    a group that exists already, it only chooses the device.
    """
    gpus = 0 if os.environ.get("GOGPU_DEVICE") == "cpu" else torch.cuda.device_count()
    device = "cpu"
    if gpus:
        device = f"cuda:{int(os.environ.get('LOCAL_RANK', torch.cuda.current_device())) % gpus}"
        torch.cuda.set_device(device)
    if "RANK" not in os.environ or dist.is_initialized():
        yield device
        return
    if gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)):  # NCCL refuses two ranks on one GPU
        dist.init_process_group("nccl", device_id=torch.device(device))
    else:
        dist.init_process_group("gloo")
    yield device
    # After an exception this could wait for ranks that are in a collective. torchrun ends them once this process ends.
    dist.destroy_process_group()


def _fingerprint(texts: list[str]) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for first in range(0, len(texts), 4096):
        digest.update("\0".join(texts[first : first + 4096]).encode() + b"\0")
    return f"{len(texts):,} texts with the checksum {digest.hexdigest()}"


def encode(
    encoder: Encoder, texts: Iterable[str], *, role: Role = None, prompt: str | None = None, group: Any = None
) -> Tensor:
    """`encoder.encode(texts)`, with each rank of the group doing a share. Every rank passes all the texts.

    Every rank gets all the rows, as a float32 tensor on its encoder's device. If one rank fails, or has other texts,
    they all raise. Without a process group, this process does all the work.
    """
    op, joined = "distributed.encode", dist.is_available() and dist.is_initialized()
    rank, ranks = (dist.get_rank(group), dist.get_world_size(group)) if joined else (0, 1)
    failure, work = None, ""
    try:
        clean = as_texts(op, texts)
        # Dealt out in turn, sorted texts still give equal shares.
        share = clean[rank::ranks]
        own = torch.zeros(-(-len(clean) // ranks), encoder.dim, dtype=torch.float32, device=encoder.devices[0])
        encoder.encode(share, role=role, prompt=prompt, out=own[: len(share)], progress=None if rank == 0 else False)
        work = f"{_fingerprint(clean)}, as {encoder.dim} values"
    except Exception as error:  # the others would wait for this rank until the group's timeout
        failure = error
    outcomes: list[Any] = [(failure and f"{type(failure).__name__}: {failure}", work)] * ranks
    if joined:
        dist.all_gather_object(outcomes, outcomes[0], group)
    if failure:
        raise failure
    for other, (problem, _) in enumerate(outcomes):
        if problem:
            raise Error(f"{op}: rank {other} failed with {problem}")
    for other, (_, theirs) in enumerate(outcomes):
        if theirs != outcomes[0][1]:
            got = f"0 has {outcomes[0][1]}, and {other} has {theirs}"
            raise ValueError(f"{op}: expected the same work on every rank, but {got}")
    if not joined:
        return own
    sent = own.cuda() if dist.get_backend(group) == "nccl" and not own.is_cuda else own
    whole = sent.new_empty(ranks, *own.shape)
    dist.all_gather(list(whole.unbind()), sent, group)
    return whole.transpose(0, 1).flatten(0, 1)[: len(clean)].to(own.device)
