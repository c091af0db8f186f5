"""IVF-PQ's files, and its vectors on disk."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from neighbours import assert_best, assert_same_results, coded, normal, snapshot
from support import assert_same, run

import gogpu
from gogpu.search import Index, load


def open_files(folder):
    links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize(
    ("rescore", "metric", "dtype"),
    [("host", "cosine", "float32"), ("disk", "l2", "float16"), ("none", "ip", "bfloat16")],
)
def test_a_file_opens_on_either_back_end(device, rescore, metric, dtype, tmp_path):
    x, q = normal(700, 11), normal(20, 11, 1)
    options = {"metric": metric, "dtype": dtype, "rescore": rescore, "lists": 5, "probes": 2, "candidates": 30}
    index = coded(x, device, np.arange(700) << 40, code_bytes=4, **options)
    index.remove([0, 699 << 40])
    index.save(tmp_path / "first")
    on_cpu = load(tmp_path / "first", devices="cpu")
    np.testing.assert_allclose(on_cpu.search(q, 5)[0], index.search(q, 5)[0], rtol=1e-5)
    on_cpu.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
    for back in (load(tmp_path / "second", devices=device), pickle.loads(pickle.dumps(index))):
        assert snapshot(back)[2:] == snapshot(index)[2:]
        assert (repr(back), back.rescore, back.candidates, back.code_bytes) == (repr(index), rescore, 30, 4)
        back.add(x[0])
        assert back.ids()[-1] == (699 << 40) + 1


@pytest.mark.parametrize("rescore", ["host", "disk", "none"])
def test_indexes_that_are_untrained_or_empty(device, rescore):
    x, index = normal(300, 3), Index(3, kind="ivf_pq", devices=device, rescore=rescore, code_bytes=4)
    for change, size in [(lambda i: i.add(x), 300), (Index.train, 300), (lambda i: i.remove(range(300)), 0)]:
        change(index)
        before, index = index.search(x[:2], 3), pickle.loads(pickle.dumps(index))
        assert len(index) == size
        assert_same_results(index.search(x[:2], 3), before)
    index.train(x)


def test_a_file_of_version_1_opens(device):
    index = load(Path(__file__).parent / "fixtures/index-ivf_pq-v1.gogpu", devices=device)
    x, ids = np.float32([[i, i % 3, 50 * (i % 2)] for i in range(8)]), np.arange(8) << 33
    assert (index.kind, index.metric, index.lists, index.code_bytes, index.rescore) == ("ivf_pq", "l2", 2, 4, "disk")
    assert_same(index.vectors(ids), x.astype("float16"))
    assert_best(index.search(x, 3, candidates=4), x, x, "l2", ids)


def test_the_vectors_on_disk_have_no_name_and_go_with_the_index(device, tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    index = coded(normal(300, 8), device, lists=2, code_bytes=4, rescore="disk", folder=folder)
    assert (os.listdir(folder), len(open_files(folder))) == ([], 1)
    folder.rmdir()
    index.add(normal(1, 8, 1))
    index.save(tmp_path / "index")
    assert b"caf" not in (tmp_path / "index").read_bytes()[:300]
    index.close()
    assert open_files(tmp_path) == []


def test_a_folder_that_has_gone(device, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    index = Index(8, kind="ivf_pq", devices=device, code_bytes=4, rescore="disk", folder=folder)
    index.add(normal(300, 8))
    before, _ = snapshot(index), folder.rmdir()
    with pytest.raises(gogpu.Error, match=r"cannot keep the vectors in .*gone.*: no such file"):
        index.train()
    assert snapshot(index) == before


def test_a_loaded_index_reads_its_file_and_notices_damage(device, tmp_path):
    x, path = normal(400, 8), tmp_path / "index"
    coded(x, device, lists=2, code_bytes=4, rescore="disk").save(path)
    index = load(path, devices=device)
    before = snapshot(index)
    index.save(path)
    path.unlink()
    assert snapshot(index) == before
    index.save(path)
    index, data = load(path, devices=device), path.read_bytes()
    calls = [lambda: index.search(x, 5), lambda: index.vectors(range(400)), index.train, lambda: index.save(path)]
    for damaged, words in [(data[:-2000], "truncated"), (b"", "truncated"), (data[:-2000] + bytes(2000), "changed")]:
        path.write_bytes(damaged)
        for call in calls:
            with pytest.raises(gogpu.Error, match=f"cannot read a vector from .*index.*: it has been {words}"):
                call()
    path.write_bytes(data)
    assert snapshot(index) == before


def test_a_full_disk_leaves_the_index_as_it_was():
    script = """
import resource, numpy as np, gogpu
x = np.random.default_rng(0).normal(size=(5000, 8))
index = gogpu.search.Index(8, kind="ivf_pq", devices="cpu", lists=2, code_bytes=4, rescore="disk")
index.train(x[:300])
index.add(x[:300])
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    index.add(x[300:])
except gogpu.Error as error:
    print(error)
index.add(x[300:310])
print(len(index), (index.vectors(range(310)) == x[:310].astype("float32")).all())
"""
    out = run(script).stdout
    assert "cannot keep the vectors in" in out
    assert out.endswith("310 True\n")
