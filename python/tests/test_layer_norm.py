"""gogpu.layer_norm and its gradients."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from rows import PLAIN, assert_near, cases, guarded, normal, rows_for, shifted

import gogpu
from gogpu._ops.layer_norm import layer_norm_backward


def reference(x, weight=None, bias=None, eps=1e-5):
    x = x.double() - x.double().mean(-1, keepdim=True)
    x = x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    return x * (1 if weight is None else weight.double()) + (0 if bias is None else bias.double())


def check(x, weight=None, bias=None, *, eps=1e-5, ulps=8, **options):
    call = partial(gogpu.layer_norm, x, weight, bias, eps=eps, device=x.device, **options)
    out = guarded(call, x.shape, x.dtype, x.device)
    assert_near(out, reference(x, weight, bias, eps), scale=4, ulps=ulps if x.itemsize < 8 else 1024)
    return out


def problem(width, dtype, device):
    return [normal(shape, dtype, device, seed) for seed, shape in enumerate([(rows_for(width), width), width, width])]


@pytest.mark.parametrize(("device", "dtype", "shape"), cases(), ids=str)
def test_rows(device, dtype, shape):
    check(normal(shape, dtype, device), *problem(shape[1], dtype, device)[1:])


def test_agrees_with_torch(device):
    x, weight, bias = normal((2, 3, 64), torch.float32, device), *problem(64, torch.float32, device)[1:]
    expected = torch.nn.functional.layer_norm(x.double(), (64,), weight.double(), bias.double(), 0.5)
    assert_near(gogpu.layer_norm(x, weight, bias, eps=0.5, device=device), expected, scale=4)


@pytest.mark.parametrize("variant", ["naive", "vector"])
def test_weight_and_bias_are_optional_and_may_be_float32(device, variant):
    x, weight, bias = problem(1001, torch.bfloat16, device)
    for pair in [(weight, None), (None, bias.float()), (weight.float(), bias)]:
        check(x, *pair, variant=variant)


@pytest.mark.parametrize("variant", PLAIN)
def test_lower_rungs(device, variant):
    for width in (1, 33, 1001, 100_003):
        check(*problem(width, torch.float32, device), variant=variant, ulps=16)
    check(*problem(300, torch.float16, device), variant=variant)


@pytest.mark.parametrize("variant", [*PLAIN, "vector"])
@pytest.mark.parametrize("width", [3, 4099, 50_257, 300_000])
def test_extreme_values(device, variant, width):
    x, weight, bias = normal((8, width), torch.float32, device), *problem(width, torch.float32, device)[1:]
    x[0] += 1e6
    x[1] = x[1] * 1e8 - 1e14
    x[2] = 1e30
    x[3] *= 1e-20
    x[4, -1] = math.nan
    x[5, width // 2] = math.inf
    x[6, 0] = -math.inf
    x[7] *= 1e15
    out = gogpu.layer_norm(x, weight, bias, variant=variant, device=device)
    assert torch.equal(out[2], bias)
    assert out[4:7].isnan().all()
    rest = [0, 1, 3, 7]
    assert_near(out[rest], reference(x[rest], weight, bias), scale=4, ulps=64 if variant in PLAIN else 8)


@pytest.mark.parametrize("width", [4099, 300_000])
def test_an_outlier_does_not_drown_the_rest(device, width):
    x, weight, bias = problem(width, torch.float32, device)
    x[0, 0] = x[1, -1] = 1e4
    check(x, weight, bias)


@pytest.mark.parametrize("width", [16, 4099, 600_001])
def test_unaligned_and_in_place(device, width):
    x, weight, bias = problem(width, torch.float16, device)
    expected = check(x, weight, bias)
    for shifts in [(1, 0, 0), (0, 3, 0), (0, 0, 2), (4, 5, 6)]:
        assert torch.equal(check(*map(shifted, (x, weight, bias), shifts)), expected)
    own = shifted(x, 3)
    assert_near(gogpu.layer_norm(own, weight, bias, out=own, device=device), reference(x, weight, bias), scale=4)
    assert torch.equal(gogpu.layer_norm(x, weight, bias, out=x, device=device), expected)


@pytest.mark.parametrize(
    ("shape", "dtype", "weight_type"),
    [
        ((5, 1), torch.float32, torch.float32),
        ((2, 3000, 10), torch.float32, None),
        ((3000, 768), torch.bfloat16, torch.float32),
        ((70, 4099), torch.float16, torch.float16),
        ((3, 20_001), torch.float32, torch.float32),
        ((3, 300_000), torch.float32, torch.float32),
        ((9, 257), torch.float64, torch.float64),
        ((0, 8), torch.float32, None),
    ],
    ids=str,
)
def test_gradients(device, shape, dtype, weight_type):
    x, grad = normal(shape, dtype, device) + 100, normal(shape, dtype, device, 1)
    weight = weight_type and normal(shape[-1], weight_type, device, 2)
    ones = torch.ones(shape[-1], device=device)
    leaves = [each.double().clone().requires_grad_() for each in (x, ones if weight is None else weight, ones)]
    expected = torch.autograd.grad(reference(*leaves), leaves, grad.double())
    found = layer_norm_backward(grad, x, weight, 1e-5, device=device)
    sums = torch.promote_types(dtype, torch.float32)
    assert [each.dtype for each in found] == [dtype, sums, sums]
    spread = 4 * math.prod(shape[:-1]) ** 0.5
    for actual, wanted, scale in zip(found, expected, (8, spread, spread), strict=True):
        assert_near(actual, wanted, scale=scale, ulps=8 if x.itemsize < 8 else 1024)
    assert all(map(torch.equal, found, layer_norm_backward(grad, x, weight, 1e-5, device=device)))


X = np.zeros((4, 6), "float32")


@pytest.mark.parametrize(
    ("args", "options", "error", "words"),
    [
        ([X.astype("int64")], {}, TypeError, "got int64"),
        ([np.zeros((), "float32")], {}, ValueError, "no axis -1"),
        ([X, X[0, :5]], {}, ValueError, r"weight to have shape \(6,\), for x of shape \(4, 6\), got \(5,\)"),
        ([X, None, X], {}, ValueError, r"bias to have shape \(6,\)"),
        ([X, np.ones(6)], {}, TypeError, "weight to be float32.*got float64"),
        ([X, 2.0], {}, TypeError, "an array for weight"),
        ([X], {"eps": -1}, ValueError, "eps.*got -1"),
        ([X], {"eps": math.nan}, ValueError, "eps.*got NaN"),
        ([X], {"eps": "small"}, TypeError, "a real number for eps"),
        ([X], {"variant": "fast"}, ValueError, 'got "fast"'),
        ([X.copy(), X[1]], {"out": X}, ValueError, "out overlaps weight"),
        ([X[1:]], {"out": X[:-1]}, ValueError, "out overlaps x"),
    ],
)
def test_bad_calls(device, args, options, error, words):
    with pytest.raises(error, match=words):
        gogpu.layer_norm(*args, device=device, **options)
