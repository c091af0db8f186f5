"""gogpu.attention, against float64."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rows import assert_near, guarded, normal, shifted
from support import INTERRUPT, assert_same, blocked, only, run, sanitizer_test

import gogpu

HOPPER = all(gpu.compute_capability == (9, 0) for gpu in gogpu.devices())
VARIANTS = ["naive", "tiled", "mma", "pipelined"] + ["wgmma"] * HOPPER
# On the CPU, every rung runs the same code.
RUNGS = [("cpu", None)] + [pytest.param("cuda", variant, marks=pytest.mark.gpu) for variant in VARIANTS]
LENGTHS = [1, 0, 63, 64, 65, 17, 0, 200, 16, 129, 0]


def inputs(tokens, heads, dim, dtype, device):
    """The thirds of one projection, as a model has them."""
    return (1.5 * normal((tokens, 3, heads, dim), dtype, device)).unbind(1)


def reference(q, k, v, lengths, scale=None, causal=False):
    parts = zip(*(x.double().split(lengths) for x in (q, k, v)), strict=True)
    results = []
    for query, key, value in parts:
        scores = torch.einsum("ihd,jhd->hij", query, key) * (q.shape[2] ** -0.5 if scale is None else scale)
        if causal:
            scores = scores + torch.full_like(scores[0], -math.inf).triu(1)
        results.append(torch.einsum("hij,jhd->ihd", scores.softmax(-1), value))
    return torch.cat(results)


def check(q, k, v, lengths, variant=None, **options):
    call = partial(gogpu.attention, q, k, v, lengths=lengths, variant=variant, device=q.device, **options)
    found = guarded(call, q.shape, q.dtype, q.device)
    # Tensor cores take weights that are rounded to the arrays' type, and each can be off by half its last place.
    rounded = q.is_cuda and q.itemsize == 2 and variant not in ("naive", "tiled")
    ulps = 64 + rounded * torch.finfo(q.dtype).eps / 2 / torch.finfo(torch.float32).eps
    expected, sizes = (reference(q, k, x, lengths, **options) for x in (v, v.abs()))
    assert_near(found, expected, scale=sizes - expected.abs(), ulps=ulps)
    return found


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_rungs(device, variant, causal):
    check(*inputs(sum(LENGTHS), 3, 64, torch.float16, device), LENGTHS, variant, causal=causal)


@pytest.mark.parametrize(
    ("dtype", "dim"),
    [(torch.float32, 1), (torch.float32, 127), (torch.float16, 26), (torch.float16, 40), (torch.bfloat16, 128)],
    ids=str,
)
def test_types_and_head_sizes(device, dtype, dim):
    check(*inputs(sum(LENGTHS), 2, dim, dtype, device), LENGTHS, scale=-0.1)


@pytest.mark.parametrize(("dim", "causal"), [(32, False), (64, True)])
@pytest.mark.parametrize("lengths", [[5, 40, 1, 0, 9], [20, 70, 2], [300, 1000, 129, 7]], ids=str)
def test_a_sequence_gives_the_same_alone_and_in_any_batch(device, lengths, dim, causal):
    """The batches differ in their average length, and so in their rung and the size of their blocks."""
    q, k, v = inputs(sum(lengths), 2 if device == "cpu" else 64, dim, torch.float16, device)
    together = check(q, k, v, lengths, causal=causal)
    for *alone, expected in zip(*(x.split(lengths) for x in (q, k, v, together)), strict=True):
        assert_same(gogpu.attention(*alone, causal=causal, device=device), expected)


@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_nan_stays_in_its_sequence(device, variant):
    q, k, v = inputs(150, 3, 64, torch.float16, device)
    k[41, 0], v[99, 1], q[50, 2] = math.nan, math.nan, math.nan
    found = check(q, k, v, [41, 59, 50], variant)
    assert found[41:100, :2].isnan().all()
    assert found[:41].isfinite().all()
    assert found[100:].isfinite().all()


@pytest.mark.parametrize(("device", "variant"), RUNGS)
def test_scores_far_past_the_range_of_exp(device, variant):
    q = 100 * torch.eye(64, dtype=torch.float16, device=device).flip(0).repeat(2, 1)[:100, None]
    k, v = q.clone(), normal((100, 1, 64), torch.float16, device)
    k[64:] *= 2  # the peak comes in a later tile for some queries, and in the first for the others
    assert_same(gogpu.attention(q, k, v, variant=variant, device=device), torch.cat([v[64:], v[36:64], v[64:]]))


def test_random_batches(device):
    @settings(max_examples=25, deadline=None, derandomize=True, database=None)
    @given(st.lists(st.integers(0, 140), min_size=1, max_size=6), st.integers(1, 3))
    def agrees(lengths, heads):
        check(*inputs(sum(lengths), heads, 32, torch.float16, device), lengths)

    agrees()


def test_strides_and_kinds(device):
    q, k, v = (x.contiguous() for x in inputs(sum(LENGTHS), 3, 64, torch.float16, device))
    attend = partial(gogpu.attention, lengths=LENGTHS, device=device)
    expected = attend(q, k, v)
    assert_same(attend(shifted(q, 1), k.transpose(0, 1).contiguous().transpose(0, 1), v), expected)
    assert_same(attend(q, k, v, out=torch.empty_like(q).mT.contiguous().mT), expected)
    assert_same(attend(q, k[:1].expand_as(k), v), attend(q, k[:1].expand_as(k).contiguous(), v))
    backwards = [x.flip(0).cpu().numpy()[::-1] for x in (q, k, v)]
    found = attend(*backwards, lengths=np.array(LENGTHS[::-1], np.int32)[::-1])
    assert isinstance(found, np.ndarray)
    assert_same(found, expected)
    assert attend(q[:0], k[:0], v[:0], lengths=[]).shape == (0, 3, 64)


def test_refusals(device):
    x = np.ones((6, 2, 8), np.float32)
    for error, words, arguments, options in [
        (ValueError, r"\(tokens, heads, dim\).*got \(1, 6, 2, 8\)", (x[None],) * 3, {}),
        (ValueError, "one shape", (x, x[:5], x[:5]), {}),
        (ValueError, "dim of 128", (np.ones((1, 1, 129), np.float32),) * 3, {}),
        (TypeError, "got float64", (x.astype(float),) * 3, {}),
        (TypeError, "float32, float16 and float32", (x, x.astype(np.float16), x), {}),
        (ValueError, "the 6 tokens, got a sum of 5", (x, x, x), {"lengths": [2, 3]}),
        (ValueError, "got -1 for sequence 1", (x, x, x), {"lengths": [6, -1, 1]}),
        (TypeError, "integer for a length, got 3.0", (x, x, x), {"lengths": [3.0, 3.0]}),
        (TypeError, "int32 or int64, got float32", (x, x, x), {"lengths": np.ones(6, np.float32)}),
        (ValueError, r"shape \(sequences,\)", (x, x, x), {"lengths": np.ones((2, 3), int)}),
        (ValueError, "scale from", (x, x, x), {"scale": math.nan}),
        (ValueError, 'got "fast"', (x, x, x), {"variant": "fast"}),
        (ValueError, "overlaps", (x, x, x), {"out": x}),
    ]:
        with pytest.raises(error, match=f"attention: .*{words}"):
            gogpu.attention(*arguments, device=device, **options)


def test_ctrl_c_stops_a_long_sequence_on_the_cpu():
    code = """
        x = np.ones((1 << 17, 1, 64), np.float32)
        interrupt(lambda: gogpu.attention(x, x, x))
        assert (gogpu.attention(x[:3], x[:3], x[:3]) == 1).all()
    """
    run(INTERRUPT + code, **only("cpu"))


@pytest.mark.gpu
def test_tensor_core_rungs_refuse_float32():
    with pytest.raises(ValueError, match='"mma" needs float16'):
        gogpu.attention(*inputs(4, 1, 8, torch.float32, "cuda"), variant="mma")


@pytest.mark.gpu
def test_lengths_on_the_gpu_are_read_there_and_can_be_captured():
    many = [3, 0, 9] * 200 + [1000]
    q, k, v = inputs(sum(many), 2, 32, torch.float16, "cuda")
    lengths = torch.tensor(many, device="cuda")
    expected = check(q, k, v, many)
    assert_same(gogpu.attention(q, k, v, lengths=lengths.int()), expected)
    with blocked():
        found = gogpu.attention(q, k, v, lengths=lengths)
        from_host = gogpu.attention(q, k, v, lengths=many)
    assert_same(found, expected)
    assert_same(from_host, expected)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = gogpu.attention(q, k, v, lengths=lengths)
    lengths.copy_(lengths.flip(0))
    graph.replay()
    assert_same(found, check(q, k, v, many[::-1]))


@pytest.mark.gpu
@pytest.mark.parametrize("lengths", [[5, 4], [5, 6], [11, -1], [2**32 + 5, 5], [2**62] * 4 + [10]], ids=str)
def test_wrong_lengths_on_the_gpu_give_nan(lengths):
    call = partial(gogpu.attention, *inputs(10, 2, 32, torch.float16, "cuda"), lengths=torch.tensor(lengths).cuda())
    assert guarded(call, (10, 2, 32), torch.float16, "cuda").isnan().all()


@pytest.mark.gpu
def test_more_than_two_billion_elements():
    x = torch.zeros(2**20 + 64, 32, 64, dtype=torch.float16, device="cuda")
    x[-64:] = normal((64, 32, 64), torch.float16, "cuda")
    found = gogpu.attention(x, x, x, lengths=[64] * (len(x) // 64))
    assert_same(found[-64:], check(x[-64:], x[-64:], x[-64:], [64]))


def every_kernel():
    x = np.random.default_rng(0).standard_normal((217, 2, 64)).astype(np.float16)
    for variant in VARIANTS:
        gogpu.attention(x, x, x, lengths=[1, 0, 150, 66], variant=variant)
    narrow = x[:41, :, :26]
    gogpu.attention(narrow, narrow, narrow, lengths=[3, 33, 5], causal=True)


test_kernels_are_clean = sanitizer_test(every_kernel)
