"""IVF-PQ: its estimates, its second scores, and its changes."""

import copy
import threading

import numpy as np
import pytest
from neighbours import (
    METRICS,
    TYPES,
    all_scores,
    assert_best,
    assert_same_results,
    clustered,
    coded,
    filled,
    normal,
    snapshot,
    whole,
)
from support import INTERRUPT, assert_same, run, sanitizer_test, to_numpy

import gogpu
from gogpu.search import Index

EVERYTHING = {"probes": 1 << 16, "candidates": 1 << 14}


def share_found(found, queries, vectors, metric):
    true = np.argsort(all_scores(queries, vectors, metric)[0] * (1 if metric == "l2" else -1))[:, : found.shape[1]]
    return np.mean([np.isin(a, b) for a, b in zip(true, found, strict=True)])


def test_is_exact_until_it_has_enough_data(device):
    x, q = clustered(10_000), clustered(50, seed=1)
    index = Index(24, kind="ivf_pq", devices=device)
    index.add(x[:-1])
    assert (index.lists, index.code_bytes, index.rescore, index.recall(q, 10)) == (None, 16, "host", 1)
    assert_best(index.search(q, 10, probes=1, candidates=1), q, x[:-1], "cosine")
    index.add(x[-1])
    whole_vectors = filled(x, device, kind="ivf_flat")
    assert (index.lists, index.probes) == (whole_vectors.lists, 4 * whole_vectors.probes)
    assert index.recall(q, 10) >= 0.99
    assert_same(index.vectors(range(10_000)), x)


@pytest.mark.parametrize("rescore", ["host", "disk"])
@pytest.mark.parametrize(("metric", "dtype"), list(zip(METRICS, TYPES, strict=True)))
def test_scores_are_exact_and_recall_is_measured_truly(device, metric, dtype, rescore):
    x, q = normal(3001, 37).astype(TYPES[dtype]), normal(33, 37, 1)
    index = coded(x, device, metric=metric, dtype=dtype, lists=9, code_bytes=8, rescore=rescore)
    for k in (1, 2048):
        assert_best(index.search(q, k, **EVERYTHING), q, x, metric)
    recalls = []
    for effort in ({"probes": 1}, {"candidates": 10}, {"candidates": 50}, {"candidates": 500}):
        scores, ids = index.search(q, 10, **{"probes": 9, **effort})
        recalls.append(index.recall(q, 10, **{"probes": 9, **effort}))
        assert recalls[-1] == pytest.approx(share_found(ids, q, x, metric), abs=0.005)
        for i, own in enumerate(ids):
            assert_best((scores[[i]], ids[[i]]), q[[i]], x[own], metric, own)
    assert max(recalls[:2]) < recalls[2] < recalls[3]
    assert recalls[3] > 0.99


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dim", "code_bytes"), [(3, 4), (37, 8), (70, 4), (20, 256)])
def test_estimates_follow_from_the_decoded_vectors(device, metric, dim, code_bytes):
    x, q = 3 + normal(1500, dim), 3 + normal(9, dim, 1)
    index = coded(x, device, metric=metric, lists=5, sample=400, code_bytes=code_bytes, rescore="none")
    scores, ids = index.search(q, 1500, probes=5)
    assert (np.sort(ids) == np.arange(1500)).all()
    if metric == "cosine":
        x, q = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (x, q))
    decoded = index.vectors(range(1500)).astype(np.float64)
    assert np.square(decoded - x).sum() < 0.9 * np.square(x - x.mean(0)).sum()
    expected = all_scores(q, decoded, "ip" if metric == "ip" else "l2")[0]
    got = np.take_along_axis(scores, np.argsort(ids), 1)
    if metric != "ip":  # the stored term shifts a vector's cost alike for every query, unless it is clipped at 0
        got = got if metric == "l2" else 2 - 2 * got
        clear = (got > 0).all(0)
        got, expected = (v[:, clear] - v[:, clear].mean(0) for v in (got, expected))
    np.testing.assert_allclose(got, expected, atol=3e-3 * np.abs(expected).max())
    for k, variant in ((1, None), (70, None), (70, "portable")):
        assert_same_results(index.search(q, k, probes=5, variant=variant), (v[:, :k] for v in index.search(q, 1500)))


@pytest.mark.parametrize("metric", METRICS)
def test_finds_the_few_directions_that_matter(device, metric):
    mix = normal(8, 96, 2)
    x, q = (normal(count, 8, seed) @ mix + 0.01 * normal(count, 96, seed + 5) for count, seed in ((3000, 0), (50, 1)))
    index = coded(x, device, metric=metric, lists=4, code_bytes=8, rescore="none")
    scores, ids = index.search(q, 10)
    assert share_found(ids, q, x, metric) > 0.9
    true = np.take_along_axis(all_scores(q, x, metric)[0], ids, 1)
    assert np.abs(scores - true).mean() < 0.05 * np.abs(true).mean()


@pytest.mark.parametrize(("shift", "scale"), [(1000, 1), (0, 1e16), (0, 1e-15)])
def test_works_far_from_the_origin_and_at_any_scale(device, shift, scale):
    x, q = (shift + np.float32(scale) * clustered(count, seed=seed) for count, seed in ((3000, 0), (30, 1)))
    assert coded(x, device, metric="l2", lists=30).recall(q, 10, candidates=20) > 0.98


@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_a_vector_unlike_the_sample_finds_itself(device, metric):
    x = np.vstack([4 * normal(20, 16, 1), 2 + normal(5000, 16)])
    index = coded(x, device, metric=metric, lists=4, code_bytes=4, sample=x[20:1020])
    assert index.search(x[:20], 1)[1][:, 0].tolist() == list(range(20))


def test_equal_vectors_and_zeros(device):
    x = np.ones((40_000, 5), np.float32)
    ids = np.random.default_rng(0).permutation(len(x))
    index = coded(x, device, ids, lists=2, code_bytes=4, sample=300)
    assert index.search(x[:3], 100)[1].tolist() == [list(range(100))] * 3
    for rescore in ("host", "none"):
        index = coded(np.vstack([np.zeros(16), 3 + normal(500, 16)]), device, lists=2, rescore=rescore)
        scores, ids = index.search([[0] * 16, [-1] * 16], 3)
        assert (scores[0].tolist(), ids[1, 0]) == ([0, 0, 0], 0)
        assert abs(scores[1, 0]) < 0.05


@pytest.mark.parametrize("rescore", ["host", "none"])
def test_allow_and_short_lists(device, rescore):
    x, q = clustered(4000), clustered(20, seed=1)
    index = coded(x, device, 3 * np.arange(4000) + 2**40, metric="l2", lists=64, probes=1, rescore=rescore)
    assert (index.search(q, 1000)[1] >= 0).all()
    for rows in (np.arange(0), np.arange(5, 8), np.arange(0, 4000, 70), np.arange(0, 4000, 2)):
        allow = 3 * rows + 2**40
        scores, ids = index.search(q, 10, allow=np.concatenate([allow, allow, [-1, 1]]))
        assert np.isin(ids[:, : len(rows)], allow).all()
        assert (ids[:, len(rows) :] == -1).all()
        if rescore == "host" and len(rows) < 84:
            assert_best((scores, ids), q, x[rows], "l2", allow)
            assert index.recall(q, 10, allow=allow) == 1
    assert (index.search(q, 2, allow=[])[1] == -1).all()


def test_trains_again_as_it_doubles_if_it_has_its_vectors(device):
    x, q = clustered(3000), clustered(50, seed=1)
    for rescore, trainings in (("host", 4), ("disk", 4), ("none", 1)):
        index, lists = Index(24, kind="ivf_pq", devices=device, code_bytes=12, rescore=rescore), set()
        index.add(x[:300])
        index.train()
        for part in np.split(x[300:], 27):
            index.add(part)
            lists.add(index.lists)
        assert len(lists) == trainings
        assert share_found(index.search(q, 10)[1], q, x, "cosine") > (0.6 if rescore == "none" else 0.98)


@pytest.mark.parametrize("rescore", ["host", "disk"])
def test_follows_a_model_under_random_calls(device, rescore):
    rng, q, model = np.random.default_rng(0), whole(4, 9, 1), {}
    index = Index(9, kind="ivf_pq", metric="l2", dtype="float16", devices=device, lists=3, rescore=rescore)
    index.train(whole(300, 9))
    for step in range(60):
        if step % 20 == 19:
            index = copy.copy(index)
        elif step == 45:
            index.train(whole(300, 9, 1))
        elif rng.random() < 0.55:
            ids = np.setdiff1d(rng.integers(9000, size=rng.choice([1, 60, 2000])), list(model))
            index.add(x := whole(len(ids), 9, step), ids := rng.permutation(ids))
            model.update(zip(ids.tolist(), x, strict=True))
        else:
            ids = np.flatnonzero(rng.random(9000) < rng.choice([0.002, 0.3, 0.97]))
            assert index.remove(ids) == sum(model.pop(id, None) is not None for id in ids.tolist())
        x = np.reshape(list(model.values()), (-1, 9))
        assert index.ids().tolist() == sorted(model)
        assert_same(index.vectors(list(model)), x.astype("float16"))
        assert_best(index.search(q, 30, **EVERYTHING), q, x, "l2", list(model))


def test_memory_is_the_codes_and_an_add_copies_none(device):
    x = normal(20_000, 64)
    index = coded(x[:300], device, lists=2, code_bytes=4)
    model = index.nbytes
    for part in np.split(x, 50):
        index.add(part)
    full = index.nbytes
    assert full - model <= 1.05 * len(x) * (4 + 12)
    index.remove(range(19_000))
    assert index.nbytes - model < 0.1 * (full - model)


def test_takes_several_chunks_from_a_memory_map(device, tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, (70_000, 8))
    x[:] = normal(*x.shape)
    index = coded(x[:0], device, metric="l2", dtype="float16", lists=4, code_bytes=4, sample=x[:300])
    before, x[-1] = snapshot(index), np.nan
    with pytest.raises(ValueError, match="row 69999 of vectors holds NaN"):
        index.add(x)
    assert snapshot(index) == before
    x[-1] = 3
    index.add(x[::-1])
    assert_same(index.vectors([0, 69_999]), x[[-1, 0]])
    assert_best(index.search(x[-3:], 1), x[-3:], x[::-1], "l2")


def test_a_batch_in_several_parts(device):
    x, q = normal(300, 5), normal(260, 5, 1)
    index = coded(x, device, metric="l2", lists=2, code_bytes=4)
    assert_best(index.search(q, 3, **EVERYTHING), q, x, "l2")
    q[258, 1] = np.nan
    with pytest.raises(ValueError, match="row 258 of queries"):
        index.search(q, 3, **EVERYTHING)


def test_arrays_may_be_on_the_device(device):
    x, q = clustered(1000), clustered(5, seed=1)
    there = gogpu.asarray(x, device=device)
    index = coded(there, device, lists=4, sample=there)
    allow = gogpu.asarray(np.arange(500), device=device)
    assert_best(index.search(gogpu.asarray(q, device=device), 5, allow=allow, **EVERYTHING), q, x[:500], "cosine")
    assert_same(to_numpy(index.vectors(allow)), x[:500])


def test_shards(devices):
    x, q = clustered(2000), clustered(5, seed=1)
    index = copy.copy(coded(x, devices, lists=4, rescore="disk"))
    assert (index.remove(range(1500, 2000)), index.recall(q, 5, **EVERYTHING)) == (500, 1)
    assert_best(index.search(q, 5, **EVERYTHING), q, x[:1500], "cosine")


def test_searches_see_all_of_a_write_or_none(device):
    index, done, seen = coded(normal(1000, 8), device, metric="l2", lists=4), threading.Event(), set()
    far = 100 + normal(70, 8)

    def search():
        while not (seen and done.is_set()):
            seen.add(int((index.search(far[0], 100)[1] >= 1000).sum()))

    (thread := threading.Thread(target=search)).start()
    try:
        for _ in range(30):
            index.add(far, range(1000, 1070))
            index.remove(range(1000, 1070))
    finally:
        done.set()
        thread.join()
    assert set() < seen <= {0, 70}


def test_ctrl_c_stops_training_and_adding():
    run(
        INTERRUPT
        + """
        from functools import partial

        x = np.random.default_rng(0).standard_normal((1000, 64), np.float32)
        wide = gogpu.search.Index(4096, kind="ivf_pq", devices="cpu", lists=1)
        interrupt(partial(wide.train, np.resize(x, (256, 4096))))
        wide.add(np.ones(4096))  # waits for the training, which would take minutes
        assert wide.lists is None
        index = gogpu.search.Index(64, kind="ivf_pq", devices="cpu", code_bytes=64, rescore="none")
        index.add(x)
        interrupt(partial(index.add, np.resize(x, (400_000, 64))))
        index.train(x[:256])
        interrupt(partial(index.add, np.broadcast_to(x[0], (5_000_000, 64))))
        assert index.ids().tolist() == list(range(1000))
        """
    )


def test_refuses_and_stays_as_it_was(device):
    x = clustered(600)
    index, bad = coded(x, device, lists=4, rescore="none"), np.vstack([x[:40], np.full(24, np.inf)])
    before = snapshot(index)
    for call, words in [
        (lambda: index.add(bad), "row 40 of vectors holds NaN or infinity"),
        (lambda: index.add(x[:2], [600, 5]), "the id 5 of row 1 is already in the index"),
        (lambda: index.search(bad, 1), "row 40 of queries holds NaN or infinity"),
        (lambda: index.search(x, 1, candidates=20_000), "expected from 1 to 16384 candidates"),
        (lambda: index.recall(x, 1), "no exact search to compare with"),
        (lambda: index.train(x), "cannot code them afresh"),
        (lambda: Index(24, kind="ivf_pq", devices=device).train(x[:255]), "expected at least 256 vectors"),
        (lambda: Index(24, kind="ivf_pq", devices=device).train(np.vstack([x, bad])), "row 640 of sample"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
        assert snapshot(index) == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"code_bytes": 6}, "a multiple of 4, up to 256, got 6"),
        ({"code_bytes": 260}, "a multiple of 4, up to 256, got 260"),
        ({"rescore": False}, 'among "host", "disk", "none", got "False"'),
        ({"folder": "."}, 'folder is for rescore="disk"'),
        ({"rescore": "disk", "folder": __file__}, "expected a folder, got .*: not a directory"),
        ({"dim": 4097}, "a dim of at most 4096"),
        ({"kind": "flat", "rescore": "host"}, 'rescore is for the kind "ivf_pq"'),
        ({"kind": "ivf_flat", "code_bytes": 8}, 'code_bytes is for the kind "ivf_pq"'),
    ],
)
def test_refuses_options(options, words):
    with pytest.raises(ValueError, match=words):
        Index(**{"dim": 8, "kind": "ivf_pq", "devices": "cpu", **options})


def every_kernel():
    x = normal(1601, 7)
    index = coded(x, "cuda", lists=3, code_bytes=4, sample=257)
    index.remove([0, 700])
    index.search(x[:3], 5, probes=2, allow=range(1500))
    index.search(x[0], 1, candidates=1)
    coded(x[:70], "cuda", lists=1, code_bytes=64, sample=x[:256]).search(x[0], 3, variant="portable")


test_kernels_are_clean = sanitizer_test(every_kernel)
