"""gogpu.similarity."""

from __future__ import annotations

from typing import Any, Literal

from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import number, shape_and_type
from gogpu._ops.matmul import Precision
from gogpu._placement import active, placement


def similarity(
    queries: Any,
    vectors: Any,
    *,
    metric: Literal["cosine", "ip", "l2"] = "cosine",
    threshold: float | None = None,
    precision: Precision = None,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """The float32 score of each query against each vector: shapes (m, dim) and (n, dim) give (m, n).

    The metric is "cosine", "ip" (the inner product) or "l2" (the squared distance). A zero vector has a cosine of 0.
    A cosine or inner product below `threshold` becomes 0, and a distance above it becomes inf. Both arrays are
    float32, float16 or bfloat16, and float32 is rounded to TF32 only with `precision="tf32"`.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if not isinstance(metric, str):
        raise TypeError(f'similarity: expected metric to be "cosine", "ip" or "l2", got {metric!r}')
    limit = () if threshold is None else (number("similarity", "threshold", threshold),)
    if out is None:
        rows = shape_and_type("similarity", queries, "queries")[0]
        columns = shape_and_type("similarity", vectors, "vectors")[0]
        # Go refuses rows that do not match, and their result might be too large to allocate.
        shape = (*rows[:-1], *columns[:-1]) if rows[-1:] == columns[-1:] else ()
        out = result_like(queries, "similarity", where, shape, "float32")
    options = (metric, limit, precision or "", variant or "", where)
    if needed := core.similarity(queries, vectors, out, None, *options):
        core.similarity(queries, vectors, out, workspace(queries, needed, where), *options)
    return out
