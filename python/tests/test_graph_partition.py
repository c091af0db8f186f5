"""Graphs on several devices."""

import json
import pickle
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from several import exchanging
from support import INTERRUPT, assert_same, late_fill, only, rounds, run, sanitizer_test, to_numpy

import gogpu
from gogpu import graph
from gogpu.graph import Graph, Partition


def tangle(n=403, m=3000, **options):
    """Loops, repeats, weights of 0, hubs both ways, dangling vertices, and some with no edge at all."""
    rng = np.random.default_rng(n)
    src, dst = rng.integers(n - 40, size=m), rng.integers(n - 10, size=m)
    src[:300], dst[300:600] = 7, n // 2
    weights = rng.integers(4, size=m).astype(np.float32)
    return Graph.from_edges(src, dst, weights, num_nodes=n, **{"duplicates": "keep", "device": "cpu", **options})


def grid(side):
    """Its vertices are shuffled, so that ranges of them are no good."""
    names = np.random.default_rng(0).permutation(side * side).reshape(side, side)
    src, dst = np.r_[names[1:].ravel(), names[:, 1:].ravel()], np.r_[names[:-1].ravel(), names[:, :-1].ravel()]
    return Graph.from_edges(src, dst, directed=False, device="cpu")


def partitions(g, devices):
    """Ranges, parts in no order, and one part with nothing."""
    scattered = np.random.default_rng(1).integers(len(devices), size=g.num_nodes)
    return [Partition(g, devices, method=method) for method in ("ranges", scattered, np.maximum(scattered, 1))]


def features(n, *shape, dtype=np.float32):
    return np.random.default_rng(2).integers(-8, 8, (n, *shape)).astype(dtype)


def true_aggregate(g, x, reduce):
    src, dst, _ = g.edges()
    x, degrees = x.astype(np.float64), np.bincount(src, minlength=g.num_nodes)[:, None]
    if reduce == "max":
        np.maximum.at(most := np.full_like(x, -np.inf), src, x[dst])
        return np.where(degrees > 0, most, 0)
    sums = scipy.sparse.csr_array((np.ones(len(src)), (src, dst)), shape=(g.num_nodes,) * 2) @ x
    return sums if reduce == "sum" else sums / np.maximum(degrees, 1)


def assert_ranks(actual, expected):
    assert (actual.shape, to_numpy(actual).dtype) == (expected.shape, np.float32)
    assert np.abs(to_numpy(actual) - to_numpy(expected)).sum(-1).max() < 1e-5


@pytest.mark.parametrize(("reduce", "dtype"), [("mean", np.float32), ("sum", np.float64), ("max", ml_dtypes.bfloat16)])
def test_aggregate_is_that_of_one_device_and_of_scipy(devices, reduce, dtype):
    for g in (tangle(), tangle(directed=False)):
        x = features(g.num_nodes, 5, dtype=dtype)
        one = graph.aggregate(g, x, reduce=reduce, device=devices[-1])
        for partition in partitions(g, devices):
            found = graph.aggregate(partition, x, reduce=reduce)
            np.testing.assert_allclose(found.astype(np.float64), true_aggregate(g, x, reduce), rtol=2e-7)
            assert_same(found, one)
            for where in sorted({*devices}):
                assert_same(graph.aggregate(partition, gogpu.asarray(x, device=where), reduce=reduce), one)
            own = [x[partition.owners == part] for part in range(len(devices))]
            placed = [gogpu.asarray(rows, device=where) for rows, where in zip(own, devices, strict=True)]
            for given in (own, placed):
                for part, rows in enumerate(graph.aggregate(partition, given, reduce=reduce)):
                    assert_same(rows, one[partition.owners == part])


def test_aggregate_rounds_as_one_device_does(device):
    g, x = tangle(device=device), np.random.default_rng(0).normal(size=(403, 5)).astype(np.float32)
    for partition in partitions(g, [device] * 3):
        assert_same(graph.aggregate(partition, x), graph.aggregate(g, x))


def test_aggregate_takes_any_rows_and_out(devices):
    g = tangle(device=devices[-1])
    x, out = features(403, 2, 10)[::-1, :1, ::2], np.full((5, 1, 403), np.nan, np.float32).T
    assert graph.aggregate(g, x, out=out, devices=devices) is out
    assert_same(out, graph.aggregate(g, x))
    assert graph.aggregate(g, features(403, 0), devices=devices).shape == (403, 0)
    assert len(g._partitions) == 1


def test_transfers_longer_than_a_staging_slot(devices):
    g, x = tangle(), features(403, 12_005)
    assert_same(graph.aggregate(Partition(g, devices, method="ranges"), x), graph.aggregate(g, x, device=devices[-1]))


def test_pagerank_is_that_of_one_device(devices):
    g, rng = tangle(), np.random.default_rng(3)
    cases = [
        {},
        {"weighted": True, "damping": 0.6, "tol": 0},
        {"iterations": 0},
        {"iterations": 3, "damping": 1},
        {"seeds": [402, 1]},
        {"personalization": {3: 2, 390: 1}, "iterations": 2},
        {"seeds": [[v] for v in range(35)], "iterations": 5},
        {"personalization": rng.random((33, 403))},
        {"personalization": gogpu.asarray(rng.random((3, 403)), device=devices[-1]), "iterations": 4},
    ]
    several = partitions(g, devices)
    for options in cases:
        one = graph.pagerank(g, **options, device=devices[-1])
        for partition in several:
            assert_ranks(graph.pagerank(partition, **options), one)
    assert_same(graph.pagerank(several[1]), graph.pagerank(several[1]))


@pytest.mark.parametrize("directed", [True, False])
def test_pagerank_is_networkxs(devices, directed):
    nx = pytest.importorskip("networkx")
    g = tangle(duplicates="sum", directed=directed)
    theirs = nx.from_scipy_sparse_array(g.to_scipy().astype(np.float64), create_using=nx.DiGraph)
    for jumps in (None, {0: 1, 400: 3}):
        expected = nx.pagerank(theirs, personalization=jumps, tol=1e-13, max_iter=500)
        found = graph.pagerank(g, weighted=True, personalization=jumps, devices=devices)
        assert_ranks(found, np.array([expected[v] for v in range(403)]))


@pytest.mark.gpu
def test_pagerank_of_a_graph_whose_tiles_are_taken_in_halves():
    rng = np.random.default_rng(0)
    src, dst = rng.integers(1_000_000, size=(2, 18_000_000), dtype=np.int32)
    g = Graph.from_edges(src, dst, device=0)
    assert_ranks(graph.pagerank(Partition(g, [0, 0], method="ranges"), iterations=3), graph.pagerank(g, iterations=3))


def test_reports_its_cut_ghosts_and_balance():
    g = tangle()
    src, dst, _ = g.edges()
    for p in partitions(g, ["cpu"] * 3):
        cut = p.owners[src] != p.owners[dst]
        assert (p.cut, p.sizes) == (cut.sum(), np.bincount(p.owners, minlength=3).tolist())
        assert p.edges == np.bincount(p.owners[src], minlength=3).tolist()
        assert p.ghosts == [len({*dst[cut & (p.owners[src] == part)]}) for part in range(3)]
        assert p.in_ghosts == [len({*src[cut & (p.owners[dst] == part)]}) for part in range(3)]
        work = np.bincount(p.owners, 2 + g.degrees() + g.degrees("in"))
        assert p.balance == pytest.approx(3 * work.max() / work.sum())
        assert json.loads(json.dumps(p.to_dict()))["cut"] == p.cut
        assert f"{p.cut:,} edges cut" in str(p)
    assert Partition(g, ["cpu"] * 3, method="ranges").balance < 1.1


def test_metis_cuts_far_fewer_edges_than_ranges():
    pytest.importorskip("pymetis")
    g = grid(40)
    good, plain = Partition(g, ["cpu"] * 4), Partition(g, ["cpu"] * 4, method="ranges")
    assert (good.method, plain.method) == ("metis", "ranges")
    assert good.cut < plain.cut / 10
    assert good.balance < 1.05
    assert_ranks(graph.pagerank(good), graph.pagerank(g))


@pytest.mark.parametrize(
    ("src", "dst", "n", "parts"),
    [
        ([], [], 0, 2),
        ([], [], 9, 2),
        ([0, 1], [0, 1], 3, 2),
        ([0, 0, 1], [1, 1, 1], 2, 5),
        ([0, 0, 0], [0, 1, 1], 13, 12),
    ],
)
def test_odd_graphs(src, dst, n, parts, capfd):
    g = Graph.from_edges(np.array(src, int), np.array(dst, int), num_nodes=n, duplicates="keep", device="cpu")
    x, devices = features(n, 3), ["cpu"] * parts
    assert_same(graph.aggregate(g, x, devices=devices), graph.aggregate(g, x))
    np.testing.assert_allclose(graph.pagerank(g, devices=devices), graph.pagerank(g), atol=1e-6)
    assert capfd.readouterr() == ("", "")


def test_a_metis_that_is_missing_or_aborts(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    assert Partition(grid(4), ["cpu"] * 2).method == "ranges"
    with pytest.raises(gogpu.Error, match="needs pymetis"):
        Partition(grid(4), ["cpu"] * 2, method="metis")
    monkeypatch.delitem(sys.modules, "pymetis")
    (tmp_path / "pymetis.py").write_text(
        "import os, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\nos.abort()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(gogpu.Error, match=r"METIS failed: .* status -6"):
        Partition(grid(4), ["cpu"] * 2)


@pytest.mark.gpu
def test_a_gpu_holds_only_its_part_and_its_ghosts():
    code = """
        import gogpu, numpy as np
        from gogpu._workloads.graphs import grid
        g, x = grid(500).graph("cpu"), np.ones((250_000, 16), np.float32)
        peaks = []
        for devices in (["cpu"] * 7 + [0], [0]):
            with gogpu.graph.Partition(g, devices, method="ranges") as p:
                gogpu.graph.aggregate(p, x), gogpu.graph.pagerank(p, iterations=2)
            peaks.append(gogpu.memory_stats(0).peak)
        assert 0 < peaks[0] < peaks[1] / 6, peaks
    """
    run(code)


def test_outlives_its_graph_and_gives_everything_back(devices):
    def in_use():
        return [gogpu.memory_stats(where).in_use for where in sorted({*devices})]

    graph.pagerank(Partition(grid(3), devices, method="ranges"))  # staging keeps its slots
    before = in_use()
    with tangle() as g:
        expected, p = graph.pagerank(g), Partition(g, devices, method="ranges")
    found = []
    threads = [threading.Thread(target=lambda: found.append(graph.pagerank(p))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_ranks(np.array(found), np.array([expected] * 3))
    p.close()
    assert all(now <= then for now, then in zip(in_use(), before, strict=True))
    with pytest.raises(ValueError, match="closed"):
        graph.pagerank(p)


def test_bad_arguments():
    g, two = grid(3), ["cpu"] * 2
    p, x, y = Partition(g, two, method=[0] * 4 + [1] * 5), features(9, 2), features(9, 2)
    for call, error, words in [
        (lambda: Partition(x, two), TypeError, "expected a Graph"),
        (lambda: Partition(g, []), ValueError, "empty list"),
        (lambda: Partition(g, None), ValueError, "at least one device"),
        (lambda: Partition(g, ["cpu"] * 65), ValueError, "at most 64"),
        (lambda: Partition(g, two, method="best"), ValueError, "'best'"),
        (lambda: Partition(g, two, method=[0.5] * 9), TypeError, "integers"),
        (lambda: Partition(g, two, method=[0]), ValueError, "each of the 9"),
        (lambda: Partition(g, two, method=[0] * 8 + [2]), ValueError, "vertex 8, got 2"),
        (lambda: pickle.dumps(p), TypeError, "keep its owners"),
        (lambda: graph.pagerank(g, device="cpu", devices=two), ValueError, "got both"),
        (lambda: graph.pagerank(p, devices=two), ValueError, "its own devices"),
        (lambda: graph.pagerank(p, seeds=[9]), ValueError, "from 0 to 8"),
        (lambda: graph.pagerank(p, personalization=[0] * 9), ValueError, "above 0"),
        (lambda: graph.aggregate(p, x[1:]), ValueError, "9 vertices"),
        (lambda: graph.aggregate(p, x, reduce="min"), ValueError, '"min"'),
        (lambda: graph.aggregate(p, [x]), ValueError, "each of the 2 parts"),
        (lambda: graph.aggregate(p, [x[:4], x[:4]]), ValueError, r"x\[1\] to have a row for each of its part's 5"),
        (lambda: graph.aggregate(p, [x[:4], x[4:, :1]]), ValueError, r"like those of x\[0\]"),
        (lambda: graph.aggregate(p, [x[:4], x[4:]], out=x), TypeError, "a list"),
        (lambda: graph.aggregate(p, [x[:4], x[4:].copy()], out=[x[5:], x[:5]]), ValueError, "overlaps"),
        (lambda: graph.aggregate(p, [x[:4], x[4:]], out=[y[:4], y[3:8]]), ValueError, r"out\[1\] overlaps out\[0\]"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_ctrl_c(device):
    code = """
        ring = np.arange(1000)
        g = gogpu.graph.Graph.from_edges(ring, np.roll(ring, 1))
        p = gogpu.graph.Partition(g, [g.device] * 2, method="ranges")
        gogpu.graph.pagerank(p)
        interrupt(lambda: gogpu.graph.pagerank(p, iterations=10**9))
        assert np.allclose(gogpu.graph.pagerank(p), 1e-3)
    """
    run(INTERRUPT + code, **only(device))


@pytest.mark.gpu
@pytest.mark.parametrize("setting", ["auto", "peer", "staged"])
def test_waits_for_the_stream_of_torchs_tensors(setting):
    torch = pytest.importorskip("torch")
    p = partitions(grid(9), [0, 0])[1]
    with exchanging(setting), torch.cuda.stream(torch.cuda.Stream()):
        for value in rounds():
            x, own = torch.zeros(81, 5, device="cuda"), [torch.zeros(size, 5, device="cuda") for size in p.sizes]
            late_fill(x, value)
            assert (graph.aggregate(p, x) == value).all()
            for each in own:
                late_fill(each, value)
            assert (torch.cat(graph.aggregate(p, own)) == value).all()


def every_kernel():
    g = tangle()
    with exchanging("peer"):
        p = partitions(g, [0, 0, 0])[1]
        graph.aggregate(p, gogpu.asarray(features(403, 5), device=0))
        graph.pagerank(p, iterations=2)
        graph.pagerank(p, iterations=2, seeds=[[0], [1], [2]])


test_kernels_are_clean = sanitizer_test(every_kernel)
