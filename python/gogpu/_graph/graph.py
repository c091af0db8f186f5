"""gogpu.graph.Graph."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from gogpu._graph.results import Kind, kind_of, result
from gogpu._native import core
from gogpu._placement import placement
from gogpu._view import device_name


class Graph:
    """A graph that lives on a GPU or the CPU, and never changes. Its vertices are numbered from 0."""

    _handle: Any
    _facts: Any
    _kind: Kind
    _ids: Sequence[Any] | None

    def __init__(self) -> None:
        raise TypeError("make a Graph with Graph.from_edges, Graph.from_scipy, Graph.from_networkx or graph.read")

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any,
        weights: Any = None,
        *,
        num_nodes: int | None = None,
        directed: bool = True,
        duplicates: str = "min",
        device: Any = None,
        stream: Any = None,
    ) -> Graph:
        """A graph with an edge from each `src[i]` to `dst[i]`."""
        nodes = -1 if num_nodes is None else operator.index(num_nodes)
        where = placement(device, stream)
        handle = core.graph_from_edges(
            "from_edges", src, dst, weights, nodes, directed, duplicates, False, False, where
        )
        return wrap(handle, kind_of(src))

    @property
    def num_nodes(self) -> int:
        return int(self._facts["nodes"])

    @property
    def num_edges(self) -> int:
        """The length of `edges()`, in which an undirected edge counts twice, unless it is a loop."""
        return int(self._facts["edges"])

    @property
    def directed(self) -> bool:
        return bool(self._facts["directed"])

    @property
    def weighted(self) -> bool:
        return bool(self._facts["weighted"])

    @property
    def device(self) -> str:
        return device_name(self._device)

    @property
    def _device(self) -> int:
        return int(self._facts["device"])

    def edges(self, *, stream: Any = None) -> tuple[Any, Any, Any]:
        """The sources, the targets, and the weights or None, sorted by source and then target."""
        where, shape = placement(None, stream), (self.num_edges,)
        src, dst = result(self, shape, "int32", where), result(self, shape, "int32", where)
        weights = result(self, shape, "float32", where) if self.weighted else None
        core.graph_edges(self._handle, src, dst, weights, where)
        return src, dst, weights

    def close(self) -> None:
        """Frees the graph's memory now, and not when it is collected."""
        core.release(self._handle)


def wrap(handle: Any, kind: Kind, ids: Sequence[Any] | None = None) -> Graph:
    g = object.__new__(Graph)
    g._handle, g._facts, g._kind, g._ids = handle, core.describe_graph(handle), kind, ids
    return g


def checked(op: str, g: Any) -> Graph:
    if not isinstance(g, Graph):
        raise TypeError(
            f"{op}: expected a gogpu.graph.Graph, got an object of type {type(g).__name__}; "
            "make one with Graph.from_edges, Graph.from_scipy, Graph.from_networkx or graph.read"
        )
    return g
