"""gogpu.graph.Partition."""

from __future__ import annotations

from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from gogpu._errors import Error
from gogpu._graph import metis
from gogpu._graph.graph import Graph, checked
from gogpu._native import core
from gogpu._report import Report, Table
from gogpu._search.arguments import device_list
from gogpu._view import device_name

_OP = "Partition"


class Partition(Report):
    """A graph shared among `devices`, which stands in for it in `aggregate` and `pagerank`, and outlives it.

    A device holds the edges of its own vertices, and the values of those and of its ghosts: their neighbours in other
    parts. `method` is "metis", which cuts few edges and needs pymetis, or "ranges" of vertex numbers. The default is
    the first where it is installed. An array with each vertex's part is taken as it is.
    """

    devices: list[str]
    method: Literal["metis", "ranges", "given"]
    sizes: list[int]  # each part's vertices
    edges: list[int]  # that leave those
    ghosts: list[int]  # for aggregate
    in_ghosts: list[int]  # for pagerank, which follows edges backwards
    cut: int  # edges from one part to another, counted as in Graph.num_edges
    balance: float  # the largest part's vertices and edges, over the mean

    def __init__(self, g: Graph, devices: Any, *, method: Any = None) -> None:
        checked(_OP, g)
        indexes = device_list(_OP, devices)
        if method is None:
            method = "metis" if metis.installed() else "ranges"
        named = isinstance(method, str)
        if named and method not in ("metis", "ranges"):
            raise ValueError(f'{_OP}: expected a method among "metis", "ranges" or an array of parts, got {method!r}')
        if named and method == "metis" and not metis.installed():
            raise Error(f'{_OP}: method="metis" needs pymetis, which the extra "metis" installs')
        owners = None if named else _given(method, g.num_nodes, len(indexes))
        self._handle, self._kind, self._device = core.partition_new(g._handle, indexes), g._kind, g._device
        if named and method == "metis":
            owners = metis.owners(self._handle, g.num_nodes, g.num_edges, len(indexes))
        self._owners = np.empty(g.num_nodes, np.int32) if owners is None else owners
        core.partition_assign(self._handle, self._owners, owners is None)
        self._owners.flags.writeable = False

        facts = core.partition_facts(self._handle)
        self.devices = [device_name(index) for index in indexes]
        self.method = "ranges" if owners is None else "metis" if named else "given"
        self.sizes, self.edges, self.ghosts, self.in_ghosts, cuts, work = (
            [part[name] for part in facts] for name in ("vertices", "edges", "ghosts", "in_ghosts", "cut", "work")
        )
        self.cut, self.balance = sum(cuts), max(work) * len(work) / sum(work) if any(work) else 1.0

    @property
    def num_nodes(self) -> int:
        return len(self._owners)

    @property
    def owners(self) -> NDArray[np.int32]:
        """Each vertex's part. A part's own arrays have the rows of its vertices in rising order."""
        return self._owners

    def close(self) -> None:
        """Frees the memory on every device without waiting for it to be collected."""
        core.release(self._handle)

    def __enter__(self) -> Partition:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Partition does not pickle: keep its owners, and pass them as method=")

    def _table(self) -> Table:
        columns = zip(self.devices, self.sizes, self.edges, self.ghosts, self.in_ghosts, strict=True)
        rows = [[name, *(f"{count:,}" for count in counts)] for name, *counts in columns]
        share = self.cut / max(1, sum(self.edges))
        title = f"Partition ({self.method}): {self.cut:,} edges cut ({share:.1%}), balance {self.balance:.2f}"
        return Table(title, rows, ["device", "vertices", "edges", "ghosts", "in-ghosts"])


def _given(owners: Any, vertices: int, parts: int) -> NDArray[np.int32]:
    array = np.asarray(owners.tolist() if getattr(owners, "is_cuda", False) else owners)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f'{_OP}: expected method to be "metis", "ranges" or an array of integers, got {array.dtype}')
    if array.shape != (vertices,):
        raise ValueError(f"{_OP}: expected a part for each of the {vertices} vertices, got shape {array.shape}")
    if (bad := np.flatnonzero((array < 0) | (array >= parts))).size:
        raise ValueError(f"{_OP}: expected a part from 0 to {parts - 1} for vertex {bad[0]}, got {array[bad[0]]}")
    return array.astype(np.int32)


def spread(op: str, g: Any, device: Any, devices: Any) -> Graph | Partition:
    """What a call runs on."""
    if isinstance(g, Partition):
        if device is not None or devices is not None:
            raise ValueError(f"{op}: a Partition has its own devices, so it takes neither device nor devices")
        return g
    graph = checked(op, g)
    if devices is None:
        return graph
    if device is not None:
        raise ValueError(f"{op}: expected device or devices, got both")
    key = tuple(device_list(op, devices))
    if key not in graph._partitions:
        graph._partitions.setdefault(key, Partition(graph, [device_name(index) for index in key]))
    kept: Partition = graph._partitions[key]
    return kept
