"""gogpu.topk, against a stable sort."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rows import guarded, normal, shifted
from support import assert_same, blocked, sanitizer_test

import gogpu

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, 1.0, -1.0, 1e-45, -1e-45]


def check(x, k, axis=-1, largest=True, **options):
    # On a GPU, torch's sort tells the signs of NaN apart.
    plain = torch.where(x.isnan(), math.nan, x + 0) if x.is_floating_point() else x
    expected = plain.sort(dim=axis, descending=largest, stable=True).indices.narrow(axis, 0, k)
    values = torch.full(expected.shape, 77, dtype=x.dtype, device=x.device)

    def call(out):
        return gogpu.topk(x, k, axis, largest=largest, out=(values, out), device=x.device, **options).indices

    assert_same(guarded(call, expected.shape, torch.int64, x.device), expected, f"{x.shape}, k={k}")
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.itemsize]
    assert_same(values.view(bits), x.view(bits).gather(axis, expected))


def drawn(values, shape, dtype, device):
    picks = torch.randint(len(values), shape, generator=torch.Generator().manual_seed(0))
    return torch.tensor(values, dtype=dtype)[picks].to(device)


@pytest.mark.parametrize(
    ("shape", "ks"),
    [
        ((301, 1), [1]),
        ((301, 33), [1, 33]),
        ((301, 100), [10, 100]),
        ((77, 256), [32, 65]),
        ((5, 257), [1, 257]),
        ((3, 4099), [1, 100, 129, 2048]),
        ((150, 9001), [100]),
        ((2200, 301), [5, 100]),  # small blocks
        ((3, 100_003), [7, 1000]),  # in pieces
    ],
    ids=str,
)
def test_shapes(device, shape, ks):
    x = shifted(normal(shape, torch.float32, device), 1)
    for k in ks:
        check(x, k)


@pytest.mark.parametrize("largest", [True, False])
def test_orders_and_ties(device, largest):
    rising = torch.arange(70_001, device=device).float()
    rows = [rising, -rising, rising * 0, rising % 3, rising // 5000, rising % 4096, -(rising - 30_000).abs()]
    for k in (1, 100, 2048):
        check(torch.stack(rows), k, largest=largest)
        check(torch.stack(rows)[:, :9000], k, largest=largest)


@pytest.mark.parametrize("variant", ["radix", "filtered", "shuffle"])
@pytest.mark.parametrize("largest", [True, False])
def test_special_values(device, variant, largest):
    for length, k in [(200, 200), (200, 30)] + [(9001, 50), (9001, 2048)] * (variant != "shuffle"):
        for values in (SPECIAL, SPECIAL[:2], SPECIAL[2:3], SPECIAL[3:4], SPECIAL[4:6]):
            check(drawn(values, (3, length), torch.float32, device), k, largest=largest, variant=variant)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float64", "int8", "int32", "int64"])
def test_types(device, name):
    dtype, largest = getattr(torch, name), name not in ("bfloat16", "int32")
    ends = SPECIAL if dtype.is_floating_point else [torch.iinfo(dtype).min, torch.iinfo(dtype).max, 0, -1]
    for shape, k in [((9, 101), 101), ((3, 60_001), 100), ((2, 9001), 2048)]:
        check((30 * normal(shape, torch.float64, device)).to(dtype), k, largest=largest)
        check(drawn(ends, shape, dtype, device), k, largest=largest)


def test_integers_that_floats_cannot_tell_apart(device):
    x = np.array([2**64 - 2, 2**63, 2**64 - 1, 1], np.uint64)
    assert gogpu.topk(x, 3, device=device).indices.tolist() == [2, 0, 1]


def test_axes_and_strides(device):
    x = normal((7, 300, 20), torch.float32, device)
    for axis in (0, 1, -2, 2):
        check(x, 5, axis)
    check(x.permute(2, 0, 1)[::2], 5)
    check(x[:1].expand(4, -1, -1), 3, 0)


def test_any_length_and_number_of_ties(device):
    @settings(max_examples=25, deadline=None, derandomize=True, database=None)
    @given(st.integers(1, 60_000), st.integers(1, 2048), st.integers(1, 10**6), st.booleans())
    def holds(length, k, kinds, largest):
        x = torch.randint(kinds, (2, length), generator=torch.Generator().manual_seed(length)).float()
        check(x.to(device), min(k, length), largest=largest)

    holds()


def test_results_have_the_kind_of_x(device):
    x = np.array([[1, 5, 3], [4, 4, 0]], np.float32)
    for each in (x, torch.tensor(x, device=device), gogpu.asarray(x, device)):
        values, indices = gogpu.topk(each, np.int64(2), device=device)
        assert type(values) is type(indices) is type(each)
        assert_same(values, np.array([[5, 3], [4, 4]], np.float32))
        assert_same(indices, np.array([[1, 2], [0, 1]]))
    assert gogpu.topk(x, 0, device=device).values.shape == (2, 0)
    assert gogpu.topk(x[:0], 2, device=device).indices.shape == (0, 2)


def test_refusals(device):
    x = np.zeros((2, 3000), np.float32)
    values, indices = gogpu.topk(x, 2, device="cpu")
    for error, words, arguments, options in [
        (ValueError, "k from 0 to 2048.* got 2049", (x, 2049), {}),
        (ValueError, r"k from 0 to 2,.*\(2, 3000\), got 3", (x, 3, 0), {}),
        (ValueError, "got -1", (x, -1), {}),
        (ValueError, "no axis 2", (x, 1, 2), {}),
        (ValueError, "no axis -1", (np.zeros(()), 1), {}),
        (TypeError, "integer for k", (x, 2.0), {}),
        (TypeError, "got complex64", (x.astype(np.complex64), 2), {}),
        (TypeError, "a pair", (x, 2), {"out": values}),
        (TypeError, r"out\[1\] to be int64", (x, 2), {"out": (values, values)}),
        (ValueError, r"shape \(2, 3\)", (x, 3), {"out": (values, indices)}),
        (ValueError, "overlaps", (x, 2), {"out": (x[:, :2], indices)}),
        (ValueError, "at most 256", (x, 2), {"variant": "shuffle"}),
    ]:
        with pytest.raises(error, match=f"topk: .*{words}"):
            gogpu.topk(*arguments, device=device, **options)


@pytest.mark.gpu
def test_three_launches_without_waiting_and_in_a_graph():
    x = torch.randn(20_000_003, device="cuda")
    check(x, 2048)
    with blocked(torch.cuda.current_stream()):
        gogpu.topk(x, 2048)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = gogpu.topk(x, 2048)
    x[12345] = 99
    graph.replay()
    assert found.indices[0] == 12345


@pytest.mark.gpu
def test_more_than_four_billion_elements():
    x = torch.zeros(2**32 + 9, dtype=torch.int8, device="cuda")
    x[-2] = 1
    assert gogpu.topk(x, 3).indices.tolist() == [2**32 + 7, 0, 1]


def every_kernel():
    rng = np.random.default_rng(0)
    for variant in gogpu.variants("topk"):
        gogpu.topk(rng.random((3, 201), np.float32), 33, variant=variant)
    for variant in ("radix", "filtered"):
        gogpu.topk(rng.integers(3, size=(1, 9001)).astype(np.float32), 300, variant=variant)
    gogpu.topk(np.arange(50_001, dtype=np.float32), 9)


test_kernels_are_clean = sanitizer_test(every_kernel)
