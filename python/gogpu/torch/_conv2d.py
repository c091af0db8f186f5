"""conv2d. It and its two gradients are each other's gradients, so derivatives of any order work."""

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor

import gogpu
from gogpu._native import core
from gogpu.torch._arguments import autocast_dtype, cast, device_of, require_tensors
from gogpu.torch._library import define, like_first, run_into

_OPTIONS = "str border, bool? channels_last"
_LAYOUTS = {None: 0, False: 1, True: 2}


def _run(x: Tensor, weight: Tensor, border: Any, last: bool | None) -> Any:
    device = None if x.is_cuda else device_of("conv2d", x, weight)  # a filter may stay on the host
    return gogpu.conv2d(x, weight, border=border, channels_last=last, device=device)


def _run_for_x(grad: Tensor, weight: Tensor, border: str, last: bool | None) -> Tensor:
    return run_into(like_first(grad), core.conv2d_backward_x, grad, weight, border, _LAYOUTS[last])


def _run_for_weight(grad: Tensor, x: Tensor, shape: Any, dtype: Any, border: str, last: bool | None) -> Tensor:
    return run_into(x.new_empty(shape, dtype=dtype), core.conv2d_backward_weight, grad, x, border, _LAYOUTS[last])


def _save(ctx: Any, _: Tensor, first: Tensor, second: Tensor, *options: Any) -> None:
    """Each operand serves the other's gradient alone."""
    needs = ctx.needs_input_grad
    ctx.save_for_backward(first if needs[1] else None, second if needs[0] else None)
    ctx.second, ctx.options = (second.shape, second.dtype, second.device), options[-2:]


def _weight_gradient(ctx: Any, grad: Tensor, x: Tensor) -> Tensor:
    shape, dtype, device = ctx.second
    return _for_weight(grad, x, shape, dtype, *ctx.options).to(device)


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    x, weight = ctx.saved_tensors
    dx = None if weight is None else _for_x(grad, weight.to(grad.device), *ctx.options)
    return dx, None if x is None else _weight_gradient(ctx, grad, x)


def _backward_of_x(ctx: Any, ddx: Tensor) -> tuple[Any, ...]:
    grad, weight = ctx.saved_tensors
    dgrad = None if weight is None else _conv2d(ddx, weight, *ctx.options)
    return dgrad, None if grad is None else _weight_gradient(ctx, grad, ddx)


def _backward_of_weight(ctx: Any, ddw: Tensor) -> tuple[Any, ...]:
    grad, x = ctx.saved_tensors
    dgrad = None if x is None else _conv2d(x, ddw, *ctx.options)
    return dgrad, None if grad is None else _for_x(grad, ddw, *ctx.options)


_conv2d = define(f"conv2d(Tensor x, Tensor weight, {_OPTIONS}) -> Tensor", _run, like_first, _save, _backward)
_for_x = define(
    f"conv2d_backward_x(Tensor grad, Tensor weight, {_OPTIONS}) -> Tensor",
    _run_for_x,
    like_first,
    _save,
    _backward_of_x,
)
_for_weight = define(
    f"conv2d_backward_weight(Tensor grad, Tensor x, SymInt[] shape, ScalarType dtype, {_OPTIONS}) -> Tensor",
    _run_for_weight,
    lambda grad, x, shape, dtype, *_: x.new_empty(shape, dtype=dtype),
    _save,
    _backward_of_weight,
)


def conv2d(
    x: Tensor,
    weight: Tensor,
    *,
    border: Literal["zero", "replicate", "reflect", "circular"] = "zero",
    channels_last: bool | None = None,
) -> Tensor:
    """`gogpu.conv2d`, with gradients for `x` and `weight`. Autocast narrows `x`."""
    require_tensors("conv2d", x=x, weight=weight)
    if not x.is_floating_point() and weight.requires_grad and torch.is_grad_enabled():
        raise TypeError(f"conv2d: weight needs a gradient, which a result of {x.dtype} cannot carry: pass x.float()")
    return _conv2d(cast(x, autocast_dtype(x)), weight, border, None if channels_last is None else bool(channels_last))
