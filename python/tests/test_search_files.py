"""Saving and loading indexes, and taking them from FAISS."""

import copy
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from neighbours import METRICS, TYPES, assert_best, assert_same_results, clustered, filled, normal, snapshot, whole
from support import assert_same, label, run

import gogpu
from gogpu.search import Index, load

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("options", [{}, {"kind": "ivf_flat", "lists": 9, "probes": 2}], ids=["flat", "ivf_flat"])
@pytest.mark.parametrize(("metric", "dtype"), list(zip(METRICS, TYPES, strict=True)))
def test_a_file_opens_on_either_back_end(device, options, metric, dtype, tmp_path):
    x, q = normal(700, 11), normal(20, 11, 1)
    index = filled(x, device, np.arange(700) << 40, metric=metric, dtype=dtype, **options)
    index.remove([0, 699 << 40])
    index.save(tmp_path / "first")
    on_cpu = load(tmp_path / "first", devices="cpu")
    assert_same(on_cpu.search(q, 5)[1], index.search(q, 5)[1])
    on_cpu.save(str(tmp_path / "second"))
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
    back = load(tmp_path / "second", devices=[device])
    assert_same_results(back.search(q, 5), index.search(q, 5))
    assert repr(back) == repr(index)
    back.add(x[0])
    assert back.ids()[-1] == (699 << 40) + 1


def test_empty_and_large_indexes(device, tmp_path):
    path, x = tmp_path / "new folder" / os.fsdecode(b"caf\xe9"), np.zeros((2100, 4097), "float32")
    x[:, -1] = np.arange(2100)
    index = Index(4097, kind="ivf_flat", metric="l2", lists=100, devices=device)
    for count in (0, 2100):
        index.add(x[:count])
        index.save(path)
        back = load(path, devices=device)
        assert_same(back.vectors(back.ids()), x[:count])
    path.chmod(0o600)
    index.remove(range(2100))
    index.save(path)
    assert (os.listdir(path.parent), path.stat().st_mode & 0o777) == ([path.name], 0o600)


def test_pickles_and_copies(device):
    index = filled(normal(200, 8), device, kind="ivf_flat", lists=4, probes=1)
    index.probes = 2
    for twin in (pickle.loads(pickle.dumps(index)), copy.deepcopy(index)):
        assert snapshot(twin)[2:] == snapshot(index)[2:]
        assert (twin.devices, twin.probes, twin.remove(3), 3 in index) == ([label(device)], 2, 1, True)


@pytest.mark.parametrize(("kind", "lists"), [("flat", None), ("ivf_flat", 2)])
def test_files_of_version_1_open(device, kind, lists):
    index = load(FIXTURES / f"index-{kind}-v1.gogpu", devices=device)
    x, ids = np.float32([[i, i % 3, 50 * (i % 2)] for i in range(8)]), np.arange(8) << 33
    assert (index.kind, index.metric, index.dtype, index.lists) == (kind, "l2", np.float16, lists)
    assert_same(index.vectors(ids), x.astype("float16"))
    assert_best(index.search(x, 3), x, x, "l2", ids)


def test_every_cut_and_every_changed_byte_is_refused_before_allocating(device, tmp_path):
    data, path = (FIXTURES / "index-ivf_flat-v1.gogpu").read_bytes(), tmp_path / "bad.gogpu"
    cases = [(data[:length], "is truncated") for length in range(len(data))]
    cases += [(data + b"\0", "1 bytes after its end"), (b"IxF2" + data[4:], "is not a gogpu index")]
    cases += [(data[:8] + b"\2" + data[9:], "has version 2, which is newer")]
    cases += [(data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :], "is damaged") for i in range(16, len(data))]
    before = gogpu.memory_stats(device).allocations
    for bad, words in cases:
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=f"bad.gogpu.* {words}"):
            load(path, devices=device)
    assert gogpu.memory_stats(device).allocations == before


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "missing")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="expected a file, got a"):
            load(path)
        with pytest.raises(gogpu.Error, match="not a regular file"):
            Index(2).save(path)
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_save_through_a_link_replaces_its_file(tmp_path):
    Index(4, devices="cpu").save(tmp_path / "index")
    (tmp_path / "link").symlink_to("index")
    filled(whole(3, 4), "cpu").save(tmp_path / "link")
    assert ((tmp_path / "link").is_symlink(), len(load(tmp_path / "index"))) == (True, 3)


def test_a_save_that_runs_out_of_room_keeps_the_old_file(tmp_path):
    filled(whole(3, 4), "cpu").save(tmp_path / "index")
    run(f"""
        import resource, gogpu, numpy as np, pytest
        index = gogpu.search.Index(4, devices="cpu")
        index.add(np.ones((10_000, 4)))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(gogpu.Error, match="file too large"):
            index.save({str(tmp_path / "index")!r})
    """)
    assert (os.listdir(tmp_path), len(load(tmp_path / "index"))) == (["index"], 3)


@pytest.fixture
def faiss():
    module = pytest.importorskip("faiss")
    module.omp_set_num_threads(1)
    return module


def assert_agrees(index, theirs, q, k):
    (scores, ids), (their_scores, their_ids) = index.search(q, k), theirs.search(q, k)
    np.testing.assert_allclose(scores, their_scores, rtol=1e-5, atol=1e-4)
    assert (ids == their_ids).mean() > 0.995  # float32 orders a few near ties differently


@pytest.mark.parametrize("metric", ["INNER_PRODUCT", "L2"])
@pytest.mark.parametrize("recipe", ["Flat", "IDMap,Flat", "IDMap2,Flat", "IVF16,Flat", "IDMap,IVF16,Flat"])
def test_from_faiss_gives_faisss_results(device, faiss, recipe, metric, tmp_path):
    x, q = clustered(3000), normal(100, 24, 1)
    theirs = faiss.index_factory(24, recipe, getattr(faiss, f"METRIC_{metric}"))
    assert len(Index.from_faiss(theirs, devices=device)) == 0
    theirs.train(x)
    if "IVF" in recipe:
        faiss.extract_index_ivf(theirs).nprobe = 3
    index, ids = Index.from_faiss(theirs, devices=device), np.arange(3000)
    if recipe == "Flat":
        theirs.add(x)
    else:
        theirs.add_with_ids(x, ids := ids[::-1] * 10**10)
    index.add(x, ids)
    assert_agrees(index, theirs, q, 20)
    if "IDMap,IVF" not in recipe:  # FAISS's own ids go wrong there
        theirs.remove_ids(ids[::7].copy())
    faiss.write_index(theirs, str(tmp_path / "faiss"))
    index = Index.from_faiss(faiss.read_index(str(tmp_path / "faiss")), devices=device)
    assert_agrees(index, theirs, q, 20)
    assert (index.lists, index.probes) == ((16, 3) if "IVF" in recipe else (None, None))
    with pytest.raises(ValueError, match="from_faiss"):
        load(tmp_path / "faiss")


@pytest.mark.parametrize(("quantizer", "metric"), [("IP", "L2"), ("L2", "INNER_PRODUCT")])
def test_from_faiss_with_a_quantizer_of_another_metric(device, faiss, quantizer, metric):
    x, q, ids = clustered(3000), clustered(100, seed=1), np.arange(3000)[::-1] * 7
    theirs = faiss.IndexIVFFlat(getattr(faiss, f"IndexFlat{quantizer}")(24), 24, 16, getattr(faiss, f"METRIC_{metric}"))
    theirs.train(x)
    assert Index.from_faiss(theirs, devices=device).lists == 16
    theirs.add_with_ids(x, ids)
    theirs.nprobe = 16
    index = Index.from_faiss(faiss.extract_index_ivf(theirs), devices=device)
    assert_agrees(index, theirs, q, 20)
    assert index.recall(q, 20, probes=3) > 0.9


def test_cosine_is_faisss_inner_product_of_unit_vectors(device, faiss):
    x, q, theirs = normal(3000, 24), normal(100, 24, 1), faiss.IndexFlatIP(24)
    index = filled(x, device)
    faiss.normalize_L2(x), faiss.normalize_L2(q)
    theirs.add(x)
    assert_agrees(index, theirs, q, 20)


def test_own_training_is_as_good_as_faisss(device, faiss):
    x, q, theirs = (
        clustered(6000, clusters=300),
        clustered(200, seed=1, clusters=300),
        faiss.index_factory(24, "IVF64,Flat"),
    )
    theirs.train(x)
    theirs.add(x)
    ours = filled(x, device, kind="ivf_flat", metric="l2", lists=64)
    assert ours.recall(q, 30, probes=2) > Index.from_faiss(theirs, devices=device).recall(q, 30, probes=2) - 0.03


def test_other_faiss_indexes_are_refused_by_name(faiss):
    for recipe, name in [("HNSW8", "HNSWFlat"), ("IVF4,PQ2", "IVFPQ"), ("IDMap,SQ8", "ScalarQ"), ("PCA4,Flat", "Pre")]:
        with pytest.raises(TypeError, match=f"got Index{name}"):
            Index.from_faiss(faiss.index_factory(8, recipe))
    with pytest.raises(ValueError, match="got METRIC_L1"):
        Index.from_faiss(faiss.IndexFlat(8, faiss.METRIC_L1))
    with pytest.raises(TypeError, match="expected a FAISS index"):
        Index.from_faiss("index.faiss")
    twice = faiss.index_factory(8, "IDMap,Flat")
    twice.add_with_ids(normal(2, 8), np.array([5, 5]))
    with pytest.raises(ValueError, match="5 more than once"):
        Index.from_faiss(twice)
