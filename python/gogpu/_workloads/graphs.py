"""Seeded graphs, for the workloads and the tests."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gogpu._graph.graph import Graph
from gogpu._workloads.context import Context


class Edges(NamedTuple):
    """Directed edges, some of which may be repeats or loops. Weights lie in [0.01, 1.01)."""

    src: np.ndarray[Any, Any]
    dst: np.ndarray[Any, Any]
    weights: np.ndarray[Any, Any]
    nodes: int

    def graph(self, device: Any = None, **options: Any) -> Graph:
        return Graph.from_edges(self.src, self.dst, self.weights, num_nodes=self.nodes, device=device, **options)


def _weights(rng: np.random.Generator, count: int) -> np.ndarray[Any, Any]:
    return rng.random(count, np.float32) + np.float32(0.01)


def random(nodes: int, edges: int, seed: int = 0) -> Edges:
    """Both ends of each edge are uniform."""
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(nodes, size=(2, edges), dtype=np.int32)
    return Edges(src, dst, _weights(rng, edges), nodes)


def power_law(nodes: int, edges: int, seed: int = 0) -> Edges:
    """Degrees in and out have a tail of exponent 7/3. Of ten million edges, the top hub keeps about 180,000."""
    rng = np.random.default_rng(seed)
    ranks = rng.random((2, edges), np.float32)
    for _ in range(2):
        ranks *= ranks
    ranks *= nodes
    # Hubs are scattered, as in real graphs, where neighbouring numbers would flatter the cache.
    src, dst = rng.permutation(nodes).astype(np.int32).take(ranks.astype(np.int32), mode="clip")
    return Edges(src, dst, _weights(rng, edges), nodes)


def grid(side: int, seed: int = 0) -> Edges:
    """A square lattice, whose neighbours are joined both ways at one weight."""
    at = np.arange(side * side, dtype=np.int32).reshape(side, side)
    low = np.concatenate([at[:, :-1].ravel(), at[:-1].ravel()])
    high = np.concatenate([at[:, 1:].ravel(), at[1:].ravel()])
    weights = np.tile(_weights(np.random.default_rng(seed), low.size), 2)
    return Edges(np.concatenate([low, high]), np.concatenate([high, low]), weights, side * side)


def edges_of(context: Context, kind: str) -> Edges:
    """A workload's "random", "power-law" or "grid" edges."""
    side = 50 if context.quick else 1000

    def make() -> Edges:
        return grid(side) if kind == "grid" else {"random": random, "power-law": power_law}[kind](side**2, 10 * side**2)

    return context.shared(f"{kind} edges", make)


def on_host(context: Context, kind: str) -> Graph:
    return context.shared(f"{kind} graph on the host", lambda: edges_of(context, kind).graph("cpu"))


def on_gpu(context: Context, kind: str) -> Graph:
    """The graph, built from torch tensors, so that results are tensors too."""
    torch = context.torch()

    def make() -> Graph:
        *arrays, nodes = edges_of(context, kind)
        src, dst, weights = (torch.as_tensor(x, device=context.device) for x in arrays)
        return Graph.from_edges(src, dst, weights, num_nodes=nodes, device=context.device)

    return context.shared(f"{kind} graph", make)
