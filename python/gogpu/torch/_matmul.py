"""matmul and linear. Their gradients are products too, and so have gradients of their own."""

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor

import gogpu
from gogpu._native import core
from gogpu._ops.matmul import Precision
from gogpu.torch._arguments import (
    autocast_dtype,
    cast,
    device_of,
    present,
    require_number,
    require_tensors,
    torch_dtype,
)
from gogpu.torch._library import autograd_function, define, direct, like_first, needs_gradient, run_into
from gogpu.torch._memory import summed

_TYPES = "str? precision, Tensor? scale_a, Tensor? scale_b, ScalarType? out_dtype"


def _result_dtype(a: Tensor, plain: bool, scale_a: Any, scale_b: Any, out_dtype: Any) -> Any:
    exact = a.dtype == torch.int8 and plain and scale_a is None and scale_b is None
    return out_dtype or (a.dtype if a.element_size() > 1 else torch.int32 if exact else torch.float32)


def _require_inner(op: str, a: Tensor, b: Tensor, axis: int) -> None:
    if not a.ndim or b.ndim < -axis or a.shape[-1] != b.shape[axis]:
        raise ValueError(f"{op}: expected inner sizes that match, got shapes {tuple(a.shape)} and {tuple(b.shape)}")


def _quantized(a: Tensor, scale_a: Any, scale_b: Any) -> bool:
    return a.element_size() == 1 or scale_a is not None or scale_b is not None


def _require_unquantized(op: str, ctx: Any) -> None:
    if ctx.quantized:
        raise NotImplementedError(f"gogpu.torch.{op} has no gradient for 8-bit or scaled factors")


def _run_matmul(a: Tensor, b: Tensor, alpha: float, precision: Any, scale_a: Any, scale_b: Any, dtype: Any) -> Any:
    return gogpu.matmul(
        a,
        b,
        alpha=alpha,
        precision=precision,
        scale_a=scale_a,
        scale_b=scale_b,
        out_dtype=dtype,
        device=device_of("matmul", a, b),
    )


def _fake_matmul(a: Tensor, b: Tensor, alpha: float, _: Any, *types: Any) -> Tensor:
    _require_inner("matmul", a, b, -1 if b.ndim == 1 else -2)
    batch, columns = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-1:] if b.ndim > 1 else ()
    return a.new_empty((*batch, *a.shape[-2:-1], *columns), dtype=_result_dtype(a, alpha == 1, *types))


def _save_matmul(ctx: Any, _: Tensor, a: Tensor, b: Tensor, alpha: float, precision: Any, *types: Any) -> None:
    needs = ctx.needs_input_grad
    ctx.save_for_backward(a if needs[1] else None, b if needs[0] else None)
    ctx.shapes, ctx.dtype, ctx.options = (a.shape, b.shape), a.dtype, (alpha, precision, None, None, None)
    ctx.quantized = _quantized(a, *types[:2])


def _product_onto(shape: Any, left: Tensor, right: Tensor, options: tuple[Any, ...]) -> Any:
    """left @ right, summed over the batch axes that `shape` lacks. They join the inner axis, so it is one product."""
    rank = max(left.ndim, right.ndim) - 2
    if rank:
        left, right = left[(None,) * (rank + 2 - left.ndim)], right[(None,) * (rank + 2 - right.ndim)]
        batch = (*[1] * rank, *shape[:-2])[-rank:]
        gone = [axis for axis in range(rank) if batch[axis] == 1]
        kept = [axis for axis in range(rank) if axis not in gone]
        left = left.permute(*kept, rank, *gone, rank + 1).flatten(len(kept) + 1)
        right = right.permute(*kept, *gone, rank, rank + 1).flatten(len(kept), -2)
    product = _matmul(left, right, *options)
    return product.view(shape) if rank or len(shape) == 1 else product


def _matmul_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    _require_unquantized("matmul", ctx)
    (a, b), (a_shape, b_shape), grad = ctx.saved_tensors, ctx.shapes, cast(grad, ctx.dtype)
    if len(b_shape) == 1:
        grad, b = grad.unsqueeze(-1), None if b is None else b.unsqueeze(-1)
    if len(a_shape) == 1:
        grad, a = grad.unsqueeze(-2), None if a is None else a.unsqueeze(-2)
    da = None if b is None else _product_onto(a_shape, grad, b.mT, ctx.options)
    return da, None if a is None else _product_onto(b_shape, a.mT, grad, ctx.options)


_matmul = define(
    f"matmul(Tensor a, Tensor b, float alpha, {_TYPES}) -> Tensor",
    _run_matmul,
    _fake_matmul,
    _save_matmul,
    _matmul_backward,
)


def _run_activation(z: Tensor, other: Any, function: str, backward: bool) -> Tensor:
    return run_into(like_first(z), core.activation, z, other, function, backward)


def _save_activation(ctx: Any, _: Tensor, z: Tensor, other: Any, function: str, backward: bool) -> None:
    ctx.save_for_backward(z)
    ctx.function, ctx.is_gradient = function, backward


def _activation_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    (z,), needs = ctx.saved_tensors, ctx.needs_input_grad
    if not ctx.is_gradient:
        return _activation(z, grad, ctx.function, True) if needs[0] else None, grad if needs[1] else None
    if needs[0] and ctx.function == "gelu":
        raise NotImplementedError("gogpu.torch.linear has no second derivative through gelu")
    return torch.zeros_like(z) if needs[0] else None, _activation(z, grad, ctx.function, True) if needs[1] else None


_activation = define(
    "activation(Tensor z, Tensor? other, str function, bool backward) -> Tensor",
    _run_activation,
    like_first,
    _save_activation,
    _activation_backward,
)


def _run_linear(x: Tensor, weight: Tensor, bias: Any, activation: Any, residual: Any, *types: Any) -> Any:
    precision, scale_x, scale_weight, dtype = types
    return gogpu.linear(
        x,
        weight,
        bias,
        activation=activation,
        residual=residual,
        precision=precision,
        scale_x=scale_x,
        scale_weight=scale_weight,
        out_dtype=dtype,
        device=device_of("linear", x, weight, bias, residual),
    )


def _fake_linear(x: Tensor, weight: Tensor, bias: Any, activation: Any, residual: Any, _: Any, *types: Any) -> Tensor:
    _require_inner("linear", x, weight, -1)
    plain = bias is None and activation is None and residual is None
    return x.new_empty((*x.shape[:-1], weight.shape[0]), dtype=_result_dtype(x, plain, *types))


def _hides_z(activation: str | None, residual: Tensor | None) -> bool:
    """Whether the result cannot tell the activation's slope."""
    return activation == "gelu" or (activation == "relu" and residual is not None)


def _save_factors(ctx: Any, kept: Any, x: Tensor, weight: Tensor, bias: Any, types: Any, again: bool = False) -> None:
    needs = ctx.needs_input_grad
    ctx.save_for_backward(x if needs[1] or again else None, weight if needs[0] or again else None, kept)
    ctx.precision, ctx.quantized = types[0], _quantized(x, types[1], types[2])
    ctx.dtype, ctx.bias_dtype = x.dtype, None if bias is None else bias.dtype


def _save_linear(
    ctx: Any, y: Tensor, x: Tensor, weight: Tensor, bias: Any, activation: Any, residual: Any, *types: Any
) -> None:
    ctx.activation, ctx.again = activation, _hides_z(activation, residual)
    _save_factors(ctx, bias if ctx.again else y if activation else None, x, weight, bias, types, ctx.again)


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x[None].flatten(0, -2)


def _factors_backward(ctx: Any, x: Any, weight: Any, dz: Tensor) -> tuple[Any, Any, Any]:
    """The gradients of x, weight and bias, from that of z = x @ weight.T + bias."""
    _require_unquantized("linear", ctx)
    needs, rows = ctx.needs_input_grad, _rows(dz)
    narrow, options = cast(rows, ctx.dtype), (1.0, ctx.precision, None, None, None)
    dx = _matmul(narrow, weight, *options) if needs[0] else None
    dweight = _matmul(narrow.mT, _rows(x), *options) if needs[1] else None
    dbias = summed(rows, [0], False, torch.float32 if ctx.bias_dtype == torch.float32 else None) if needs[2] else None
    return dx if dx is None or dz.ndim == 2 else dx.view(*dz.shape[:-1], weight.shape[1]), dweight, dbias


def _linear_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    _require_unquantized("linear", ctx)
    x, weight, z = ctx.saved_tensors
    if ctx.again:  # only for a graph that was traced without gradients, since linear() keeps z otherwise
        z = _linear(x, weight, z, None, None, ctx.precision, None, None, grad.dtype)
    dz = _activation(z, grad, ctx.activation, True) if ctx.activation else grad
    return *_factors_backward(ctx, x, weight, dz), None, grad if ctx.needs_input_grad[4] else None


_linear = define(
    f"linear(Tensor x, Tensor weight, Tensor? bias, str? activation, Tensor? residual, {_TYPES}) -> Tensor",
    _run_linear,
    _fake_linear,
    _save_linear,
    _linear_backward,
)


def _fits(residual: Any, z: Tensor) -> bool:
    return residual is None or (residual.shape == z.shape and residual.dtype == z.dtype and residual.device == z.device)


def _keep_z(ctx: Any, x: Tensor, weight: Tensor, bias: Any, activation: Any, residual: Any, *types: Any) -> Any:
    """Gives z as a second result, so that second derivatives can pass through it."""
    z, ctx.activation = _run_linear(x, weight, bias, None, None, *types), activation
    _save_factors(ctx, z, x, weight, bias, types)
    ctx.set_materialize_grads(False)
    if _fits(residual, z):
        return _run_activation(z, residual, activation, False), z
    return _run_linear(x, weight, bias, activation, residual, *types), z  # which names the residual's fault


def _kept_z_backward(ctx: Any, grad: Any, dz: Any) -> tuple[Any, ...]:
    x, weight, z = ctx.saved_tensors
    if grad is not None:
        through = _activation(z, grad, ctx.activation, True)
        dz = through if dz is None else dz + through
    found = (None,) * 3 if dz is None else _factors_backward(ctx, x, weight, dz)
    return *found, None, grad if ctx.needs_input_grad[4] else None, None, None, None, None


# The product and the activation share one node of autograd's graph, since a node costs the host more than a launch.
_linear_keeping_z = autograd_function("GogpuLinear", _keep_z, _kept_z_backward).apply


def _as_scale(scale: Any, like: Tensor) -> Any:
    return like.new_full((), scale, dtype=torch.float32) if isinstance(scale, (int, float)) else scale


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    precision: Precision = None,
    scale_a: Tensor | float | None = None,
    scale_b: Tensor | float | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """`gogpu.matmul`, with gradients, except for 8-bit or scaled factors. Autocast narrows the factors."""
    require_tensors("matmul", a=a, b=b)
    require_number("matmul", "alpha", alpha)
    if (narrow := autocast_dtype(a)) is not None:
        a, b, precision = cast(a, narrow), cast(b, narrow), None
    return _matmul(
        a, b, alpha, precision, _as_scale(scale_a, a), _as_scale(scale_b, a), torch_dtype("matmul", out_dtype)
    )


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Literal["relu", "gelu"] | None = None,
    residual: Tensor | None = None,
    precision: Precision = None,
    scale_x: Tensor | float | None = None,
    scale_weight: Tensor | float | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """`gogpu.linear`, with gradients, except for 8-bit or scaled factors.

    Autocast narrows `x` and `weight`. As in torch, a float32 residual then gives a float32 result.
    """
    require_tensors("linear", x=x, weight=weight, **present(bias=bias, residual=residual))
    out_dtype = torch_dtype("linear", out_dtype)
    if (narrow := autocast_dtype(x)) is not None:
        x, weight, precision = cast(x, narrow), cast(weight, narrow), None
        if out_dtype is None and residual is not None:
            out_dtype = torch.promote_types(narrow, residual.dtype)
        residual = cast(residual, out_dtype)
        if bias is not None and bias.dtype != torch.float32:
            bias = cast(bias, out_dtype or narrow)
    types = precision, _as_scale(scale_x, x), _as_scale(scale_weight, x), out_dtype
    learns = x.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
    if learns and torch.is_grad_enabled() and _hides_z(activation, residual):
        # One more pass over the result costs less than a second product in the backward pass.
        args = x, weight, bias, activation, residual, *types
        if direct(args) and needs_gradient("linear", args):
            return _linear_keeping_z(*args)[0]
        if _fits(residual, z := _linear(x, weight, bias, None, None, *types)):
            return _activation(z, residual, activation, False)
    return _linear(x, weight, bias, activation, residual, *types)  # which also names a residual that does not fit
