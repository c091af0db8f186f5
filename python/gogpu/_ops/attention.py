"""gogpu.attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import integer, number
from gogpu._placement import active, placement


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    lengths: Any = None,
    scale: float | None = None,
    causal: bool = False,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """softmax(scale * q kᵀ) v, for each head of each of several sequences that are packed without padding.

    `q`, `k` and `v` have one shape, (tokens, heads, dim), with a dim of at most 128. They are all float32, float16 or
    bfloat16. `lengths` cuts the tokens into sequences, and by default they are one. `scale` is 1 / sqrt(dim) by
    default. If `causal`, a token sees only itself and those before it.

    Lengths on the host are checked. Those on a GPU are read there, without waiting, so wrong ones make the result NaN.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if isinstance(lengths, (list, tuple, range)):
        lengths = np.array([integer("attention", "a length", each) for each in lengths], np.int64)
    factor = () if scale is None else (number("attention", "scale", scale),)
    if out is None:
        out = result_like(q, "attention", where)
    options = (factor, bool(causal), variant or "", where)
    if needed := core.attention(q, k, v, lengths, out, None, *options):
        core.attention(q, k, v, lengths, out, workspace(q, needed, where), *options)
    return out
