"""similarity and topk, against torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from gogpu._ops.similarity import similarity
from gogpu._ops.topk import topk
from gogpu._workloads.areas.matmul import allow_tf32, normal
from gogpu._workloads.context import Context
from gogpu._workloads.timing import OURS, time_work
from gogpu._workloads.workload import Goal, Times, Workload, require_right

_TORCH, _TOPK, _DIM = "torch.mm", "torch.topk", 768


def _scores(torch: Any, queries: Any, vectors: Any, metric: str) -> Any:
    """torch's quickest way to scores of at least float32, which for L2 takes no care of near rows."""
    wide = torch.promote_types(queries.dtype, torch.float32)
    if queries.itemsize == 2 and queries.is_cuda:
        multiply: Callable[[Any, Any], Any] = partial(torch.mm, out_dtype=wide)
    else:
        multiply, queries, vectors = torch.mm, queries.to(wide), vectors.to(wide)
    if metric == "ip":
        return multiply(queries, vectors.T)
    rows, columns = (torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=wide) for x in (queries, vectors))
    if metric == "l2":
        return torch.add(columns.T.square(), multiply(queries, vectors.T), alpha=-2).add_(rows.square())
    # It scales the vectors or the scores, whichever are smaller.
    if 2 * len(queries) < _DIM:
        return multiply((queries / rows).to(queries.dtype), vectors.T).div_(columns.T)
    return multiply(queries / rows.to(queries.dtype), (vectors / columns.to(vectors.dtype)).T)


def _similarity(metric: Any, kind: str, m: int, n: int, variant: str | None, context: Context) -> Times:
    torch, tf32 = context.torch(), kind == "tf32"
    if context.quick:
        m, n = min(m, 33), 70
    dtype = "float32" if tf32 else kind
    queries, vectors = normal(context, m, _DIM, dtype, 1, _DIM**-0.5), normal(context, n, _DIM, dtype, 2, _DIM**-0.5)
    out = torch.full((m, n), float("nan"), device=context.device)
    precision: Any = "tf32" if tf32 else None
    ours = partial(similarity, queries, vectors, metric=metric, precision=precision, variant=variant, out=out)
    require_right(ours(), _scores(torch, queries.double(), vectors.double(), metric), atol=2e-4 if tf32 else 1e-5)
    with allow_tf32(torch, tf32):
        times = time_work(context, {OURS: ours, _TORCH: partial(_scores, torch, queries, vectors, metric)}, _TORCH)
    return times.with_flops(2 * m * n * _DIM)


def _topk(order: str, dtype: str, rows: int, length: int, k: int, variant: str | None, context: Context) -> Times:
    torch = context.torch()
    if context.quick:
        rows, length = min(rows, 3), min(length, 5001)
    x = normal(context, rows, length, dtype, 1)
    if order != "random":
        x = x.sort().values if order == "rising" else x.fill_(1)
    ours = partial(topk, x, k, variant=variant)
    (values, indices), expected = ours(), torch.topk(x, k).values
    require_right(values, expected)
    require_right(x.gather(1, indices), expected)
    require_right(((values.diff() < 0) | (indices.diff() > 0)).int(), torch.ones_like(indices[:, 1:]).int())
    size = x.nbytes + values.nbytes + indices.nbytes
    return time_work(context, {OURS: ours, _TOPK: partial(torch.topk, x, k)}, _TOPK, size)


def workloads() -> Iterator[Workload]:
    group = "similarity, as queries×vectors of 768 values, with float32 scores"
    for metric, kind, m, n, must in [
        ("cosine", "float16", 1, 1_000_000, 1.5),
        ("cosine", "float16", 32, 1_000_000, 1),
        ("cosine", "float16", 1024, 100_000, 1.1),
        ("ip", "float16", 1024, 100_000, 0.85),
        ("l2", "float16", 1024, 100_000, 1.1),
        ("cosine", "tf32", 1024, 100_000, 1),
        ("cosine", "float32", 1024, 100_000, 0.85),
    ]:
        run = partial(_similarity, metric, kind, m, n, None)
        yield Workload(f"similarity.{metric}.{kind}.{m}x{n}", group, _TORCH, run, Goal("speed", must))
    for rung in ("naive", "shuffle", "tiled", "gemm"):
        run = partial(_similarity, "cosine", "float16", 1024, 16384, rung)
        yield Workload(
            f"similarity.ladder.{rung}", "The similarity ladder, cosine, 1024×16384×768 float16", _TORCH, run
        )

    for order, dtype, rows, length, k in [
        ("random", "float32", 1, 100_000_000, 100),
        ("random", "float32", 1, 100_000_000, 2048),
        ("random", "float16", 1024, 1_000_000, 100),
        ("random", "bfloat16", 64, 131_072, 50),
        ("random", "float32", 32768, 4096, 32),
        ("random", "float32", 1_000_000, 100, 10),
        ("rising", "float32", 128, 1_000_000, 100),
        ("equal", "float32", 128, 1_000_000, 100),
    ]:
        name, run = f"topk.{order}.{dtype}.{rows}x{length}.k{k}", partial(_topk, order, dtype, rows, length, k, None)
        yield Workload(name, "topk, as rows×length", _TOPK, run, Goal("speed", 1.5), Goal("speed", 4))
    for rows, length, k, rungs in [
        (1024, 100_000, 100, ("radix", "filtered")),
        (1_000_000, 100, 10, ("filtered", "shuffle")),
    ]:
        for rung in rungs:
            run = partial(_topk, "random", "float32", rows, length, k, rung)
            yield Workload(f"topk.ladder.{rows}x{length}.k{k}.{rung}", "The topk ladder, float32", _TOPK, run)
