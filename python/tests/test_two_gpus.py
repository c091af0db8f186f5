"""Two different GPUs: real ones where there are two, and always one GPU that twin_gpu.c shows as two."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import run

import gogpu

pytestmark = pytest.mark.gpu

CHECKS = """
    import pathlib, pickle, tempfile, gogpu, numpy as np
    import test_graph_partition as graphs, test_search_shards as shards
    devices = ["cuda:1", "cuda:0"]
    x = np.arange(3_000_001, dtype=np.float32)
    assert (gogpu.asarray(gogpu.asarray(x, device=0), device=1).numpy() == x).all()
    g = graphs.tangle(device=0)
    graphs.assert_ranks(gogpu.graph.pagerank(g.to(1), weighted=True), gogpu.graph.pagerank(g, weighted=True))
    shards.test_gives_the_answers_of_one_device(devices, "l2")
    shards.test_arrays_may_be_on_any_device(devices)
    shards.test_follows_adds_and_removes_and_stays_even(devices)
    with tempfile.TemporaryDirectory() as folder:
        shards.test_lists_are_shared_so_the_file_gives_the_same_answers_anywhere(devices, pathlib.Path(folder))
    for rescore in ("host", "none"):
        one, many = (shards.coded(shards.clustered(900), where, lists=3, rescore=rescore) for where in (1, devices))
        q = gogpu.asarray(shards.clustered(5, seed=1), device=0)
        shards.assert_same_results(many.search(q, 3), one.search(q.numpy(), 3))
    walks = shards.filled(gogpu.asarray(shards.clustered(900), device=0), devices, kind="graph", bits=8)
    walks.train()
    assert pickle.loads(pickle.dumps(walks)).recall(q, 3) > 0.9
    shards.test_trains_on_a_sample_or_on_its_own_vectors(devices)
    graphs.test_aggregate_is_that_of_one_device_and_of_scipy(devices, "mean", np.float32)
    graphs.test_pagerank_is_that_of_one_device(devices)
"""


@pytest.mark.parametrize("peers", [True, False])
def test_one_gpu_as_two(peers, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    twin = tmp_path / "twin.so"
    subprocess.run(
        ["cc", "-std=gnu11", "-shared", "-fPIC", Path(__file__).with_name("twin_gpu.c"), "-o", twin, "-ldl"], check=True
    )
    counts = f"""
    import ctypes
    from gogpu._cli import topology
    (peer,) = topology.survey()[1]["peers"]
    assert (peer["device"], peer["peer_access"], peer["route"]) == {("cuda:0", peers, "peer" if peers else "staged")}
    twin = ctypes.CDLL({str(twin)!r})
    enabled, copies = (ctypes.c_int.in_dll(twin, name).value for name in ("twin_peers_enabled", "twin_peer_copies"))
    assert (enabled, copies > 0) == {(2 * peers, peers)}, (enabled, copies)
    """
    run(CHECKS + counts, LD_PRELOAD=twin, TWIN_PEERS=int(peers), GOGPU_EXCHANGE=None)


@pytest.mark.parametrize("setting", ["auto", "staged"])
def test_real_gpus(setting):
    if len(gogpu.devices()) < 2:
        pytest.skip("needs two GPUs")
    run(CHECKS, GOGPU_EXCHANGE=setting)
