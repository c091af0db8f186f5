"""softmax and layer_norm."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import gogpu
from gogpu._ops.layer_norm import layer_norm_backward
from gogpu._ops.softmax import softmax_backward
from gogpu.torch._arguments import device_of, present, require_number, require_tensors, widened
from gogpu.torch._library import Function, define, like_first


def _save_softmax(ctx: Any, y: Tensor, _: Tensor, axis: int) -> None:
    ctx.save_for_backward(y)
    ctx.axis = axis


_softmax = define(
    "softmax(Tensor x, int axis) -> Tensor",
    lambda x, axis: gogpu.softmax(x, axis, device=device_of("softmax", x)),
    like_first,
    _save_softmax,
    lambda ctx, grad: (_softmax_backward(grad, *ctx.saved_tensors, ctx.axis),),
)
_softmax_backward: Function = define(
    "softmax_backward(Tensor grad, Tensor y, int axis) -> Tensor",
    lambda grad, y, axis: softmax_backward(grad, y, axis, device=device_of("softmax", y)),
    like_first,
)


def _save_layer_norm(ctx: Any, _: Tensor, x: Tensor, weight: Any, bias: Any, eps: float) -> None:
    ctx.save_for_backward(x, weight)
    ctx.eps = eps


def _layer_norm_gradients(ctx: Any, grad: Tensor) -> list[Any]:
    found = _layer_norm_backward(grad, *ctx.saved_tensors, ctx.eps)
    return [each if needed else None for each, needed in zip(found, ctx.needs_input_grad, strict=False)]


def _fake_gradients(grad: Tensor, x: Tensor, *_: Any) -> tuple[Tensor, ...]:
    sums = torch.promote_types(x.dtype, torch.float32)
    return like_first(x), x.new_empty(x.shape[-1:], dtype=sums), x.new_empty(x.shape[-1:], dtype=sums)


_layer_norm = define(
    "layer_norm(Tensor x, Tensor? weight, Tensor? bias, float eps) -> Tensor",
    lambda x, weight, bias, eps: gogpu.layer_norm(
        x, weight, bias, eps=eps, device=device_of("layer_norm", x, weight, bias)
    ),
    like_first,
    _save_layer_norm,
    _layer_norm_gradients,
)
_layer_norm_backward = define(
    "layer_norm_backward(Tensor grad, Tensor x, Tensor? weight, float eps) -> (Tensor, Tensor, Tensor)",
    lambda grad, x, weight, eps: layer_norm_backward(grad, x, weight, eps, device=device_of("layer_norm", x)),
    _fake_gradients,
)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """`gogpu.softmax`, with its gradient. Autocast on a GPU widens `x` to float32, as for torch's."""
    require_tensors("softmax", x=x)
    return _softmax(widened(x), axis)


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, eps: float = 1e-5) -> Tensor:
    """`gogpu.layer_norm`, with gradients. Autocast on a GPU widens all three to float32, as for torch's."""
    require_tensors("layer_norm", x=x, **present(weight=weight, bias=bias))
    require_number("layer_norm", "eps", eps)
    return _layer_norm(widened(x), widened(weight), widened(bias), eps)
