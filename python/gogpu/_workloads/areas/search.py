"""The best 100 of a million embeddings, exactly and through lists."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

from gogpu import search
from gogpu._peers import Unavailable
from gogpu._workloads.context import Context
from gogpu._workloads.embeddings import clustered, recall_of, scattered
from gogpu._workloads.timing import OURS, Sides, time_calls, time_work
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult, require_right

_TORCH, _EXACT, _SMALLER, _ALLOWED = "matmul + topk", "exact search", "10 × the time at 1M", "the 2 s allowed"
_K, _BATCH, _GROWTH, _RECALL, _QUERY_SEED = 100, 1024, 10, 0.99, 1000
_LARGER_GB = 40
_TARGETS = {1: (1.05, 1.2), 32: (1.3, 1.65), _BATCH: (2.5, 4)}


def _size(context: Context) -> int:
    return 10_000 if context.quick else 1_000_000


def _batch(context: Context, count: int = _BATCH) -> int:
    return min(count, 70) if context.quick else count


def indexed(context: Context, rows: Any, **options: Any) -> search.Index:
    index = search.Index(rows.shape[1], metric="ip", dtype="float16", devices=context.device, **options)
    index.add(rows)
    return index


def _true_best(context: Context, queries: Any, rows: Any) -> Any:
    """The best scores in float32, a piece of the rows at a time."""
    pieces = [(queries.float() @ piece.float().T).topk(_K).values for piece in rows.split(250_000)]
    return context.torch().cat(pieces, 1).topk(_K).values


def _require_exact(context: Context, index: search.Index, queries: Any, rows: Any) -> Any:
    """Returns the ids, once they are found distinct and to have the best scores."""
    scores, ids = index.search(queries, _K)
    require_right(scores, _true_best(context, queries, rows), atol=2e-6)
    require_right(scores, (rows[ids].float() * queries[:, None]).sum(2), atol=2e-6)
    if not ids.sort().values.diff().all():
        raise WrongResult("a query has the same id twice")
    return ids


def _flat(context: Context) -> tuple[Any, search.Index]:
    rows = context.shared("embeddings", lambda: scattered(context, _size(context)))
    return rows, context.shared("flat index", lambda: indexed(context, rows))


def _exact(count: int, context: Context) -> Times:
    count = _batch(context, count)
    (rows, index), queries = _flat(context), scattered(context, count, _QUERY_SEED)
    _require_exact(context, index, queries, rows)
    sides: Sides = {OURS: partial(index.search, queries, _K), _TORCH: lambda: (queries @ rows.T).topk(_K)}
    return time_work(context, sides, _TORCH, rows.nbytes).with_flops(2 * count * rows.numel())


def _larger(count: int, context: Context) -> Times:
    torch, count = context.torch(), _batch(context, count)
    if not context.quick and torch.cuda.mem_get_info()[1] < _LARGER_GB * 1e9:
        raise Unavailable(f"the vectors and their index need a GPU with {_LARGER_GB} GB")
    rows, queries = scattered(context, _GROWTH * _size(context), 1), scattered(context, count, _QUERY_SEED)
    index, smaller = indexed(context, rows), _flat(context)[1]
    _require_exact(context, index, queries, rows)
    sides: Sides = {
        OURS: partial(index.search, queries, _K),
        _SMALLER: lambda: [smaller.search(queries, _K) for _ in range(_GROWTH)],
    }
    return time_work(context, sides, _SMALLER, rows.nbytes).with_flops(2 * count * rows.numel())


def _clustered(context: Context) -> Any:
    return context.shared("clustered embeddings", lambda: clustered(context, _size(context)))


def _lists(tuned: bool, context: Context) -> Times:
    rows, queries = _clustered(context), clustered(context, _batch(context), _QUERY_SEED)
    flat, index = indexed(context, rows), indexed(context, rows, kind="ivf_flat")
    exact = _require_exact(context, flat, queries, rows)

    def recall(probes: int) -> float:
        ids = index.search(queries, _K, probes=probes)[1]
        return recall_of(ids, exact)

    # A quick run has too few vectors in each cluster for the default to do.
    probes, lists = 1 if tuned or context.quick else index.probes or 1, index.lists or 1
    while (found := recall(probes)) < _RECALL:
        if probes >= lists or not (tuned or context.quick):
            raise WrongResult(f"recall@{_K} is only {found:.4f}, with {probes} of {lists} lists")
        probes = min(probes + 1 + probes // 4, lists)
    sides: Sides = {OURS: partial(index.search, queries, _K, probes=probes), _EXACT: partial(flat.search, queries, _K)}
    times = time_work(context, sides, _EXACT)
    note = f"recall@{_K} is {found:.4f}, with {probes} of {lists} lists"
    return dataclasses.replace(times, notes=[*times.notes, note])


def _build(context: Context) -> Times:
    rows = _clustered(context)
    build = partial(indexed, context, rows, kind="ivf_flat")
    require_right(build().search(rows[:32], 1)[1][:, 0], context.torch().arange(32, device=rows.device))
    times = time_calls(context, {OURS: build, _ALLOWED: lambda: None}, _ALLOWED, 1, "median wall time")
    return dataclasses.replace(times, peer_ms=2000)


def workloads() -> Iterator[Workload]:
    group = "Exact top 100 of 1M×768 float16"
    for count, (must, aim) in _TARGETS.items():
        yield Workload(
            f"search.flat.{count}", group, _TORCH, partial(_exact, count), Goal("speed", must), Goal("speed", aim)
        )

    group = "Exact top 100 of 10M×768 float16"
    for count in (1, _BATCH):
        yield Workload(f"search.flat.10M.{count}", group, _SMALLER, partial(_larger, count), Goal("time", 1))

    group = f"IVF-Flat over 1M×768 clustered float16: {_BATCH} queries at a recall@{_K} of {_RECALL} or more"
    for name, tuned in (("default-probes", False), ("fewest-probes", True)):
        yield Workload(
            f"search.ivf_flat.{name}", group, _EXACT, partial(_lists, tuned), Goal("speed", 2), Goal("speed", 5)
        )
    yield Workload("search.ivf_flat.build", "IVF-Flat: training and adding 1M×768", _ALLOWED, _build, Goal("time", 1))
