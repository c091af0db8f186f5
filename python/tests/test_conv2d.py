"""gogpu.conv2d against a float64 reference.

Most images hold integers and most weights are multiples of a power of two. Then float32 sums are exact in any
order, and results must equal the reference to the last bit.
"""

import itertools
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import fft, ndimage
from support import DLPackOnly, assert_all, assert_same, label

import gogpu

VARIANTS = ["naive", "tiled", "blocked", "separable"]
DTYPES = ["uint8", "uint16", "float16", "bfloat16", "float32"]
BORDERS = {"zero": "constant", "replicate": "edge", "reflect": "reflect", "circular": "wrap"}


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def correlate(x, weight, border="zero", last=False):
    x, weight = x.astype("float64"), weight.astype("float64")
    if last:
        return np.moveaxis(correlate(np.moveaxis(x, -1, -3), weight, border), -3, -1)
    (height, width), (kh, kw) = x.shape[-2:], weight.shape[-2:]
    margins = [(0, 0)] * (x.ndim - 2) + [(k // 2, (k - 1) // 2) for k in (kh, kw)]
    padded = np.pad(x, margins, BORDERS[border])
    if kh * kw <= 25:
        taps = itertools.product(range(kh), range(kw))
        return sum(weight[..., i, j, None, None] * padded[..., i : i + height, j : j + width] for i, j in taps)
    size = [fft.next_fast_len(n, real=True) for n in padded.shape[-2:]]
    return fft.irfft2(fft.rfft2(padded, size) * fft.rfft2(weight, size).conj(), size)[..., :height, :width]


def exact(x, weight, border="zero", last=False):
    # True sums lie on a coarser grid than this, so the rounding removes only the FFT's own error.
    sums = np.rint(correlate(x, weight, border, last) * 2**16) / 2**16
    if x.dtype.kind == "u":
        sums = np.clip(np.rint(sums), 0, np.iinfo(x.dtype).max)
    return sums.astype("float32").astype(x.dtype)


def make_filter(size, channels=None, rank_one=False):
    """No tap is zero, so each one counts, and the sum is at most 1, so integer images seldom saturate."""
    rng = np.random.default_rng(size)
    count, (kh, kw) = channels or 1, size
    taps = rng.choice([-1, 1, 2, 3, 4], (count, 1 if rank_one else kh, kw))
    if rank_one:
        taps = taps * rng.choice([-1, 1, 2, 2], (count, kh, 1))
    taps[taps.sum((1, 2)) < 0] *= -1
    weight = (taps / 2 ** np.ceil(np.log2(np.abs(taps).sum((1, 2)).max()))).astype("float32")
    return weight if channels else weight[0]


def make_image(shape, dtype="float32", taps=9):
    low, high = {"uint8": (0, 256), "uint16": (0, min(2**16, 2**24 // (8 * taps)))}.get(dtype, (-128, 128))
    return np.random.default_rng(shape).integers(low, high, shape).astype("float32").astype(dtype_of(dtype))


def guarded(x, weight, device, shifts=(0, 0), **options):
    """Filters x with poison around it and all over the output, and checks that the output's guards survive."""
    poison = np.array(165 if x.dtype.kind == "u" else np.nan, "float32").astype(x.dtype)
    guard = 16 * (max(x.shape[-2:]) + 16)
    source, target = (np.full(x.size + 2 * guard, poison) for _ in shifts)
    inside, written = (slice(guard + shift, guard + shift + x.size) for shift in shifts)
    source[inside] = x.ravel()
    there = gogpu.asarray(target.copy(), device)
    out = there[written].reshape(x.shape)
    image = gogpu.asarray(source, device)[inside].reshape(x.shape)
    assert gogpu.conv2d(image, weight, out=out, device=device, **options) is out
    after = there.numpy()
    target[written] = after[written]
    assert after.tobytes() == target.tobytes(), "wrote outside out"
    return after[written].reshape(x.shape)


@pytest.mark.parametrize("size", [(3, 3), (2, 4), (6, 7)])
def test_the_reference_agrees_with_scipy(size):
    x, weight = make_image((9, 11)), make_filter(size)
    for border, mode in zip(BORDERS, ("constant", "nearest", "mirror", "wrap"), strict=True):
        assert_same(exact(x, weight, border), ndimage.correlate(x, weight, mode=mode))


# Heights, and elements in a row. Each list suits one compiled kernel and straddles the edges of its tiles.
SIZES = {
    "aligned": [(1, 1040), (31, 496), (64, 512), (145, 528)],
    "ragged": [(2, 1027), (33, 511), (63, 257), (145, 513)],
    "narrow": [(1, 16), (8, 32), (32, 48), (145, 64)],
    "narrow ragged": [(1, 1), (2, 3), (7, 5), (9, 31), (11, 19), (65, 33), (145, 59)],
}


class Problem(NamedTuple):
    variant: str | None
    dtype: str
    size: tuple[int, int]
    rows: str
    last: int = 0  # channels, when they come last
    per_channel: bool = False
    resident: bool = False  # the weights are on the device

    def __str__(self):
        flags = [f"last{self.last}"] * bool(self.last) + ["each"] * self.per_channel + ["resident"] * self.resident
        return "-".join([self.variant or "auto", self.dtype, "{}x{}".format(*self.size), *self.rows.split(), *flags])


PROBLEMS = [
    *(Problem(v, t, (3, 3), "ragged") for v in VARIANTS for t in DTYPES),
    *(Problem(v, t, (3, 3), "aligned") for v in VARIANTS[2:] for t in DTYPES),
    *(Problem(v, t, (3, 3), "ragged", 3, True) for v in VARIANTS for t in ("uint8", "float32")),
    *(Problem(v, "float32", (3, 3), "aligned", 0, True) for v in VARIANTS),
    *(Problem(v, "float32", (3, 3), "narrow", 0, True, True) for v in VARIANTS[:3]),
    *(Problem(v, "float32", (3, 3), "narrow ragged") for v in VARIANTS),
    *(Problem(v, "float32", size, "narrow ragged") for v in VARIANTS for size in ((4, 6), (31, 31))),
    *(Problem(v, "uint8", (3, 3), "ragged", 7, each) for v in (None, "tiled") for each in (False, True)),
    *(Problem("blocked", "float32", size, "aligned") for size in ((1, 1), (2, 2), (5, 5), (7, 7), (15, 15), (31, 31))),
    *(Problem("blocked", "float32", size, "ragged") for size in ((1, 31), (31, 1), (8, 8))),
    Problem("blocked", "uint8", (5, 5), "aligned", 3),
    Problem("blocked", "uint8", (5, 4), "aligned", 4, True),
    Problem("blocked", "uint8", (9, 9), "ragged", 3, True, True),
    Problem("blocked", "uint8", (30, 30), "ragged"),
    Problem("blocked", "uint8", (7, 7), "narrow", 2),
    Problem("blocked", "uint8", (7, 7), "narrow ragged"),
    Problem("blocked", "uint8", (3, 3), "ragged", 3),
    Problem("blocked", "uint8", (3, 3), "narrow ragged"),
    Problem("blocked", "uint16", (3, 3), "ragged"),
    Problem("blocked", "float32", (3, 3), "aligned", 3),
    Problem("separable", "uint16", (13, 13), "narrow ragged", 3),
    Problem("blocked", "uint16", (2, 3), "ragged", 2, True),
    Problem("blocked", "uint16", (11, 11), "aligned", 0, False, True),
    Problem("blocked", "float16", (7, 7), "ragged", 3),
    Problem("blocked", "float16", (4, 4), "narrow ragged", 3, True),
    Problem("blocked", "bfloat16", (6, 9), "aligned", 1),
    Problem("blocked", "float32", (3, 3), "aligned", 3, True, True),
    Problem("blocked", "float32", (31, 31), "aligned", 4, True),
    Problem("separable", "float32", (1, 1), "ragged"),
    Problem("separable", "float32", (31, 31), "aligned"),
    Problem("separable", "float32", (2, 16), "aligned", 4, True),
    Problem("separable", "uint8", (15, 15), "aligned", 3),
    Problem("separable", "uint8", (21, 25), "ragged", 3, True),
    Problem("separable", "uint16", (8, 5), "ragged", 2, True),
    Problem("separable", "float16", (7, 7), "narrow", 0, True),
    Problem(None, "float32", (23, 23), "ragged", 0, True),
]


@pytest.mark.parametrize("p", PROBLEMS, ids=str)
def test_against_the_reference(device, p):
    weight = make_filter(p.size, (p.last or 2) if p.per_channel else None, p.variant == "separable")
    given_weight = gogpu.asarray(weight, device) if p.resident else weight
    for height, length in SIZES[p.rows]:
        width = length // max(p.last, 1)
        width = width | 1 if "ragged" in p.rows else (width + 15) // 16 * 16
        shape = (1 + (height < 64), height, width, p.last) if p.last else (1 + (height < 64), 2, height, width)
        x = make_image(shape, p.dtype, p.size[0] * p.size[1])
        for border in BORDERS:
            result = guarded(x, given_weight, device, border=border, channels_last=bool(p.last), variant=p.variant)
            assert_same(result, exact(x, weight, border, bool(p.last)), f"{shape}, {border}")


def test_every_filter_size_on_the_cpu():
    x = make_image((35, 37))
    for k, border in zip(range(1, 32), itertools.cycle(BORDERS)):
        for size, rank_one in itertools.product(((k, k), (k, 32 - k)), (False, True)):
            weight = make_filter(size, rank_one=rank_one)
            assert_same(gogpu.conv2d(x, weight, border=border, device="cpu"), exact(x, weight, border), f"{size}")


def test_widths_around_every_edge(device):
    weight = make_filter((3, 3))
    widths = [*range(1, 36), *(edge + step for edge in (128, 256, 512, 2048) for step in (-1, 0, 1, 15, 16, 17))]
    for width, border in zip(widths, itertools.cycle(["reflect", "zero", "circular"])):
        x = make_image((18, width), "uint8")
        assert_same(guarded(x, weight, device, border=border), exact(x, weight, border), f"{width}, {border}")


@pytest.mark.parametrize("variant", VARIANTS[2:])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_unaligned_addresses(device, dtype, variant):
    x, weight = make_image((70, 528), dtype), make_filter((3, 3), rank_one=True)
    for shifts in ((1, 0), (0, 1), (2, 3), (3, 2), (7, 13), (15, 15)):
        assert_same(guarded(x, weight, device, shifts, variant=variant), exact(x, weight), f"{shifts}")


@pytest.mark.parametrize(("variant", "size"), [*((v, (3, 3)) for v in VARIANTS), (None, (31, 31))])
def test_real_values_keep_float32_accuracy(device, variant, size):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((70, 528), "float32"), rng.standard_normal(size, "float32")
    if variant == "separable":
        weight = np.outer(weight[0], weight[1])
    error = np.abs(gogpu.conv2d(x, weight, variant=variant, device=device) - correlate(x, weight))
    # The textbook bound on a float32 dot product. Factoring a filter may cost four more roundings.
    roundings = weight.size + 4 * (variant == "separable")
    assert (error <= roundings * 2.0**-24 * correlate(np.abs(x), np.abs(weight))).all()


def test_a_filter_that_is_nearly_of_rank_one_is_not_factored(device):
    weight = make_filter((7, 7), rank_one=True)
    weight[0, 0] += 2.0**-16
    x = make_image((40, 528))
    assert_same(gogpu.conv2d(x, weight, device=device), exact(x, weight))


@pytest.mark.parametrize("variant", VARIANTS)
def test_nan_and_infinity_stay_local(device, variant):
    x, weight = make_image((70, 513)), np.abs(make_filter((3, 3), rank_one=True))
    x[0, 0] = x[31, 127] = x[64, 512] = np.nan
    x[32, 256] = x[69, 3] = np.inf
    for border in BORDERS:
        assert_same(guarded(x, weight, device, border=border, variant=variant), exact(x, weight, border), border)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_integers_round_to_even_and_saturate(device, dtype, variant):
    top = np.iinfo(dtype).max
    x = np.resize(np.array([0, 1, 3, 5, top - 2, top], dtype), (2, 513))
    for gain, values in (
        (0.5, [0, 0, 2, 2, top // 2 - 1, top // 2 + 1]),
        (2, [0, 2, 6, 10, top, top]),
        (1e30, [0, top, top, top, top, top]),
        (-1, [0] * 6),
        (-1e30, [0] * 6),
    ):
        result = gogpu.conv2d(x, np.pad(np.float32([[gain]]), 1), variant=variant, device=device)
        assert_same(result, np.resize(np.array(values, dtype), x.shape), f"{gain}")


def test_float16_sums_in_float32_and_overflows_to_infinity(device):
    x, weight = np.full((3, 513), 60000, "float16"), np.float32([[1, 1, 1], [1, 1, -1], [-1, -1, -1]])
    assert_all(gogpu.conv2d(x, weight, border="replicate", device=device), 60000)
    assert_all(gogpu.conv2d(x, np.abs(weight), device=device), np.inf)


@pytest.mark.parametrize("variant", VARIANTS)
def test_more_than_65535_planes(device, variant):
    x, weight = make_image((33_000, 2, 2, 3)), make_filter((3, 3), 2, rank_one=True)
    assert_same(guarded(x, weight, device, channels_last=False, variant=variant), exact(x, weight))


@pytest.mark.gpu
@pytest.mark.parametrize("variant", VARIANTS)
def test_more_than_65535_tiles_down(variant):
    x, weight = make_image((65_536 * 64 + 5, 1), "uint8"), make_filter((3, 3), rank_one=True)
    assert_same(gogpu.conv2d(x, weight, variant=variant), exact(x, weight))


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    weight, corner = make_filter((3, 3), rank_one=True), np.pad(make_image((5, 40), "uint8"), ((2, 0), (2, 0)))
    x = torch.zeros(2**15 + 8, 2**16, dtype=torch.uint8, device="cuda")
    x[-7:, -42:] = torch.from_numpy(corner)
    out = torch.empty_like(x)
    for variant in VARIANTS:
        gogpu.conv2d(x, weight, out=out.fill_(165), variant=variant)
        assert_same(out[-7:, -42:], exact(corner, weight), variant)
        out[-7:, -42:] = 0
        assert out.max().item() == 0, variant
    del x, out
    torch.cuda.empty_cache()


def test_a_result_has_the_kind_of_x(device):
    x, weight = make_image((8, 8)), make_filter((3, 3))
    t = torch.tensor(x, device=device)
    for image, kind in ((x, np.ndarray), (t, torch.Tensor), (DLPackOnly(t), gogpu.Array)):
        for taps in (weight, weight.tolist(), torch.tensor(weight, device=device)):
            result = gogpu.conv2d(image, taps, device=device)
            assert type(result) is kind
            assert kind is np.ndarray or str(result.device) == label(device)
            assert_same(result, exact(x, weight))


@pytest.mark.parametrize("dtype", ["int64", "float16", "bfloat16", "float64"])
def test_types_of_weight(device, dtype):
    x, weight = make_image((8, 8)), np.arange(-4, 5).reshape(3, 3).astype(dtype_of(dtype))
    for taps in (weight, gogpu.asarray(weight, device)):
        assert_same(gogpu.conv2d(x, taps, device=device), exact(x, weight))


def test_agrees_with_torch(device):
    x, weight = torch.tensor(make_image((2, 3, 8, 8))), torch.tensor(make_filter((3, 3), 3))
    expected = torch.nn.functional.conv2d(x.double(), weight[:, None].double(), padding=1, groups=3).float()
    for layout in (torch.contiguous_format, torch.channels_last):
        assert_same(gogpu.conv2d(x.to(device, memory_format=layout), weight.to(device), device=device), expected)


def test_views(device):
    x, weight = make_image((16, 16)), make_filter((3, 3))
    there, taps = gogpu.asarray(x, device), gogpu.asarray(weight, device)
    for view in (lambda a: a.T, lambda a: a[:, ::2], lambda a: a[::-1], lambda a: a[1:]):
        expected = exact(view(x), weight.T)
        assert_same(gogpu.conv2d(view(x), weight.T, device=device), expected)
        assert_same(gogpu.conv2d(view(there), taps.T, device=device), expected)
        out, whole = gogpu.zeros((16, 16), device=device), np.zeros_like(x)
        gogpu.conv2d(view(there), weight.T, out=view(out), device=device)
        view(whole)[...] = expected
        assert_same(out, whole)
    stripes = np.broadcast_to(x[0], (16, 16))
    for image in (stripes, torch.tensor(x[0], device=device).expand(16, 16)):
        assert_same(gogpu.conv2d(image, weight, device=device), exact(stripes, weight))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 8, 8), (0, 8, 3), (8, 8, 0), (2, 0, 8, 8)])
def test_empty_images(device, shape):
    for x in (np.zeros(shape, "float32"), torch.zeros(shape, device=device), gogpu.zeros(shape, device=device)):
        assert gogpu.conv2d(x, np.ones((3, 3)), device=device).shape == shape


@pytest.mark.parametrize(
    ("shape", "channels", "last"),
    [((8, 9, 3), None, True), ((3, 8, 9), None, False), ((8, 9, 5), None, False), ((2, 8, 9, 4), 4, True),
     ((2, 8, 3), 3, True), ((2, 8, 3), 2, False), ((8, 3), None, False)],
)  # fmt: skip
def test_the_layout_is_guessed(shape, channels, last):
    x, weight = make_image(shape), make_filter((3, 3), channels)
    assert_same(gogpu.conv2d(x, weight, device="cpu"), exact(x, weight, last=last))


IMAGE, BOX = np.zeros((8, 8), "float32"), np.ones((3, 3))


@pytest.mark.parametrize(
    ("x", "weight", "options", "error", "words"),
    [
        (IMAGE.astype("float64"), BOX, {}, TypeError, "got float64"),
        (IMAGE.astype("int32"), BOX, {}, TypeError, "got int32"),
        (IMAGE, BOX.astype("complex64"), {}, TypeError, "got complex64"),
        ("photo.jpg", BOX, {}, TypeError, "an array for x"),
        (IMAGE, None, {}, TypeError, "an array for weight"),
        (IMAGE[0], BOX, {}, ValueError, r"got \(8,\)"),
        (IMAGE, BOX[0], {}, ValueError, r"got \(3,\)"),
        (IMAGE, BOX[None, None], {}, ValueError, r"got \(1, 1, 3, 3\)"),
        (IMAGE, np.ones((3, 32)), {}, ValueError, "31×31, got 3×32"),
        (IMAGE, BOX[:0], {}, ValueError, "got 0×3"),
        (np.zeros((5, 8, 8), "uint8"), np.ones((2, 3, 3)), {}, ValueError, "each of the 5 channels"),
        (np.zeros((3, 8, 3), "uint8"), BOX, {}, ValueError, "channels_last"),
        (IMAGE, BOX, {"border": "mirror"}, ValueError, '"reflect".*got "mirror"'),
        (IMAGE, BOX, {"variant": "fastest"}, ValueError, '"tiled".*got "fastest"'),
        (IMAGE, np.eye(3), {"variant": "separable"}, ValueError, "a column times a row"),
        (IMAGE, BOX, {"out": np.zeros((8, 9), "float32")}, ValueError, "shape"),
        (IMAGE, BOX, {"out": np.zeros((8, 8), "uint8")}, TypeError, "out to be float32"),
        (IMAGE, BOX, {"out": np.broadcast_to(np.float32(0), (8, 8))}, ValueError, "read-only"),
        (IMAGE, BOX, {"out": IMAGE}, ValueError, "in place"),
    ],
)
def test_bad_calls(device, x, weight, options, error, words):
    with pytest.raises(error, match=words):
        gogpu.conv2d(x, weight, device=device, **options)


def test_a_partly_overlapping_out_is_refused(device):
    x = gogpu.zeros((9, 8), device=device)
    with pytest.raises(ValueError, match="overlaps x"):
        gogpu.conv2d(x[1:], BOX, out=x[:-1], device=device)


@pytest.mark.gpu
def test_variants_that_do_not_fit_say_why():
    with pytest.raises(ValueError, match="weight on the host"):
        gogpu.conv2d(IMAGE, gogpu.asarray(BOX), variant="separable")
    with pytest.raises(ValueError, match="at most 4 channels"):
        gogpu.conv2d(np.zeros((8, 8, 5), "uint8"), BOX, channels_last=True, variant="blocked")


@settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_small_problem(device, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def number(high):
        return data.draw(st.integers(1, high))

    # On a GPU each type, filter size and channel count is another compilation.
    free = device == "cpu"
    dtype, size = (pick(*DTYPES), (number(12), number(12))) if free else ("uint8", (2, 5))
    last, channels, border = pick(False, True), number(6) if free else 3, pick(*BORDERS)
    variant = pick(None, *VARIANTS) if free else None
    weight = make_filter(size, pick(None, channels) if free else None, variant == "separable")
    height, width, batch = number(80), number(80), pick((), (2,))
    x = make_image((*batch, height, width, channels) if last else (*batch, channels, height, width), dtype, 144)
    shifts = number(16) - 1, number(16) - 1
    result = guarded(x, weight, device, shifts, border=border, channels_last=last, variant=variant)
    assert_same(result, exact(x, weight, border, last))
