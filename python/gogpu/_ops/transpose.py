"""gogpu.transpose."""

from __future__ import annotations

from typing import Any

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import shape_and_type
from gogpu._placement import active, placement


def transpose(x: Any, *, out: Any = None, variant: str | None = None, device: Any = None, stream: Any = None) -> Any:
    """A contiguous copy of `x`, of any type, with its last two axes swapped. `out` must not overlap it."""
    where = active.get() if stream is None and device is None else placement(device, stream)
    if out is None:
        shape, _ = shape_and_type("transpose", x)
        out = result_like(x, "transpose", where, (*shape[:-2], *shape[:-3:-1]))
    if needed := core.transpose(x, out, None, variant or "", where):
        core.transpose(x, out, workspace(x, needed, where), variant or "", where)
    return out
