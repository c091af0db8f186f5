"""gogpu.topk."""

from __future__ import annotations

from typing import Any, NamedTuple

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import axis_number, integer, shape_and_type
from gogpu._placement import active, placement


class TopK(NamedTuple):
    """The best values, and their int64 places along the axis."""

    values: Any
    indices: Any


def topk(
    x: Any,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    out: tuple[Any, Any] | None = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> TopK:
    """The k largest values along an axis, or the smallest, and their indices. k is at most 2048.

    The best comes first, and of equal values the one with the lower index. As in torch, NaN is larger than every
    number, and -0.0 equals 0.0. `x` holds integers, or floats of 16 bits or more. `out` is a pair of arrays.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    k, axis = integer("topk", "k", k), axis_number("topk", axis)
    if out is None:
        # Go judges k and the axis, so any that are wrong only have to pass through here.
        held = shape_and_type("topk", x)[0]
        shape = [(k if 0 <= k <= n else 0) if axis in (i, i - len(held)) else n for i, n in enumerate(held)]
        out = result_like(x, "topk", where, shape), result_like(x, "topk", where, shape, "int64")
    elif not isinstance(out, (tuple, list)) or len(out) != 2:
        raise TypeError(f"topk: expected out to be a pair of arrays, for values and indices, got {type(out).__name__}")
    options = (k, axis, bool(largest), variant or "", where)
    if needed := core.topk(x, out[0], out[1], None, *options):
        core.topk(x, out[0], out[1], workspace(x, needed, where), *options)
    return TopK(*out)
