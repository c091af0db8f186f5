"""gogpu.similarity, against float64."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rows import assert_near, guarded, normal, shifted
from support import assert_same, blocked, sanitizer_test

import gogpu

METRICS, VARIANTS = ["cosine", "ip", "l2"], ["naive", "shuffle", "tiled", "gemm"]
# On the CPU, every rung runs the same code.
RUNGS = [("cpu", None)] + [pytest.param("cuda", variant, marks=pytest.mark.gpu) for variant in VARIANTS]


def scores(queries, vectors, **options):
    call = partial(gogpu.similarity, queries, vectors, device=queries.device, **options)
    return guarded(call, (len(queries), len(vectors)), torch.float32, queries.device)


def check(queries, vectors, metric, ulps=64, **options):
    found, q, v = scores(queries, vectors, metric=metric, **options), queries.double(), vectors.double()
    lengths = q.norm(dim=1)[:, None] * v.norm(dim=1)
    if metric == "l2":
        assert_near(found, (q[:, None] - v).square().sum(-1), ulps=8 * ulps)
    elif metric == "ip":
        assert_near(found, q @ v.T, scale=lengths, ulps=ulps)
    else:
        assert_near(found, q @ v.T / lengths.where(lengths != 0, 1), scale=1, ulps=ulps)
        assert not (found.abs() > 1).any()
    return found


def pair(m, n, dim, device, dtype=torch.float32):
    return normal((m, dim), dtype, device, 1), normal((n, dim), dtype, device, 2)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_rungs(device, variant, metric):
    for m, n, dim in [(67, 301, 131), (301, 67, 64), (1, 1, 1), (1, 300, 1027)]:
        check(*pair(m, n, dim, device), metric, variant=variant)


@pytest.mark.parametrize(("dtype", "metric"), [(torch.float16, "cosine"), (torch.bfloat16, "l2")], ids=str)
@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_16_bit_rows_give_float32_scores(device, variant, dtype, metric):
    queries, vectors = (1000 * x for x in pair(67, 301, 136, device, dtype))
    check(queries, vectors, metric, variant=variant)
    check(shifted(queries, 1), vectors, metric, variant=variant)


@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_near_rows_far_from_the_origin(device, variant):
    queries, vectors = pair(67, 301, 131, device)
    queries[::2] += 1000
    vectors[::3] += 1000
    vectors[:67:2] = queries[::2]
    assert (check(queries, vectors, "l2", variant=variant).diagonal()[::2] == 0).all()


@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_zero_equal_and_nan_rows(device, variant):
    queries, vectors = pair(67, 301, 131, device)
    vectors[:134] = torch.cat([3 * queries, -queries])
    queries[0], vectors[7], vectors[9, 5] = 0, 0, math.nan
    queries[1] *= 1e15
    queries[2] *= 1e-15
    for metric in METRICS:
        found = check(queries, vectors, metric, variant=variant)
        assert found.isnan().nonzero()[:, 1].tolist() == [9] * 67
        assert metric == "l2" or not (found[0, :9].any() or found[:, 7].any())


@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_threshold(device, variant):
    queries, vectors = pair(67, 301, 131, device)
    vectors[9, 5] = math.nan
    for metric in METRICS:
        every = scores(queries, vectors, metric=metric, variant=variant)
        limit = every[3, 4].item()  # a score that equals it stays
        beyond = every > limit if metric == "l2" else every < limit
        expected = every.masked_fill(beyond, math.inf if metric == "l2" else 0)
        assert_same(scores(queries, vectors, metric=metric, threshold=limit, variant=variant), expected)


@pytest.mark.gpu
def test_tf32_only_on_request():
    queries, vectors = pair(200, 304, 512, "cuda")
    exact, rounded = check(queries, vectors, "cosine"), check(queries, vectors, "cosine", 8192, precision="tf32")
    if gogpu.devices()[0].compute_capability >= (8, 0):
        assert (exact - rounded).abs().max() > 1e-5


@pytest.mark.gpu
def test_a_long_product_in_parts_without_waiting():
    queries, vectors = pair(40, 50, 20_000, "cuda", torch.float16)
    vectors[:40] += 10 * queries
    found = check(queries, vectors, "cosine", 256)
    with blocked(torch.cuda.current_stream()):
        cut = gogpu.similarity(queries, vectors, threshold=0.5)
    assert_same(cut, found * (found > 0.5))


def test_any_shape(device):
    @settings(max_examples=20, deadline=None, derandomize=True, database=None)
    @given(st.integers(1, 150), st.integers(1, 150), st.integers(0, 700), st.sampled_from(METRICS))
    def holds(m, n, dim, metric):
        check(*pair(m, n, dim, device), metric)

    holds()


def test_shapes_strides_and_kinds(device):
    queries, vectors = pair(6, 10, 8, device)
    expected = check(queries, vectors, "ip")
    inner = partial(gogpu.similarity, metric="ip", device=device)
    assert_same(inner(queries[0], vectors), expected[0])
    assert_same(inner(queries[0], vectors[1]), expected[0, 1])
    assert_same(inner(queries.view(2, 3, 8), vectors.view(5, 2, 8)), expected.view(2, 3, 5, 2))
    assert_same(inner(queries.T.contiguous().T, vectors[::2]), expected[:, ::2])
    assert inner(queries[:0], vectors).shape == (0, 10)
    for each in (queries.cpu().numpy(), gogpu.asarray(queries, device)):
        found = inner(each, vectors.cpu().numpy())
        assert type(found) is type(each)
        assert_same(found, expected)
    queries, vectors = pair(67, 602, 131, device)
    check(queries.T.contiguous().T, vectors[::2], "cosine", variant="gemm")


def test_refusals(device):
    x = np.ones((3, 3), np.float32)
    for error, words, arguments, options in [
        (ValueError, r"\(3, 3\) and vectors of shape \(3, 2\)", (x, x[:, :2]), {}),
        (ValueError, r"shape \(\)", (x, np.ones((), np.float32)), {}),
        (TypeError, "got float32 and float16", (x, x.astype(np.float16)), {}),
        (TypeError, "got float64 and float64", (x.astype(float), x.astype(float)), {}),
        (ValueError, '"cosine", "ip", "l2", got "dot"', (x, x), {"metric": "dot"}),
        (TypeError, "array for vectors", (x, None), {}),
        (TypeError, "got None", (x, x), {"metric": None}),
        (ValueError, "threshold, got NaN", (x, x), {"threshold": math.nan}),
        (TypeError, "number for threshold", (x, x), {"threshold": "0.5"}),
        (ValueError, 'got "half"', (x, x), {"precision": "half"}),
        (ValueError, 'got "fast"', (x, x), {"variant": "fast"}),
        (TypeError, "out to be float32", (x, x), {"out": np.ones((3, 3))}),
        (ValueError, "overlaps", (x, x), {"out": x}),
    ]:
        with pytest.raises(error, match=f"similarity: .*{words}"):
            gogpu.similarity(*arguments, device=device, **options)


@pytest.mark.gpu
def test_more_than_two_billion_scores():
    queries, vectors = torch.ones(2**15 + 1, 8, device="cuda").half(), torch.zeros(2**16, 8, device="cuda").half()
    queries[-1] = 2
    for variant in ("tiled", "gemm"):
        assert gogpu.similarity(queries, vectors, metric="l2", variant=variant)[-2:, -1].tolist() == [8, 32]


def every_kernel():
    x = np.random.default_rng(0).standard_normal((67, 131), np.float32)
    for variant in VARIANTS:
        gogpu.similarity(x[:19], x, metric="l2", variant=variant)
    gogpu.similarity(x[:19], x, variant="gemm")


test_kernels_are_clean = sanitizer_test(every_kernel)
