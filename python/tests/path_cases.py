"""Awkward graphs for shortest paths, and references for them."""

import heapq

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from gogpu._workloads import graphs
from gogpu._workloads.graphs import Edges

WEIGHTS = {
    "uniform": lambda rng, n: rng.random(n),
    "unweighted": lambda rng, n: None,
    "integers": lambda rng, n: rng.integers(0, 4, n),
    "zeros": lambda rng, n: np.zeros(n),
    "sixty decades": lambda rng, n: 10 ** rng.uniform(-30, 30, n),
    "absorbed": lambda rng, n: np.where(rng.random(n) < 0.7, 1e9, rng.random(n) * 100),
    "overflowing": lambda rng, n: rng.uniform(1e37, 3e38, n),
    "subnormal": lambda rng, n: rng.integers(0, 1000, n) * 1e-45,
}


def chain(nodes):
    at = np.arange(nodes, dtype=np.int32)
    return Edges(at[:-1], at[1:], None, nodes)


def star(nodes):
    """Vertex 0 leads to a hub, which has edges to and from all the others."""
    rest = np.arange(2, nodes, dtype=np.int32)
    hub = np.ones_like(rest)
    return Edges(np.r_[0, hub, rest], np.r_[1, rest, hub], None, nodes)


SHAPES = {
    "random": lambda n: graphs.random(n, 6 * n),
    "sparse": lambda n: graphs.random(n, n + n // 4),
    "dense": lambda n: graphs.random(n // 30, 10 * n),
    "power law": lambda n: graphs.power_law(n, 8 * n),
    "grid": lambda n: graphs.grid(int(n**0.5)),
    "chain": lambda n: chain(min(n, 1500)),
    "star": star,
}


def case(shape, weights, nodes):
    edges = SHAPES[shape](nodes)
    values = WEIGHTS[weights](np.random.default_rng(nodes), len(edges.src))
    return edges._replace(weights=None if values is None else values.astype(np.float32))


def arcs(g):
    src, dst, weights = g.edges()
    return src, dst, np.ones(len(src), np.float32) if weights is None else weights


def exact(g, sources=None):
    """SciPy's float64 distances. Built from its three arrays, a matrix keeps zeros as edges."""
    src, dst, weights = arcs(g)
    offsets = np.searchsorted(src, np.arange(g.num_nodes + 1)).astype(np.int32)
    matrix = scipy.sparse.csr_matrix((weights.astype(np.float64), dst, offsets), (g.num_nodes,) * 2)
    return dijkstra(matrix, indices=sources)


def in_float32(g, source):
    """Dijkstra with every sum rounded."""
    src, dst, weights = arcs(g)
    offsets = np.searchsorted(src, np.arange(g.num_nodes + 1))
    distances, heap = np.full(g.num_nodes, np.inf, np.float32), [(np.float32(0), source)]
    with np.errstate(over="ignore"):
        while heap:
            distance, u = heapq.heappop(heap)
            if distance < distances[u]:
                distances[u], row = distance, slice(offsets[u], offsets[u + 1])
                for offer, v in zip(distance + weights[row], dst[row], strict=True):
                    if offer < distances[v]:
                        heapq.heappush(heap, (offer, v))
    return distances


def assert_tree(g, source, distances, predecessors):
    """Requires that every reached vertex leads back to the source, by edges that add up to its distance."""
    src, dst, weights = arcs(g)
    reached = np.isfinite(distances)
    reached[source] = False
    np.testing.assert_array_equal(predecessors >= 0, reached)
    with np.errstate(over="ignore"):
        used = (predecessors[dst] == src) & (distances[src] + weights == distances[dst])
    np.testing.assert_array_equal(np.unique(dst[used]), np.flatnonzero(reached))
    above = np.where(reached, predecessors, source)
    for _ in range(g.num_nodes.bit_length()):
        above = above[above]
    assert (above == source).all(), "the predecessors have a loop"
