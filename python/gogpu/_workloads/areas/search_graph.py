"""The best 10 of clustered embeddings through a graph, at its default settings."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gogpu._peers import Unavailable
from gogpu._workloads.areas.search import indexed
from gogpu._workloads.context import Context
from gogpu._workloads.embeddings import DIM, clustered, recall_of
from gogpu._workloads.timing import OURS, Sides, time_work, timed_once
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult, require_right

_EXACT = "exact search"
_K, _BATCH, _RECALL, _QUERY_SEED = 10, 1024, 0.95, 1000
_SIZES = {"1M": 1_000_000, "10M": 10_000_000}
_COPIES = (
    3.7  # of the vectors at once: as given, in the index, and sorted while it is built, with the graph's workspace
)


def _measure(context: Context, size: int, bits: int | None) -> dict[str, Times]:
    """Every row of one index, which is too large to keep, and too slow to build twice."""
    torch = context.torch()
    if context.quick:
        size = 300
    elif torch.cuda.mem_get_info()[1] < (needed := _COPIES * size * DIM * 2):
        raise Unavailable(f"the vectors and their index need a GPU with {needed / 1e9:.0f} GB")
    rows, queries = clustered(context, size), clustered(context, 20 if context.quick else _BATCH, _QUERY_SEED)
    indexed(context, rows[: min(size // 20, 200_000)], kind="graph", bits=bits).train()  # compiles most kernels
    start = time.perf_counter()
    index = indexed(context, rows, kind="graph", bits=bits)
    if index.degree is None:  # a quick run has too few vectors for that to happen by itself
        index.train()
    built = timed_once(context, (time.perf_counter() - start) * 1e3, "wall time of one build")

    flat = indexed(context, rows)
    exact, (scores, ids) = flat.search(queries, _K)[1], index.search(queries, _K)
    require_right(scores, (index.vectors(ids).float() * queries[:, None]).sum(2), atol=2e-6)
    require_right(torch.stack([index.search(query, _K)[1] for query in queries]), ids)
    recall = recall_of(ids, exact)
    if recall < _RECALL:
        raise WrongResult(f"recall@{_K} is only {recall:.4f}")

    each = itertools.cycle(queries.unbind())
    one: Sides = {OURS: lambda: index.search(next(each), _K), _EXACT: lambda: flat.search(next(each), _K)}
    many: Sides = {OURS: partial(index.search, queries, _K), _EXACT: partial(flat.search, queries, _K)}
    alone, together = time_work(context, one, _EXACT), time_work(context, many, _EXACT)
    note = f"recall@{_K} is {recall:.4f} against the original vectors, in {index.nbytes / size:,.0f} bytes a vector"
    return {"1": replace(alone, notes=[*alone.notes, note]), str(_BATCH): together, "build": built}


def _row(size: int, bits: int | None, name: str, context: Context) -> Times:
    return context.shared(f"graph index {size} {bits}", partial(_measure, context, size, bits))[name]


def workloads() -> Iterator[Workload]:
    indexes = [(label, size, bits) for label, size in _SIZES.items() for bits in (None, 8)]
    for label, size, bits in indexes:
        stem = f"search.graph.{label}.{'8bit' if bits else 'float16'}"
        group = (
            f"Graph index over {label}×768 clustered vectors: 1 and {_BATCH} queries, recall@{_K} of {_RECALL} or more"
        )
        goals = (Goal("speed", 5), Goal("speed", 15)) if label == "10M" else (Goal("speed", 1),)
        yield Workload(f"{stem}.1", group, _EXACT, partial(_row, size, bits, "1"), *goals)
        yield Workload(f"{stem}.{_BATCH}", group, _EXACT, partial(_row, size, bits, str(_BATCH)), Goal("speed", 1))
    for label, size, bits in indexes:
        name = f"search.graph.{label}.{'8bit' if bits else 'float16'}.build"
        goal = Goal("ms", 180_000) if label == "10M" else None
        yield Workload(
            name, "Graph index: adding the vectors and building it", "", partial(_row, size, bits, "build"), goal
        )
