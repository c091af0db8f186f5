"""IVF-Flat's training and probing, and both kinds of index against a model under random calls."""

import copy

import numpy as np
import pytest
from neighbours import METRICS, TYPES, assert_best, assert_same_results, clustered, filled, normal, snapshot, whole

import gogpu
from gogpu.search import Index


def ivf(vectors, device, **options):
    return filled(vectors, device, kind="ivf_flat", **options)


def test_is_exact_until_it_has_enough_data(device):
    x, q = clustered(10_000), clustered(50, seed=1)
    index = ivf(x[:-1], device)
    assert (index.lists, index.probes, index.recall(q, 10)) == (None, None, 1)
    assert_best(index.search(q, 10, probes=1), q, x[:-1], "cosine")
    index.add(x[-1])
    assert index.lists >= 4 * index.probes
    assert index.recall(q, 10) >= 0.99


@pytest.mark.parametrize(("metric", "dtype"), list(zip(METRICS, TYPES, strict=True)))
def test_recall_is_measured_truly_and_grows_with_probes(device, metric, dtype):
    x, q = normal(4000, 16).astype(TYPES[dtype]), normal(60, 16, 1)
    index = ivf(x, device, lists=32, metric=metric, dtype=dtype)
    exact = index.search(q, 10, probes=1000)
    assert_best(exact, q, x, metric)
    recalls = [index.recall(q, 10, probes=probes) for probes in (1, 4, 16, 32)]
    assert 0.1 < recalls[0] < recalls[1] < recalls[2] <= recalls[3] == 1
    assert recalls[2] > 0.9
    index.probes = 4
    scores, ids = index.search(q, 10)
    assert recalls[1] == pytest.approx(np.mean([np.isin(a, b) for a, b in zip(exact[1], ids, strict=True)]))
    for i, own in enumerate(ids):
        assert_best((scores[[i]], ids[[i]]), q[[i]], x[own], metric, own)


def test_trains_again_as_it_doubles(device):
    x = clustered(6000)
    x, q = x[np.argsort(x[:, 0])], clustered(100, seed=1)  # so that early centroids do not fit later vectors
    index, lists = ivf(x[:200], device, metric="l2"), []
    index.train()
    for part in np.split(x[200:], 116):
        index.add(part)
        lists.append(index.lists)
    assert lists == sorted(lists)
    assert len(set(lists)) == 5
    assert index.recall(q, 10, probes=8) >= 0.95
    assert_best(index.search(q, 10, probes=1000), q, x, "l2")


def test_trains_again_when_its_vectors_have_been_replaced(device):
    index, x = ivf(clustered(1000), device, metric="l2", lists=20, probes=1), 50 + clustered(1000, clusters=1)
    stale = copy.copy(index)
    stale.train(clustered(1000))
    for first in range(0, 1000, 250):
        for each in (index, stale):
            each.remove(range(first, first + 250))
            each.add(x[first : first + 250])
        index = copy.copy(index)  # the count of vectors until then is saved
    # The old centroids leave the new vectors in one list, so that a search is as slow, and as good, as an exact one.
    assert index.recall(x, 10) < 0.6 < stale.recall(x, 10)


def test_keeps_the_centroids_of_a_sample(device):
    x, index = clustered(12_000), Index(24, kind="ivf_flat", devices=device)
    index.train(x[:640])
    assert (index.lists, len(index)) == (20, 0)
    assert_best(index.search(x[:3], 5), x[:3], x[:0], "cosine")
    index.add(x)
    assert index.lists == 20
    assert index.search(x[:500], 1, probes=2)[1].ravel().tolist() == list(range(500))
    index.train()
    assert index.lists > 100


def test_lists_that_grow_one_at_a_time_copy_the_index_rarely(device):
    centres = 100 * normal(40, 4)
    index, sizes = Index(4, kind="ivf_flat", metric="l2", lists=40, probes=2, devices=device), []
    index.train(centres)
    x = np.repeat(centres, 200, 0) + normal(8000, 4, 1)
    for part in np.split(x, 400):
        index.add(part)
        sizes.append(index.nbytes)
    assert len(set(sizes)) < 60
    assert sizes[-1] < 2 * 8000 * (16 + 12)
    assert_best(index.search(x[::100], 10), x[::100], x, "l2")


def test_short_and_empty_lists_still_fill_every_place(device):
    index = Index(2, kind="ivf_flat", metric="l2", lists=16, probes=1, dtype="float16", devices=device)
    index.train([[100 * i, 0] for i in range(16)])
    x = np.concatenate([whole(3000, 2), np.float32([[500, 0], [501, 0]])])
    q = np.float32([[0, 0], [500, 0], [1, 1], [1500, 0]])
    index.add(x)
    assert_best(index.search(q, 10), q, x, "l2")
    assert_best(index.search(q.astype("float16"), 5, allow=range(3000)), q, x[:3000], "l2")
    assert_best(index.search(q, 10, allow=[3001, 4, 5]), q, x[[4, 5, 3001]], "l2", [4, 5, 3001])


def test_many_queries_are_searched_again_in_pieces(device):
    x, q = whole(200, 2), whole(9, 2, 1)
    index, q = ivf(x, device, metric="l2", lists=4, probes=1), np.tile(q, (333, 1))
    scores, ids = index.search(q, 2048)  # more than the 64 MiB of results that are redone at once
    assert_best((scores[:9], ids[:9]), q[:9], x, "l2")
    assert all((each.reshape(333, 9, -1) == each[:9]).all() for each in (scores, ids))


def test_allow_does_not_cost_recall(device):
    index, q = ivf(normal(8000, 12), device, lists=128, probes=4), normal(200, 12, 1)
    plain = index.recall(q, 10)
    assert plain < 0.9
    for step in (2, 5, 50):
        assert index.recall(q, 10, allow=range(0, 8000, step)) >= plain
        assert (index.search(q, 10, allow=range(0, 8000, step))[1] % step == 0).all()


def test_refused_training_and_recall(device):
    index = ivf(normal(200, 8), device, lists=4, probes=1)
    before = snapshot(index)
    with pytest.raises(ValueError, match="at least 4 vectors, one for each list, got 3"):
        index.train(normal(3, 8))
    with pytest.raises(ValueError, match="row 0 of sample holds NaN"):
        index.train(np.full((9, 8), np.nan))
    with pytest.raises(ValueError, match="at least one query"):
        index.recall(normal(0, 8), 1)
    assert snapshot(index) == before
    flat = filled(normal(200, 8), device)
    flat.train(normal(50, 8))
    assert (flat.lists, flat.recall(normal(3, 8), 5)) == (None, 1)


@pytest.mark.parametrize("seed", range(12))
def test_random_calls_match_a_model(device, seed, tmp_path):
    rng = np.random.default_rng(seed)
    dim, metric, dtype = int(rng.choice([1, 5, 16, 33])), METRICS[seed % 3], list(TYPES)[seed // 6]
    options = {"kind": "ivf_flat", "lists": int(rng.integers(2, 9))} if seed % 4 else {}
    index, model, next_id = Index(dim, metric=metric, dtype=dtype, devices=device, **options), {}, 0
    for step in range(60):
        count, action = int(rng.choice([1, 3, 20, 150])), rng.choice(["add", "add", "name", "remove", "other"])
        x, some = whole(count, dim, rng), rng.choice(next_id + 200, count, replace=False)
        if action == "add":
            index.add(x)
            model.update(enumerate(x, next_id))
        elif action == "name":
            new = ~np.isin(some, list(model))
            index.add(x[new], some[new])
            model.update(zip(some[new].tolist(), x[new], strict=True))
        elif action == "remove":
            some = [id for id in model if rng.random() < 0.9] if rng.random() < 0.2 else some.tolist()
            assert index.remove(some * 2) == sum(model.pop(id, None) is not None for id in some)
        elif step % 3:
            index.save(tmp_path / "index")
            index, old = gogpu.search.load(tmp_path / "index", devices=device), index
            assert_same_results(index.search(x, 5), old.search(x, 5))
        else:
            index.train(whole(50, dim, rng))
        next_id = max([next_id - 1, *model]) + 1
        ids = sorted(model)
        assert (len(index), index.ids().tolist()) == (len(ids), ids)
        assert index.vectors(ids).astype("float32").tolist() == [model[id].tolist() for id in ids]
        q, k, allow = whole(3, dim, rng), int(rng.choice([1, 10, 200])), None
        if step % 2:
            allow = rng.integers(next_id + 1, size=next_id)
            ids = np.intersect1d(ids, allow).astype("int64")
        vectors = np.array([model[id] for id in ids]).reshape(-1, dim)
        assert_best(index.search(q, k, allow=allow, probes=options.get("lists")), q, vectors, metric, ids)
        if options:
            for found in index.search(q, k, allow=allow, probes=1)[1]:
                assert len(np.intersect1d(found, ids)) == min(k, len(ids))
