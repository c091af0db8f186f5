"""Semantic forces and the Lorentz penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from gogpu._graph.geometry import ontology_penalty, semantic_forces, to_hyperboloid
from gogpu._workloads.context import Context
from gogpu._workloads.sparse import matrices
from gogpu._workloads.timing import OURS, time_work
from gogpu._workloads.workload import Goal, Times, Workload, require_right

_GROUP, _BAG, _COMPILED = "Forces and hyperbolic penalties", "embedding_bag", "torch.compile"


def _size(context: Context) -> tuple[int, int]:
    return (500, 48) if context.quick else (1_000_000, 768)


def _forces(context: Context) -> Times:
    torch, (rows, width), count = context.torch(), _size(context), 100
    e = context.random(rows, width)
    neighbors = (context.random(rows, count, seed=1) * rows).int().clamp_(max=rows - 1)
    # Half attract and half repel, so every neighbour's row is read.
    share = context.random(rows, count, seed=2)
    similarities = torch.where(share < 0.5, share * 0.58, 0.62 + share * 0.38)

    # The peers are timed on the gathers alone: their weights are ready, and they leave out each row's own term.
    m = (similarities - 0.8).clamp_(min=0) + 0.5 * (similarities - 0.3).clamp_(max=0)
    theirs = partial(torch.nn.functional.embedding_bag, neighbors, e, mode="sum", per_sample_weights=m)
    ours, expected = partial(semantic_forces, e, neighbors, similarities), theirs() - m.sum(1, keepdim=True) * e
    require_right(ours(out=torch.full_like(e, math.nan)), expected, atol=1e-5)
    owners = torch.arange(rows, device=e.device).repeat_interleave(count)
    sparse = partial(torch.mm, matrices(torch, owners, neighbors.flatten(), m.flatten(), rows)["int32"], e)
    require_right(sparse(), theirs(), atol=1e-4)
    sides = {OURS: ours, _BAG: theirs, "cuSPARSE": sparse}
    return time_work(context, sides, _BAG, 2 * (e.nbytes + neighbors.nbytes))


def _plain_penalty(coords: Any, parents: Any, levels: Any) -> Any:
    above = parents.clamp(min=0)
    products = coords * coords[above]
    distances = (2 * coords[:, 0] * coords[above, 0] - products.sum(1)).clamp(min=1).acosh()
    return (distances - (levels - levels[above]).abs().to(coords.dtype).log1p()).square().where(parents >= 0, 0)


def _tree(context: Context, rows: int, chain: bool) -> tuple[Any, Any]:
    """Each node's parent is drawn evenly from those before it, or in a chain is the last of them. Then the rows are
    shuffled, so that no order helps the cache."""
    torch, draws = context.torch(), context.random(rows, seed=1).double()
    nodes = torch.arange(rows, device=draws.device)
    parents = (nodes - 1).clamp(min=0) if chain else (draws * nodes).long()
    levels, ancestors = (nodes > 0).long(), parents
    for _ in range(rows.bit_length()):
        levels, ancestors = levels + levels[ancestors], ancestors[ancestors]
    node_at = context.random(rows, seed=2).argsort()
    return torch.where(node_at > 0, node_at.argsort()[parents[node_at]], -1), levels[node_at]


def _penalty(context: Context, chain: bool = False) -> Times:
    torch, (rows, width) = context.torch(), _size(context)
    coords = to_hyperboloid((context.random(rows, width) - 0.5) * (4 / math.sqrt(width)))
    parents, levels = _tree(context, rows, chain)
    ours, eager = partial(ontology_penalty, coords, parents, levels), partial(_plain_penalty, coords, parents, levels)
    expected = _plain_penalty(coords.double(), parents, levels)
    require_right(ours(out=coords.new_full((rows,), math.nan)), expected, rtol=1e-6, atol=1e-6)
    # Compiling takes seconds, which a quick run does not have.
    compiled = eager if context.quick else partial(torch.compile(_plain_penalty), coords, parents, levels)
    require_right(compiled(), expected, atol=1e-4)
    return time_work(context, {OURS: ours, _COMPILED: compiled, "torch": eager}, _COMPILED, coords.nbytes)


def workloads() -> Iterator[Workload]:
    yield Workload("semantic_forces.1Mx768", _GROUP, _BAG, _forces, Goal("speed", 1.9), Goal("speed", 2.3))
    yield Workload("ontology_penalty.1Mx769", _GROUP, _COMPILED, _penalty, Goal("speed", 0.95), Goal("speed", 1.05))
    yield Workload("ontology_penalty.1Mx769.chain", _GROUP, _COMPILED, partial(_penalty, chain=True))
