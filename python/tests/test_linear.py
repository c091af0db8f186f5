"""gogpu.linear: the fused epilogue."""

import numpy as np
import pytest
import torch
from products import BF16, TYPES, VARIANTS, assert_product, options, placed, poisoned, random, wide
from support import assert_same

import gogpu


def check(shape, n, kind, device, activation, bias_type=None, **more):
    dtype = TYPES[kind]
    x, weight = random(shape, dtype, 1), (random((n, shape[-1]), np.float32, 2) / shape[-1] ** 0.5).astype(dtype)
    bias, residual = random(n, bias_type or dtype, 3), random((*shape[:-1], n), dtype, 4)
    out = poisoned(residual.shape, dtype, device)
    on = [placed(array, device) for array in (x, weight, bias, residual)]
    gogpu.linear(*on[:3], activation=activation, residual=on[3], out=out, **options(kind), **more)
    assert_product(
        out, x, weight.T, kind, bias=wide(bias), activation=activation, addend=wide(residual), note=f"{shape} by {n}"
    )


@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize("kind", ["float32", "tf32", "float16"])
def test_bias_activation_and_residual(kind, activation, device):
    for shape, n in [((2, 67, 96), 200), ((130, 77), 131), ((96,), 50), ((20, 6000), 24)]:
        check(shape, n, kind, device, activation)


@pytest.mark.gpu
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_rung_has_the_epilogue(variant):
    check((140, 96), 264, "bfloat16", "cuda", "gelu", np.float32, variant=variant)
    check((140, 96), 77, "bfloat16", "cuda", "relu", variant=variant)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(4100, 200), (1200, 4096)])
@pytest.mark.parametrize("n", [2304, 2301])
def test_several_tiles_for_each_block(shape, n):
    check(shape, n, "float16", "cuda", "gelu")


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_gelu_is_the_exact_one_for_every_value(dtype, device):
    """The tanh form is up to 5e-4 away, which is several steps of float16."""
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 1)
    x = x[np.abs(x.astype(np.float32)[:, 0]) < 1e30]
    actual = wide(gogpu.linear(x, np.ones((8, 1), dtype), activation="gelu", device=device))[:, :1]
    expected = torch.nn.functional.gelu(torch.from_numpy(wide(x))).numpy()
    half_a_step = 2**-11 if dtype == np.float16 else 2**-8
    np.testing.assert_allclose(actual, expected, rtol=half_a_step + 1e-5, atol=2**-25 * 1.01)


@pytest.mark.parametrize("activation", ["relu", "gelu"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_activations_keep_nan_and_infinity(activation, dtype, device):
    x = np.array([[np.nan], [np.inf], [-60000], [60000]], dtype)
    result = gogpu.linear(x, np.ones((1, 1), dtype), activation=activation, device=device)
    assert_same(result, np.array([[np.nan], [np.inf], [0], [60000]], dtype))


def test_the_residual_may_be_out(device):
    x, weight, old = random((150, 64), np.float16, 1), random((72, 64), np.float16, 2), random((150, 72), np.float16, 3)
    stream = placed(old.copy(), device)
    gogpu.linear(placed(x, device), placed(weight, device), residual=stream, out=stream)
    assert_product(stream, x, weight.T, "float16", addend=wide(old))


@pytest.mark.parametrize("kind", ["fp8", "int8"])
def test_quantised_layers(kind, device):
    x, weight, bias = random((2, 70, 160), TYPES[kind], 1), random((264, 160), TYPES[kind], 2), random(264, BF16, 3)
    tokens, channels = random((2, 70, 1), np.float32, 4) / 100, random((264, 1), np.float32, 5)
    result = gogpu.linear(
        x, weight, bias, activation="relu", scale_x=tokens, scale_weight=channels, out_dtype=BF16, device=device
    )
    assert_product(result, x, weight.T, kind, scale=wide(tokens) * channels.T, bias=wide(bias), activation="relu")


def test_a_narrow_layer_can_give_float32(device):
    x, weight, bias = random((70, 64), np.float16, 1), random((40, 64), np.float16, 2), random(40, np.float16, 3)
    result = gogpu.linear(x, weight, bias, out_dtype="float32", device=device)
    assert result.dtype == np.float32
    assert_product(result, x, weight.T, "float16", bias=wide(bias))


def test_no_inputs_leave_the_bias(device):
    bias = np.float32([-1, 2])
    result = gogpu.linear(np.ones((3, 0), "f"), np.ones((2, 0), "f"), bias, activation="relu", device=device)
    assert_same(result, np.float32([[0, 2]] * 3))


def test_it_stands_in_for_a_torch_layer(device):
    layer, x = torch.nn.Linear(33, 20, device=device), torch.randn(4, 5, 33, device=device)
    with torch.no_grad():
        torch.testing.assert_close(gogpu.linear(x, layer.weight, layer.bias), layer(x))


X, WEIGHT, SHARED = np.ones((4, 5), np.float32), np.ones((3, 5), np.float32), np.ones((5, 3), np.float32)


@pytest.mark.parametrize(
    ("weight", "more", "error", "words"),
    [
        (WEIGHT.T, {}, ValueError, r"linear: .*\(out, in\), got x of shape \(4, 5\) and weight of shape \(5, 3\)"),
        (WEIGHT[0], {}, ValueError, r"weight of shape \(5,\)"),
        (WEIGHT, {"bias": np.ones(4, "f")}, ValueError, r"bias of shape \(3,\).*got \(4,\)"),
        (WEIGHT, {"bias": np.ones(3)}, TypeError, "float32.*got float64"),
        (WEIGHT, {"activation": "tanh"}, ValueError, '"relu", "gelu", got "tanh"'),
        (WEIGHT, {"activation": torch.relu}, TypeError, 'activation to be "relu" or "gelu"'),
        (WEIGHT, {"residual": X}, ValueError, r"residual to have the result's shape \(4, 3\), got \(4, 5\)"),
        (WEIGHT, {"residual": SHARED[1:], "out": SHARED[:4]}, ValueError, "out overlaps residual"),
        (WEIGHT, {"bias": SHARED[1], "out": SHARED[:4]}, ValueError, "out overlaps bias"),
    ],
)
def test_bad_input_is_refused(weight, more, error, words):
    with pytest.raises(error, match=words):
        gogpu.linear(X, weight, **more)
