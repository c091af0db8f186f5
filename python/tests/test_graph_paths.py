from concurrent.futures import ThreadPoolExecutor

import networkx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from path_cases import SHAPES, WEIGHTS, assert_tree, case, chain, exact, in_float32, star
from support import INTERRUPT, assert_same, late_fill, only, public_data, rounds, run, sanitizer_test

import gogpu
from gogpu import graph
from gogpu._workloads import graphs
from gogpu.graph import Graph

INF = np.inf
VARIANTS = ["near_far", "lanes"]


def floats(*values):
    return np.array(values, np.float32)


def from_triples(triples, device, **options):
    src, dst, weights = np.array(triples, np.float64).reshape(-1, 3).T
    return Graph.from_edges(src.astype(int), dst.astype(int), weights, device=device, **options)


def test_isolated_vertices(device):
    g = Graph.from_edges(np.array([1]), np.array([3]), num_nodes=4, directed=False, device=device)
    assert_same(graph.sssp(g, 1), floats(INF, 0, INF, 1))


@pytest.mark.parametrize("duplicates", ["min", "keep"])
def test_a_cycle_of_zeros_and_a_repeated_edge(device, duplicates):
    g = from_triples([(0, 1, 5), (0, 1, 0), (1, 0, 0), (1, 2, 1)], device, duplicates=duplicates)
    distances, predecessors = graph.sssp(g, 0, predecessors=True)
    assert_same(distances, floats(0, 0, 1))
    assert_same(predecessors, np.array([-1, 0, 1], np.int32))


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_edges_and_no_sources(device, variant):
    g = from_triples([], device, num_nodes=3)
    distances, predecessors = graph.sssp(g, [2, 0], predecessors=True, variant=variant)
    assert distances.tolist() == [[INF, INF, 0], [0, INF, INF]]
    assert predecessors.tolist() == [[-1] * 3] * 2
    assert graph.sssp(g, []).shape == graph.sssp(g, np.array([])).shape == (0, 3)
    assert graph.sssp(from_triples([], device, num_nodes=1), [0, 0], variant=variant).tolist() == [[0], [0]]
    assert graph.sssp(from_triples([], device), []).shape == (0, 0)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_small_graphs_match_a_plain_dijkstra(device, shape, weights):
    g, sources = case(shape, weights, 301).graph(device), [0, 7, 0]
    expected = np.stack([in_float32(g, source) for source in sources])
    for variant in VARIANTS if device != "cpu" else [None]:
        out = np.full_like(expected, np.nan)
        _, predecessors = graph.sssp(g, sources, predecessors=True, out=out, variant=variant)
        assert_same(out, expected, variant)
        for row in zip(sources, expected, predecessors, strict=True):
            assert_tree(g, *row)


def assert_like_the_cpu(g, sources, **options):
    expected = graph.sssp(g, sources, predecessors=True, device="cpu")
    for ours, theirs in zip(graph.sssp(g, sources, predecessors=True, **options), expected, strict=True):
        assert_same(ours, theirs, str(options))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", SHAPES)
def test_the_gpu_gives_the_very_same_as_the_cpu(shape):
    for weights in WEIGHTS:
        g = case(shape, weights, 40_003).graph("cuda")
        assert_like_the_cpu(g, 0)
        for variant in VARIANTS:
            assert_like_the_cpu(g, [5, 0, 1, 1000, 3], variant=variant)


@pytest.mark.parametrize("count", [1, 17, 131, 300])
def test_many_sources_match_scipy(device, count):
    g = graphs.power_law(1009, 7001).graph(device)
    sources = np.random.default_rng(count).integers(g.num_nodes, size=count)
    for variant in VARIANTS:
        np.testing.assert_allclose(graph.sssp(g, sources, variant=variant), exact(g, sources), rtol=1e-6)
        assert_like_the_cpu(g, sources, variant=variant)


@pytest.mark.gpu
@pytest.mark.parametrize("edges", [lambda: graphs.random(200_003, 1_500_000), lambda: graphs.grid(520)])
def test_large_batches_on_shallow_and_deep_graphs(edges):
    g, sources = edges().graph("cuda"), np.arange(150) * 1001
    assert_same(graph.sssp(g, sources)[::13], graph.sssp(g, sources[::13], device="cpu"))


def test_a_path_of_a_million_vertices(device):
    n = 1_000_000
    assert_same(graph.sssp(chain(n).graph(device), 0), np.arange(n, dtype=np.float32))


def test_searches_that_end_far_apart(device):
    """On a GPU, the kernel pauses and goes on after some of its teams have ended."""
    n = 150_000
    sources = np.array([n - 2, 0, n // 2])
    hops = np.arange(n, dtype=np.float32) - sources[:, None].astype(np.float32)
    distances, predecessors = graph.sssp(chain(n).graph(device), sources, predecessors=True)
    assert_same(distances, np.where(hops >= 0, hops, np.float32(INF)))
    assert_same(predecessors, np.where(hops > 0, np.arange(n) - 1, -1).astype(np.int32))


def test_a_hub_with_a_million_edges(device):
    edges = star(1_000_002)
    weights = np.random.default_rng(0).random(len(edges.src), np.float32)
    distances, predecessors = graph.sssp(edges._replace(weights=weights).graph(device), 0, predecessors=True)
    assert_same(distances[2:], weights[0] + weights[1:1_000_001])
    assert (predecessors[2:] == 1).all()


def test_light_edges_beyond_a_huge_one(device):
    edges = graphs.grid(60)
    src, dst, weights = np.r_[3600, edges.src], np.r_[0, edges.dst], np.r_[1e30, edges.weights * 1e-30]
    g = Graph.from_edges(src, dst, weights, device=device)
    distances, predecessors = graph.sssp(g, 3600, predecessors=True)
    assert_same(distances[:-1], np.full(3600, 1e30, np.float32))
    assert len(graph.path(predecessors, 3600, 3599)) == 120


@pytest.mark.parametrize("directed", [True, False])
def test_paths_match_networkx(device, directed):
    g = graphs.random(200, 450).graph(device, directed=directed)
    theirs = networkx.DiGraph()
    theirs.add_weighted_edges_from(zip(*(x.tolist() for x in g.edges()), strict=True))
    source = int(g.edges()[0][100])
    paths = networkx.single_source_dijkstra_path(theirs, source)
    _, predecessors = graph.sssp(g, source, predecessors=True)
    assert 100 < len(paths) < 200
    for target in range(200):
        assert graph.path(predecessors, source, target).tolist() == paths.get(target, [])


@pytest.mark.parametrize(("kind", "source"), [("directed", 1), ("undirected", 2)])
def test_the_published_answers_of_graphalytics(device, kind, source):
    folder = public_data("graphalytics") / "example"
    g = from_triples(np.loadtxt(folder / f"example-{kind}.e"), device, directed=kind == "directed")
    names, expected = np.loadtxt(folder / f"example-{kind}-SSSP").T
    np.testing.assert_allclose(graph.sssp(g, source)[names.astype(int)], expected, rtol=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.floats(0, width=32, allow_infinity=False))))
def check_any_tiny_graph(device, triples):
    g = from_triples(triples, device, num_nodes=8, duplicates="keep")
    for source, row in enumerate(zip(*graph.sssp(g, range(8), predecessors=True), strict=True)):
        assert_same(row[0], in_float32(g, source))
        assert_tree(g, source, *row)


def test_any_tiny_graph(device):
    check_any_tiny_graph(device)


def test_kinds_of_sources_and_results(device):
    edges = graphs.random(50, 300)
    g = edges.graph(device)
    expected = graph.sssp(g, [4, 2])
    assert_same(graph.sssp(g, np.uint8(4)), expected[0])
    assert_same(graph.sssp(g, np.array([4, 2], object)), expected)
    assert_same(graph.sssp(g, np.array([2, 3, 4], np.int16)[::-2]), expected)
    on_device = graph.sssp(g, torch.tensor([4, 2], device=device), predecessors=True)
    assert [x.device.type for x in on_device] == [device] * 2
    assert_same(on_device[0], expected)
    assert graph.path(on_device[1][0], 4, 2)[[0, -1]].tolist() == [4, 2]
    assert isinstance(graph.sssp(g, gogpu.asarray(np.array(4), device=device)), gogpu.Array)
    out = torch.full((50, 2), np.nan, device=device).T
    assert graph.sssp(g, (4, 2), out=out) is out
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        (3, {}, ValueError, "sssp: expected source to be a vertex from 0 to 2, got 3"),
        ([0, -1], {}, ValueError, r"source\[1\] to be a vertex from 0 to 2, got -1"),
        (2**32, {}, ValueError, "got 4294967296"),
        (2**70, {}, ValueError, "64 bits"),
        (1.0, {}, TypeError, "an integer for source, got 1.0"),
        (True, {}, TypeError, "an integer for source"),
        ("a", {}, TypeError, r"number for source, got 'a'; g\.index"),
        (np.array(["a"]), {}, TypeError, r"number for source, got 'a'; g\.index"),
        (np.zeros(2, ">i4"), {}, TypeError, "an array for source, got an array in the other byte order"),
        (np.zeros(2), {}, TypeError, "source to hold integers, got float64"),
        ([[0]], {}, ValueError, "a vertex or a vector"),
        (0, {"out": np.zeros(3)}, TypeError, "out to be float32"),
        (0, {"out": np.zeros(4, np.float32)}, ValueError, r"out to have shape \(3,\)"),
        (0, {"variant": "fast"}, ValueError, '"near_far", "lanes"'),
    ],
)
def test_bad_arguments(device, source, options, error, words):
    with pytest.raises(error, match=words):
        graph.sssp(chain(3).graph(device), source, **options)


@pytest.mark.parametrize("weight", [-1, np.nan])
def test_bad_weights(device, weight):
    with pytest.raises(ValueError, match="weights"):
        graph.sssp(from_triples([(0, 1, weight)], device), 0)


@pytest.mark.parametrize(
    ("predecessors", "source", "target", "words"),
    [
        ([-1, 0, 1], 0, 3, "target to be a vertex from 0 to 2, got 3"),
        ([-1, 0, 1], 1, 2, "that vertex comes after 0"),
        ([-1, 2, 1], 0, 2, "do not lead there"),
        ([-1, -1, 1], 0, 2, "do not lead there"),
        ([-1, 9, 1], 0, 2, "do not lead there"),
        ([[-1, 0]], 0, 1, "one axis"),
    ],
)
def test_bad_predecessors(predecessors, source, target, words):
    with pytest.raises(ValueError, match=words):
        graph.path(np.array(predecessors, np.int32), source, target)


def test_ctrl_c_stops_a_long_search(device):
    code = """
        from gogpu import graph
        n = 3_000_000
        g = graph.Graph.from_edges(np.arange(n - 1), np.arange(1, n))
        assert graph.sssp(g, n - 2)[-1] == 1
        interrupt(lambda: graph.sssp(g, [0] * (1 if gogpu.devices() else 400)))
        assert graph.sssp(g, n - 3)[-1] == 2
    """
    run(INTERRUPT + code, **only(device))


@pytest.mark.gpu
def test_small_host_graphs_stay_on_the_cpu_unless_asked():
    g = graphs.random(20, 60).graph()

    def kernels(**options):
        with gogpu.profile() as p:
            graph.sssp(g, 0, **options)
        return [k.name for k in p.kernels if "sssp" in k.name]

    assert not kernels()
    assert kernels(device="cuda")
    assert kernels(variant="near_far")


@pytest.mark.gpu
def test_threads_search_at_once_beside_other_work():
    g = graphs.random(150_000, 1_000_000).graph("cuda")
    expected = graph.sssp(g, range(4), device="cpu")

    def search(source):
        with gogpu.Stream() as stream:
            if source == 0:
                late_fill(gogpu.zeros(8), 1, stream)
            return [graph.sssp(g, source) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        for source, found in enumerate(pool.map(search, range(4))):
            assert (np.stack(found) == expected[source]).all()


@pytest.mark.gpu
def test_sources_are_read_in_the_order_of_the_stream():
    g, stream = chain(3).graph("cuda"), torch.cuda.Stream()
    for value in rounds():
        late = torch.zeros(1, device="cuda")
        gogpu.synchronize()
        with torch.cuda.stream(stream):
            late_fill(late, value)
            source = late.int()
        assert graph.sssp(g, source, stream=stream)[0, int(value)] == 0


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_cuda_graph_cannot_capture_it():
    g = chain(3).graph("cuda")
    source, out = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.empty(1, 3, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match="sssp: a CUDA graph cannot capture"):
        graph.sssp(g, source, out=out)
    assert graph.sssp(g, source, out=out).tolist() == [[0, 1, 2]]


def every_kernel():
    g = case("star", "uniform", 1101).graph("cuda")
    graph.sssp(g, 3, predecessors=True), graph.sssp(g, range(5), variant="lanes")
    graph.Landmarks(g, 3).bounds(np.arange(37), 5)


test_kernels_are_clean = sanitizer_test(every_kernel)
