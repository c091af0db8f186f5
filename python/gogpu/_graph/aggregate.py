"""graph.aggregate, and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gogpu._graph.graph import Graph
from gogpu._graph.partition import Partition, spread
from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._placement import Placement, active, placement


def aggregate(
    g: Graph | Partition,
    x: Any,
    *,
    reduce: str = "mean",
    out: Any = None,
    device: Any = None,
    devices: Any = None,
    stream: Any = None,
) -> Any:
    """The "mean", "sum" or "max" of the rows of `x` over each vertex's out-neighbours, and zero where it has none.

    `x` has a row of any shape for each vertex, and is float16, bfloat16, float32 or float64. Edge weights play no part.
    For a gradient, use `gogpu.torch.aggregate`.

    `devices` shares the work among several, through a `Partition` that the graph keeps. One may also stand in for `g`.
    Then `x` may be a list with the rows of each part's vertices, which gives such a list.
    """
    g = spread("aggregate", g, device, devices)
    handle = g._handle
    if not isinstance(reduce, str):
        raise TypeError(f'aggregate: expected "mean", "sum" or "max" for reduce, got {reduce!r}')
    where = active.get() if stream is None and device is None else placement(device, stream)
    if isinstance(g, Partition) and isinstance(x, (list, tuple)):
        return _aggregate_parts(g, x, reduce, out, where)
    if out is None:
        out = result_like(x, "aggregate", where)
    if isinstance(g, Partition):
        core.partition_aggregate(handle, x, out, reduce, where)
    elif needed := core.aggregate(handle, x, out, None, reduce, where):
        core.aggregate(handle, x, out, workspace(x, needed, where), reduce, where)
    return out


def _aggregate_parts(partition: Partition, xs: Sequence[Any], reduce: str, outs: Any, where: Placement) -> Any:
    if outs is None:
        outs = [result_like(x, "aggregate", None) for x in xs]
    elif not isinstance(outs, (list, tuple)):
        raise TypeError(f"aggregate: expected out to be a list, like x, got an object of type {type(outs).__name__}")
    core.partition_aggregate_parts(partition._handle, xs, outs, reduce, where)
    return outs


def aggregate_backward(g: Graph, grad: Any, x: Any, y: Any, reduce: str, *, device: Any = None) -> Any:
    """The gradient of x, given that of y = aggregate(g, x). Only "max" needs x and y."""
    where = active.get() if device is None else placement(device)
    dx = result_like(grad, "aggregate_backward", where)
    if needed := core.aggregate_backward(g._handle, grad, x, y, dx, None, reduce, where):
        core.aggregate_backward(g._handle, grad, x, y, dx, workspace(grad, needed, where), reduce, where)
    return dx
