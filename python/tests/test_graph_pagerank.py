"""graph.pagerank, against SciPy in float64, NetworkX and published answers."""

from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import INTERRUPT, assert_same, only, public_data, run, sanitizer_test, to_numpy

import gogpu
from gogpu._workloads import graphs
from gogpu.graph import Graph, pagerank, read


def reference(g, steps=200, damping=0.85, weighted=False, jumps=None):
    (src, dst, weights), n = [x if x is None else to_numpy(x) for x in g.edges()], g.num_nodes
    weights = weights.astype(float) if weighted and g.weighted else np.ones(len(src))
    totals = np.bincount(src, weights, n)
    matrix = scipy.sparse.csr_array((weights / np.where(totals > 0, totals, 1)[src], (dst, src)), (n, n))
    jumps = np.ones(n) if jumps is None else np.asarray(jumps, float).T
    jumps = jumps / jumps.sum(0)
    rank = np.full(jumps.shape, 1 / n)
    for _ in range(steps):
        rank = damping * (matrix @ rank) + (1 - damping + damping * rank[totals == 0].sum(0)) * jumps
    return rank.T


def assert_ranks(actual, expected):
    actual = to_numpy(actual)
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-30)


def distance(actual, expected):
    return np.abs(actual - expected).sum(-1).max()


def with_hubs(device, nodes=7001):
    """Degrees on both sides of the sizes at which the kernels cut a vertex's edges, and many dangling vertices."""
    rng, some = np.random.default_rng(0), graphs.power_law(nodes, nodes)
    degrees = [32, 33, 127, 128, 129, 255, 256, 257, 1024, 1025, 2047, 2048, 2049, 4096, 4097, 40_000]
    kept = some.dst >= len(degrees)
    dst = np.concatenate([some.dst[kept], np.repeat(np.arange(len(degrees)), degrees)])
    src = np.concatenate([some.src[kept], rng.integers(nodes // 2, size=sum(degrees))])
    return Graph.from_edges(src, dst, rng.random(len(src)), num_nodes=nodes, duplicates="keep", device=device)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("steps", [0, 1, 2, 7, 70])
def test_exact_steps(device, steps, weighted):
    for g in (with_hubs(device), graphs.grid(37).graph(device), graphs.random(999, 3000).graph(device, directed=False)):
        out = gogpu.asarray(np.full(g.num_nodes, np.nan, np.float32), device)
        assert pagerank(g, iterations=steps, weighted=weighted, out=out) is out
        assert_ranks(out, reference(g, steps, weighted=weighted))


@pytest.mark.gpu
@pytest.mark.parametrize("nodes", [400, 500_000])
def test_a_graph_whose_tiles_are_halved(nodes):
    g = graphs.power_law(nodes, 8_000_000).graph("cuda", duplicates="keep")
    assert_ranks(pagerank(g, iterations=3, weighted=True), reference(g, 3, weighted=True))


@pytest.mark.parametrize("rankings", [1, 2, 7, 16, 33, 37])
def test_a_batch(device, rankings):
    g, rng = with_hubs(device), np.random.default_rng(rankings)
    jumps = rng.random((rankings, g.num_nodes)) * (rng.random(g.num_nodes) < 0.3)
    for steps, weighted in ((0, False), (4, False), (5, True)):
        out = gogpu.asarray(np.full(jumps.shape, np.nan, np.float32), device)
        pagerank(g, personalization=jumps, iterations=steps, weighted=weighted, out=out)
        assert_ranks(out, reference(g, steps, weighted=weighted, jumps=jumps))
    seeds = [rng.integers(g.num_nodes, size=1 + i % 4).tolist() for i in range(rankings)]
    jumps = [np.bincount(each, minlength=g.num_nodes) for each in seeds]
    assert distance(pagerank(g, seeds=seeds, damping=0.5), reference(g, 30, 0.5, jumps=jumps)) < 2e-6


def test_every_form_of_personalization(device):
    g = graphs.random(50, 120).graph(device)
    dense = np.bincount([3, 3, 9], minlength=50)
    expected = reference(g, 5, jumps=dense)
    strided = torch.tensor(dense, device=device).half().repeat_interleave(2)[::2]
    for jumps in (dense, dense.tolist(), dense * np.float32(1.6e38), dense * 1e-30, strided, {3: 2, np.int64(9): 1.0}):
        assert_ranks(pagerank(g, personalization=jumps, iterations=5), expected)
    assert pagerank(g, personalization=strided).device == strided.device
    for seeds in ([3, 9, 3], np.array([3, 9, 3]), torch.tensor([3, 9, 3]), gogpu.asarray([3, 9, 3], device)):
        assert_ranks(pagerank(g, seeds=seeds, iterations=5), expected)
    both = np.stack([expected, reference(g, 5, jumps=np.arange(50) == 7)])
    assert_ranks(pagerank(g, personalization=[{3: 2, 9: 1}, {7: 5, 8: 0}], iterations=5), both)
    assert_ranks(pagerank(g, seeds=[(3, 3, 9), {7}], iterations=5, out=np.empty((50, 2), np.float32).T), both)
    assert_ranks(pagerank(g, seeds=7, iterations=5), both[1])
    assert_ranks(pagerank(g, seeds=[[7]], iterations=5), both[1:])
    for nobody in ({"personalization": np.ones((0, 50))}, {"personalization": []}, {"seeds": np.ones((0, 3), int)}):
        assert pagerank(g, **nobody).shape == (0, 50)


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph])
def test_against_networkx(device, kind):
    edges, theirs = graphs.power_law(300, 700), nx.empty_graph(300, kind)
    theirs.add_weighted_edges_from(zip(*(x.tolist() for x in edges[:3]), strict=True))
    src, dst, weights = zip(*theirs.edges(data="weight"), strict=True)
    g = Graph.from_edges(*map(np.array, (src, dst, weights)), num_nodes=300, directed=kind is nx.DiGraph, device=device)
    for weighted, jumps in ((False, None), (True, None), (True, {5: 1, 17: 3})):
        ranks = nx.pagerank(theirs, 0.9, jumps, 1000, 1e-13, weight="weight" if weighted else None)
        found = pagerank(g, damping=0.9, weighted=weighted, personalization=jumps)
        assert distance(found, [ranks[v] for v in range(300)]) < 1e-5


@pytest.mark.parametrize("damping", [0, 0.5, 0.85, 0.99])
@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-30, 0])
def test_the_tolerance_bounds_the_error_and_always_ends(device, damping, tol):
    path = Graph.from_edges(np.arange(40), np.arange(1, 41), directed=False, device=device)  # it mixes slowly
    for g in (path, graphs.power_law(500, 2000).graph(device)):
        error = distance(pagerank(g, damping=damping, tol=tol), reference(g, 2500, damping))
        assert error <= (tol * damping + 3e-7) / (1 - damping)


def test_negative_zero_is_zero(device):
    g, jumps = graphs.random(50, 400).graph(device), np.where(np.arange(50) % 2, 1, -0.0)
    assert_same(pagerank(g, personalization=jumps, tol=0.5), pagerank(g, personalization=abs(jumps), tol=0.5))


def test_small_cases(device):
    def ranks(src, dst, weights=None, nodes=None, **options):
        g = Graph.from_edges(np.array(src, int), np.array(dst, int), weights, num_nodes=nodes, device=device)
        return pagerank(g, weighted=True, **options)

    np.testing.assert_allclose(ranks([1, 3], [3, 1]), [0.06522, 0.43478, 0.06522, 0.43478], atol=1e-5)
    assert ranks([], [], nodes=0).shape == (0,)
    assert_ranks(ranks([], [], np.zeros(0), nodes=5), np.full(5, 0.2))
    assert_ranks(ranks([0], [0]), np.ones(1))
    assert_ranks(ranks([0, 1, 2], [1, 2, 2], damping=1, iterations=1), np.array([0, 1, 2]) / 3)
    assert ranks([0, 1, 2, 3], [1, 0, 3, 2], seeds=[0])[2:].tolist() == [0, 0]
    # Weights that sum to zero leave a vertex dangling, and only the ratios among a vertex's weights count.
    expected = ranks([0, 0], [1, 2], np.array([1.0, 2.0]), iterations=9)
    for scale in (1, 1.6e38, 2.0**-140):
        assert_ranks(ranks([0, 0, 1], [1, 2, 0], scale * np.array([1.0, 2.0, 0.0]), iterations=9), expected)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8), st.integers(0, 3)), min_size=1), st.floats(0, 1))
def test_any_small_graph(edges, damping):
    g = Graph.from_edges(*np.array(edges).T, duplicates="keep", device=gogpu.zeros(1).device)
    found = pagerank(g, damping=damping, iterations=4, weighted=True)
    assert distance(found, reference(g, 4, damping, weighted=True)) < 1e-6


@pytest.mark.parametrize("kind", ["directed", "undirected"])
def test_graphalytics(device, kind):
    folder = public_data("graphalytics") / "example"
    ids, expected = np.loadtxt(folder / f"example-{kind}-PR").T
    src, dst = np.searchsorted(ids, np.loadtxt(folder / f"example-{kind}.e").T[:2])
    g = Graph.from_edges(src, dst, num_nodes=len(ids), directed=kind == "directed", device=device)
    np.testing.assert_allclose(pagerank(g, iterations=2), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["karate", "west0067", "west0067_jumbled"])
def test_matrix_market(device, name):
    folder = public_data("matrixmarket")
    expected = np.loadtxt(folder / f"{name.partition('_')[0]}.pagerank.txt")
    np.testing.assert_allclose(pagerank(read(folder / f"{name}.mtx", device=device)), expected, atol=1e-4, rtol=0)


def test_each_run_gives_the_same_bits_on_any_thread_and_stream(device):
    g = with_hubs(device)

    def ranks(_):
        with gogpu.Stream(device):
            return np.vstack([pagerank(g, weighted=True), pagerank(g, seeds=[[1], [2, 3]])])

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(ranks, range(6))
    for other in others:
        assert_same(other, first)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        *[({"damping": bad}, ValueError, "damping from 0 to 1") for bad in (-0.1, 1.5, np.nan)],
        ({"damping": 1}, ValueError, "may never settle"),
        ({"damping": "high"}, TypeError, "real number for damping"),
        ({"iterations": -1}, ValueError, "iterations to be at least 0, got -1"),
        ({"iterations": 2.5}, TypeError, "integer for iterations"),
        *[({"tol": bad}, ValueError, "tol to be at least 0") for bad in (-1, np.nan)],
        *[({"personalization": [1, bad, 1]}, ValueError, r"personalization\[1\]") for bad in (-1, np.nan, np.inf)],
        *[({"personalization": {1: bad}}, ValueError, "of vertex 1") for bad in (-1, np.nan, np.inf)],
        *[({"personalization": bad}, ValueError, "above 0, got none") for bad in ([0, 0, 0], {}, {1: 0})],
        ({"personalization": [[1, 0, 0], [0, 0, 0]]}, ValueError, "above 0 in ranking 1"),
        *[({"personalization": np.ones(bad)}, ValueError, r"shape \(3,\) or") for bad in ((), 4, (3, 2), (1, 1, 3))],
        ({"personalization": np.ones(3, complex)}, TypeError, "real numbers"),
        ({"personalization": [[1], [1, 2]]}, TypeError, "rows of one length"),
        ({"personalization": "abc"}, TypeError, "expected an array for personalization"),
        ({"personalization": {"a": 1}}, TypeError, "vertex's number, got 'a'"),
        ({"personalization": {0: 1}, "seeds": [0]}, ValueError, "got both"),
        *[({"seeds": [bad]}, ValueError, f"from 0 to 2, got {bad}") for bad in (-1, 3, 2**40)],
        ({"seeds": [2**70]}, ValueError, "64 bits"),
        ({"seeds": [[0], []]}, ValueError, "above 0 in ranking 1"),
        ({"seeds": []}, ValueError, "above 0"),
        *[({"seeds": bad}, TypeError, "vertex's number") for bad in ([0.5], [0, [1]], [True], "a")],
        ({"out": np.empty(3)}, TypeError, "out to be float32"),
        ({"out": np.empty(4, np.float32)}, ValueError, r"out to have shape \(3,\)"),
    ],
)
def test_bad_input(device, options, error, words):
    with pytest.raises(error, match=f"pagerank: .*{words}"):
        pagerank(Graph.from_edges(np.array([0, 1]), np.array([1, 2]), device=device), **options)


def test_ctrl_c_stops_it(device):
    code = f"""
        from test_graph_pagerank import assert_same, pagerank, with_hubs
        g = with_hubs({device!r})
        expected = pagerank(g, iterations=3)
        interrupt(lambda: pagerank(g, iterations=10**12))
        assert_same(pagerank(g, iterations=3), expected)
    """
    run(INTERRUPT + code, **only(device))


def test_memory_levels_off(device):
    g, used = with_hubs(device), []
    for _ in range(3):
        pagerank(g, weighted=True, seeds=[[0], [1]], iterations=2)
        gogpu.synchronize()
        used.append(gogpu.memory_stats(device).in_use)
    assert used[2] <= used[0]


@pytest.mark.gpu
def test_a_capture_is_refused_and_survives():
    g, out = with_hubs("cuda"), torch.empty(7001, device="cuda")
    expected = pagerank(g, iterations=2, out=out) * 2
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        with pytest.raises(ValueError, match="pagerank: a CUDA graph cannot capture"):
            pagerank(g, iterations=2, out=out)
        out *= 2
    captured.replay()
    assert_same(out, expected)


def with_each_kind_of_tile(nodes=5001):
    """Planned for one SM, it has a small tile, a hub in two pieces, and a tile that is taken in halves."""
    rng = np.random.default_rng(0)
    dst = np.concatenate([np.repeat(np.arange(4), [3, 0, 700, 100_000]), 4 + rng.zipf(1.2, 52_001) % (nodes - 4)])
    src, weights = rng.integers(nodes - 99, size=len(dst)), rng.random(len(dst))
    return Graph.from_edges(src, dst, weights, num_nodes=nodes, duplicates="keep", device="cuda")


def every_kernel():
    g = with_each_kind_of_tile()
    for weighted, jumps in ((False, None), (True, np.arange(g.num_nodes))):
        found = pagerank(g, iterations=2, weighted=weighted, personalization=jumps)
        assert_ranks(found, reference(g, 2, weighted=weighted, jumps=jumps))
    g = with_hubs("cuda", 701)
    pagerank(g, iterations=2, weighted=True, personalization=np.ones((33, 701)))
    pagerank(g, iterations=2, seeds=[[0], [700], [5]])


test_kernels_are_clean = sanitizer_test(every_kernel, _GOGPU_PAGERANK_ONE_SM="1")
