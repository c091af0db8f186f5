"""What the tests of the memory-bound ops share. References are torch's, in float64."""

import math

import pytest
import torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
PLAIN = ["naive", "coalesced", "shuffle"]
# One for each team: a thread, part of a warp, a warp, a block, a cluster, and blocks in two launches.
WIDTHS = [1, 3, 10, 64, 127, 512, 1001, 4096, 4099, 50_257, 300_000]
# Many wide rows take twice as many elements in each thread.
MANY = [(torch.float16, (100, 50_257)), (torch.bfloat16, (30, 131_072)), (torch.float32, (100, 50_257))]
# Along axis 1: short columns, narrow ones, odd ones, and some long enough to be cut into pieces.
COLUMNS = [(3, 5, 8), (700, 3, 2), (2, 100, 33), (1, 3000, 520), (2, 40_001, 3), (1, 1, 9), (2, 777, 4), (2, 4096, 131)]

_BAND, _POISON = 64, 77


def cases():
    """Every team in float32, and a few in other types, since on a GPU each pair is another compilation."""
    others = [(torch.float16, 4099), (torch.float16, 600_001), (torch.bfloat16, 256), (torch.float64, 4099)]
    few = [(dtype, (rows_for(width), width)) for dtype, width in [(torch.float32, each) for each in WIDTHS] + others]
    on_gpu = [pytest.param("cuda", *case, marks=pytest.mark.gpu) for case in few + MANY]
    return [("cpu", *case) for case in few] + on_gpu


def rows_for(width):
    return max(2, min(301, 100_000 // width))


def normal(shape, dtype, device, seed=0):
    values = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return values.to(dtype).to(device)


def shifted(x, by):
    """A contiguous copy that starts `by` elements past an aligned address."""
    return torch.empty(x.numel() + by, dtype=x.dtype, device=x.device)[by:].view(x.shape).copy_(x)


def guarded(call, shape, dtype, device, shift=0):
    """Calls call(out=) on poisoned memory, and requires that it writes nothing around it."""
    size, start = math.prod(shape), _BAND + shift
    whole = torch.full((start + size + _BAND,), _POISON, dtype=dtype, device=device)
    out = whole[start : start + size].view(shape)
    assert call(out=out) is out
    assert (whole[:start] == _POISON).all()
    assert (whole[start + size :] == _POISON).all()
    return out


def assert_near(actual, expected, *, scale=0.0, ulps=8):
    """Allows the result's own rounding, and `ulps` of the arithmetic's, relative to each value plus `scale`."""
    assert actual.shape == expected.shape
    own = torch.finfo(actual.dtype)
    arithmetic = ulps * min(own.eps, torch.finfo(torch.float32).eps)
    actual, expected = actual.double(), expected.to(actual.device)
    allowed = (own.eps / 2 + arithmetic) * expected.abs() + arithmetic * scale + own.smallest_normal * own.eps
    right = ((actual - expected).abs() <= allowed) | (actual == expected) | (actual.isnan() & expected.isnan())
    if not right.all():
        at = tuple((~right).nonzero()[0].tolist())
        raise AssertionError(f"{(~right).sum()} are wrong; at {at}, got {actual[at]} for {expected[at]}")
