"""gogpu.softmax and its gradient."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from rows import COLUMNS, FLOATS, PLAIN, assert_near, cases, guarded, normal, rows_for, shifted

import gogpu
from gogpu._ops.softmax import softmax_backward

# Rounding x - max, for differences of up to 30, alone costs 8.
near = partial(assert_near, ulps=32)


def check(x, axis=-1, shift=0, **options):
    call = partial(gogpu.softmax, x, axis, device=x.device, **options)
    out = guarded(call, x.shape, x.dtype, x.device, shift)
    expected = (x.double() - x.double().amax(axis, keepdim=True)).exp()
    # torch's own sum of a long float64 column is less exact than ours.
    near(
        out,
        expected / expected.movedim(axis, -1).contiguous().sum(-1).unsqueeze(axis),
        ulps=32 if x.itemsize < 8 else 512,
    )
    return out


@pytest.mark.parametrize(("device", "dtype", "shape"), cases(), ids=str)
def test_rows(device, dtype, shape):
    check(3 * normal(shape, dtype, device))


@pytest.mark.parametrize("shape", COLUMNS, ids=str)
def test_columns(device, shape):
    check(3 * normal(shape, torch.float32, device), 1)


@pytest.mark.parametrize("variant", PLAIN)
def test_lower_rungs(device, variant):
    for shape, axis in [((301, 1), 1), ((5, 1001), -1), ((2, 100_003), 1), ((3, 300, 7), 1), ((40, 5), 0)]:
        check(3 * normal(shape, torch.float32, device), axis, variant=variant)
    check(normal((9, 300), torch.float16, device), variant=variant)


@pytest.mark.parametrize("variant", [*PLAIN, "vector"])
@pytest.mark.parametrize("width", [3, 4099, 50_257, 300_000])
def test_extreme_values_give_what_torch_gives(device, variant, width):
    x, lowest = normal((9, width), torch.float32, device), torch.finfo(torch.float32).min
    x[0] += 1e6
    x[1] *= 1e37
    x[2, :-1] = -math.inf
    x[3, 1::2] = -math.inf
    x[4] = -math.inf
    x[5, -1] = math.nan
    x[6, width // 2] = math.inf
    x[7] = lowest
    x[8, 0], x[8, 1:] = math.nan, -math.inf
    expected = x.double().softmax(-1)
    assert expected.isnan().all(1).tolist() == [False] * 4 + [True] * 3 + [False, True]
    near(gogpu.softmax(x, variant=variant, device=device), expected, ulps=256 if variant in PLAIN else 32)
    if variant == "vector":
        near(gogpu.softmax(x.T.contiguous(), 0, device=device), expected.T, ulps=64)


@pytest.mark.parametrize(("shape", "axis"), [((5, 4099), 1), ((2, 600_001), 1), ((3000, 520), 0)], ids=str)
def test_unaligned_and_in_place(device, shape, axis):
    x = normal(shape, torch.float16, device)
    expected = check(x, axis)
    for by in (1, 2, 7):
        assert torch.equal(check(shifted(x, by), axis), expected)
    near(gogpu.softmax(own := shifted(x, 3), axis, out=own, device=device), x.double().softmax(axis))
    assert torch.equal(gogpu.softmax(x, axis, out=x, device=device), expected)


def check_gradient(shape, axis, dtype, device):
    y, grad = normal(shape, dtype, device).softmax(axis), normal(shape, dtype, device, 1)
    expected = torch._softmax_backward_data(grad.double(), y.double(), axis, torch.float64)
    near(softmax_backward(grad, y, axis, device=device), expected, scale=y.double())


@pytest.mark.parametrize(
    ("dtype", "width"),
    [(torch.float32, 10), (torch.bfloat16, 4099), (torch.float32, 50_257), (torch.float64, 300_000)],
    ids=str,
)
def test_gradient_of_rows(device, dtype, width):
    check_gradient((rows_for(width), width), -1, dtype, device)


@pytest.mark.parametrize("shape", COLUMNS[:5], ids=str)
def test_gradient_of_columns(device, shape):
    check_gradient(shape, 1, torch.float32, device)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_one_element_gives_one(dtype):
    assert gogpu.softmax(torch.tensor([-5], dtype=dtype), device="cpu").tolist() == [1]


X = np.zeros((4, 6), "float32")


@pytest.mark.parametrize(
    ("x", "options", "error", "words"),
    [
        (X.astype("int32"), {}, TypeError, "float32 or float64, got int32"),
        ("text", {}, TypeError, "an array for x"),
        (X, {"axis": 2}, ValueError, r"\(4, 6\) has no axis 2"),
        (X, {"axis": -3}, ValueError, "no axis -3"),
        (X, {"axis": None}, TypeError, "an integer for axis, got None"),
        (np.zeros((), "float32"), {}, ValueError, "no axis -1"),
        (X, {"variant": "fast"}, ValueError, '"shuffle".*got "fast"'),
        (X, {"out": X.T.copy()}, ValueError, r"\(4, 6\).*got \(6, 4\)"),
        (X, {"out": X.astype("float16")}, TypeError, "float32.*got float16"),
        (X[1:], {"out": X[:-1]}, ValueError, "out overlaps x"),
        (np.broadcast_to(np.float16(0), 2**27 + 1), {}, ValueError, "at most 134217728 elements"),
    ],
)
def test_bad_calls(device, x, options, error, words):
    with pytest.raises(error, match=words):
        gogpu.softmax(x, device=device, **options)
