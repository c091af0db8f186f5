"""What the tests of matmul and linear share: data, and a float64 reference with a bound on the error."""

import ml_dtypes
import numpy as np
from scipy.special import ndtr
from support import to_numpy

import gogpu

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
TYPES = {
    "float32": np.float32,
    "tf32": np.float32,
    "float16": np.float16,
    "bfloat16": BF16,
    "fp8": E4M3,
    "int8": np.int8,
}
VARIANTS = ["naive", "tiled", "registers", "skinny", "wmma", "mma", "wgmma"]


def random(shape, dtype, seed=0):
    rng = np.random.default_rng([seed, *np.atleast_1d(shape)])
    if dtype == np.int8:
        return rng.integers(-128, 128, shape, np.int8)
    return rng.standard_normal(shape, np.float32).astype(dtype)


def options(kind):
    return {"precision": "tf32"} if kind == "tf32" else {}


def result_type(kind):
    return {"fp8": np.float32, "int8": np.int32}.get(kind, TYPES[kind])


def wide(x):
    return to_numpy(x).astype(np.float64)


def poisoned(shape, dtype, device):
    return gogpu.asarray(np.full(shape, -(2**31) if dtype == np.int32 else np.nan, dtype), device)


def turned(x, device):
    """The same values on a device, with the last two axes stored the other way round."""
    return placed(np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2), device)


def placed(view, device):
    """A NumPy view on a device, with the same strides and the same offset into its base."""
    if device == "cpu":
        return view
    base = view
    while isinstance(base.base, np.ndarray):
        base = base.base
    memory = gogpu.asarray(base.ravel("K"), device)
    start = memory._view.ptr + view.ctypes.data - base.ctypes.data
    return gogpu._array.wrap(memory._view._replace(ptr=start, shape=view.shape, strides=view.strides), memory._handle)


def assert_product(actual, a, b, kind, *, scale=1.0, bias=0.0, activation=None, addend=0.0, note=""):
    """Allows one rounding of the result, and the error of the sums, which grows with the root of their squares."""
    a, b, actual = wide(a), wide(b), to_numpy(actual)
    before = scale * (a @ b) + bias
    expected = {None: before, "relu": np.maximum(before, 0), "gelu": before * ndtr(before)}[activation] + addend
    assert actual.shape == expected.shape, note
    if actual.dtype == np.int32:
        np.testing.assert_array_equal(actual, expected, err_msg=note)
        return
    size = np.abs(scale) * np.sqrt(a**2 @ b**2)
    # Tensor cores cut their sums short instead of rounding them, so that error adds up in step with k.
    of_sums = {"tf32": 2**-9, "fp8": 2**-9}.get(kind, 2**-22 * (4 + np.sqrt(a.shape[-1]) + a.shape[-1] / 64))
    if kind == "fp8":  # whose instructions cut each product at 13 bits below the running sum
        size = size + np.abs(scale * (a @ b))
    types = ml_dtypes.finfo(actual.dtype)
    bound = of_sums * size + 2**-21 * (np.abs(before) + np.abs(bias) + np.abs(addend))
    bound += 0.52 * float(types.eps) * (np.abs(expected) + float(types.smallest_normal))
    error = np.abs(actual.astype(np.float64) - expected)
    wrong = ~(error <= bound)
    if wrong.any():
        at = tuple(int(i) for i in np.argwhere(wrong)[0])
        raise AssertionError(
            f"{note}: {wrong.sum()} of {wrong.size} are wrong, as at {at}: {actual[at]} for {expected[at]}"
        )
