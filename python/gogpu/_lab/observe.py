"""Runs a callable once to learn where it works and how much it must move."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from gogpu import _dtypes
from gogpu._lab.arrays import arrays_in, distinct, repeated_axes, view_of
from gogpu._lab.case import Bound
from gogpu._lab.modules import weights_of
from gogpu._native import core
from gogpu._placement import torch_stream
from gogpu._view import HOST, View


@dataclass
class Observation:
    returned: Any
    device: int  # where its work is known to be
    gpu: int  # the GPU that it may be using, or HOST
    host_arrays: bool  # it takes arrays, and they and its results are all on the host
    flops: float | None  # known when all of its gogpu work is built-in ops
    bytes: float | None  # one pass over its arguments and results
    precision: str  # of its arithmetic, as far as its arrays tell
    guarded: bool  # it launched a Kernel between guard bands
    breaches: list[str]  # of those
    tally: Any  # the handle of its launches


def _gpu_in_use() -> int:
    """The GPU that a closure may be reaching through torch or CuPy."""
    if torch_stream(0) is not None:
        return int(sys.modules["torch"].cuda.current_device())
    if "cupy" in sys.modules and (index := core.device_index("")) != HOST:
        return index
    return HOST


def _precision(views: list[View]) -> str:
    """That of the largest floating array. TF32 and int8 are never assumed."""
    floating = [view for view in views if _dtypes.is_float(view.dtype)]
    name = max(floating, key=lambda view: view.size).dtype.name if floating else "float32"
    return "fp8" if name.startswith("float8") else name


def observe(bound: Bound, guard: int = 0) -> Observation:
    """`guard` is dispatch.Tally's."""
    tally = core.open_tally(guard)
    try:
        returned = bound.fn(*bound.args)
    finally:
        record = core.close_tally(tally)
    works = record["works"]
    arrays = {id(x): x for x in arrays_in((bound.args, returned, weights_of(bound.fn))) if _is_dense(x)}
    views = [view_of(distinct(x, repeated_axes(x))) for x in arrays.values()]
    home = max((view.device for view in views), default=HOST)
    device = max([home, *(work["device"] for work in works)])
    counted = bool(works) and all(work["bytes"] for work in works)
    passed = sum(view.nbytes for view in {(view.ptr, view.nbytes): view for view in views}.values())
    if len(bound.targets) == len(arrays):
        passed *= 2  # with nothing else to read, it reads what it writes
    return Observation(
        returned,
        device,
        gpu=device if device != HOST else _gpu_in_use(),
        host_arrays=bool(arrays_in(bound.args)) and home == HOST,
        flops=sum(work["flops"] for work in works) or None if counted else None,
        bytes=passed if arrays_in(bound.args) else sum(work["bytes"] for work in works) or None,
        precision=max(works, key=lambda work: work["flops"])["precision"] if counted else _precision(views),
        guarded=record["guarded"] > 0,
        breaches=record["breaches"],
        tally=tally,
    )


def _is_dense(x: Any) -> bool:
    return not getattr(x, "is_sparse", False) and not getattr(x, "is_sparse_csr", False)
