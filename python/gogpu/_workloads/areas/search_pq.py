"""The best 100 of clustered embeddings through IVF-PQ. They are made and added in chunks, and never all on the GPU."""

from __future__ import annotations

import itertools
import math
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from gogpu import search
from gogpu._peers import Unavailable
from gogpu._workloads.context import Context
from gogpu._workloads.embeddings import DIM, clustered, recall_of
from gogpu._workloads.timing import OURS, time_calls, timed_once
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult, require_right

Rescore = Literal["host", "none"]

_K, _BATCH, _CHUNK, _QUERY_SEED = 100, 1024, 1_000_000, 1000
_SIZES = {"1M": 1, "10M": 10, "100M": 100}  # in chunks
_LEAST_RECALL = {"host": 0.95, "none": 0.8}
_MOST_BYTES = 110  # a vector, from 10M on


def _draw(context: Context, count: int, seed: int) -> Any:
    return clustered(context, count // 3000 if context.quick else count, seed)[:, : 16 if context.quick else DIM]


def _build(context: Context, chunks: int, rescore: Rescore, queries: Any) -> tuple[search.Index, float, Any]:
    """Returns the index, the milliseconds of its own calls, and the ids of the exact neighbours."""
    torch, dim, spent = context.torch(), queries.shape[1], 0.0
    new = partial(search.Index, dim, dtype="float16", devices=context.device)
    # An index that keeps its vectors trains itself again as it grows. The other must be told what to expect.
    lists = 2 ** round(math.log2(2 * math.sqrt(chunks * _CHUNK))) if rescore == "none" and not context.quick else None
    index = new(kind="ivf_pq", rescore=rescore, lists=lists, code_bytes=4 if context.quick else None)
    scores, ids = (queries.new_empty((len(queries), 0), dtype=dtype) for dtype in (torch.float32, torch.int64))
    for chunk in range(chunks):
        rows = _draw(context, _CHUNK, chunk)
        context.synchronize()
        start = time.perf_counter()
        if chunk == 0 and (rescore == "none" or context.quick):
            index.train(rows)
        index.add(rows)
        spent += time.perf_counter() - start
        with new() as flat:
            flat.add(rows)
            own_scores, own_ids = flat.search(queries, _K)
        scores, order = torch.cat([scores, own_scores], 1).topk(_K)
        ids = torch.cat([ids, own_ids + chunk * len(rows)], 1).gather(1, order)
    return index, spent * 1e3, ids


def _measure(context: Context, chunks: int, rescore: Rescore) -> dict[str, Times]:
    """Every row of one index, which is too slow to build twice."""
    torch, size = context.torch(), chunks * _CHUNK
    if context.quick:
        chunks = min(chunks, 2)
    elif torch.cuda.mem_get_info()[1] < (needed := 8e9 + 100 * size):
        raise Unavailable(f"the codes and the chunks need a GPU with {needed / 1e9:.0f} GB")
    elif rescore == "host" and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < (needed := 3 * DIM * size):
        raise Unavailable(f"the vectors need a host with {needed / 1e9:.0f} GB")
    queries = _draw(context, 30_000 if context.quick else _BATCH, _QUERY_SEED)
    if not context.quick:
        context.shared("IVF-PQ's kernels", lambda: _build(context, 1, "none", queries)[1])
    index, build_ms, exact = _build(context, chunks, rescore, queries)
    with index:
        scores, ids = index.search(queries, _K)
        if rescore == "host":
            found = torch.nn.functional.cosine_similarity(index.vectors(ids).float(), queries[:, None].float(), 2)
            require_right(scores, found, atol=2e-6)
        require_right(torch.stack([index.search(query, _K)[1] for query in queries[:32]]), ids[:32])
        recall, each = recall_of(ids, exact), index.nbytes / len(index)
        note = (
            f"recall@{_K} is {recall:.4f}, with {index.probes} of {index.lists:,} lists, and {each:.1f} bytes a vector "
            f"on the GPU, of which {index.code_bytes} are its code"
        )
        if not context.quick and (recall < _LEAST_RECALL[rescore] or (chunks >= 10 and each > _MOST_BYTES)):
            raise WrongResult(note)
        turns, method = itertools.cycle(queries.unbind()), "median wall time"
        one = time_calls(context, {OURS: lambda: index.search(next(turns), _K)}, "", 8, method)
        many = time_calls(context, {OURS: partial(index.search, queries, _K)}, "", 1, method)
    built = timed_once(context, build_ms, "wall time of one build, without making the vectors")
    return {"build": built, "1": replace(one, notes=[note]), str(_BATCH): many}


def _row(chunks: int, rescore: Rescore, name: str, context: Context) -> Times:
    return context.shared(f"IVF-PQ {chunks} {rescore}", partial(_measure, context, chunks, rescore))[name]


def workloads() -> Iterator[Workload]:
    rows, goals = ("build", "1", str(_BATCH)), {"build": Goal("ms", 18_000), "1": Goal("ms", 10)}
    group = f"IVF-PQ over clustered vectors of 768 float16: building, and the top {_K} for 1 and {_BATCH} queries"
    for label, row in itertools.product(("1M", "10M"), rows):
        run, goal = partial(_row, _SIZES[label], "host", row), goals.get(row) if label == "10M" else None
        yield Workload(f"search.ivf_pq.{label}.{row}", f"{group}, scored again from the host", "", run, goal)
    for label, row in itertools.product(_SIZES, rows):
        name, run = f"search.ivf_pq.codes.{label}.{row}", partial(_row, _SIZES[label], "none", row)
        yield Workload(name, f"{group}, by codes alone", "", run, on_request=label == "100M")
