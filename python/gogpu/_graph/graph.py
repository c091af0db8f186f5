"""gogpu.graph.Graph."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from gogpu._arguments import flag
from gogpu._graph import convert
from gogpu._graph.names import Names
from gogpu._graph.results import Kind, kind_of, result
from gogpu._interop import is_array
from gogpu._native import core
from gogpu._placement import Placement, placement
from gogpu._view import device_name

_PICKLE_VERSION = 1
_WAYS = "Graph.from_edges, Graph.from_scipy, Graph.from_networkx or graph.read"


class Graph:
    """A graph that lives on a GPU or the CPU, and never changes. Its vertices are numbered from 0.

    Results are the kind of array that its edges were: torch tensors, gogpu Arrays, or else NumPy arrays.
    """

    _handle: Any
    _facts: Any
    _kind: Kind
    _number: int  # stands for the graph in torch's ops
    _names: Names
    _partitions: dict[tuple[int, ...], Any]  # that devices= made

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError(f"make a Graph with {_WAYS}")

    @staticmethod
    def from_edges(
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
        """A graph with an edge from each `src[i]` to `dst[i]`, and back again unless it is `directed`.

        Weights become float32, and must be finite and not negative. Loops and edges of weight 0 are kept. Repeats of an
        edge become one, with the `"min"`, `"max"` or `"sum"` of their weights, unless `duplicates` is `"keep"`.
        """
        where = placement(device, stream)
        return wrap(_build("from_edges", (src, dst, weights), num_nodes, directed, duplicates, where), kind_of(src))

    @staticmethod
    def from_scipy(
        matrix: Any, *, directed: bool = True, weighted: bool = True, device: Any = None, stream: Any = None
    ) -> Graph:
        """A graph with an edge from row to column for each entry that a sparse matrix stores, zeros included.

        Repeated entries are summed, as in SciPy. A negative one raises only in a function that uses the weights.
        """
        edges = convert.scipy_edges(matrix, flag("from_scipy", "weighted", weighted))
        where = placement(device, stream)
        return wrap(_build("from_scipy", edges, matrix.shape[0], directed, "min", where, signed=True), "numpy")

    @staticmethod
    def from_networkx(
        graph: Any, *, weight: Any = "weight", duplicates: str = "keep", device: Any = None, stream: Any = None
    ) -> Graph:
        """A NetworkX graph, whose nodes become `ids`, in their order. A multigraph keeps its parallel edges.

        An edge without the attribute `weight` weighs 1. If none has it, or it is None, the graph is unweighted.
        """
        (edges, ids), where = convert.networkx_edges(graph, weight), placement(device, stream)
        return wrap(_build("from_networkx", edges, len(ids), graph.is_directed(), duplicates, where), "numpy", ids)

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

    @property
    def ids(self) -> np.ndarray[Any, Any]:
        """Each vertex's name in the file or the NetworkX graph, and otherwise its number."""
        return self._names.array

    def index(self, name: Any) -> Any:
        """The number of the vertex with this name in `ids`. A list or an array of names gives a NumPy array."""
        if isinstance(name, list) or is_array(name) or hasattr(name, "tolist"):
            names = name if isinstance(name, list) else name.tolist() if hasattr(name, "tolist") else np.asarray(name)
            if isinstance(names, (list, np.ndarray)):
                return np.fromiter(map(self._names.find, names), np.int32, len(names))
            name = names
        return self._names.find(name)

    def edges(self, *, stream: Any = None) -> tuple[Any, Any, Any]:
        """The sources, the targets, and the weights or None, sorted by source and then target."""
        return self._edges(placement(None, stream))

    def _edges(self, where: Placement, like: Any = None) -> tuple[Any, Any, Any]:
        src, dst, *weights = (
            result(self, (self.num_edges,), dtype, where, like)
            for dtype in ["int32", "int32", "float32"][: 2 + self.weighted]
        )
        edges = (src, dst, weights[0] if weights else None)
        core.graph_edges(self._handle, *edges, where)
        return edges

    def degrees(self, direction: str = "out", *, stream: Any = None) -> Any:
        """How many of `edges()` leave each vertex, or with `"in"` reach it."""
        if direction not in ("out", "in"):
            raise ValueError(f'degrees: expected "out" or "in", got {direction!r}')
        where = placement(None, stream)
        out = result(self, (self.num_nodes,), "int32", where)
        core.graph_degrees(self._handle, int(direction == "in"), out, where)
        return out

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` of the weights, or of ones."""
        return convert.scipy_matrix(self._edges(placement(), np.empty(0)), self.num_nodes)

    def to(self, device: Any) -> Graph:
        """A copy on a device."""
        kind: Kind = "torch" if self._kind == "host torch" else self._kind
        return wrap(core.graph_to(self._handle, placement(device)), kind, self._names.given)

    def close(self) -> None:
        """Frees the graph's memory without waiting for it to be collected. Calls that have started still finish."""
        core.release(self._handle)
        for partition in list(self._partitions.values()):
            partition.close()

    def __enter__(self) -> Graph:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        edges, device = self._edges(placement(), np.empty(0)), None if self._facts["portable"] else self.device
        return _unpickle, (_PICKLE_VERSION, edges, self.num_nodes, self.directed, device, self._kind, self._names.given)

    def __repr__(self) -> str:
        names = ("num_nodes", "num_edges", "directed", "weighted", "device")
        return f"gogpu.graph.Graph({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def _unpickle(version: int, *state: Any) -> Graph:
    if version > _PICKLE_VERSION:
        raise ValueError(f"this Graph was pickled by a newer gogpu, in version {version} of the format")
    edges, nodes, directed, device, kind, ids = state
    return wrap(_build("unpickling", edges, nodes, directed, "keep", placement(device), True, True), kind, ids)


def node_count(op: str, num_nodes: Any) -> int:
    """As Go takes it, with -1 for None."""
    if num_nodes is None:
        return -1
    if isinstance(num_nodes, bool) or not hasattr(num_nodes, "__index__"):
        raise TypeError(f"{op}: expected num_nodes to be an integer, got {num_nodes!r}")
    if not 0 <= (count := operator.index(num_nodes)) < 1 << 63:
        raise ValueError(f"{op}: expected num_nodes to be a number of vertices, got {count}")
    return count


def _build(
    op: str,
    edges: Sequence[Any],
    nodes: Any,
    directed: bool,
    duplicates: str,
    where: Placement,
    signed: bool = False,
    mirrored: bool = False,
) -> Any:
    src, dst, weights = (np.asarray(x) if isinstance(x, range) else x for x in edges)
    count, directed = node_count(op, nodes), flag(op, "directed", directed)
    return core.graph_from_edges(op, src, dst, weights, count, directed, str(duplicates), signed, mirrored, where)


_numbers = itertools.count(2)  # torch.compile would specialise on 0 and 1
_numbered: weakref.WeakValueDictionary[int, Graph] = weakref.WeakValueDictionary()


def wrap(handle: Any, kind: Kind, ids: range | np.ndarray[Any, Any] | None = None) -> Graph:
    g = object.__new__(Graph)
    g._handle, g._facts, g._kind = handle, core.describe_graph(handle), kind
    g._names = Names(range(g.num_nodes) if ids is None else ids)
    g._number, g._partitions = next(_numbers), {}
    _numbered[g._number] = g
    return g


def numbered(number: int) -> Graph:
    if (g := _numbered.get(number)) is None:
        raise ValueError("the graph that this op was traced with no longer exists")
    return g


def checked(op: str, g: Any) -> Graph:
    if not isinstance(g, Graph):
        raise TypeError(f"{op}: expected a Graph, got an object of type {type(g).__name__}; make one with {_WAYS}")
    return g
