"""gogpu.sum."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from gogpu._dtypes import find, resolve
from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import axis_number, shape_and_type
from gogpu._placement import Placement, active, placement


def sum(
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """The sum over one axis, several, or all. The same call on the same device always gives the same bits.

    Floats keep their type, though 16-bit ones are added in float32: `dtype="float32"` keeps that result, which cannot
    overflow at 65,504. Bools and integers are added exactly, as int64, or as uint64 if they are that.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    axes: tuple[int, ...] = ()
    if type(axis) is int:
        axes = (axis,)
    elif axis is not None:
        axes = tuple(axis_number("sum", each) for each in (axis if isinstance(axis, (tuple, list)) else [axis]))
    if out is None:
        out = _result(x, None if axis is None else axes, keepdims, dtype, where)
    elif dtype is not None and resolve(dtype) != find(held := shape_and_type("sum", out)[1]):
        raise TypeError(f"sum: expected out to be {resolve(dtype)}, as dtype says, got {held}")
    if needed := core.sum(x, out, None, axes, axis is None, keepdims, variant or "", where):
        core.sum(x, out, workspace(x, needed, where), axes, axis is None, keepdims, variant or "", where)
    return out


def _result(x: Any, axes: tuple[int, ...] | None, keepdims: bool, dtype: Any, where: Placement) -> Any:
    """Go judges the axes and types, so any that are wrong only have to pass through here."""
    shape, held = shape_and_type("sum", x)
    summed = [axes is None or i in axes or i - len(shape) in axes for i in range(len(shape))]
    kept = [1 if gone else n for n, gone in zip(shape, summed, strict=True) if keepdims or not gone]
    return result_like(x, "sum", where, kept, _widened(held) if dtype is None else resolve(dtype).name)


@functools.lru_cache(maxsize=64)
def _widened(dtype: Any) -> str | None:
    found = find(dtype)
    return "int64" if found is not None and found.kind in "biu" and found.name != "uint64" else None
