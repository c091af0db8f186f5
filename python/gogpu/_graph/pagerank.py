"""graph.pagerank."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gogpu._arguments import flag
from gogpu._graph.graph import Graph
from gogpu._graph.partition import Partition, spread
from gogpu._graph.results import result
from gogpu._interop import describe, is_array
from gogpu._memory import asarray
from gogpu._native import core
from gogpu._ops.arguments import integer, number
from gogpu._placement import placement

_OP = "pagerank"
_UNTIL_SETTLED = -1


def pagerank(
    g: Graph | Partition,
    *,
    damping: float = 0.85,
    iterations: int | None = None,
    tol: float = 1e-6,
    weighted: bool = False,
    personalization: Any = None,
    seeds: Any = None,
    out: Any = None,
    device: Any = None,
    devices: Any = None,
    stream: Any = None,
) -> Any:
    """Each vertex's share of a random walk's time, as float32 that sums to 1.

    The walk follows an out-edge with probability `damping`, in proportion to its weight if `weighted`. Otherwise, and
    from a vertex with no way out, it jumps: to any vertex alike, or in proportion to `personalization`. That is a
    number for each vertex, or a dict from some vertices to numbers. `seeds` lists vertices that are equally likely.
    A 2-D personalization, a list of dicts, or a list of lists of seeds gives a batch, with a row of ranks for each.

    It takes exactly `iterations` steps from 1/n. By default it goes on until a step changes the ranks by less than
    `tol` in all (the L1 norm), or float32 can do no better.

    `devices` shares the work among several, through a `Partition` that the graph keeps. One may also stand in for `g`.
    """
    g = spread(_OP, g, device, devices)
    settings = (
        number(_OP, "damping", damping),
        _steps(iterations),
        number(_OP, "tol", tol),
        flag(_OP, "weighted", weighted),
    )
    if seeds is not None and personalization is not None:
        raise ValueError(f"{_OP}: expected a personalization or seeds, got both")
    batch: tuple[int, ...] = ()
    rows, lists = None, None
    if seeds is not None:
        batch, lists = _seed_lists(seeds)
    elif isinstance(personalization, Mapping):
        lists = [list(personalization.items())]
    elif isinstance(personalization, (list, tuple)) and all(isinstance(each, Mapping) for each in personalization):
        batch, lists = (len(personalization),), [list(each.items()) for each in personalization]
    elif personalization is not None:
        rows = _array(personalization)
        batch = describe(rows, _OP, "personalization")[0].shape[:-1][:1]
    where = placement(device, stream)
    if out is None:
        out = result(g, (*batch, g.num_nodes), "float32", where, personalization if seeds is None else seeds)
    counts = [len(each) for each in lists or ()]
    vertices = [_vertex(vertex) for each in lists or () for vertex, _ in each]
    weights = [number(_OP, "a personalization", weight) for each in lists or () for _, weight in each]
    core.pagerank(g._handle, rows, out, *settings, lists is not None, counts, vertices, weights, where)
    return out


def _vertex(value: Any) -> int:
    if isinstance(value, str):
        raise TypeError(f"{_OP}: expected a vertex's number, got {value!r}; g.index(name) gives the number of a name")
    return integer(_OP, "a vertex's number", value)


def _steps(iterations: Any) -> int:
    if iterations is None:
        return _UNTIL_SETTLED
    if (steps := integer(_OP, "iterations", iterations)) < 0:
        raise ValueError(f"{_OP}: expected iterations to be at least 0, got {steps}")
    return steps


def _array(personalization: Any) -> Any:
    if not isinstance(personalization, (list, tuple)):
        return personalization
    try:
        return np.asarray(personalization, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{_OP}: expected personalization to hold numbers, in rows of one length: {error}") from None


def _plain(value: Any) -> Any:
    """Arrays and other collections as lists."""
    if is_array(value):
        return (value if hasattr(value, "tolist") else asarray(value).numpy()).tolist()
    return list(value) if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)) else value


def _seed_lists(seeds: Any) -> tuple[tuple[int, ...], list[list[tuple[Any, Any]]]]:
    """The shape of the batch, and each ranking's vertices and weights."""
    table, seeds = len(getattr(seeds, "shape", ())) == 2, _plain(seeds)
    items = [_plain(each) for each in seeds] if isinstance(seeds, list) else [seeds]
    if (items or table) and all(isinstance(each, list) for each in items):
        return (len(items),), [[(vertex, 1.0) for vertex in each] for each in items]
    return (), [[(vertex, 1.0) for vertex in items]]
