"""gogpu.transpose, gogpu.axpy, and copy's ladder."""

from functools import partial

import numpy as np
import pytest
import torch
from rows import FLOATS, assert_near, guarded, normal, shifted
from support import assert_same

import gogpu

WORDS = [torch.uint8, torch.int16, torch.int32, torch.int64, torch.complex128]
FLAT_RUNGS = ["naive", "coalesced", "vector"]


def noise(shape, dtype, device):
    octets = np.random.default_rng(0).integers(0, 127, (*shape[:-1], shape[-1] * dtype.itemsize), "uint8")
    return torch.from_numpy(octets).view(dtype).to(device)


def check_transpose(x, shift=0, **options):
    call = partial(gogpu.transpose, x, device=x.device, **options)
    assert torch.equal(guarded(call, x.mT.shape, x.dtype, x.device, shift), x.mT), x.shape


@pytest.mark.parametrize("dtype", WORDS, ids=str)
def test_transpose(device, dtype):
    for shape in [
        (1, 1),
        (1, 70),
        (5, 7),
        (264, 392),
        (3, 132, 68),
        (131, 257),
        (3, 5000),
        (2, 5000, 3),
        (2, 3, 40, 30),
    ]:
        check_transpose(noise(shape, dtype, device))
    check_transpose(shifted(noise((264, 392), dtype, device), 1))
    check_transpose(noise((264, 392), dtype, device), 1)


@pytest.mark.parametrize("dtype", WORDS[1:3], ids=str)
def test_large_transposes_whose_rows_are_unaligned(device, dtype):
    for shape, shift in [((2, 1031, 2077), 0), ((2241, 2000), 0), ((2240, 2000), 3), ((66_001, 65), 1)]:
        check_transpose(noise(shape, dtype, device), shift)


@pytest.mark.parametrize("variant", ["naive", "tiled", "padded"])
def test_lower_rungs_of_transpose(device, variant):
    for shape in [(1, 1), (2, 131, 257), (5000, 3), (66_000, 2, 3)]:
        check_transpose(noise(shape, torch.int16, device), variant=variant)


@pytest.mark.parametrize("variant", ["naive", "tiled", "padded", "vector"])
def test_transpose_of_any_type(device, variant):
    for dtype in ["bool", "complex64", "f4,f4,f4", "u1,u1,u1,u1"]:
        x = np.frombuffer(noise((70, 90 * np.dtype(dtype).itemsize), torch.uint8, "cpu").numpy() % 2, dtype)
        x = x.reshape(70, 90)
        assert gogpu.transpose(x, variant=variant, device=device).tobytes() == x.T.tobytes()


def test_copies_of_transposed_views(device):
    x = noise((3, 136, 200), torch.int32, "cpu").numpy()
    there = gogpu.asarray(x, device)
    for view in [lambda a: a[1].T, lambda a: a.T, lambda a: a[::-1, 4:, 8:-4].T, lambda a: a[0, ::-2, 1:].T]:
        assert_same(gogpu.copy(view(there)), view(x))
        assert_same(gogpu.transpose(view(there), device=device), view(x).swapaxes(-1, -2))
        out, whole = gogpu.zeros(x.shape, "int32", device=device), np.zeros_like(x)
        gogpu.copy(gogpu.asarray(view(x).copy(), device), out=view(out))
        view(whole)[...] = view(x)
        assert_same(out, whole)
    images = noise((2, 3, 50, 60), torch.int16, device)
    for view in (images.permute(0, 2, 3, 1), images[0, 0, 0].expand(70, 60).T):
        assert torch.equal(gogpu.copy(view), view)


@pytest.mark.parametrize("variant", [None, *FLAT_RUNGS])
@pytest.mark.parametrize("dtype", WORDS, ids=str)
def test_copy(device, variant, dtype):
    for size in (1, 5, 33, 4096, 100_003):
        x = noise((size,), dtype, device)
        for shifts in [(0, 0), (3, 3), (1, 0), (0, 2)]:
            call = partial(gogpu.copy, shifted(x, shifts[0]), variant=variant)
            assert torch.equal(guarded(call, x.shape, dtype, device, shifts[1]), x)


@pytest.mark.gpu
def test_large_copies_use_the_last_rung():
    x = noise((2**24 + 20,), torch.uint8, "cuda")
    for start, shift in [(0, 0), (4, 0), (0, 8), (1, 0), (4, 3)]:
        source = x[start:]
        assert torch.equal(guarded(partial(gogpu.copy, source), source.shape, x.dtype, "cuda", shift), source)
    with gogpu.profile() as p:
        gogpu.copy(x)
    assert [each.name for each in p.kernels] == ["copy_vector"]


@pytest.mark.parametrize("variant", FLAT_RUNGS)
def test_a_copy_with_a_variant_may_overlap_or_change_sides(device, variant):
    x = np.arange(10_000, dtype="float32")
    there = gogpu.copy(x, out=gogpu.empty(x.shape, device=device), variant=variant)
    gogpu.copy(there[:-1], out=there[1:], variant=variant)
    assert_same(there[1:], x[:-1])


@pytest.mark.parametrize(
    ("variant", "dtype"),
    [("naive", torch.float32), ("coalesced", torch.float16), *(("vector", each) for each in FLOATS)],
    ids=str,
)
def test_axpy(device, variant, dtype):
    for size in (1, 5, 33, 4096, 100_003):
        x, y = normal(size, dtype, device), normal(size, dtype, device, 1)
        expected = -1.25 * x.double() + y.double()
        for shifts in [(0, 0, 0), (3, 3, 3), (1, 0, 0), (0, 2, 0), (0, 0, 5)]:
            call = partial(gogpu.axpy, -1.25, *map(shifted, (x, y), shifts), variant=variant, device=device)
            assert_near(guarded(call, x.shape, dtype, device, shifts[2]), expected, scale=x.abs(), ulps=1)


def test_axpy_writes_y_only_when_asked(device):
    x, y = torch.ones(2, 50, device=device), torch.full((2, 50), 10.0, device=device)
    assert (gogpu.axpy(2, x, y, device=device) == 12).all()
    assert (y == 10).all()
    assert gogpu.axpy(np.float32(2), x, y, out=y, device=device) is y
    assert (y == 12).all()
    gogpu.axpy(3, x, x, out=x, device=device)
    assert (x == 4).all()


X = np.zeros((6, 6), "float32")


@pytest.mark.parametrize(
    ("op", "args", "options", "error", "words"),
    [
        (gogpu.transpose, [X[0]], {}, ValueError, r"rows, columns\), got \(6,\)"),
        (gogpu.transpose, [X[:4]], {"out": X[:4].copy()}, ValueError, r"shape \(6, 4\).*got \(4, 6\)"),
        (gogpu.transpose, [X], {"out": X.astype("int32")}, TypeError, "float32.*got int32"),
        (gogpu.transpose, [X], {"out": X}, ValueError, "out overlaps x.*in place"),
        (gogpu.transpose, [X], {"variant": "fast"}, ValueError, '"padded".*got "fast"'),
        (gogpu.copy, [X], {"variant": "fast"}, ValueError, '"vector".*got "fast"'),
        (gogpu.axpy, [2, X.astype("int32"), X.astype("int32")], {}, TypeError, "got int32"),
        (gogpu.axpy, [2, X, X.astype("float64")], {}, TypeError, "y to be float32.*got float64"),
        (gogpu.axpy, [2, X, X[0]], {}, ValueError, r"y to have shape \(6, 6\).*got \(6,\)"),
        (gogpu.axpy, [X, X, X], {}, TypeError, "a real number for alpha"),
        (gogpu.axpy, [np.complex64(1j), X, X], {}, TypeError, "a real number for alpha"),
        (gogpu.axpy, [2, X[1:], X[:-1]], {"out": X[:-1]}, ValueError, "out overlaps x"),
        (gogpu.axpy, [2, X[:-1], X[1:]], {"out": X[:-1]}, ValueError, "out overlaps y"),
    ],
)
def test_bad_calls(device, op, args, options, error, words):
    with pytest.raises(error, match=words):
        op(*args, device=device, **options)
