"""gogpu.search.Index: answers, ids, arrays and refusals. Those of IVF and of files have their own modules."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch
from neighbours import METRICS, TYPES, assert_best, assert_same_results, filled, normal, snapshot, whole
from support import INTERRUPT, DLPackOnly, assert_same, label, late_fill, only, rounds, run, sanitizer_test

import gogpu
from gogpu.search import Index

# The second has lists from 96 vectors on, and looks in them all.
KINDS = {"flat": {}, "ivf_flat": {"kind": "ivf_flat", "lists": 3, "probes": 3}}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", TYPES)
def test_finds_the_best_of_the_stored_values(device, metric, dtype):
    for count, dim, queries, k in [(1, 1, 1, 1), (777, 3, 5, 10), (3001, 67, 70, 100), (300, 515, 2, 7)]:
        x, q = normal(count, dim), normal(queries, dim, 1)
        index = filled(x, device, metric=metric, dtype=dtype)
        assert_same(index.vectors(range(count)), x.astype(TYPES[dtype]))
        assert_best(index.search(q, k), q, x.astype(TYPES[dtype]), metric)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_small_value_of_a_type_is_read_exactly(device, dtype):
    values = np.arange(1 << 16, dtype="uint16").view(TYPES[dtype]).astype("float32")
    values = values[(np.abs(values) < 1e-3) & (np.abs(values) > 1e-8)][::7, None]
    scores, ids = filled(values, device, metric="ip", dtype=dtype).search([1.0], len(values))
    assert_same(scores, values[ids, 0])


@pytest.mark.parametrize("metric", ["ip", "l2"])
def test_ties_go_to_the_lower_id_whatever_the_order(device, kind, metric):
    x, q = whole(5000, 3), whole(9, 3, 1)
    ids = np.random.default_rng(0).permutation(5000) * (1 << 50) + 7
    index = filled(x, device, ids, metric=metric, dtype="float16", **kind)
    for k in (1, 33, 2048):
        assert_best(index.search(q, k), q, x, metric, ids)


@pytest.mark.parametrize("step", [1, -1])
def test_sorted_data(device, step):
    x, q = np.arange(30_000, dtype="float32")[::step, None] * np.ones(4, "float32"), np.ones((2, 4), "float32")
    assert_best(filled(x, device, metric="ip").search(q, 100), q, x, "ip")


@pytest.mark.parametrize("metric", METRICS)
def test_too_few_vectors_leave_places_unfilled(device, kind, metric):
    x, q, index = normal(200, 5), normal(4, 5, 1), Index(5, metric=metric, devices=device, **kind)
    assert_best(index.search(q, 10), q, x[:0], metric)
    assert_best(index.search(q, 10, allow=[1]), q, x[:0], metric)
    index.add(x)
    assert_best(index.search(q, 300), q, x, metric)
    assert_best(index.search(q, 10, allow=[199, 0, 17]), q, x[[0, 17, 199]], metric, [0, 17, 199])
    for nothing in ([], [-1], [200], np.array([])):
        assert_best(index.search(q, 10, allow=nothing), q, x[:0], metric)
    assert [each.shape for each in index.search(q[:0], 3)] == [(0, 3), (0, 3)]
    assert index.remove([-1]) == 0
    assert index.remove(range(200)) == 200
    assert_best(index.search(q, 10), q, x[:0], metric)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_duplicates_far_from_the_origin_under_l2(device, kind, dtype):
    x = np.tile(1000 + normal(300, 32), (4, 1)).astype(dtype)
    index = filled(x, device, metric="l2", dtype=dtype, **kind)
    scores, ids = index.search(x[:20], 50)
    assert_best((scores, ids), x[:20], x, "l2")
    assert (scores[:, :4] == 0).all()
    assert_same_results(index.search(x[:20], 5), (scores[:, :5], ids[:, :5]))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_equal_rows_give_the_lowest_ids(device, kind, metric):
    x = np.tile(normal(1, 13), (20_000, 1))
    index = filled(x, device, np.arange(20_000)[::-1], metric=metric, kind=kind)
    assert_same(index.search(normal(3, 13, 1), 100)[1], np.tile(np.arange(100), (3, 1)))


def test_under_cosine_only_direction_counts(device):
    index = filled(np.array([[0, 0], [3e15, 4e15], [-3e-12, -4e-12]]), device)
    for scale in (1e-30, 1, 1e30):
        scores, ids = index.search(np.array([3, 4], "float32") * scale, 3)
        assert (scores.tolist(), ids.tolist()) == (pytest.approx([1, 0, -1], abs=1e-6), [1, 0, 2])
    assert [each.tolist() for each in index.search([0.0, 0.0], 3)] == [[0, 0, 0], [0, 1, 2]]


def test_default_ids_follow_the_largest_there_has_been(device, kind):
    index = filled(whole(100, 2), device, **kind)
    index.add([1, 1], ids=500)
    index.add(whole(2, 2), ids=[300, 200])
    assert index.remove({500, 7, 12345}) == 2
    index.add(whole(2, 2))
    index.add([[2, 2]], ids=[7])
    assert index.ids().tolist() == [*range(100), 200, 300, 501, 502]
    assert (len(index), 7 in index, 500 in index, -1 in index, 1 << 70 in index) == (104, True, False, False, False)
    assert index.vectors(7).tolist() == [2, 2]
    assert index.vectors([[7], [7]]).shape == (2, 1, 2)
    with pytest.raises(ValueError, match="no vector with the id 500"):
        index.vectors([7, 500])
    with pytest.raises(TypeError, match="got a set"):
        index.vectors({7, 8})
    index.add([1, 1], ids=[2**63 - 2])
    with pytest.raises(ValueError, match="pass ids"):
        index.add([1, 1])


def test_allow_takes_any_collection_of_ids(device, kind):
    x, q, ids = whole(3000, 6), whole(5, 6, 1), np.arange(3000) * 3
    index = filled(x, device, ids, metric="l2", **kind)
    some = list(range(0, 200, 2))
    tensor = torch.tensor(some, device=device)
    for allow in (
        *(some, set(some), range(0, 200, 2), iter(some), dict.fromkeys(some), np.array(some * 3, "uint8")[::-1]),
        *(tensor, tensor.repeat_interleave(2)[::2], gogpu.asarray(np.array([*some, -1, -6], "int32"), device)),
    ):
        assert_best(index.search(q, 20, allow=allow), q, x[:67:2], "l2", ids[:67:2])
    for end in (2000, 2_000_000):
        kept = (ids % 2 == 0) & (ids < end)
        assert_best(index.search(q, 20, allow=np.arange(0, end, 2)), q, x[kept], "l2", ids[kept])


def test_any_type_and_strides_give_the_same_index(device):
    x = np.abs(whole(41, 18))
    expected = filled(x, device, metric="l2").search(x, 5)
    views = [x.astype(each) for each in ("float64", "float16", "uint8", "int64", ml_dtypes.float8_e4m3fn)]
    views += [np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x[::-1, ::-1].copy()[::-1, ::-1], x.tolist()]
    views += [np.frombuffer(b"\0" + x.tobytes(), "float32", offset=1).reshape(x.shape)]
    there = gogpu.asarray(x[::-1].copy(), device)[::-1]
    views += [there, DLPackOnly(gogpu.asarray(x, device)), torch.tensor(x.T.copy(), device=device).bfloat16().T]
    for view in views:
        index = Index(18, metric="l2", devices=device)
        index.add(view)
        assert_same(index.vectors(range(41)), x)
        assert_same_results(index.search(view, 5), expected)
    assert_same(filled(np.broadcast_to(x[0], (3, 18)), device).vectors([2]), x[:1])


def test_results_have_the_kind_of_the_queries(device):
    x = normal(50, 8)
    index = filled(x, device)
    for each in index.search(torch.tensor(x[:3], device=device), 4):
        assert (each.device.type, each.shape) == (device, (3, 4))
    assert [each.device.type for each in index.search(torch.tensor(x[:3]), 4)] == ["cpu", "cpu"]
    assert [each.device for each in index.search(gogpu.asarray(x, device), 4)] == [label(device)] * 2
    assert [(type(each), each.shape) for each in index.search(x[7].tolist(), 4)] == [(np.ndarray, (4,))] * 2
    assert_same(index.vectors(torch.tensor([4, 2], device=device)), x[[4, 2]])
    assert (index.dim, index.metric, index.kind, index.dtype) == (8, "cosine", "flat", np.float32)
    assert (index.devices, index.lists, index.probes) == ([label(device)], None, None)


def test_a_memory_map_of_several_chunks(device, tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float64", (2100, 4096))
    x[:, 0] = np.arange(2100)
    index = filled(np.load(tmp_path / "x.npy", mmap_mode="r"), device, metric="l2")
    assert index.search(x[[0, 2047, 2048, 2099]], 1)[1].tolist() == [[0], [2047], [2048], [2099]]
    x[2060, -1] = np.nan
    with pytest.raises(ValueError, match="row 2060 of vectors"):
        index.add(x)


def test_adding_in_pieces_copies_the_index_rarely(device):
    index, x, sizes = Index(4, metric="l2", devices=device), whole(600, 4), set()
    for row in x:
        index.add(row)
        sizes.add(index.nbytes)
    assert len(sizes) < 20
    assert_best(index.search(x[:5], 9), x[:5], x, "l2")
    index.remove(range(10, 600))
    assert index.nbytes < max(sizes) / 10


def spoiled(value, count=400):
    x = normal(count, 8).astype("float64")
    x[[count - 3, count - 1]] = value
    return x


@pytest.mark.parametrize(
    ("vectors", "ids", "error", "words"),
    [
        (spoiled(np.nan), None, ValueError, "row 397 of vectors holds NaN or infinity"),
        (spoiled(-np.inf, 3), None, ValueError, "row 0 of vectors holds NaN or infinity"),
        (spoiled(1e5), None, ValueError, "row 397 of vectors holds a value too large for float16"),
        (spoiled(1e-9), None, ValueError, "row 397 of vectors is not zero, but too short"),
        (normal(2, 8), [1000, 5], ValueError, "the id 5 of row 1 is already in the index"),
        (normal(3, 8), [900, 800, 900], ValueError, "got 900 more than once"),
        (normal(2, 8), [900, -1], ValueError, "got -1 for row 1"),
        (normal(1, 8), np.array([2**63], "uint64"), ValueError, "got 9223372036854775808"),
        (normal(1, 8), [2**70], TypeError, "integer ids"),
        (normal(2, 8), {901, 900}, TypeError, "got a set, which has no order"),
        (normal(2, 8), [900], ValueError, r"ids of shape \(2,\)"),
        (normal(2, 8), np.array([900.0, 901.0]), TypeError, "integer ids"),
        (normal(2, 9), None, ValueError, r"shape \(n, 8\) or \(8,\), got \(2, 9\)"),
        (np.ones((2, 2, 8)), None, ValueError, "shape"),
        (np.ones((2, 8), "complex64"), None, TypeError, "real numbers"),
        (None, None, TypeError, "expected an array"),
        (np.broadcast_to(np.ones(8), (2**31, 8)), None, ValueError, "at most"),
    ],
)
def test_a_refused_add_leaves_the_index_as_it_was(device, kind, vectors, ids, error, words):
    index = filled(normal(100, 8), device, dtype="float16", **kind)
    index.add(normal(10, 8))  # which leaves room to spare
    before = snapshot(index)
    with pytest.raises(error, match=words):
        index.add(vectors, ids)
    assert snapshot(index) == before
    index.add(normal(1, 8))
    assert index.ids()[-1] == 110


def test_vectors_too_long_or_too_many(device):
    index = filled(normal(3, 65536), device, metric="ip")
    before = snapshot(index)
    with pytest.raises(ValueError, match="row 0 of vectors is too long"):
        index.add(np.full(65536, 1e18))
    with pytest.raises(gogpu.OutOfMemoryError, match=r"Index\.add: cannot allocate"):
        index.add(np.broadcast_to(np.ones(65536), (2**30, 65536)))
    assert snapshot(index) == before


@pytest.mark.parametrize("metric", METRICS)
def test_a_bad_query_is_named(device, kind, metric):
    index, q = Index(8, metric=metric, devices=device, **kind), normal(70, 8)
    q[[66, 68], 7] = np.nan, np.inf
    for _ in range(2):
        with pytest.raises(ValueError, match="row 66 of queries"):
            index.search(q, 3)
        index.add(normal(100, 8))
    assert (index.search(q[:66], 3)[1] >= 0).all()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dim": 0}, ValueError, "dim"),
        ({"dim": 1 << 17}, ValueError, "dim"),
        ({"dim": "8"}, TypeError, "dim"),
        ({"metric": "dot"}, ValueError, '"cosine", "ip", "l2"'),
        ({"kind": "hnsw"}, ValueError, '"flat", "graph", "ivf_flat"'),
        ({"dtype": "int8"}, TypeError, "float32, float16 or bfloat16"),
        ({"devices": ["cpu"] * 65}, ValueError, "at most 64 devices"),
        ({"devices": []}, ValueError, "a device"),
        ({"lists": 4}, ValueError, "ivf_flat"),
        ({"kind": "ivf_flat", "lists": 1 << 17}, ValueError, "lists"),
        ({"kind": "ivf_flat", "probes": 0}, ValueError, "probes"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        Index(**{"dim": 8, **options})


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"k": 0}, ValueError, "k"),
        ({"k": 2049}, ValueError, "from 1 to 2048"),
        ({"k": 2.5}, TypeError, "k"),
        ({"queries": np.ones((2, 7))}, ValueError, r"\(n, 8\)"),
        ({"queries": np.ones((2, 2, 8))}, ValueError, r"\(n, 8\)"),
        ({"queries": "text"}, TypeError, "expected an array"),
        ({"allow": np.ones(3, bool)}, TypeError, "integer ids"),
        ({"allow": [[0], [1]]}, ValueError, r"for every query, got \(2, 1\)"),
        ({"probes": 2}, ValueError, "ivf_flat"),
        ({"variant": "fast"}, ValueError, "portable"),
    ],
)
def test_bad_searches(device, arguments, error, words):
    with pytest.raises(error, match=words):
        filled(normal(3, 8), device).search(**{"queries": normal(2, 8), "k": 1, **arguments})


def test_memory_goes_back_on_close_and_on_collection(device, kind):
    gc.collect()
    before = gogpu.memory_stats(device)
    with filled(normal(500, 8), device, **kind) as index:
        index.search(normal(2, 8), 3, allow=[1, 2])
        index.remove([3])
        assert gogpu.memory_stats(device).in_use >= before.in_use + index.nbytes > before.in_use + 499 * 32
    assert (gogpu.memory_stats(device).in_use, len(index)) == (before.in_use, 0)
    for call in (lambda: index.add(normal(1, 8)), lambda: index.search(normal(1, 8), 1), lambda: index.ids()):
        with pytest.raises(ValueError, match="closed"):
            call()
    index.close()
    index = filled(normal(500, 8), device, **kind)
    index = None
    after = gogpu.memory_stats(device)
    assert (after.in_use, after.handles) == (before.in_use, before.handles)


def test_searches_see_whole_writes(device, kind):
    x = normal(200, 16)
    index = filled(x, device, metric="l2", **kind)

    def write():
        for turn in range(1, 41):
            index.add(np.tile(x[0], (50, 1)), range(1000 * turn, 1000 * turn + 50))
            if turn % 4:
                index.remove(range(1000 * turn, 1000 * turn + 50))

    def read():
        with gogpu.Stream(device):
            for turn in itertools.count():
                scores, ids = index.search(x[:2], 600)
                assert (ids[:, 0].tolist(), (scores[0] == 0).sum() % 50) == ([0, 1], 1)
                if turn > 3 and writer.done():
                    return

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(write)
        for each in [writer, *(pool.submit(read) for _ in range(3))]:
            each.result()
    assert len(index) == 700


def test_ctrl_c_and_fork():
    code = """
        import os
        index = gogpu.search.Index(512, kind="ivf_flat", lists=4096)
        x = np.random.default_rng(0).random((20_000, 512), "float32")
        index.add(x)
        interrupt(lambda: index.search(np.tile(x, (3, 1)), 10))
        interrupt(lambda: index.add(np.broadcast_to(x[0], (120_000, 512))))
        assert index.search(x[5], 1)[1] == 5
        assert (len(index), index.lists) == (20_000, None)
        if not (child := os.fork()):
            try:
                index.search(x[5], 1)
            except gogpu.ForkError:
                del index
                os._exit(0)
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    """
    run(INTERRUPT + code, GOMAXPROCS=1, **only("cpu"))


@pytest.mark.gpu
def test_calls_follow_torchs_current_stream():
    index, x = Index(4, metric="ip", devices="cuda"), torch.zeros(1, 4, device="cuda")
    for value in rounds():
        with torch.cuda.stream(torch.cuda.Stream()):
            late_fill(x, value)
            index.add(x)
            late_fill(x, 10 * value)
            scores, _ = index.search(x, 1)
        assert scores.item() == 40 * value * value


@pytest.mark.gpu
def test_an_index_on_the_cpu_refuses_arrays_on_the_gpu():
    with pytest.raises(ValueError, match="the index is on cpu, but got vectors on cuda:0"):
        Index(4, devices="cpu").add(torch.ones(1, 4, device="cuda"))


@pytest.mark.gpu
def test_more_than_two_billion_values():
    x = torch.zeros(2**21 + 3, 1024, device="cuda", dtype=torch.float16)
    x[-1] = 1
    index = filled(x, "cuda", metric="ip", dtype="float16")
    assert index.search(x[-1], 2)[1].tolist() == [2**21 + 2, 0]
    index.remove(0)
    assert index.search(x[-1], 2)[1].tolist() == [2**21 + 2, 1]


def every_kernel():
    x = np.random.default_rng(0).standard_normal((150, 7), np.float32)
    index = gogpu.search.Index(7, kind="ivf_flat", lists=3, probes=1, dtype="float16")
    for part in np.split(x, [5, 100, 101, 140]):
        index.add(part)
    index.remove([0, 9, 149])
    index.search(x[:3].astype("float16"), 99)
    index.search(x[:3], 5, allow=np.arange(33))
    index.search(x[:3], 5, allow=[0, 1, 1, 148, 700])
    index.vectors([1, 2])


test_kernels_are_clean = sanitizer_test(every_kernel)
