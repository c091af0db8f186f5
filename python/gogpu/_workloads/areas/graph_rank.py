"""PageRank and aggregation, against cuSPARSE through torch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import matmul
from typing import Any

from gogpu._graph.aggregate import aggregate
from gogpu._graph.pagerank import pagerank
from gogpu._workloads.context import Context
from gogpu._workloads.graphs import on_gpu
from gogpu._workloads.sparse import matrices
from gogpu._workloads.timing import OURS, against_fastest, time_work
from gogpu._workloads.workload import Goal, Times, Workload, require_right

_PEER = "cuSPARSE"
_DAMPING, _STEPS, _FEATURES, _BATCH = 0.85, 20, 128, 32
_BARE = "bare products"

# One of the peer's computations, from a matrix and a way to multiply by it.
_Theirs = Callable[[Any, Callable[[Any, Any], Any]], Any]


def _overwrite(matrix: Any, x: Any) -> Any:
    """`matrix @ x`, without torch first filling the result with zeros."""
    out = x.new_empty(x.shape)
    return (out.addmv_ if x.ndim == 1 else out.addmm_)(matrix, x, beta=0)


def _race(context: Context, ours: Any, theirs: _Theirs, forms: Any, bare: _Theirs | None = None) -> Times:
    """`forms` are in float64, which gives the reference. `bare` does less than the op, so it is only shown."""
    expected, sides = theirs(forms["int64"], matmul), {OURS: ours}
    require_right(ours(out=expected.float().fill_(math.nan)), expected, rtol=1e-5, atol=0)
    ways = {name: (matrix.float(), matmul) for name, matrix in forms.items()}
    ways["int32 beta=0"] = ways["int32"][0], _overwrite
    for name, way in ways.items():
        sides[f"{_PEER} {name}"] = side = partial(theirs, *way)
        require_right(side(), expected, rtol=1e-2, atol=0)  # it sums a hub's edges less exactly
    if bare:
        sides[_BARE] = partial(bare, *ways["int32 beta=0"])
    times = time_work(context, sides, f"{_PEER} int32")
    shown = {_BARE: times.others_ms.pop(_BARE)} if bare else {}
    times = against_fastest(times, f"{_PEER} int32")
    notes = [f"{_BARE} are {_PEER}'s alone, without the jumps and the rank of dangling vertices"] if bare else []
    return replace(times, others_ms=times.others_ms | shown, notes=times.notes + notes)


def _pagerank(kind: str, batch: int | None, context: Context) -> Times:
    torch, g = context.torch(), on_gpu(context, kind)
    (src, dst, _), n = g.edges(), g.num_nodes
    degrees = src.bincount(minlength=n).double()
    forms = matrices(torch, dst, src, _DAMPING / degrees[src], n)
    dangling = _DAMPING * (degrees == 0).double()[None]
    seeds = [[int(n * share) for share in row] for row in context.random(batch, 3).tolist()] if batch else None
    jumps = degrees.new_zeros(n, batch or 1)
    for column, vertices in enumerate(seeds or ()):
        for vertex in vertices:
            jumps[vertex, column] += 1 / len(vertices)
    typed = {kind: (dangling.to(kind), jumps.to(kind)) for kind in (torch.float32, torch.float64)}

    def one(matrix: Any, times: Any) -> Any:
        lost, _ = typed[matrix.dtype]
        rank, rest = lost.new_full((n,), 1 / n), lost.new_full((1,), 1 - _DAMPING)
        for _ in range(_STEPS):
            rank = times(matrix, rank).add_(torch.addmv(rest, lost, rank), alpha=1 / n)
        return rank

    def many(matrix: Any, times: Any) -> Any:
        lost, jumps = typed[matrix.dtype]
        rank, rest = torch.full_like(jumps, 1 / n), lost.new_full((1,), 1 - _DAMPING)
        for _ in range(_STEPS):
            rank = times(matrix, rank).addcmul_(jumps, torch.addmm(rest, lost, rank))
        return rank.T

    def bare(matrix: Any, times: Any) -> Any:
        rank = dangling.new_full((n, batch) if batch else (n,), 1 / n, dtype=matrix.dtype)
        for _ in range(_STEPS):
            rank = times(matrix, rank)
        return rank

    ours = partial(pagerank, g, damping=_DAMPING, iterations=_STEPS, seeds=seeds)
    return _race(context, ours, many if batch else one, forms, bare)


def _aggregate(kind: str, context: Context) -> Times:
    torch, g = context.torch(), on_gpu(context, kind)
    (src, dst, _), n = g.edges(), g.num_nodes
    forms = matrices(torch, src, dst, 1 / src.bincount(minlength=n).double()[src], n)
    x = context.random(n, _FEATURES)
    typed = {x.dtype: x, torch.float64: x.double()}
    return _race(context, partial(aggregate, g, x), lambda matrix, times: times(matrix, typed[matrix.dtype]), forms)


def workloads() -> Iterator[Workload]:
    kinds, group = ("random", "power-law", "grid"), f"PageRank, {_STEPS} iterations"
    for kind in kinds:
        run = partial(_pagerank, kind, None)
        yield Workload(f"pagerank.{kind}", group, _PEER, run, Goal("speed", 1.1), Goal("speed", 1.7))
    yield Workload(f"pagerank.batch{_BATCH}.power-law", group, _PEER, partial(_pagerank, "power-law", _BATCH))
    for kind in kinds:
        group, run = f"The mean of {_FEATURES} features", partial(_aggregate, kind)
        yield Workload(f"aggregate.{kind}", group, _PEER, run, Goal("speed", 1.05), Goal("speed", 1.3))
