"""An index on several devices."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
from neighbours import METRICS, assert_best, assert_same_results, clustered, coded, filled, normal, snapshot, whole
from several import exchanging
from support import INTERRUPT, assert_same, late_fill, only, rounds, run, sanitizer_test, to_numpy

import gogpu
from gogpu.search import Index, load


@pytest.mark.parametrize("metric", METRICS)
def test_gives_the_answers_of_one_device(devices, metric):
    rng, alike = np.random.default_rng(0), len(set(devices)) == 1
    for count, k, draw in [(0, 3, whole), (1, 4, whole), (777, 100, whole), (2500, 2048, whole), (3001, 10, normal)]:
        x, q, ids = draw(count, 19), draw(7, 19, 1), rng.permutation(2 * count)[:count]
        one, many = (filled(x, where, ids, metric=metric, dtype="float16") for where in (devices[-1], devices))
        assert (many.devices, len(many), many.kind) == (devices, count, "flat")
        for allow in (None, ids[::2], ids[:9], []):
            found = many.search(q, k, allow=allow)
            kept = np.isin(ids, ids if allow is None else allow)
            assert_best(found, q, x[kept].astype("float16"), metric, ids[kept])
            if alike:
                assert_same_results(found, one.search(q, k, allow=allow))
        assert many.recall(q, k) == 1


def test_arrays_may_be_on_any_device(devices):
    x, q = whole(501, 19), whole(5, 19, 1)
    for where in sorted({"cpu", *devices}):
        index = Index(19, metric="l2", dtype="float16", devices=devices)
        index.add(gogpu.asarray(x, device=where), gogpu.asarray(np.arange(501), device=where))
        allow = gogpu.asarray(np.arange(0, 501, 3), device=where)
        for dtype in ("float32", "int8"):
            found = index.search(gogpu.asarray(q.astype(dtype), device=where), 9, allow=allow)
            assert [each.device for each in found] == [where] * 2
            assert_best(found, q, x[::3], "l2", range(0, 501, 3))
        assert_same(index.vectors(allow), x[::3].astype("float16"))
        assert index.remove(allow) == 167


def test_follows_adds_and_removes_and_stays_even(devices):
    rng, x, q = np.random.default_rng(1), whole(2000, 19), whole(4, 19, 1)
    index, held = Index(19, metric="ip", dtype="float16", kind="ivf_flat", lists=3, probes=3, devices=devices), []
    for ids in np.split(np.arange(2000), [1, 2, 3, 50, 300, 301, 900]):
        before = index.shard_sizes
        index.add(x[ids])
        held += ids.tolist()
        grown = [size for size, old in zip(index.shard_sizes, before, strict=True) if size > old]
        assert max(grown) <= min(index.shard_sizes) + 1
        gone = rng.choice(held, len(held) // 3, replace=False)
        assert index.remove([*gone, 5000]) == len(gone)
        held = sorted({*held} - {*gone.tolist()})
        assert (index.ids().tolist(), sum(index.shard_sizes)) == (held, len(held))
        assert (held[0] in index, 5000 in index) == (True, False)
        assert_same(index.vectors(held[::-1]), x[held[::-1]].astype("float16"))
        assert_best(index.search(q, 20), q, x[held], "ip", held)
    assert index.lists == 3
    index.close()
    assert index.nbytes == 0
    with pytest.raises(ValueError, match="closed"):
        index.search(q, 1)


@pytest.mark.parametrize("options", [{}, {"kind": "ivf_flat", "lists": 3}])
def test_a_refused_call_leaves_every_shard_as_it_was(devices, options):
    index = filled(whole(90, 19), devices, metric="ip", dtype="float16", **options)
    before, x = snapshot(index), whole(60, 19, 2)
    for ids, words in [(range(89, 149), "id 89 of row 0 is already"), ([*range(100, 159), 100], "100 more than once")]:
        with pytest.raises(ValueError, match=words):
            index.add(x, ids)
    for row in (59, 31, 0):
        x[row, 3] = np.nan
        with pytest.raises(ValueError, match=f"row {row} of vectors holds NaN"):
            index.add(x)
        with pytest.raises(ValueError, match=f"row {row} of queries holds NaN"):
            index.search(x, 3)
    with pytest.raises(ValueError, match="no vector with the id 90"):
        index.vectors([3, 90])
    assert snapshot(index) == before
    index.add(whole(1, 19))
    assert index.ids()[-1] == 90


def test_searches_see_all_of_a_write_or_none(devices):
    index, seen, stop = filled(whole(30, 19), devices, metric="ip", dtype="float16"), set(), threading.Event()

    def watch():
        while not stop.is_set() or not seen:
            seen.add(int((index.search(np.ones(19), 64)[1] >= 0).sum()))

    threads = [threading.Thread(target=watch) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(30):
            index.add(whole(12, 19), range(100, 112))
            index.remove(range(100, 112))
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert seen
    assert seen <= {30, 42}


def test_lists_are_shared_so_the_file_gives_the_same_answers_anywhere(devices, tmp_path):
    # In the order of their clusters, so that the shards have very different parts of each list.
    x, q = np.round(4 * clustered(10_500, 19)), np.round(4 * clustered(40, 19, 5))
    x = x[np.argsort(x[:, 0])]
    index = filled(x[:9000], devices, metric="l2", dtype="float16", kind="ivf_flat")
    assert index.lists is None
    index.add(x[9000:])
    index.remove(range(0, 10_500, 7))
    assert index.lists == 328
    assert index.recall(q, 10) > 0.95
    assert index.recall(q, 100, probes=1) < 1 or index.recall(q, 10, probes=1) < 1
    index.probes = 2
    index.save(tmp_path / "many")
    one = load(tmp_path / "many", devices=devices[-1])
    one.save(tmp_path / "one")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "many").read_bytes()
    copies = [load(tmp_path / "one", devices=devices * 2), pickle.loads(pickle.dumps(index))]
    assert [each.devices for each in copies] == [devices * 2, devices]
    assert np.ptp(copies[0].shard_sizes) <= 1
    for other in (index, *copies):
        assert (other.lists, other.probes) == (328, 2)
        assert_same(other.vectors(one.ids()), one.vectors(one.ids()))
        for options in ({"k": 10}, {"k": 500}, {"k": 10, "allow": range(5000)}, {"k": 10, "probes": 328}):
            assert_same_results(other.search(q, **options), one.search(q, **options))


def test_trains_on_a_sample_or_on_its_own_vectors(devices):
    x, index = clustered(3000, 19), Index(19, kind="ivf_flat", lists=20, dtype="float16", devices=devices)
    with pytest.raises(ValueError, match="at least 20 vectors"):
        index.train()
    index.train(x[:500])
    assert (index.lists, len(index)) == (20, 0)
    assert_best(index.search(x[:2], 3), x[:2], x[:0], "cosine")
    index.add(x[:1])
    assert index.search(x[5], 2, probes=1)[1].tolist() == [0, -1]
    index.add(x[1:])
    for _ in range(2):
        assert (index.search(x[::50], 1, probes=2)[1][:, 0] == np.arange(0, 3000, 50)).all()
        index.train()


def test_opens_the_files_of_earlier_versions(devices):
    paths = sorted(Path(__file__).with_name("fixtures").glob("index-*"))
    assert paths
    for path in paths:
        one = load(path, devices="cpu")
        if one.kind == "graph":  # it cannot be split
            continue
        many = load(path, devices=devices)
        assert (many.lists, many.ids().tolist()) == (one.lists, one.ids().tolist())
        assert_same(many.vectors(one.ids()), one.vectors(one.ids()))


@pytest.mark.parametrize("rescore", ["host", "disk", "none"])
@pytest.mark.parametrize("built_on", [1, 2])
def test_a_file_of_codes_opens_on_any_number_of_devices(device, built_on, rescore, tmp_path):
    x, q = clustered(1201), clustered(9, seed=1)
    index = coded(x, [device] * built_on, sample=600, lists=5, rescore=rescore)
    index.remove(range(0, 1201, 9))
    index.probes, index.candidates = 2, None if rescore == "none" else 1000
    for count in (1, 2, 5):
        index.save(tmp_path / "codes")
        back = load(tmp_path / "codes", devices=[device] * count)
        (tmp_path / "codes").unlink()
        assert (len(back.devices), back.lists, back.probes) == (max(count, built_on), 5, 2)
        assert min(back.shard_sizes) > len(index) // 8
        assert_same(back.vectors(index.ids()), index.vectors(index.ids()))
        assert_same_results(back.search(q, 5), index.search(q, 5))
    back.add(3 * q)
    assert back.ids()[-9:].tolist() == list(range(1201, 1210))
    assert_same_results(pickle.loads(pickle.dumps(back)).search(q, 5), back.search(q, 5))


def test_codes_that_were_split_can_grow_and_be_saved_again(tmp_path):
    x = clustered(700)
    index = filled(x[:300], "cpu", kind="ivf_pq", lists=2)
    index.train()
    index.save(tmp_path / "codes")
    index = load(tmp_path / "codes", devices=["cpu"] * 2)
    with pytest.raises(ValueError, match=r"at least 256 .* got 150 \(shard 0, which trains on its own"):
        index.train()
    index.add(x[300:])
    index.save(tmp_path / "codes")
    assert_same(load(tmp_path / "codes", devices="cpu").vectors(range(700)), index.vectors(range(700)))


def test_opens_the_file_of_two_graphs(device):
    index = load(Path(__file__).with_name("fixtures") / "index-shards-v1.gogpu", devices=device)
    assert (index.shard_sizes, index.degree) == ([6, 6], 2)
    assert_same(index.vectors(range(12)), (np.arange(36).reshape(12, 3) % 7).astype("float16"))


def test_graphs_open_on_as_many_devices_or_fewer(device, tmp_path):
    x, q = clustered(900, 16), clustered(9, 16, 1)
    index = filled(x, [device] * 3, kind="graph", dtype="float16")
    index.train()
    index.save(tmp_path / "graphs")
    for count in (1, 2, 3):
        back = load(tmp_path / "graphs", devices=[device] * count)
        assert (back.shard_sizes, back.degree) == ([300] * 3, 32)
        assert_same_results(back.search(q, 5), index.search(q, 5))
    assert back.recall(q, 5, allow=range(0, 900, 2)) > 0.95
    with pytest.raises(ValueError, match="no more devices than the 3"):
        load(tmp_path / "graphs", devices=[device] * 4)


@pytest.mark.parametrize("kind", ["ivf_pq", "graph"])
def test_a_filter_widens_each_shards_search_as_it_would_one_devices(kind):
    x, q, allow = normal(4000, 16), normal(50, 16, 1), range(0, 4000, 4)
    effort = {"lists": 40, "probes": 2} if kind == "ivf_pq" else {"candidates": 10, "degree": 8}
    one, many = (filled(x, devices, kind=kind, **effort) for devices in ("cpu", ["cpu"] * 4))
    one.train(), many.train()
    assert many.recall(q, 10, allow=allow) > one.recall(q, 10, allow=allow) - 0.1


@pytest.mark.parametrize("recipe", ["Flat", "IDMap,Flat", "IVF8,Flat", "other metric"])
def test_from_faiss(recipe):
    faiss = pytest.importorskip("faiss")
    x, q, devices = np.round(4 * clustered(1000)), np.round(4 * clustered(20, seed=1)), ["cpu"] * 3
    if recipe == "other metric":
        theirs = faiss.IndexIVFFlat(faiss.IndexFlatIP(24), 24, 8, faiss.METRIC_L2)
    else:
        theirs = faiss.index_factory(24, recipe)
    theirs.train(x)
    assert len(Index.from_faiss(theirs, devices=devices)) == 0
    theirs.add(x) if recipe == "Flat" else theirs.add_with_ids(x, 3 * np.arange(1000))
    one, many = Index.from_faiss(theirs, devices="cpu"), Index.from_faiss(theirs, devices=devices)
    assert (many.shard_sizes, many.lists) == ([334, 333, 333], one.lists)
    assert_same_results(many.search(q, 10), one.search(q, 10))
    many.add(x[0])
    assert many.ids()[-1] == one.ids()[-1] + 1


@pytest.mark.gpu
def test_a_gpu_never_holds_the_whole_index(tmp_path):
    code = f"""
        import gogpu, numpy as np
        index = gogpu.search.Index(512, devices=["cpu"] * 7 + [0])
        index.add(np.broadcast_to(np.ones(512, np.float32), (200_000, 512)))
        index.save({str(tmp_path / "index")!r})
        whole, devices = index.nbytes, index.devices
        index.close()
        assert len(gogpu.search.load({str(tmp_path / "index")!r}, devices=devices)) == 200_000
        assert whole / 8 < gogpu.memory_stats(0).peak < whole / 2
    """
    run(code)


def test_a_batch_too_large_to_join_at_once():
    x, q = whole(64, 1), whole(200, 1, 1)
    index = filled(x, ["cpu"] * 64, metric="l2")
    assert_best(index.search(q, 2048), q, x, "l2")
    q[-1] = np.nan
    with pytest.raises(ValueError, match="row 199 of queries"):
        index.search(q, 2048)


def test_ctrl_c_stops_every_shard(device):
    code = """
        index = gogpu.search.Index(64, kind="ivf_flat", lists=8, devices=[os.environ["GOGPU_DEVICE"]] * 2)
        index.add(np.ones((5, 64)))
        endless = np.broadcast_to(np.ones(64, np.float16), (6_000_000, 64))
        def add():
            while True:
                index.add(endless)
                index.remove(index.ids()[5:])
        interrupt(add)
        assert len(index) in (5, 6_000_005) and len(index.ids()) == sum(index.shard_sizes)
        assert index.search(np.ones(64), 2)[1].tolist() == [0, 1]
    """
    run(INTERRUPT + code, **only(device))


@pytest.mark.gpu
@pytest.mark.parametrize("setting", ["auto", "peer", "staged"])
def test_waits_for_the_stream_of_torchs_tensors(setting):
    torch = pytest.importorskip("torch")
    with exchanging(setting), torch.cuda.stream(torch.cuda.Stream()):
        for value in rounds():
            index = Index(19, metric="ip", dtype="float16", devices=[0, 0])
            x, q = torch.zeros(19, 100, device="cuda"), torch.zeros(3, 19, device="cuda")
            late_fill(x, value)
            index.add(x.T)
            late_fill(q, value)
            scores, ids = index.search(q, 100)
            assert (to_numpy(scores) == 19 * value**2).all()
            assert ids[0].tolist() == list(range(100))


def every_kernel():
    index = filled(whole(150, 7), [0, 0, 0], dtype="float16")
    for k in (1, 33, 200):
        index.search(whole(3, 7), k)


test_kernels_are_clean = sanitizer_test(every_kernel)
