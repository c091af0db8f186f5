"""The ops that run at the speed of memory: softmax, layer_norm, sum, transpose, copy and axpy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from gogpu._memory import copy
from gogpu._ops import variants
from gogpu._ops.axpy import axpy
from gogpu._ops.layer_norm import layer_norm
from gogpu._ops.softmax import softmax
from gogpu._ops.sum import sum as add_up
from gogpu._ops.transpose import transpose
from gogpu._workloads.context import Context
from gogpu._workloads.timing import OURS, time_work
from gogpu._workloads.workload import Goal, Times, Workload, require_right

_COPY, _TORCH = "copy", "torch"
_ROWS, _SQUARE, _GIB = (32768, 4096), (16384, 16384), (2**28,)
_HALF_ROUNDING = 6e-4  # a little over half of float16's step


class Problem(NamedTuple):
    ours: Callable[..., Any]
    theirs: Callable[[], Any]
    expected: Any
    bytes: int
    rtol: float = 0
    atol: float = 0


def _softmax(context: Context, x: Any, axis: int = -1) -> Problem:
    ours, theirs = partial(softmax, x, axis), partial(x.softmax, axis)
    return Problem(ours, theirs, x.float().softmax(axis), 2 * x.nbytes, _HALF_ROUNDING, 2**-24)


def _layer_norm(context: Context, x: Any) -> Problem:
    weight, bias = (context.random(x.shape[-1], seed=seed).to(x.dtype) for seed in (1, 2))
    norm = context.torch().nn.functional.layer_norm
    expected = norm(x.float(), x.shape[-1:], weight.float(), bias.float())
    ours, theirs = partial(layer_norm, x, weight, bias), partial(norm, x, x.shape[-1:], weight, bias)
    return Problem(ours, theirs, expected, 2 * x.nbytes, _HALF_ROUNDING, 1e-5)


def _sum(context: Context, x: Any, axis: int | None = None) -> Problem:
    expected = x.sum(axis, dtype=context.torch().float64)
    rtol = _HALF_ROUNDING if x.itemsize == 2 else 1e-6
    return Problem(partial(add_up, x, axis), partial(x.sum, axis), expected, x.nbytes, rtol)


def _transpose(context: Context, x: Any) -> Problem:
    return Problem(partial(transpose, x), x.T.contiguous, x.T, 2 * x.nbytes)


def _copy(context: Context, x: Any) -> Problem:
    return Problem(partial(copy, x), x.clone, x, 2 * x.nbytes)


def _axpy(context: Context, x: Any) -> Problem:
    y = context.random(*x.shape, seed=1)
    theirs = partial(y.add, x, alpha=0.5)
    return Problem(partial(axpy, 0.5, x, y), theirs, theirs(), 3 * x.nbytes)


class Job(NamedTuple):
    problem: Callable[[Context, Any], Problem]
    shape: tuple[int, ...]
    dtype: str
    peer: str

    def run(self, variant: str | None, context: Context) -> Times:
        shape = [min(n, 96 + n % 8) for n in self.shape] if context.quick else self.shape
        x = context.random(*shape).to(getattr(context.torch(), self.dtype))
        problem = self.problem(context, x)
        ours = partial(problem.ours, variant=variant)
        # Recycled memory could hold an earlier workload's right answer, and hide elements left unwritten.
        result = ours(out=x.new_full(problem.expected.shape, math.nan))
        require_right(result, problem.expected, rtol=problem.rtol, atol=problem.atol)
        sides = {OURS: ours, self.peer: x.clone if self.peer == _COPY else problem.theirs}
        if variant is None:
            sides[_TORCH] = problem.theirs
        return time_work(context, sides, self.peer, problem.bytes)


_LIKE_TORCH = Goal("speed", 0.97), Goal("speed", 1.03)
_TARGETS = {
    "softmax": (Job(_softmax, _ROWS, "float16", _COPY), Goal("time", 1.1), Goal("time", 1.02)),
    "layer_norm": (Job(_layer_norm, _ROWS, "float16", _COPY), Goal("time", 1.1), Goal("time", 1.02)),
    "transpose": (Job(_transpose, _SQUARE, "float32", _COPY), Goal("time", 1.1), Goal("time", 1.03)),
    "copy": (Job(_copy, _GIB, "float32", _TORCH), *_LIKE_TORCH),
    "sum": (Job(_sum, _GIB, "float32", _TORCH), *_LIKE_TORCH),
    "axpy": (Job(_axpy, _GIB, "float32", _TORCH), *_LIKE_TORCH),
}
_OTHERS = {
    "softmax.narrow": Job(_softmax, (2**22, 32), "float16", _COPY),
    "softmax.odd": Job(_softmax, (2048, 50257), "float16", _COPY),
    "softmax.wide": Job(_softmax, (128, 1_000_000), "float16", _COPY),
    "softmax.axis0": Job(partial(_softmax, axis=0), _ROWS, "float16", _COPY),
    "layer_norm.narrow": Job(_layer_norm, (2**17, 768), "float16", _COPY),
    "layer_norm.odd": Job(_layer_norm, (32768, 4099), "float16", _COPY),
    "transpose.odd": Job(_transpose, (16383, 16385), "float32", _COPY),
    "sum.axis0": Job(partial(_sum, axis=0), _ROWS, "float16", _TORCH),
    "sum.axis1": Job(partial(_sum, axis=1), _ROWS, "float16", _TORCH),
}


def _size(job: Job) -> str:
    return "1 GiB of float32" if job.shape == _GIB else f"{'×'.join(map(str, job.shape))} {job.dtype}"


def workloads() -> Iterator[Workload]:
    def name(op: str, job: Job) -> str:
        return f"{op}.{job.dtype}.{'1GiB' if job.shape == _GIB else 'x'.join(map(str, job.shape))}"

    for op, (job, must, aim) in _TARGETS.items():
        yield Workload(name(op, job), "Memory-bound ops", job.peer, partial(job.run, None), must, aim)
    for op, job in _OTHERS.items():
        yield Workload(name(op, job), "Memory-bound ops on other shapes", job.peer, partial(job.run, None))
    for op, (job, _, _) in _TARGETS.items():
        for variant in variants(op):
            group = f"The {op} ladder, {_size(job)}"
            yield Workload(f"{op}.ladder.{variant}", group, job.peer, partial(job.run, variant))
