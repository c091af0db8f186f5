"""Shortest paths and landmarks, on graphs of a million vertices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gogpu import _peers
from gogpu._graph.landmarks import Landmarks
from gogpu._graph.paths import sssp
from gogpu._workloads import graphs
from gogpu._workloads.context import Context
from gogpu._workloads.timing import OURS, time_calls
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult, require_right

_TORCH, _SCIPY, _RUNS = "torch Bellman-Ford", "SciPy's Dijkstra", "100 runs of ours"
_METHOD = "median wall time, until the result is complete"
_SOURCES = 100
# SciPy sums in float64, and the grid's paths have two thousand edges.
_RTOL = 1e-5


def _bellman_ford(torch: Any, src: Any, dst: Any, weights: Any, nodes: int, source: int) -> Any:
    distances = torch.full((nodes,), torch.inf, device=src.device)
    distances[source] = 0
    while True:
        relaxed = distances.scatter_reduce(0, dst, distances.index_select(0, src).add_(weights), "amin")
        if torch.equal(relaxed, distances):
            return distances
        distances = relaxed


def _dijkstra(g: Any, source: int) -> Callable[[], Any]:
    src, dst, weights = (x if isinstance(x, np.ndarray) else x.cpu().numpy() for x in g.edges())
    matrix = _peers.load("scipy.sparse").csr_matrix((weights.astype(np.float64), (src, dst)), (g.num_nodes,) * 2)
    return partial(_peers.load("scipy.sparse.csgraph").dijkstra, matrix, indices=source)


def _time(context: Context, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]) -> Times:
    return time_calls(context, {OURS: ours, peer: theirs}, peer, 1, _METHOD)


def _against_torch(kind: str, context: Context) -> Times:
    g = graphs.on_gpu(context, kind)
    src, dst, weights = g.edges()
    source = int(src[0])
    theirs = partial(_bellman_ford, context.torch(), src, dst.long(), weights, g.num_nodes, source)
    require_right(sssp(g, source), theirs())
    return _time(context, partial(sssp, g, source), _TORCH, theirs)


def _grid(context: Context) -> Times:
    g = graphs.on_gpu(context, "grid")
    theirs = _dijkstra(g, 0)
    require_right(sssp(g, 0).cpu().numpy(), theirs(), rtol=_RTOL)
    return _time(context, partial(sssp, g, 0), _SCIPY, theirs)


def _on_cpu(context: Context) -> Times:
    g = graphs.on_host(context, "random")
    theirs = _dijkstra(g, 0)
    require_right(sssp(g, 0), theirs(), rtol=_RTOL)
    return time_calls(Context(context.quick, "cpu"), {OURS: partial(sssp, g, 0), _SCIPY: theirs}, _SCIPY, 1, _METHOD)


def _one_by_one(g: Any, sources: list[int]) -> Callable[[], Any]:
    return lambda: [sssp(g, source) for source in sources]


def _many_sources(kind: str, context: Context) -> Times:
    g = graphs.on_gpu(context, kind)
    # A list, since NumPy sources would bring our result to the host, and not the peer's.
    sources = Landmarks(g, _SOURCES).vertices.tolist()
    theirs = _one_by_one(g, sources)
    require_right(sssp(g, sources), context.torch().stack(theirs()))
    return _time(context, partial(sssp, g, sources), _RUNS, theirs)


def _landmarks(context: Context) -> Times:
    torch, g = context.torch(), graphs.on_gpu(context, "random")
    landmarks, every = Landmarks(g, _SOURCES), torch.arange(g.num_nodes, device=context.device)
    for source in (0, int(landmarks.vertices[-1])):
        distances, (lower, upper) = sssp(g, source), landmarks.bounds(source, every)
        if not ((lower <= distances) & (distances <= upper)).all():
            raise WrongResult(f"the bounds from vertex {source} do not hold")
    require_right(upper, distances, rtol=0.01)
    return _time(context, partial(Landmarks, g, _SOURCES), _RUNS, _one_by_one(g, landmarks.vertices.tolist()))


def workloads() -> Iterator[Workload]:
    group = "Shortest paths, on 1M vertices with 10M edges, or a 1000×1000 grid"
    twice, fivefold = Goal("speed", 2), Goal("speed", 5)
    for kind in ("random", "power-law"):
        yield Workload(
            f"sssp.{kind}", group, _TORCH, partial(_against_torch, kind), Goal("speed", 4), Goal("speed", 10)
        )
    yield Workload("sssp.grid", group, _SCIPY, _grid, fivefold, Goal("speed", 20))
    for kind in ("random", "grid"):
        yield Workload(f"sssp.100-sources.{kind}", group, _RUNS, partial(_many_sources, kind), twice, fivefold)
    # The graph is directed, so this chooses the landmarks and then searches 200 times: from each, and to each.
    yield Workload("sssp.100-landmarks.both-ways", group, _RUNS, _landmarks, twice, fivefold)

    group = "Without a GPU: shortest paths on 1M vertices with 10M random edges"
    yield Workload("cpu.sssp.random", group, _SCIPY, _on_cpu, Goal("speed", 1), twice)
