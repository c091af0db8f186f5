"""gogpu.graph.sssp and path."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from gogpu._arguments import flag
from gogpu._graph.graph import Graph, checked
from gogpu._graph.results import result
from gogpu._interop import is_array
from gogpu._native import core
from gogpu._ops.arguments import integer, shape_and_type
from gogpu._placement import placement


def vertex(op: str, name: str, value: Any) -> int:
    if isinstance(value, str):
        raise TypeError(f"{op}: expected a vertex's number for {name}, got {value!r}; g.index(name) gives the number")
    return integer(op, name, value)


def vertices(op: str, name: str, value: Any) -> tuple[Any, tuple[int, ...]]:
    """A vertex, a sequence of them or an array, as an array and its shape."""
    # NumPy holds names as text or objects, and makes floats of an empty list.
    if not is_array(value) or (isinstance(value, np.ndarray) and (value.dtype.kind in "OUT" or value.size == 0)):
        given = np.asarray(value, object)
        value = np.array([vertex(op, name, v) for v in given.flat], np.int64).reshape(given.shape)
    return value, shape_and_type(op, value, name)[0]


def sssp(
    g: Graph,
    source: Any,
    *,
    predecessors: bool = False,
    out: Any = None,
    variant: Literal["near_far", "lanes"] | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """The float32 length of the shortest path from `source` to each vertex, or inf where there is none.

    A sequence or array of sources gives a row for each. Edges of an unweighted graph have length 1.
    With `predecessors=True` the result is a pair, whose second holds the vertex before each on its path, as int32,
    and -1 for the source and where there is no path. Every device and variant gives the very same results.
    """
    g, where = checked("sssp", g), placement(device, stream)
    predecessors = flag("sssp", "predecessors", predecessors)
    sources, shape = vertices("sssp", "source", source)
    if len(shape) > 1:
        raise ValueError(f"sssp: expected source to be a vertex or a vector of them, got shape {shape}")
    shape += (g.num_nodes,)
    distances = result(g, shape, "float32", where, source) if out is None else out
    tree = result(g, shape, "int32", where, source if out is None else out) if predecessors else None
    core.sssp(g._handle, sources, distances, tree, variant or "", where)
    return (distances, tree) if predecessors else distances


def path(predecessors: Any, source: int, target: int) -> np.ndarray[Any, Any]:
    """The vertices from `source` to `target`, both included, given the source's predecessors from `sssp`.

    The result is a NumPy array of int32, which is empty if there is no path.
    """
    traced = core.trace_path(predecessors, vertex("path", "source", source), vertex("path", "target", target))
    return np.array(core.traced_path(traced), np.int32)
