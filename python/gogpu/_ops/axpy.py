"""gogpu.axpy."""

from __future__ import annotations

from typing import Any

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import number
from gogpu._placement import active, placement


def axpy(
    alpha: float, x: Any, y: Any, *, out: Any = None, variant: str | None = None, device: Any = None, stream: Any = None
) -> Any:
    """alpha * x + y, in a new array unless `out` is given. `out=y` updates y in place.

    `x` and `y` have one shape, and one type among float16, bfloat16, float32 and float64. `alpha` is a number.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if type(alpha) is not float:
        alpha = number("axpy", "alpha", alpha)
    if out is None:
        out = result_like(x, "axpy", where)
    if needed := core.axpy(alpha, x, y, out, None, variant or "", where):
        core.axpy(alpha, x, y, out, workspace(x, needed, where), variant or "", where)
    return out
