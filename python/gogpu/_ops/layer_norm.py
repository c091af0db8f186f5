"""gogpu.layer_norm, and its gradients."""

from __future__ import annotations

from typing import Any

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import number
from gogpu._placement import active, placement


def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis, in x's type.

    `x` is float16, bfloat16, float32 or float64. `weight` and `bias` have the length of its last axis, and its type or
    float32. The variance is the biased one, as in torch. `out` may be `x`.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if type(eps) is not float:
        eps = number("layer_norm", "eps", eps)
    if out is None:
        out = result_like(x, "layer_norm", where)
    if needed := core.layer_norm(x, weight, bias, out, None, eps, variant or "", where):
        core.layer_norm(x, weight, bias, out, workspace(x, needed, where), eps, variant or "", where)
    return out


def layer_norm_backward(
    grad: Any, x: Any, weight: Any = None, eps: float = 1e-5, *, device: Any = None
) -> tuple[Any, Any, Any]:
    """The gradients of x, weight and bias, given that of the result, which has x's shape and type.

    The last two come even without a weight, and are float32, or float64 if x is.
    """
    op, where = "layer_norm_backward", active.get() if device is None else placement(device)
    dx = result_like(x, op, where)
    sums = "float64" if dx.dtype.itemsize == 8 else "float32"
    dweight, dbias = (result_like(x, op, where, dx.shape[-1:], sums) for _ in range(2))
    if needed := core.layer_norm_backward(grad, x, weight, dx, dweight, dbias, None, eps, where):
        core.layer_norm_backward(grad, x, weight, dx, dweight, dbias, workspace(x, needed, where), eps, where)
    return dx, dweight, dbias
