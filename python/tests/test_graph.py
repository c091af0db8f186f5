"""Graphs from arrays, SciPy and NetworkX."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, label, late_fill, rounds, sanitizer_test, to_numpy

import gogpu
from gogpu._workloads import graphs
from gogpu.graph import Graph, aggregate, pagerank

RULES = {"min": np.minimum, "max": np.maximum, "sum": np.add, "keep": None}


def listed(g):
    return [tuple(edge) for edge in zip(*(to_numpy(x).tolist() for x in g.edges() if x is not None), strict=True)]


def expected_edges(src, dst, weights, directed, rule):
    if not directed:
        wanted = np.stack([np.full(len(src), True), src != dst], 1).ravel()
        src, dst, weights = (np.stack(pair, 1).ravel()[wanted] for pair in [(src, dst), (dst, src), (weights, weights)])
    order = np.lexsort((dst, src))
    src, dst, weights = src[order].astype(np.int32), dst[order].astype(np.int32), weights[order].astype(np.float32)
    if rule == "keep" or not len(src):
        return src, dst, weights
    firsts = np.flatnonzero(np.r_[True, (np.diff(src) != 0) | (np.diff(dst) != 0)])
    return src[firsts], dst[firsts], RULES[rule].reduceat(weights.astype(np.float64), firsts).astype(np.float32)


def assert_built(edges, device, directed=True, rule="min"):
    g = edges.graph(device, directed=directed, duplicates=rule)
    expected = expected_edges(*edges[:3], directed, rule)
    for actual, wanted in zip(g.edges(), expected, strict=True):
        assert_same(actual, wanted)
    for direction, ends in [("out", expected[0]), ("in", expected[1])]:
        assert_same(g.degrees(direction), np.bincount(ends, minlength=edges.nodes).astype(np.int32))
    assert (g.num_nodes, g.num_edges, g.device) == (edges.nodes, len(expected[0]), label(device))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("directed", [True, False])
def test_edges_are_sorted_and_merged(device, directed, rule):
    for nodes, edges in [(1, 1), (3, 50), (255, 2047), (256, 2049), (70_001, 300_007)]:
        assert_built(graphs.power_law(nodes, edges), device, directed, rule)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), max_size=20), st.booleans(), st.sampled_from(list(RULES)))
def test_any_small_list_of_edges(rows, directed, rule):
    src, dst, weights = np.array(rows, np.int64).reshape(-1, 3).T
    for device in ["cpu", "cuda"][: 1 + bool(gogpu.devices())]:
        assert_built(graphs.Edges(src, dst, weights, 7), device, directed, rule)


@pytest.mark.gpu
@pytest.mark.parametrize("spokes", [1, 5_000_000])
def test_a_hub_of_millions_of_edges_is_the_same_on_both_devices(spokes):
    edges = graphs.random(spokes, 5_000_000)._replace(src=np.zeros(5_000_000, np.int32))
    on_cpu, on_gpu = (edges.graph(device, duplicates="sum", directed=False) for device in ("cpu", "cuda"))
    for actual, expected in zip(on_gpu.edges(), on_cpu.edges(), strict=True):
        assert_same(actual, expected)


def test_loops_and_zero_weights_are_edges(device):
    g = Graph.from_edges([0, 0, 1, 1, 2], [1, 1, 0, 2, 2], [5, -0.0, 0, 1, 7], device=device)
    assert listed(g) == [(0, 1, 0), (1, 0, 0), (1, 2, 1), (2, 2, 7)]
    assert not np.signbit(g.edges()[2]).any()
    assert listed(Graph.from_edges([0, 1], [0, 0], directed=False, device=device)) == [(0, 0), (0, 1), (1, 0)]


@pytest.mark.parametrize("nodes", [None, 0, 3])
def test_no_edges(device, nodes):
    g = Graph.from_edges([], [], [], num_nodes=nodes, device=device)
    assert (g.num_nodes, listed(g), g.degrees("in").tolist()) == (nodes or 0, [], [0] * (nodes or 0))


@pytest.mark.parametrize(
    ("ends", "weights"), [("int8", "float16"), ("uint16", "bool"), ("uint64", "float64"), ("int64", "int32")]
)
def test_any_types_and_strides(device, ends, weights):
    pairs = gogpu.asarray(np.array([[2, 0], [9, 9], [0, 100]], ends), device)[::-2]
    ones = gogpu.asarray(np.broadcast_to(np.ones(1, weights), 2), device)
    g = Graph.from_edges(pairs[:, 0], pairs[:, 1], ones, device=device)
    assert (g.num_nodes, listed(g)) == (101, [(0, 100, 1), (2, 0, 1)])


def test_results_are_the_kind_that_the_edges_were(device):
    ends = np.array([0, 1])
    for x in [ends, torch.as_tensor(ends), torch.as_tensor(ends, device=device), gogpu.asarray(ends, device)]:
        g = Graph.from_edges(x, x, device=device)
        for result in [g.degrees(), g.edges()[0], pickle.loads(pickle.dumps(g)).degrees()]:
            assert (type(result), getattr(result, "device", None)) == (type(x), getattr(x, "device", None))
    assert type(Graph.from_edges(range(2), [1, 0], device=device).degrees()) is np.ndarray


@pytest.mark.parametrize(
    ("edges", "options", "words"),
    [
        (([0, -1, -2], [1, 1, 1]), {}, r"src\[1\] to be a vertex from 0 to 1999999999, got -1"),
        (([0, 1], [1, 3]), {"num_nodes": 3}, r"dst\[1\] to be a vertex from 0 to 2, got 3"),
        (([2**32], [0]), {"num_nodes": 3}, "got 4294967296"),
        ((np.array([2**64 - 1], np.uint64), [0]), {}, "got 18446744073709551615"),
        (([0], [0]), {"num_nodes": 0}, "there are none"),
        (([0, 1], [1, 0], [1, -0.5]), {}, r"weights\[1\] to be finite and not negative, got -0.5"),
        (([0], [1], [np.nan]), {}, "got nan"),
        (([0], [1], [np.inf]), {}, "got inf"),
        (([0], [1], [1e39]), {}, r"got 1e\+39"),
        (([0, 0], [1, 1], [3e38, 3e38]), {"duplicates": "sum"}, "summed weights"),
        (([0, 1], [1]), {}, "dst to have 2 elements, like src, got 1"),
        (([[0, 1]], [[1, 0]]), {}, r"one axis, got shape \(1, 2\)"),
        (([0], [1]), {"num_nodes": 10**12}, "at most 2000000000 vertices"),
        (([0], [1]), {"num_nodes": -1}, "number of vertices"),
        ([np.broadcast_to(np.int8(0), 2**31)] * 2, {}, "at most 2000000000 edges"),
        (([0], [1]), {"duplicates": "first"}, '"min", "max", "sum", "keep"'),
    ],
)
def test_bad_values_are_named(device, edges, options, words):
    with pytest.raises(ValueError, match=f"from_edges: .*{words}"):
        Graph.from_edges(*edges, **options, device=device)
    assert Graph.from_edges([0], [1], device=device).num_edges == 1


def test_the_first_bad_edge_of_many_is_named(device):
    edges = graphs.random(100, 300_000)
    edges.dst[[123_456, 123_457, 299_999]] = 100
    with pytest.raises(ValueError, match=r"dst\[123456\]"):
        edges.graph(device)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Graph.from_edges([0.0], [1]), "src to hold integers, got float64"),
        (lambda: Graph.from_edges([0], [1], [1j]), "weights to hold real numbers"),
        (lambda: Graph.from_edges(["a"], ["b"]), "an array for src"),
        (lambda: Graph.from_edges([0], [1], directed="no"), "True or False"),
        (lambda: Graph.from_edges([0], [1], num_nodes=2.5), "num_nodes to be an integer"),
        (lambda: Graph.from_scipy(np.eye(2)), "csr_array converts"),
        (lambda: Graph.from_networkx({0: [1]}), "NetworkX graph"),
        (lambda: Graph([0], [1]), "from_edges"),
    ],
)
def test_bad_types_are_named(call, words):
    with pytest.raises(TypeError, match=words):
        call()


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"])
def test_every_scipy_format(form, kind):
    dense = np.array([[0, 2, 0, 0], [0, 3, 0, 0], [-4, 0, 0, 0], [0, 0, 0, 0]])
    matrix = getattr(scipy.sparse, f"{form}_{kind}")(dense, **({"blocksize": (2, 2)} if form == "bsr" else {}))
    g = Graph.from_scipy(matrix)
    assert (g.num_nodes, listed(g)) == (4, [(0, 1, 2), (1, 1, 3), (2, 0, -4)])
    assert_same(g.to_scipy().toarray(), dense.astype(np.float32))


def test_scipy_zeros_stay_and_repeats_add_without_changing_the_matrix(device):
    matrix = scipy.sparse.csr_array(([1.0, 0, 2, 5], [2, 1, 2, 0], [0, 3, 3, 4]), shape=(3, 3))
    for each in (matrix, matrix.tocoo()):
        assert listed(Graph.from_scipy(each, device=device)) == [(0, 1, 0), (0, 2, 3), (2, 0, 5)]
        assert each.data.tolist() == [1, 0, 2, 5]
    both_ways = Graph.from_scipy(matrix, directed=False, device=device)
    assert (listed(both_ways), both_ways.to_scipy().nnz) == ([(0, 1, 0), (0, 2, 3), (1, 0, 0), (2, 0, 3)], 4)
    assert Graph.from_scipy(matrix, weighted=False, device=device).to_scipy().data.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("shape", "words"), [((2, 3), "square"), ((10**12, 10**12), "at most 2000000000")])
def test_scipy_shapes_are_checked(shape, words):
    with pytest.raises(ValueError, match=words):
        Graph.from_scipy(scipy.sparse.coo_array(shape))


@pytest.mark.parametrize("kind", ["Graph", "DiGraph", "MultiGraph", "MultiDiGraph"])
def test_networkx_graphs_have_networkx_s_matrix(kind):
    networkx = pytest.importorskip("networkx")
    theirs = getattr(networkx, kind)()
    theirs.add_node("alone")
    theirs.add_edges_from([((0, 1), "b", {"km": 2}), ((0, 1), "b", {"km": 0.5}), ("b", 7), (7, 7, {"km": 3})])
    g = Graph.from_networkx(theirs, weight="km")
    assert (g.ids.tolist(), g.directed) == (list(theirs), theirs.is_directed())
    assert (g.index((0, 1)), g.index(["b", 7]).tolist()) == (1, [2, 3])
    assert g.to_scipy().toarray().tolist() == networkx.to_numpy_array(theirs, weight="km").tolist()
    assert not Graph.from_networkx(theirs).weighted
    with pytest.raises(ValueError, match="no edge has the attribute 'miles'"):
        Graph.from_networkx(theirs, weight="miles")
    for value, error in [(-1, ValueError), (np.nan, ValueError), ("3", TypeError), (None, TypeError)]:
        with pytest.raises(error, match="edge from 'a' to 'b'"):
            Graph.from_networkx(type(theirs)([("a", "b", {"weight": value})]))


def test_vertices_without_names_are_known_by_their_numbers():
    g = Graph.from_edges([0], [2], device="cpu")
    assert (g.ids.tolist(), g.index(np.int8(2)), g.index(torch.tensor([1, 0])).tolist()) == ([0, 1, 2], 2, [1, 0])
    assert repr(g) == "gogpu.graph.Graph(num_nodes=3, num_edges=1, directed=True, weighted=False, device='cpu')"
    for name in (3, -1, "1", 0.5):
        with pytest.raises(ValueError, match=r"no vertex is named .*\[0, 1, 2\]"):
            g.index(name)


def test_copies_are_equal_and_independent(device):
    g = graphs.power_law(20, 100).graph(device, directed=False, duplicates="keep")
    copies, expected = [copy.copy(g), pickle.loads(pickle.dumps(g)), g.to(device), g.to("cpu").to(device)], listed(g)
    g.close()
    assert [(repr(each), listed(each)) for each in copies] == [(repr(g), expected)] * 4


def test_the_first_format_of_pickles_is_read_and_a_newer_one_refused():
    # Written with protocol 0, and with lists for the edges, so that it needs no particular NumPy.
    stored = (Path(__file__).parent / "fixtures" / "graph-1.pickle").read_bytes()
    assert listed(pickle.loads(stored)) == [(0, 1, 0.5), (1, 0, 0.5)]
    with pytest.raises(ValueError, match="newer gogpu"):
        pickle.loads(stored.replace(b"(I1\n", b"(I2\n", 1))


def test_memory_is_freed_on_closing_on_collection_and_after_an_error(device):
    def held():
        gc.collect()
        stats = gogpu.memory_stats(device)
        return stats.buffers, stats.handles

    edges = graphs.random(50, 200)
    gogpu.synchronize()
    before = held()
    with edges.graph(device) as g:
        g.degrees("in")
        assert held() > before
    edges.graph(device).degrees("in")
    with pytest.raises(ValueError, match="vertex"):
        edges._replace(nodes=3).graph(device)
    assert held() == before
    for op, use in {
        "edges": g.edges,
        "to": lambda: g.to("cpu"),
        "pagerank": lambda: pagerank(g),
        "aggregate": lambda: aggregate(g, np.ones((50, 2), np.float32)),
    }.items():
        with pytest.raises(ValueError, match=f"^{op}: the graph has been closed"):
            use()
    g.close()


def test_threads_on_their_own_streams_share_a_graph_that_is_then_closed(device):
    edges = graphs.random(1000, 50_000)
    g, expected = edges.graph(device, duplicates="keep"), np.bincount(edges.dst).astype(np.int32)

    def use(turn):
        if turn == 20:
            g.close()
        try:
            with gogpu.Stream(device):
                return g.degrees("in")
        except ValueError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(use, range(40)))
    assert {each for each in outcomes if isinstance(each, str)} == {"degrees: the graph has been closed"}
    assert {each.tobytes() for each in outcomes if not isinstance(each, str)} == {expected.tobytes()}


@pytest.mark.gpu
def test_edges_that_are_still_being_written_are_waited_for():
    ends, weights = torch.arange(100, device="cuda"), torch.zeros(100, device="cuda")
    for value in rounds():
        with torch.cuda.stream(torch.cuda.Stream()):
            late_fill(weights, value)
            g = Graph.from_edges(ends, ends, weights)
        assert g.edges()[2].tolist() == [value] * 100


@pytest.mark.gpu
def test_a_small_graph_from_the_host_lives_on_the_gpu_too():
    g = Graph.from_edges(torch.tensor([0, 2]), torch.tensor([1, 1]))
    assert (g.device, g.degrees("in").tolist()) == ("cuda:0", [0, 2, 0])
    moved = g.to("cuda").degrees("in")
    assert (moved.is_cuda, moved.tolist()) == (True, [0, 2, 0])


def every_kernel():
    for directed in (True, False):
        g = graphs.power_law(300, 2500).graph("cuda", directed=directed, duplicates="sum")
        g.edges(), g.degrees("in")
    graphs.random(5, 7)._replace(weights=None).graph("cuda").degrees("in")


test_kernels_are_clean = sanitizer_test(every_kernel)
