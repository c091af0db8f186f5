"""The graph index: what it finds, as it changes and in 8 bits. Its files are in test_search_graph_files.py."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from neighbours import (
    METRICS,
    TYPES,
    all_scores,
    assert_best,
    assert_same_results,
    clustered,
    filled,
    normal,
    snapshot,
    whole,
)
from support import assert_same, sanitizer_test

import gogpu
from gogpu.search import Index, load


def built(vectors, device, ids=None, dtype="float16", **options):
    index = filled(vectors, device, ids, kind="graph", dtype=dtype, **options)
    index.train()
    return index


def share_found(index, queries, k=10, allow=None, **options):
    """Recall against NumPy, once the results are found to be in order, distinct, allowed and truly scored."""
    ids = index.ids() if allow is None else np.intersect1d(index.ids(), allow)
    scores, found = index.search(queries, k, allow=allow, **options)
    assert np.isin(found, ids).all()
    true, sizes = all_scores(queries, index.vectors(ids), index.metric)
    rows, sign = np.searchsorted(ids, found), 1 if index.metric == "l2" else -1
    assert (np.abs(scores - np.take_along_axis(true, rows, 1)) <= 3e-6 * np.take_along_axis(sizes, rows, 1)).all()
    steps = np.diff(sign * scores)
    assert ((steps > 0) | (steps == 0) & (np.diff(found) > 0)).all()
    return (np.take_along_axis(sign * true, rows, 1) <= np.sort(sign * true)[:, k - 1 : k]).mean()


@pytest.mark.parametrize(
    ("metric", "dtype", "bits"),
    [("cosine", "float16", None), ("ip", "float16", 8), ("l2", "float32", 8), ("l2", "bfloat16", None)],
)
def test_finds_the_neighbours_with_and_without_clusters(device, metric, dtype, bits):
    for draw in (clustered, normal):
        index, q = built(draw(4001, 19), device, metric=metric, dtype=dtype, bits=bits), draw(150, 19, 1)
        assert share_found(index, q) > 0.97
        assert share_found(index, q[:3], 300) > 0.97


def test_every_separate_cluster_gets_an_entry(device):
    x, q = (clustered(count, 48, seed, clusters=300) for seed, count in enumerate((12_000, 600)))
    assert share_found(filled(x, device, kind="graph", dtype="float16", degree=8), q, 5) > 0.97


def test_is_exact_until_it_has_enough_vectors(device):
    x, q = normal(10_000, 20), normal(50, 20, 1)
    index = filled(x[:-1], device, kind="graph", dtype="float16", degree=4, candidates=10)
    assert (index.degree, index.bits, index.recall(q, 10)) == (None, None, 1)
    index.add(x[-1])
    assert index.degree == 4
    assert "graph" in repr(index)
    shares = [share_found(index, q, candidates=candidates) for candidates in (None, 100, 2048)]
    assert shares[0] < shares[1] < shares[2]
    assert index.recall(q, 10) == pytest.approx(shares[0])


@pytest.mark.parametrize("bits", [None, 8])
def test_a_result_is_the_same_in_any_batch(device, bits):
    index, q = built(normal(5000, 40), device, bits=bits, degree=13), normal(200, 40, 1)
    for k, candidates in [(1, 1), (7, 33), (100, 700), (2048, None)]:
        search = functools.partial(index.search, k=k, candidates=candidates)
        scores, ids = search(q)
        for count, variant in [
            (1, None),
            (5, None),
            (16, None),
            (17, None),
            (133, None),
            (3, "portable"),
            (20, "portable"),
        ]:
            assert_same_results(search(q[:count], variant=variant), (scores[:count], ids[:count]))


@pytest.mark.gpu
@pytest.mark.parametrize(("degree", "bits"), [(2, None), (7, 8), (32, None), (67, None)])
def test_a_gpu_mends_and_walks_as_the_cpu_does(degree, bits, tmp_path):
    """Small integers have exact scores, so no rounding can send the two apart."""
    x, q = whole(3000, 30), whole(40, 30, 1)
    built(x, "cuda", metric="l2", degree=degree, bits=bits).save(tmp_path / "index")
    both = [load(tmp_path / "index", devices=device) for device in ("cpu", "cuda")]
    for i, index in enumerate(both):
        if bits is None:  # otherwise the scores are not exact, and nor need the new links be the same
            index.add(whole(1024, 30, 2))
        index.remove(range(0, 3000, 9))
        index.save(tmp_path / str(i))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
    for count, candidates in [] if bits else [(1, 20), (40, 20), (2, 1000)]:
        assert_same_results(*(index.search(q[:count], 20, candidates=candidates) for index in both))


@pytest.mark.parametrize("bits", [None, 8])
def test_finds_what_is_added_later(device, bits):
    x = clustered(9000, 16)
    x[6200:6300] += 20  # a new cluster, far from the rest
    index = built(x[:6000], device, metric="l2", bits=bits, degree=16)
    for start, end in [(6000, 6001), (6001, 6300), (6300, 7100), (7100, 8800), (8800, 9000)]:
        index.add(x[start:end])
        assert (index.search(x[start:end], 1)[1][:, 0] == np.arange(start, end)).mean() > 0.99
        assert share_found(index, x[: end : end // 100]) > 0.97
        if end >= 6300:
            assert share_found(index, x[6200:6300]) > 0.97


@pytest.mark.parametrize("bits", [None, 8])
def test_finds_what_is_left_after_removals(device, bits):
    x, q = clustered(6000, 16), clustered(100, 16, 1)
    index, order = built(x[:5900], device, bits=bits, degree=16), np.random.default_rng(0).permutation(6000)
    index.add(x[5900:])
    stored, most = index.vectors(range(6000)), index.nbytes
    for start, end in [(0, 1), (1, 1500), (1500, 2700), (2700, 5500), (5500, 5980)]:
        assert index.remove(order[start:end]) == end - start
        assert_same(index.vectors(order[end:]), stored[order[end:]])
        assert share_found(index, q) > 0.97
    assert index.nbytes < most / 50
    index.remove(order)
    assert (index.degree, index.nbytes) == (None, 0)
    assert_best(index.search(q, 3), q, x[:0], "cosine")
    index.add(x[:5])
    assert share_found(index, q, 5) == 1


def test_finds_the_last_few_of_a_cluster(device):
    """Its entry goes, and often all that the entry links to. No other cluster has a link to it."""
    clusters = np.arange(6000) % 40
    x = 5 * normal(40, 16, 1)[clusters] + normal(6000, 16)
    index, thinned = built(x, device, metric="l2", degree=16), np.flatnonzero(clusters < 20)
    gone, left = np.split(np.random.default_rng(0).permutation(thinned), [2760])
    index.remove(gone)
    assert share_found(index, x[left], 1) > 0.98


@pytest.mark.parametrize("bits", [None, 8])
def test_allow_at_any_selectivity(device, bits):
    x, q, rng = clustered(6000, 16), clustered(40, 16, 1), np.random.default_rng(0)
    index = built(x, device, np.arange(6000) << 30, bits=bits)
    far = np.argsort(x @ q[0])[:3000]
    for rows in [far, *(rng.permutation(6000)[:count] for count in (6000, 3000, 900, 200, 10))]:
        for queries in (q, q[:1]):
            assert share_found(index, queries, allow=rows << 30) >= 0.95
    for allow in ([], [0, 1 << 30], [0, 1 << 30, *range(1, 5000)]):
        ids = np.intersect1d(allow, index.ids()).astype("int64")
        assert_best(index.search(q, 5, allow=allow), q, index.vectors(ids), "cosine", ids)


@pytest.mark.parametrize("metric", METRICS)
def test_tiny_equal_and_zero_vectors(device, metric):
    for count in (1, 2, 3, 70):
        x = whole(count, 1)
        assert_best(built(x, device, metric=metric).search(x, 80), x, x, metric)
    for value in (0, 1):
        index = built(np.full((3000, 3), value, "float32"), device, metric=metric, degree=4, bits=8)
        for k in (1, 10, 2000):
            for ids in index.search([[1, 2, 3], [0, 0, 0]], k)[1]:
                assert len(set(ids) - {-1}) == k


@pytest.mark.parametrize("dtype", TYPES)
def test_8_bits_round_to_the_nearest_of_255_steps(device, dtype):
    x = normal(600, 37) * np.logspace(-9, 4, 600, dtype="float32")[:, None]
    x[0], x[1, :2] = 0, (65504, -65504)
    given = x.astype(TYPES[dtype]).astype("float64")
    index = filled(x, device, kind="graph", metric="l2", dtype=dtype, bits=8)
    stored = index.vectors(range(600))
    assert (index.bits, stored.dtype, index.nbytes) == (8, TYPES[dtype], pytest.approx(600 * 60, rel=0.02))
    coarseness = {"float32": 1.001, "float16": 1.125, "bfloat16": 2}[dtype]
    steps = np.abs(given).max(1, keepdims=True) / 127 * coarseness + (2**-24 if dtype == "float16" else 0)
    steps[1] *= 2  # at the end of float16's range, values round inwards
    assert (np.abs(stored.astype("float64") - given) <= steps / 2).all()
    assert_same(filled(x, "cpu", kind="graph", metric="l2", dtype=dtype, bits=8).vectors(range(600)), stored)
    assert_best(index.search(x[::50], 9), x[::50], stored, "l2")


def test_an_exact_search_of_8_bits_joins_its_pieces(device):
    x, q = np.zeros((1100, 65536), "int8"), np.zeros((2, 65536), "float32")  # 256 MiB of float32 is 1,024 rows
    x[:, 0], x[:, -3:], q[:, -3:] = 127, whole(1100, 3), whole(2, 3, 1)
    index = filled(x, device, kind="graph", metric="ip", bits=8)
    for allow in (np.arange(1100), np.arange(1, 1100, 3)):
        assert_best(index.search(q, 200, allow=allow), q[:, -3:], x[allow, -3:], "ip", allow)


@pytest.mark.parametrize("bits", [None, 8])
def test_refusals_leave_it_as_it_was(device, bits):
    index, bad = built(normal(1500, 6), device, bits=bits), normal(9000, 6)
    before, bad[8500, 2] = snapshot(index), np.nan
    for call, words in [
        (lambda: index.add(bad), "row 8500 of vectors holds NaN"),
        (lambda: index.add([[1e5] * 6]), "too large for float16"),
        (lambda: index.add(bad[:2], [5000, 7]), "already in the index"),
        (lambda: index.search(bad, 1), "row 8500 of queries holds NaN"),
        (lambda: index.search(bad[8499:8502], 1), "row 1 of queries holds NaN"),
        (lambda: index.search(bad[0], 1, probes=2), "probes is for the kind"),
        (lambda: index.search(bad[0], 1, candidates=2049), "from 1 to 2048 candidates"),
        (lambda: Index(6, kind="graph", degree=1), "a degree from 2 to 128, got 1"),
        (lambda: Index(6, kind="graph", degree=129), "a degree from 2 to 128, got 129"),
        (lambda: Index(6, kind="graph", bits=4), "expected 8 for bits"),
        (lambda: Index(6, bits=8), 'bits is for the kind "graph"'),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
        assert snapshot(index) == before


def test_searches_see_all_of_a_write_or_none(device):
    x = clustered(2000, 8)
    index, far = built(x, device, metric="l2", degree=8), 30 + normal(1100, 8)

    def write():
        for count in (20, 1100, 20, 500):
            index.add(far[:count], range(5000, 5000 + count))
            index.remove(range(5000, 5000 + count))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            assert (index.search(far[0], 10)[1] >= 5000).sum() in (0, 10)
        writing.result()
    assert share_found(index, x[:100]) > 0.95


def test_shards_build_their_own_graphs(device):
    index = built(clustered(3000, 16), [device, device], bits=8)
    assert (index.degree, share_found(index, clustered(50, 16, 1)) > 0.97) == (32, True)


def every_kernel():
    x = normal(200, 7)
    index = gogpu.search.Index(7, kind="graph", dtype="float16", degree=35, bits=8)
    index.add(x[:195])
    index.train()
    index.add(x[195:])
    index.search(x[:1], 3, candidates=21, allow=range(170))
    index.search(x[:17], 3, candidates=21)
    index.remove([0, 9, 199])


test_kernels_are_clean = sanitizer_test(every_kernel)
