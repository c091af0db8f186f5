"""Saving and loading graph indexes. Go's tests load files whose checksums are right but whose contents are not."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from neighbours import assert_best, assert_same_results, filled, normal, snapshot
from support import assert_same

from gogpu.search import Index, load

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(("dtype", "bits"), [("float16", None), ("float16", 8), ("float32", 8)])
def test_a_file_opens_on_either_back_end(device, dtype, bits, tmp_path):
    x, q = normal(900, 11), normal(20, 11, 1)
    index = Index(11, kind="graph", dtype=dtype, bits=bits, degree=9, candidates=12, devices=device)
    for change in (int, lambda: index.add(x[:800]), index.train, lambda: index.remove(7), lambda: index.add(x[800:])):
        change()
        index.save(tmp_path / "first")
        load(tmp_path / "first", devices="cpu").save(tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
        back = load(tmp_path / "second", devices=device)
        assert_same_results(back.search(q, 5), index.search(q, 5))
        assert (repr(back), back.degree, back.bits, back.candidates) == (repr(index), index.degree, bits, 12)
    for each in (index, back):  # they go on alike, so both build again
        each.add(x[:400] + 1)
    assert_same_results(back.search(q, 5), index.search(q, 5))


def test_pickles(device):
    index = filled(normal(300, 8), device, kind="graph", dtype="float16", bits=8)
    index.train()
    assert snapshot(pickle.loads(pickle.dumps(index)))[2:] == snapshot(index)[2:]


@pytest.mark.parametrize(("name", "bits"), [("graph", None), ("graph-8bit", 8)])
def test_files_of_version_1_open(device, name, bits):
    index = load(FIXTURES / f"index-{name}-v1.gogpu", devices=device)
    x, ids = np.float32([[i, i % 3, 127 if i % 2 else -127] for i in range(12)]), np.arange(12) << 33
    assert (index.kind, index.metric, index.degree, index.bits, index.candidates) == ("graph", "l2", 4, bits, 10)
    assert_same(index.vectors(ids), x.astype("float16"))
    assert_best(index.search(x, 3), x, x, "l2", ids)
