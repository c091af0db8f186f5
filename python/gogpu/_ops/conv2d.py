"""gogpu.conv2d."""

from __future__ import annotations

from typing import Any, Literal

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._placement import active, placement


def conv2d(
    x: Any,
    weight: Any,
    *,
    border: Literal["zero", "replicate", "reflect", "circular"] = "zero",
    channels_last: bool | None = None,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """Filters each channel of an image by cross-correlation, keeping its size and type.

    `x` is (H, W), (…, C, H, W) or (…, H, W, C), of uint8, uint16, float16, bfloat16 or float32. With
    `channels_last=None`, a last axis of at most 4 is taken for channels, unless the other reading fits too.
    `weight` is (kh, kw) or (C, kh, kw), up to 31×31, and is centred at (kh // 2, kw // 2).
    Sums are float32. Integer images round to nearest and saturate. "reflect" does not repeat the edge.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if out is None:
        out = result_like(x, "conv2d", where)
    layout = 0 if channels_last is None else 2 if channels_last else 1
    if needed := core.conv2d(x, weight, out, None, border, layout, variant or "", where):
        core.conv2d(x, weight, out, workspace(x, needed, where), border, layout, variant or "", where)
    return out
