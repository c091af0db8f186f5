"""conv2d's gradients against those of torch's own conv2d, in float64."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import sanitizer_test
from torch_support import assert_gradients, tensors

import gogpu
from gogpu._native import core

BORDERS = {"zero": "constant", "replicate": "edge", "reflect": "reflect", "circular": "wrap"}


def reference(x, weight, border="zero", channels_last=False):
    if channels_last:
        return reference(x.movedim(-1, -3), weight, border).movedim(-3, -1)
    padded = x
    for axis in (-2, -1):
        # F.pad refuses margins that are wider than the image.
        margins = weight.shape[axis] // 2, (weight.shape[axis] - 1) // 2
        index = torch.from_numpy(np.pad(np.arange(1, x.shape[axis] + 1), margins, BORDERS[border]))
        padded = torch.cat([torch.zeros_like(padded.narrow(axis, 0, 1)), padded], axis).index_select(axis, index)
    channels = x.shape[-3]
    return torch.conv2d(padded, weight.expand(channels, -1, -1)[:, None], groups=channels)


def check(device, shape, size, border, last, each, dtype=torch.float32, order=1):
    batch, channels, height, width = shape
    (x,) = tensors(device, (batch, height, width, channels) if last else shape, dtype=dtype)
    (weight,) = tensors(device, (channels, *size) if each else size, seed=1)
    ours, theirs = (functools.partial(f, border=border, channels_last=last) for f in (gogpu.torch.conv2d, reference))
    assert_gradients(ours, theirs, (x, weight), order, f"{shape} {size} {border} {last=} {each=}")


@pytest.mark.parametrize(
    ("shape", "size", "last", "each", "dtype"),
    [
        ((2, 3, 70, 264), (3, 3), False, True, torch.float32),
        ((2, 2, 37, 251), (4, 6), False, False, torch.float32),
        ((2, 3, 35, 91), (2, 3), True, True, torch.float32),
        ((1, 4, 40, 66), (5, 2), True, False, torch.float16),
        ((3, 2, 9, 11), (1, 4), False, True, torch.bfloat16),
        ((2, 7, 13, 21), (3, 4), True, True, torch.float32),
        ((2, 7, 1, 2), (3, 4), True, False, torch.float32),
        ((1, 2, 3, 4), (9, 12), False, True, torch.float32),
    ],
)
def test_gradients(device, shape, size, last, each, dtype):
    for border in BORDERS:
        check(device, shape, size, border, last, each, dtype)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(st.integers(1, 2), st.integers(1, 5), st.integers(1, 14), st.integers(1, 14)),
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.sampled_from(list(BORDERS)),
    st.booleans(),
    st.booleans(),
)
def test_gradients_of_any_size(shape, size, border, last, each):
    check("cpu", shape, size, border, last, each)


def test_the_largest_filter_and_the_seams_of_patches():
    check("cpu", (1, 1, 33, 35), (31, 30), "replicate", False, False)
    check("cpu", (1, 3, 66, 690), (3, 2), "reflect", True, True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "each"), [((1500, 3, 5, 8), True), ((1, 66000, 2, 8), True), ((70, 1, 2100, 8), False)]
)
def test_more_work_than_blocks(shape, each):
    check("cuda", shape, (3, 3), "reflect", False, each)


def test_second_derivatives(device):
    check(device, (2, 2, 9, 251), (4, 6), "reflect", False, False, order=2)


def test_gradients_repeat_exactly(device):
    x, weight, grad = tensors(device, (2, 3, 200, 264), (3, 3, 3), (2, 3, 200, 264))
    first, *others = (
        torch.autograd.grad(gogpu.torch.conv2d(x, weight, border="replicate"), (x, weight), grad) for _ in range(3)
    )
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


def test_views_and_a_filter_on_the_host(device):
    x, weight = *tensors(device, (1, 3, 264, 41)), *tensors("cpu", (3, 3, 3))
    for view in (lambda x: x.mT, lambda x: x.flatten()[1 : 1 + 3 * 40 * 264].view(1, 3, 40, 264)):
        assert_gradients(
            lambda x, w, view=view: gogpu.torch.conv2d(view(x), w.mT).sum(-1),
            lambda x, w, view=view: reference(view(x), w.mT).sum(-1),
            (x, weight),
        )


def test_an_infinity_spreads_only_as_far_as_the_filter(device):
    x, weight = tensors(device, (1, 2, 37, 251), (4, 6))
    grad = torch.zeros_like(x)
    grad[0, 0, 20, 20] = torch.inf
    (dx,) = torch.autograd.grad(gogpu.torch.conv2d(x, weight, channels_last=False), x, grad)
    assert dx[0, 0, 18:22, 17:23].isinf().all()
    assert dx.count_nonzero() == 24


def test_an_empty_batch_gives_a_zero_gradient(device):
    x, weight = tensors(device, (0, 3, 8, 8), (3, 3, 3))
    gogpu.torch.conv2d(x, weight).sum().backward()
    assert x.grad.shape == x.shape
    assert torch.equal(weight.grad, torch.zeros_like(weight))


def test_integer_images_cannot_carry_a_gradient():
    image, (weight,) = torch.ones(8, 8, dtype=torch.uint8), tensors("cpu", (3, 3))
    with pytest.raises(TypeError, match=r"x\.float\(\)"):
        gogpu.torch.conv2d(image, weight)
    assert gogpu.torch.conv2d(image, weight.detach()).dtype == torch.uint8


def every_kernel():
    """On gogpu's own arrays, which the sanitizer's child allocates to the byte."""
    for shape, layout, taps, dtype in [
        ((2, 21, 37), 1, (3, 3), "float32"),
        ((2, 9, 64), 1, (2, 4, 5), "float16"),
        ((11, 13, 3), 2, (3, 3, 3), "float32"),
        ((11, 13, 5), 2, (5, 3), "float32"),
    ]:
        x, weight = gogpu.zeros(shape, dtype), gogpu.zeros(taps, dtype)
        for border in ("zero", "reflect", "circular"):
            core.conv2d_backward_x(x, weight, gogpu.empty(shape, dtype), None, border, layout)
            core.conv2d_backward_weight(x, x, weight, None, border, layout)
    for z in (gogpu.zeros(4096, "float16"), gogpu.zeros(1002)[1:]):
        for backward in (False, True):
            core.activation(z, z, gogpu.empty(z.shape, z.dtype), None, "gelu", backward)
    gogpu.conv2d(gogpu.zeros((45, 131)), np.ones((21, 21), np.float32), variant="separable")  # its loop is not unrolled
    gogpu.synchronize()


test_kernels_are_clean = sanitizer_test(every_kernel)
