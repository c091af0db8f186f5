"""sum, transpose, copy and axpy. They are linear, so their gradients only move or scale the one that comes in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import gogpu
from gogpu.torch._arguments import autocast_dtype, cast, device_of, require_number, require_tensors, torch_dtype
from gogpu.torch._library import Function, define, like_first


def _kept_shape(x: Tensor, axes: Sequence[int] | None, keepdims: bool) -> list[Any]:
    gone = [axes is None or i in axes or i - x.ndim in axes for i in range(x.ndim)]
    return [1 if summed else n for n, summed in zip(x.shape, gone, strict=True) if keepdims or not summed]


def _fake_sum(x: Tensor, axes: Sequence[int] | None, keepdims: bool, dtype: Any) -> Tensor:
    own = x.dtype if x.is_floating_point() or x.dtype == torch.uint64 else torch.int64
    return x.new_empty(_kept_shape(x, axes, keepdims), dtype=dtype or own)


def _save_sum(ctx: Any, _: Tensor, x: Tensor, axes: Sequence[int] | None, *options: Any) -> None:
    ctx.shape, ctx.kept, ctx.dtype = x.shape, _kept_shape(x, axes, True), x.dtype


summed = define(
    "sum(Tensor x, int[]? axes, bool keepdims, ScalarType? dtype) -> Tensor",
    lambda x, axes, keepdims, dtype: gogpu.sum(x, axes, keepdims=keepdims, dtype=dtype, device=device_of("sum", x)),
    _fake_sum,
    _save_sum,
    lambda ctx, grad: (grad.to(ctx.dtype).reshape(ctx.kept).expand(ctx.shape),),
)
_transpose: Function = define(
    "transpose(Tensor x) -> Tensor",
    lambda x: gogpu.transpose(x.resolve_conj(), device=device_of("transpose", x)),
    lambda x: like_first(x.mT),
    backward=lambda ctx, grad: (_transpose(grad.to_dense()),),
)
_copy = define(
    "copy(Tensor x) -> Tensor",
    lambda x: gogpu.copy(x.resolve_conj(), device=device_of("copy", x)),
    like_first,
    backward=lambda ctx, grad: (grad,),
)
_axpy = define(
    "axpy(float alpha, Tensor x, Tensor y) -> Tensor",
    lambda alpha, x, y: gogpu.axpy(alpha, x, y, device=device_of("axpy", x, y)),
    lambda alpha, x, y: like_first(x),
    lambda ctx, result, alpha, x, y: setattr(ctx, "alpha", alpha),
    lambda ctx, grad: (None, ctx.alpha * grad if ctx.needs_input_grad[1] else None, grad),
)


def sum(
    x: Tensor, axis: int | Sequence[int] | None = None, *, keepdims: bool = False, dtype: torch.dtype | None = None
) -> Tensor:
    """`gogpu.sum`, with its gradient. Under autocast on a GPU the result is float32, as torch's is."""
    require_tensors("sum", x=x)
    dtype = torch_dtype("sum", dtype)
    if dtype is None and x.is_cuda and x.dtype in (torch.float16, torch.bfloat16) and autocast_dtype(x) is not None:
        dtype = torch.float32
    return summed(x, axis if axis is None or isinstance(axis, (tuple, list)) else [axis], keepdims, dtype)


def transpose(x: Tensor) -> Tensor:
    """`gogpu.transpose`, with its gradient."""
    require_tensors("transpose", x=x)
    return _transpose(x)


def copy(x: Tensor) -> Tensor:
    """A contiguous copy on the same device, with its gradient."""
    require_tensors("copy", x=x)
    return _copy(x)


def axpy(alpha: float, x: Tensor, y: Tensor) -> Tensor:
    """`gogpu.axpy`, with gradients for `x` and `y`. Autocast takes both to the wider of their types."""
    require_tensors("axpy", x=x, y=y)
    require_number("axpy", "alpha", alpha)
    if x.dtype != y.dtype and autocast_dtype(x) is not None:
        x, y = cast(x, torch.float32), cast(y, torch.float32)
    return _axpy(alpha, x, y)
