"""gogpu.softmax, and its gradient."""

from __future__ import annotations

from typing import Any

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import axis_number
from gogpu._placement import active, placement


def softmax(
    x: Any, axis: int = -1, *, out: Any = None, variant: str | None = None, device: Any = None, stream: Any = None
) -> Any:
    """exp(x) over its sum along an axis, in x's type: float16, bfloat16, float32 or float64.

    Large values do not overflow, and -inf gives 0. As in torch, a row that is all -inf, or holds NaN or inf,
    becomes NaN. `out` may be `x`.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if type(axis) is not int:
        axis = axis_number("softmax", axis)
    if out is None:
        out = result_like(x, "softmax", where)
    if needed := core.softmax(x, out, None, axis, variant or "", where):
        core.softmax(x, out, workspace(x, needed, where), axis, variant or "", where)
    return out


def softmax_backward(grad: Any, y: Any, axis: int = -1, *, device: Any = None) -> Any:
    """The gradient of x, given y = softmax(x, axis) and its gradient, which has y's shape and type."""
    where = active.get() if device is None else placement(device)
    dx = result_like(y, "softmax_backward", where)
    if needed := core.softmax_backward(grad, y, dx, None, axis, where):
        core.softmax_backward(grad, y, dx, workspace(y, needed, where), axis, where)
    return dx
