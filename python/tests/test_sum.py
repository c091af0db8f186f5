"""gogpu.sum. Most inputs are small integers, whose float sums are exact in any order."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
from rows import COLUMNS, PLAIN, assert_near, cases, guarded, normal, shifted
from support import assert_same

import gogpu


def check(shape, axis, dtype, device, shift=0, **options):
    x = (4 * normal(shape, dtype, device)).round()
    expected = x.double().sum(axis).to(dtype)
    out = guarded(partial(gogpu.sum, x, axis, device=device, **options), expected.shape, dtype, device, shift)
    assert torch.equal(out, expected)


@pytest.mark.parametrize(("device", "dtype", "shape"), cases(), ids=str)
def test_rows(device, dtype, shape):
    check(shape, -1, dtype, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("shape", COLUMNS, ids=str)
def test_columns(device, dtype, shape):
    for shift in (0, 1):
        check(shape, 1, dtype, device, shift)


@pytest.mark.parametrize("variant", PLAIN)
def test_lower_rungs(device, variant):
    for shape, axis in [((301, 1), 1), ((5, 1001), None), ((2, 100_003), 1), ((3, 5000, 7), 1)]:
        check(shape, axis, torch.float32, device, variant=variant)
    check((3, 5000), 1, torch.bfloat16, device, variant=variant)


def test_every_choice_of_axes(device):
    x = np.random.default_rng(0).integers(-9, 9, (4, 1, 8, 4)).astype("float32")
    choices = [axes for count in range(5) for axes in itertools.combinations((0, 1, -2, 3), count)]
    for axis, keepdims in itertools.product([None, np.int8(-1), *choices], (False, True)):
        expected = np.asarray(x.sum(axis, keepdims=keepdims))
        assert_same(gogpu.sum(x, axis, keepdims=keepdims, device=device), expected, f"{axis} {keepdims}")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "uint64"])
def test_integers_are_exact(device, dtype):
    x = np.random.default_rng(0).integers(0, 2**64, (300, 201), "uint64")
    x = x % 2 == 0 if dtype == "bool" else x.astype(dtype)
    for axis in (None, 0):
        expected = np.asarray(x.sum(axis, "uint64" if dtype == "uint64" else "int64"))
        assert_same(gogpu.sum(x, axis, device=device), expected)


def test_the_total_of_an_array_becomes_a_number(device):
    x = gogpu.asarray(np.arange(5), device)
    assert gogpu.sum(x).item() == 10
    with pytest.raises(ValueError, match=r"one element, got shape \(5,\)"):
        x.item()


def test_16_bit_floats_are_added_in_float32(device):
    x = torch.ones(300_000, 2, dtype=torch.float16, device=device)
    assert gogpu.sum(x, device=device).item() == math.inf
    assert gogpu.sum(x, dtype=torch.float32, device=device).item() == 600_000
    assert gogpu.sum(x, 0, out=torch.empty(2, device=device), device=device).tolist() == [300_000] * 2
    assert gogpu.sum(x[:30_000].bfloat16(), device=device).item() == 59_904  # the nearest to 60,000


@pytest.mark.parametrize(("shape", "axis"), [((4_000_037,), None), ((1_000_000, 4), 0), ((5000, 800), 0)], ids=str)
def test_long_sums_are_accurate_and_repeat_exactly(device, shape, axis):
    x = normal(shape, torch.float32, device) + 1000
    first = gogpu.sum(x, axis, device=device)
    assert_near(first, x.double().sum(axis), ulps=4)
    for by in (0, 1, 2):
        assert torch.equal(gogpu.sum(shifted(x, by), axis, device=device), first)


def test_infinities_and_nan(device):
    x = np.float32([[1, math.inf, 2], [math.inf, 1, -math.inf], [math.nan, 1, 2], [-math.inf, 0, 0]])
    assert_same(gogpu.sum(x, 1, device=device), np.float32([math.inf, math.nan, math.nan, -math.inf]))


def test_sums_of_nothing_are_zero(device):
    x = torch.empty(0, 3, device=device)
    assert guarded(partial(gogpu.sum, x, 0, device=device), (3,), x.dtype, device).tolist() == [0, 0, 0]
    assert gogpu.sum(x, device=device).item() == 0
    assert gogpu.sum(x, 1, device=device).shape == (0,)
    assert gogpu.sum(torch.tensor(5.0, device=device), device=device).item() == 5


X = np.zeros((4, 6), "float32")


@pytest.mark.parametrize(
    ("x", "options", "error", "words"),
    [
        (X.astype("complex64"), {}, TypeError, "got complex64"),
        (None, {}, TypeError, "an array for x"),
        (X, {"axis": 2}, ValueError, "no axis 2"),
        (X, {"axis": (1, -1)}, ValueError, r"each axis once, got \(1, -1\)"),
        (X, {"axis": 1.0}, TypeError, "an integer for axis, got 1.0"),
        (X, {"dtype": "float16"}, TypeError, "to be float32, for x of float32, got float16"),
        (X.astype("int32"), {"out": np.zeros((), "int32")}, TypeError, "to be int64"),
        (X, {"dtype": "float64", "out": np.zeros((), "float32")}, TypeError, "float64, as dtype says"),
        (X, {"axis": 0, "out": np.zeros(4, "float32")}, ValueError, r"shape \(6,\).*got \(4,\)"),
        (X, {"axis": 0, "out": X[1]}, ValueError, "out overlaps x"),
        (X, {"variant": "fast"}, ValueError, 'got "fast"'),
    ],
)
def test_bad_calls(device, x, options, error, words):
    with pytest.raises(error, match=words):
        gogpu.sum(x, device=device, **options)
