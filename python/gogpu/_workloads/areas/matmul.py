"""matmul and linear, against cuBLAS as torch calls it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from gogpu._ops.matmul import linear, matmul
from gogpu._peers import Unavailable
from gogpu._workloads.context import Context
from gogpu._workloads.timing import OURS, Sides, time_work
from gogpu._workloads.workload import Goal, Times, Workload, require_right

_CUBLAS, _EAGER = "cuBLAS", "F.gelu(F.linear())"
Shape = tuple[int, int, int]  # m, n, k

# The factors' type, the result's, and the error allowed in sums whose typical size is 1.
_KINDS = {
    "float32": ("float32", "float32", 1e-4),
    "tf32": ("float32", "float32", 4e-3),
    "float16": ("float16", "float16", 1e-4),
    "bfloat16": ("bfloat16", "bfloat16", 1e-4),
    "fp8": ("float8_e4m3fn", "bfloat16", 4e-3),
    "int8": ("int8", "int32", 0),
}


def normal(context: Context, rows: int, columns: int, dtype: str, seed: int, scale: float = 1) -> Any:
    torch = context.torch()
    generator = torch.Generator(context.device).manual_seed(seed)
    x = torch.randn(rows, columns, device=context.device, generator=generator)
    return (x.mul_(32).clamp_(-127, 127) if dtype == "int8" else x.mul_(scale)).to(getattr(torch, dtype))


def _sized(context: Context, shape: Shape) -> Iterator[int]:
    return (min(side, 32 + side % 16) if context.quick else side for side in shape)


@contextlib.contextmanager
def allow_tf32(torch: Any, allowed: bool) -> Iterator[None]:
    settings = torch.backends.cuda.matmul
    before, settings.allow_tf32 = settings.allow_tf32, allowed
    try:
        yield
    finally:
        settings.allow_tf32 = before


def _check(torch: Any, call: Callable[[], Any], out: Any, expected: Any, atol: float) -> None:
    """Allows the result one rounding."""
    floating = out.is_floating_point()
    out.fill_(float("nan") if floating else -1)
    require_right(call(), expected, rtol=torch.finfo(out.dtype).eps if floating else 0, atol=atol)


def _cublas(torch: Any, kind: str, a: Any, b: Any, out: Any) -> Callable[[], Any]:
    if kind == "fp8":
        if a.is_cuda and torch.cuda.get_device_capability() < (8, 9):
            raise Unavailable("cuBLAS has no fp8 on this GPU")
        one = torch.ones((), device=a.device)
        return partial(torch._scaled_mm, a, b, one, one, out_dtype=out.dtype, out=out)
    return partial(torch._int_mm if kind == "int8" else torch.mm, a, b, out=out)


def _matmul(kind: str, shape: Shape, variant: str | None, context: Context) -> Times:
    torch, (m, n, k), (factors, result, atol) = context.torch(), _sized(context, shape), _KINDS[kind]
    a, scale = normal(context, m, k, factors, 1), k**-0.5
    # cuBLAS has its fast 8-bit kernels only for a b that is stored transposed.
    b = normal(context, n, k, factors, 2, scale).T if a.itemsize == 1 else normal(context, k, n, factors, 2, scale)
    out = torch.empty(m, n, dtype=getattr(torch, result), device=context.device)
    ours = partial(matmul, a, b, precision="tf32" if kind == "tf32" else None, variant=variant, out=out)
    _check(torch, ours, out, a.double() @ b.double(), atol)
    with allow_tf32(torch, kind == "tf32"):
        times = time_work(context, {OURS: ours, _CUBLAS: _cublas(torch, kind, a, b, out)}, _CUBLAS)
    return times.with_flops(2 * m * n * k)


def _linear(shape: Shape, context: Context) -> Times:
    torch, (m, n, k) = context.torch(), _sized(context, shape)
    x, weight = normal(context, m, k, "float16", 1), normal(context, n, k, "float16", 2, k**-0.5)
    bias, functions = normal(context, 1, n, "float16", 3)[0], torch.nn.functional
    out = x.new_empty(m, n)
    ours = partial(linear, x, weight, bias, activation="gelu", out=out)
    _check(torch, ours, out, functions.gelu(functions.linear(x.double(), weight.double(), bias.double())), 1e-4)
    sides: Sides = {
        OURS: ours,
        _EAGER: lambda: functions.gelu(functions.linear(x, weight, bias)),
        "cuBLASLt with its tanh GELU": partial(torch._addmm_activation, bias, x, weight.T, use_gelu=True),
    }
    return time_work(context, sides, _EAGER).with_flops(2 * m * n * k)


def _rows(group: str, must: float, aim: float | None, kinds: list[str], shapes: list[Shape]) -> Iterator[Workload]:
    for kind in kinds:
        for shape in shapes:
            name, run = f"matmul.{kind}.{'x'.join(map(str, shape))}", partial(_matmul, kind, shape, None)
            yield Workload(name, group, _CUBLAS, run, Goal("speed", must), Goal("speed", aim) if aim else None)


def workloads() -> Iterator[Workload]:
    cube = (4096, 4096, 4096)
    large = [(2048, 2048, 2048), cube, (8192, 8192, 8192), (4096, 16384, 4096)]
    yield from _rows("matmul, large 16-bit products, as m×n×k", 0.95, 1.05, ["bfloat16", "float16"], large)
    small = [(512, 512, 512), (1024, 1024, 1024), (4096, 1024, 1024)]
    yield from _rows("matmul, small products", 0.85, 1.05, ["bfloat16"], small)
    yield from _rows("matmul, other types", 0.85, 1.05, ["float32", "tf32", "fp8", "int8"], [cube])
    awkward = [(4097, 1000, 777), (1, 4096, 4096), (64, 4096, 4096), (768, 768, 16384)]
    yield from _rows("matmul, awkward shapes", 0.7, None, ["bfloat16", "float32"], awkward)

    group, fused = "linear with bias and exact GELU, 16384×3072×768 float16", partial(_linear, (16384, 3072, 768))
    yield Workload("linear.gelu", group, _EAGER, fused, Goal("speed", 1.3), Goal("speed", 1.55))

    for kind, shape, rungs in [
        ("float32", cube, ["naive", "tiled", "registers"]),
        ("float16", cube, ["registers", "wmma", "mma", "wgmma"]),
        ("float32", (1, 4096, 4096), ["registers", "skinny"]),
    ]:
        size = "x".join(map(str, shape))
        for rung in rungs:
            run = partial(_matmul, kind, shape, rung)
            yield Workload(f"matmul.ladder.{kind}.{size}.{rung}", "The matmul ladder", _CUBLAS, run)
