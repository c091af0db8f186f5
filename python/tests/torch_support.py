"""What the tests of gogpu.torch share."""

import torch

# Of the largest expected value: a few roundings of the result, and for float32 those of its sums.
LIMITS = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def tensors(device, *shapes, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(device, dtype).requires_grad_() for shape in shapes]


def assert_close(actual, expected, dtype=None, note=""):
    assert actual.shape == expected.shape, note
    actual, limit = actual.detach(), LIMITS[dtype or actual.dtype]
    if expected.numel():
        error = (actual.cpu().double() - expected.detach().cpu()).abs().max()
        assert error <= limit * expected.detach().abs().max().cpu(), note


def poison(*like):
    """Leaves NaN in the memory that torch hands out next."""
    spares = [torch.full_like(x, torch.nan) for x in like * 2]
    del spares


def assert_gradients(ours, reference, inputs, order=1, note=""):
    """Compares results and derivatives with those of the reference in float64 on the CPU."""
    wide = [x.detach().cpu().double().requires_grad_() for x in inputs]
    coarsest = max((x.dtype for x in inputs), key=LIMITS.get)
    actual, expected = [ours(*inputs)], [reference(*wide)]
    assert_close(actual[0], expected[0], coarsest, note)
    for step in range(order):
        grads = [tensors(x.device, x.shape, dtype=x.dtype, seed=9 + i)[0].detach() for i, x in enumerate(actual)]
        more = step + 1 < order
        poison(*inputs)
        # Squares, so that the second derivative is not zero even for a linear function.
        actual = torch.autograd.grad([x * x if order > 1 else x for x in actual], inputs, grads, create_graph=more)
        squares = [x * x if order > 1 else x for x in expected]
        expected = torch.autograd.grad(squares, wide, [g.cpu().double() for g in grads], create_graph=more)
        for place, (x, got, want) in enumerate(zip(inputs, actual, expected, strict=True)):
            assert (got.dtype, got.device) == (x.dtype, x.device)
            assert_close(got, want, coarsest, f"{note} derivative {step + 1} for argument {place}")
