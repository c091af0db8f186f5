"""The GPU's search kernels, on the sizes and data that are hardest for them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import sanitizer_test

import gogpu

pytestmark = pytest.mark.gpu

METRICS = ["cosine", "ip", "l2"]
DTYPES = ["float32", "float16", "bfloat16"]
KERNELS = [("float32", None), ("float16", None), ("float16", "portable"), ("bfloat16", None)]
# Each combination takes time to compile, so not every kernel gets every metric.
MIXED = [
    ("cosine", "float32", None),
    ("cosine", "float16", None),
    ("l2", "float16", None),
    ("ip", "bfloat16", "portable"),
]


def normal(*shape, seed=0):
    return torch.randn(shape, device="cuda", generator=torch.Generator("cuda").manual_seed(seed))


def shuffled(count):
    return torch.randperm(count, device="cuda", generator=torch.Generator("cuda").manual_seed(count))


def merits(queries, rows, metric):
    """In float64, with larger better, and how far float32 may be from each."""
    q, x = queries.double(), rows.double()
    if metric == "l2":
        distances = torch.cdist(q, x, compute_mode="donot_use_mm_for_euclid_dist").square()
        return -distances, 2e-6 * distances
    if metric == "cosine":
        q, x = (torch.nn.functional.normalize(each, eps=1e-300) for each in (q, x))
    return q @ x.T, 2e-6 * q.abs() @ x.abs().T


class Checked:
    """An index whose every result is compared with all the scores."""

    def __init__(self, rows, metric, dtype, **options):
        self.rows, self.metric = rows.to(getattr(torch, dtype)), metric
        self.row_of = shuffled(len(rows))
        self.ids = self.row_of.argsort() + 2**40
        self.index = gogpu.search.Index(rows.shape[1], metric=metric, dtype=dtype, **options)
        self.index.add(self.rows, self.ids)

    def search(self, queries, k, allowed=None, *, whole_numbers=False, **options):
        allow = None if allowed is None else self.ids[allowed]
        scores, ids = self.index.search(queries, k, allow=allow, **options)
        by_id, slack = merits(queries, self.rows[self.row_of], self.metric)
        if allowed is not None:
            by_id[:, ~allowed[self.row_of]] = -torch.inf
        filled = min(k, len(self.rows if allow is None else allow))
        merit = -scores if self.metric == "l2" else scores
        assert (ids[:, filled:] == -1).all()
        assert (merit[:, filled:] == -torch.inf).all()
        merit, found = merit[:, :filled], ids[:, :filled] - 2**40
        assert ((found >= 0) & (found < len(self.rows))).all()
        assert ((merit - by_id.gather(1, found)).abs() <= slack.gather(1, found)).all()
        assert ((merit.diff() < 0) | ((merit.diff() == 0) & (found.diff() > 0))).all()
        assert ((by_id - slack).scatter(1, found, -torch.inf) <= merit[:, -1:]).all()
        if whole_numbers:
            assert torch.equal(found, by_id.float().argsort(descending=True, stable=True)[:, :filled])
        return scores, ids


@pytest.mark.parametrize(("metric", "dtype", "variant"), MIXED)
def test_every_size_of_batch(metric, dtype, variant):
    index = Checked(normal(20_011, 72) * normal(20_011, 1, seed=2).exp(), metric, dtype)
    queries = normal(385, 72, seed=1)
    whole = index.search(queries, 4, variant=variant)
    for count in (1, 9, 65):
        part = index.search(queries[-count:], 4, variant=variant)
        assert all(torch.equal(a, b[-count:]) for a, b in zip(part, whole, strict=True))


@pytest.mark.parametrize(("dtype", "variant"), KERNELS)
def test_every_size_of_row_and_result(dtype, variant):
    for count, dim, k in [(1, 1, 1), (3, 2, 10), (257, 7, 300), (5000, 1, 2048), (9000, 129, 2048), (700, 4099, 50)]:
        Checked(normal(count, dim), "l2", dtype).search(normal(3, dim, seed=1), k, variant=variant)
    Checked(normal(600_000, 8), "l2", dtype).search(normal(3, 8, seed=1), 2048, variant=variant)
    Checked(normal(40, 65_536), "ip", dtype).search(normal(2, 65_536, seed=1), 30, variant=variant)


@pytest.mark.parametrize("order", ["rising", "falling", "equal", "few values"])
@pytest.mark.parametrize("metric", ["ip", "l2"])
@pytest.mark.parametrize(("dtype", "variant"), KERNELS[:3])
def test_order_and_ties(order, metric, dtype, variant):
    steps = torch.arange(60_000, device="cuda")
    values = {"rising": steps, "falling": steps.flip(0), "equal": steps * 0 + 77, "few values": steps % 3}[order]
    index = Checked(torch.stack([values // 250, values % 250], 1), metric, dtype)
    queries = torch.tensor([[250.0, 1], [-250, -1], [0, 0], [100, 100]], device="cuda")
    for k in (1, 100, 2048):
        index.search(queries, k, whole_numbers=True, variant=variant)


@pytest.mark.parametrize("options", [{}, {"kind": "ivf_flat", "lists": 4, "probes": 2}])
def test_crowded_queries_among_ordinary_ones(options):
    rows = normal(60_000, 16) / 10
    rows[:55_000] = 1
    index, queries = Checked(rows, "l2", "float16", **options), 1 + normal(700, 16, seed=1) / 10
    queries[::7] = rows[-100:]
    for count in (9, 700):
        index.search(queries[:count], 1, torch.arange(60_000, device="cuda") > 99)


def check_bounds(rows, queries, metric, dtype, variant):
    """With k as large as the index, no bound decides anything."""
    index = gogpu.search.Index(rows.shape[1], metric=metric, dtype=dtype)
    index.add(rows)
    few, every = (index.search(queries, k, variant=variant) for k in (20, len(rows)))
    assert all(torch.equal(a, b[:, :20]) for a, b in zip(few, every, strict=True))


@pytest.mark.parametrize(("metric", "dtype", "variant"), [*MIXED, ("ip", "float16", None)])
def test_bounds_hold_where_long_sums_drift(metric, dtype, variant):
    """Positive terms make the rounding errors add up."""
    rows = (1.5 + normal(2000, 4099) / 300).to(getattr(torch, dtype))
    check_bounds(rows, rows[:3], metric, dtype, variant)


@pytest.mark.parametrize("variant", [None, "portable"])
@pytest.mark.parametrize("metric", ["cosine", "ip"])
def test_bounds_hold_for_subnormal_rows(metric, variant):
    """The first product is tiny, but its exponents are large enough to cost the other products their digits."""
    rows = (normal(2000, 16).argsort(1) % 4).double()
    rows = torch.cat([torch.ones_like(rows[:, :1]), rows], 1) * 2**-24
    queries = normal(9, 17, seed=1).sigmoid().half() / 4
    queries[:, 0] = 2**14
    check_bounds(rows, queries, metric, "float16", variant)


@pytest.mark.parametrize("dtype", DTYPES)
def test_distances_far_from_the_origin_do_not_cancel(dtype):
    rows = (1000 + 4 * normal(1500, 64)).repeat(2, 1)
    index = Checked(rows, "l2", dtype)
    queries = index.rows[:5].float()
    (scores, ids), (_, few) = index.search(queries, 50), index.search(queries, 5)
    assert (scores[:, :2] == 0).all()
    assert torch.equal(few, ids[:, :5])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_queries_are_not_rounded_to_the_rows_type(metric, dtype):
    """The rows differ by less than rounding would move their scores."""
    index = Checked(1 + normal(20_000, 24) / 200, metric, dtype)
    for scale in (1e-15, 1, 1e9):
        index.search((1 + normal(3, 24, seed=1) / 2000) * scale, 4)
    for given in (torch.float16, torch.bfloat16):
        index.search(normal(3, 24, seed=2).to(given), 4)
    index.search(normal(3, 24, seed=3).double(), 4)


@pytest.mark.parametrize(("dtype", "variant"), KERNELS[:3])
def test_allow_is_applied_during_the_scan(dtype, variant):
    index = Checked(normal(20_011, 40), "cosine", dtype)
    for count in (3, 200, 19_000):
        index.search(normal(5, 40, seed=1), 4, shuffled(20_011) < count, variant=variant)


@pytest.mark.parametrize(("metric", "dtype", "variant"), MIXED)
def test_lengths_from_the_least_to_the_greatest(metric, dtype, variant):
    least, greatest = (-6, 4) if dtype == "float16" else (-14, 17)
    index = Checked(normal(5000, 72) * torch.logspace(least, greatest, 5000, device="cuda")[:, None], metric, dtype)
    index.search(normal(33, 72, seed=1) * torch.logspace(-15, 17, 33, device="cuda")[:, None], 4, variant=variant)


def test_float64_queries_beyond_float32():
    rows, queries = normal(300, 8), normal(3, 8, seed=1).double()
    queries[2] = 0
    index = Checked(rows, "cosine", "float16")
    expected = index.search(queries, 4)
    for scale in (2.0**-900, 2.0**900):
        assert all(map(torch.equal, index.index.search(queries * scale, 4), expected))
    with pytest.raises(ValueError, match="row 0 of queries holds NaN or infinity"):
        index.index.search(queries * torch.inf, 4)
    with pytest.raises(ValueError, match="row 0 of queries is too long"):
        Checked(rows, "ip", "float16").index.search(queries * 1e300, 4)


def test_a_batch_larger_than_one_pass_names_its_bad_row():
    index, queries = Checked(normal(300, 8), "ip", "float16"), normal(17_000, 8, seed=1)
    index.search(queries, 3)
    for bad in (torch.nan, torch.inf, 1e30):
        queries[16_500:16_502, 5] = bad
        with pytest.raises(ValueError, match="row 16500"):
            index.index.search(queries, 3)


def test_threads_share_no_memory():
    index, batches = Checked(normal(20_011, 72), "cosine", "float16"), normal(8, 9, 72, seed=1)
    expected = [index.search(batch, 4)[1].cpu().numpy() for batch in batches]

    def repeat(batch):
        with torch.cuda.stream(torch.cuda.Stream()):
            return [index.index.search(batch, 4)[1].cpu().numpy() for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        for results, right in zip(pool.map(repeat, batches), expected, strict=True):
            assert all(np.array_equal(result, right) for result in results)


@pytest.mark.parametrize(("metric", "dtype", "variant"), MIXED)
def test_uneven_lists_give_the_exact_result_for_distant_clusters(metric, dtype, variant):
    centres = 10 * torch.eye(12, 40, device="cuda")
    sizes = torch.tensor([3000, 20, 255, 256, 257, 31, 900, 17, 64, 513, 100, 1200], device="cuda")
    rows = centres.repeat_interleave(sizes, 0) + normal(int(sizes.sum()), 40) / 10
    index = Checked(rows, metric, dtype, kind="ivf_flat", lists=48)
    for count in (1, 700):
        queries = rows[shuffled(len(rows))[:count]] + normal(count, 40, seed=1) / 10
        index.search(queries, 10, probes=40, variant=variant)
    index.search(queries, 10, shuffled(len(rows)) > 9, probes=40, variant=variant)


def every_kernel():
    rows = np.random.default_rng(0).standard_normal((700, 67), np.float32)
    for dtype, variant in KERNELS[:3]:
        index = gogpu.search.Index(67, metric="l2", dtype=dtype, kind="ivf_flat", lists=5)
        index.add(rows)
        index.search(rows[:3], 600, probes=5, variant=variant)
        index.search(rows[:3], 3, probes=2, variant=variant)
        if dtype == "float16" and not variant:
            for count in (135, 600):  # the last kernel has a version for each
                index.search(rows[:count], 3, probes=5)
    crowd = gogpu.search.Index(3, metric="l2", dtype="float16")
    crowd.add(np.ones((5001, 3), np.float32))
    crowd.search(rows[:1, :3], 3)


test_kernels_are_clean = sanitizer_test(every_kernel)
