"""What a call costs the host."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gogpu import _peers
from gogpu._kernel import Kernel
from gogpu._ops.conv2d import conv2d
from gogpu._ops.layer_norm import layer_norm
from gogpu._ops.matmul import matmul
from gogpu._workloads.context import Context
from gogpu._workloads.timing import OURS, Sides, time_calls
from gogpu._workloads.workload import Goal, Times, Workload, require_right

Call = Callable[[], Any]

_PEER = "torch.add(out=)"
_CALLS = 200  # too few to fill the driver's queue, which would make the host wait for the GPU
_GRID, _BLOCK = 4, 256
_SIZE = _GRID * _BLOCK
_SOURCE = """
extern "C" __global__ void add(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}
"""


def _torch_add(a: Any, b: Any, c: Any) -> Call:
    add = _peers.load("torch").add
    return lambda: add(a, b, out=c)


def _gogpu_add(a: Any, b: Any, c: Any) -> Call:
    kernel = Kernel(_SOURCE)
    return lambda: kernel(a, b, c, _SIZE, grid=_GRID, block=_BLOCK)


def _cupy_add(*tensors: Any) -> Call:
    cupy = _peers.load("cupy")
    cupy.cuda.Device(tensors[0].device.index).use()
    kernel, size = cupy.RawKernel(_SOURCE, "add"), np.int32(_SIZE)
    a, b, c = map(cupy.from_dlpack, tensors)
    return lambda: kernel((_GRID,), (_BLOCK,), (a, b, c, size))


def _triton_add(a: Any, b: Any, c: Any) -> Call:
    _peers.load("triton")
    from gogpu._workloads.triton_kernels import add

    return lambda: add[(_GRID,)](a, b, c, _SIZE, _BLOCK)


def _operands(context: Context) -> tuple[Any, ...]:
    return tuple(context.random(_SIZE, seed=seed) for seed in range(3))


def _checked(make: Callable[..., Call], a: Any, b: Any, c: Any) -> Call:
    call = make(a, b, c)
    c.zero_()
    call()
    require_right(c, a + b)
    return call


def _host_times(context: Context, sides: Sides) -> Times:
    return time_calls(context, sides, _PEER, _CALLS, f"median host time of a call, in batches of {_CALLS}")


def _kernel(context: Context) -> Times:
    operands, notes = _operands(context), []
    sides = {OURS: _checked(_gogpu_add, *operands), _PEER: _torch_add(*operands)}
    for name, make in (("CuPy RawKernel", _cupy_add), ("Triton", _triton_add)):
        try:
            sides[name] = _checked(make, *operands)
        except Exception as error:  # no target rests on these two, and each needs a working compiler of its own
            notes.append(f"{name} was not timed: {' '.join(str(error).split())[:200]}")
    return dataclasses.replace(_host_times(context, sides), notes=notes)


def _op(context: Context) -> Times:
    x, weight, out = context.random(1, 3, 32, 32), context.random(3, 3, 3, seed=1), context.random(1, 3, 32, 32, seed=2)
    require_right(conv2d(x, weight, out=out), _peers.torch_conv2d(context.torch())(x, weight), rtol=1e-5, atol=1e-5)
    return _host_times(context, {OURS: lambda: conv2d(x, weight, out=out), _PEER: _torch_add(*_operands(context))})


def _layer_norm(context: Context) -> Times:
    x, out = context.random(32, 32), context.random(32, 32, seed=1)
    weight, bias = context.random(32, seed=2), context.random(32, seed=3)
    expected = context.torch().nn.functional.layer_norm(x, (32,), weight, bias)
    require_right(layer_norm(x, weight, bias, out=out), expected, rtol=1e-5, atol=1e-5)
    sides = {OURS: lambda: layer_norm(x, weight, bias, out=out), _PEER: _torch_add(*_operands(context))}
    return _host_times(context, sides)


def _matmul(context: Context) -> Times:
    a, b, out = (context.random(128, 128, seed=seed).half() for seed in range(3))
    require_right(matmul(a, b, out=out), a.double() @ b.double(), rtol=1e-3)
    mm = context.torch().mm
    sides = {OURS: lambda: matmul(a, b, out=out), _PEER: _torch_add(*_operands(context))}
    return _host_times(context, sides | {"torch.mm(out=)": lambda: mm(a, b, out=out)})


def workloads() -> Iterator[Workload]:
    group = "Host time of a checked call on three small torch tensors"
    yield Workload("launch.kernel", group, _PEER, _kernel, Goal("time", 1.15), Goal("time", 0.85))
    yield Workload("launch.conv2d", group, _PEER, _op, Goal("time", 1.5), Goal("time", 1))
    yield Workload("launch.layer_norm", group, _PEER, _layer_norm, Goal("time", 1.5), Goal("time", 1))
    yield Workload("launch.matmul", group, _PEER, _matmul, Goal("time", 1.5), Goal("time", 1))
