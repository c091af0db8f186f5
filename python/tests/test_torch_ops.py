"""The built-in ops of gogpu.torch: gradients, torch.compile, autocast and CUDA graphs."""

import functools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run
from torch.autograd import forward_ad
from torch_support import assert_close, assert_gradients, tensors

import gogpu
import gogpu.torch as gt

ACTIVATIONS = {None: lambda z: z, "relu": F.relu, "gelu": F.gelu}

# Ours, torch's, and the arguments' shapes.
OPS = {
    "matmul": (gt.matmul, torch.matmul, [(2, 9, 16), (16, 24)]),
    "linear": (gt.linear, F.linear, [(2, 9, 16), (24, 16), (24,)]),
    "residual": (
        lambda x, w, b, r: gt.linear(x, w, b, activation="gelu", residual=r),
        lambda x, w, b, r: F.gelu(F.linear(x, w, b)) + r,
        [(9, 16), (24, 16), (24,), (9, 24)],
    ),
    "softmax": (gt.softmax, lambda x: x.softmax(-1), [(3, 5, 37)]),
    "softmax of columns": (lambda x: gt.softmax(x, 1), lambda x: x.softmax(1), [(3, 5, 37)]),
    "layer_norm": (gt.layer_norm, lambda x, w, b: F.layer_norm(x, w.shape, w, b), [(3, 5, 37), (37,), (37,)]),
    "bare layer_norm": (lambda x: gt.layer_norm(x, eps=0.5), lambda x: F.layer_norm(x, (37,), eps=0.5), [(5, 37)]),
    "conv2d": (
        gt.conv2d,
        lambda x, w: F.conv2d(x, w[:, None], padding=1, groups=3),
        [(2, 3, 9, 264), (3, 3, 3)],
    ),
    "sum": (gt.sum, torch.sum, [(5, 7)]),
    "sum of axes": (lambda x: gt.sum(x, (0, -1), keepdims=True), lambda x: x.sum((0, -1), True), [(3, 5, 7)]),
    "sum of an axis": (lambda x: gt.sum(x, 1), lambda x: x.sum(1), [(3, 5, 7)]),
    "transpose": (gt.transpose, lambda x: x.mT, [(3, 5, 7)]),
    "copy": (lambda x: gt.copy(x.T), lambda x: x.T, [(5, 7)]),
    "axpy": (lambda x, y: gt.axpy(-1.5, x, y), lambda x, y: y.add(x, alpha=-1.5), [(5, 7), (5, 7)]),
}
ONCE = {"residual": "gelu", "softmax": "softmax", "layer_norm": "layer_norm"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", OPS)
def test_gradients(device, name, dtype):
    ours, theirs, shapes = OPS[name]
    assert_gradients(ours, theirs, tensors(device, *shapes, dtype=dtype))


@pytest.mark.parametrize("name", OPS)
def test_each_gradient_alone_from_a_broadcast(name):
    ours, theirs, shapes = OPS[name]
    for place in range(len(shapes)):
        args = [x.requires_grad_(i == place) for i, x in enumerate(tensors("cpu", *shapes))]
        grad = torch.linspace(-1, 2, theirs(*args).shape[-1]) if name != "sum" else torch.tensor(2.0)
        got, want = (torch.autograd.grad(y := f(*args), args[place], grad.expand_as(y))[0] for f in (ours, theirs))
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["matmul", "linear", "sum of axes", "transpose", "copy", "axpy"])
def test_second_derivatives(name):
    ours, theirs, shapes = OPS[name]
    assert_gradients(ours, theirs, tensors("cpu", *shapes), order=2)


@pytest.mark.parametrize("name", ONCE)
def test_other_second_derivatives_raise(name):
    ours, _, shapes = OPS[name]
    args = tensors("cpu", *shapes)
    (dx,) = torch.autograd.grad(ours(*args).sum(), args[0], create_graph=True)
    with pytest.raises(NotImplementedError, match=f"{ONCE[name]} has no second derivative|through {ONCE[name]}"):
        (dx + args[0]).sum().backward()


@st.composite
def factors(draw):
    sizes = st.integers(0, 4)
    m, n, k, batch = draw(sizes), draw(sizes), draw(sizes), draw(st.lists(st.integers(0, 3), max_size=3))

    def shape(matrix):
        own = [draw(st.sampled_from([size, 1])) for size in batch][draw(st.integers(0, len(batch))) :]
        return (k,) if draw(st.integers(0, 4)) == 0 else (*own, *matrix)

    return shape((m, k)), shape((k, n))


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(factors())
def test_batches_broadcasts_and_vectors(shapes):
    assert_gradients(functools.partial(gt.matmul, alpha=-2), lambda a, b: -2 * (a @ b), tensors("cpu", *shapes))
    a, b = (torch.empty(shape, device="meta") for shape in shapes)
    assert gt.matmul(a, b).shape == (a @ b).shape


@pytest.mark.parametrize("shapes", [((3, 1, 33, 40), (2, 40, 17)), ((40,), (3, 40, 17)), ((3, 33, 40), (40,))])
def test_broadcast_products(device, shapes):
    assert_gradients(gt.matmul, torch.matmul, tensors(device, *shapes))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("rows", [(), (3, 11), (0,)])
def test_linear(device, activation, rows):
    def theirs(x, w, b=None, r=0):
        return ACTIVATIONS[activation](F.linear(x, w, b)) + r

    def ours(x, w, b=None, r=None):
        return gt.linear(x, w, b, activation=activation, residual=r)

    def fused(x, w, b, r):
        return torch.ops.gogpu.linear(x, w, b, activation, r, None, None, None, None)

    args = tensors(device, (*rows, 19), (13, 19), 13, (*rows, 13))
    for count in (2, 4):
        assert_gradients(ours, theirs, args[:count], order=1 if activation == "gelu" else 2)
    assert_gradients(fused, theirs, args)


def test_mixed_types(device):
    x, w = tensors(device, (33, 16), (24, 16), dtype=torch.float16)
    bias, gain = tensors(device, 24, 16)
    assert_gradients(gt.linear, F.linear, (x, w, bias))
    assert_gradients(lambda x, w: gt.matmul(x, w.T, out_dtype=torch.float32), F.linear, (x, w))
    assert_gradients(gt.layer_norm, lambda x, w: F.layer_norm(x, (16,), w), (x, gain))


def test_quantized_products_have_no_gradient(device):
    a, (scale,) = torch.ones(16, 16, dtype=torch.int8, device=device), tensors(device, ())
    for options in ({}, {"scale_a": 0.5}, {"scale_b": scale}):
        for ours in (
            gt.matmul,
            lambda a, b, scale_a=None, scale_b=None: gt.linear(a, b, scale_x=scale_a, scale_weight=scale_b),
        ):
            y = ours(a, a, **options)
            assert y.dtype == ours(a.to("meta"), a.to("meta"), **dict.fromkeys(options, 1.0)).dtype
            assert_close(y.float(), torch.full((16, 16), 16.0) * torch.as_tensor(next(iter(options.values()), 1)).cpu())
    with pytest.raises(NotImplementedError, match="no gradient for 8-bit"):
        y.sum().backward()


def test_opcheck(device):
    x, y, w, row, image, taps = tensors(device, (6, 8), (6, 8), (8, 8), 8, (1, 2, 8, 6), (4, 6))
    calls = {
        "matmul": (x, w.T, 2.0, None, None, None, None),
        "linear": (x, w, row, "gelu", y, None, None, None, None),
        "activation": (x.T, y.T, "relu", False),
        "softmax": (x.T, 0),
        "layer_norm": (x, row, None, 1e-5),
        "conv2d": (image.mT, taps, "reflect", False),
        "sum": (image, [1, -1], False, None),
        "transpose": (x.T,),
        "copy": (x.T,),
        "axpy": (2.0, x.T, y.T),
        "softmax_backward": (x.detach(), y.detach(), 0),
        "layer_norm_backward": (x.detach().half(), y.detach().half(), row.detach(), 1e-5),
        "conv2d_backward_x": (image.mT, taps, "reflect", False),
        "conv2d_backward_weight": (image.mT, 2 * image.mT.detach(), [4, 6], torch.float32, "reflect", False),
    }
    for name, args in calls.items():
        assert set(torch.library.opcheck(getattr(torch.ops.gogpu, name).default, args).values()) == {"SUCCESS"}, name


def block(x, taps, gain, w, bias):
    h = gt.layer_norm(gt.conv2d(x, taps, channels_last=False), gain)
    h = gt.linear(h, w, bias, activation="gelu", residual=x)
    h = gt.matmul(gt.softmax(gt.matmul(h, gt.transpose(h), alpha=0.0625)), gt.copy(h))
    return gt.sum(gt.axpy(0.5, gt.matmul(h, w), x), 1)


def torch_block(x, taps, gain, w, bias):
    h = F.layer_norm(F.conv2d(x, taps[:, None], padding=1, groups=3), gain.shape, gain)
    h = F.gelu(F.linear(h, w, bias)) + x
    return (0.5 * ((h @ h.mT / 16).softmax(-1) @ h @ w) + x).sum(1)


def block_args(device, batch=2, rows=9, seed=0):
    x, *rest = tensors(device, (batch, 3, rows, 16), (3, 3, 3), 16, (16, 16), 16, seed=seed)
    return [x, *((each.detach() / 3).requires_grad_() for each in rest)]


def test_one_graph_serves_every_size(device):
    torch.compiler.reset()
    compiled = torch.compile(block, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_gradients(compiled, torch_block, block_args(device))
    with torch._dynamo.config.patch(error_on_recompile=True):
        for batch, rows in ((5, 21), (4, 6)):
            assert_gradients(compiled, torch_block, block_args(device, batch, rows))


def test_numbers_are_not_frozen_into_a_graph():
    scaled = gt.op(lambda x, by: x * by, backward=lambda grad, x, by: grad * by)
    compiled = torch.compile(lambda x, by: gt.axpy(by, scaled(x, by), x), backend="aot_eager", fullgraph=True)
    for by in (2.0, 3.0, 0.5):
        assert_gradients(lambda x, by=by: compiled(x, by), lambda x, by=by: (by * by + 1) * x, tensors("cpu", 3))


@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_gives_torchs_types(device, given):
    for name, (ours, theirs, shapes) in OPS.items():
        args = [*tensors(device, shapes[0], dtype=given), *tensors(device, *shapes[1:], seed=1)]
        with torch.autocast(device, torch.bfloat16):
            got, want = ours(*args), theirs(*args)
        assert got.dtype == want.dtype, name
        grad = tensors(device, got.shape, dtype=got.dtype)[0].detach()
        wide = [x.detach().cpu().double().requires_grad_() for x in args]
        exact = torch.autograd.grad(theirs(*wide), wide, grad.cpu().double())
        for x, dx, expected in zip(args, torch.autograd.grad(got, args, grad), exact, strict=True):
            assert dx.dtype == x.dtype
            assert_close(dx, expected, torch.bfloat16, name)


def test_autocast_is_compiled_too(device):
    ours, _, shapes = OPS["linear"]
    compiled, args = torch.compile(ours, backend="aot_eager", fullgraph=True), tensors(device, *shapes)
    with torch.autocast(device, torch.bfloat16):
        y = compiled(*args)
        assert (y.dtype, torch.equal(y, ours(*args))) == (torch.bfloat16, True)
    assert compiled(*args).dtype == torch.float32


def test_tracers_and_the_profiler_see_the_ops():
    (x,) = tensors("cpu", (3, 4))
    x = x.detach()

    class Model(torch.nn.Module):
        def forward(self, x):
            return gt.softmax(x)

    make_fx = torch.fx.experimental.proxy_tensor.make_fx
    for traced in (
        make_fx(Model())(x),
        make_fx(Model(), pre_dispatch=True)(x),
        torch.export.export(Model(), (x,)).module(),
    ):
        assert "gogpu.softmax" in traced.code
        assert_close(traced(2 * x), (2 * x).softmax(-1))
    assert_close(torch.vmap(gt.softmax)(x), x.softmax(-1))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        gt.softmax(x)
    assert "gogpu::softmax" in [event.name for event in profile.events()]


def test_forward_mode_and_torch_func_raise():
    x = torch.rand(3)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="softmax has no forward-mode"):
        gt.softmax(forward_ad.make_dual(x, x))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(gt.softmax, (x,), (x,))
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(gt.sum)(x)


def test_types_may_be_named_in_a_compiled_function_too():
    def fn(x):
        return gt.sum(x, dtype="float32"), gt.matmul(x, x, out_dtype="float32"), gt.linear(x, x, out_dtype="float32")

    (x,) = tensors("cpu", (3, 3), dtype=torch.float16)
    assert {y.dtype for y in torch.compile(fn, backend="aot_eager", fullgraph=True)(x)} == {torch.float32}
    with pytest.raises(TypeError, match="a torch dtype or its name, got 'sum'"):
        gt.sum(x, dtype="sum")


def test_transpose_takes_lazy_and_sparse_gradients():
    (z,), (x,) = tensors("cpu", (2, 3), dtype=torch.complex64), tensors("cpu", (2, 3))
    grad = torch.full((3, 2), 1 + 2j)
    assert torch.equal(torch.autograd.grad(gt.transpose(z).conj(), z, grad)[0], grad.T.conj())
    F.embedding(torch.tensor([1]), gt.transpose(x), sparse=True).sum().backward()
    assert x.grad.tolist() == [[0, 1, 0]] * 2


def test_an_activation_shares_its_products_node():
    x, w = tensors("cpu", (3, 4), (5, 4))
    node = gt.linear(x, w, activation="gelu").grad_fn
    assert [id(each.variable) for each, _ in node.next_functions] == [id(x), id(w)]


def test_a_saved_tensor_that_changes_is_noticed():
    a, b = tensors("cpu", (3, 3), (3, 3))
    y = gt.matmul(a, b)
    b.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_bad_arguments():
    a, b = tensors("cpu", (3, 4), (5, 4))
    for each in (a, b), (a.to("meta"), b.to("meta")):
        with pytest.raises(ValueError, match=r"matmul.*\(3, 4\).*\(5, 4\)"):
            gt.matmul(*each)
    with pytest.raises(TypeError, match="expected a torch tensor for bias, got ndarray"):
        gt.linear(a, b, b[:, 0].detach().numpy())
    with pytest.raises(ValueError, match=r"linear.*residual.*\(3, 4\)"):
        gt.linear(a, b, activation="gelu", residual=a)
    with pytest.raises(ValueError, match=r"linear.*activation.*silu"):
        gt.linear(a, b, activation="silu", residual=a @ b.T)
    with pytest.raises(TypeError, match="a number for alpha, got a tensor"):
        gt.axpy(a[0, 0], a, a)
    with pytest.raises(ValueError, match=r"use the ops of gogpu\.torch"):
        gogpu.softmax(a)


def test_torch_is_imported_late_and_missed_clearly():
    run("""
        import gogpu
        from gogpu import *
        assert "torch" not in sys.modules and not hasattr(gogpu, "torches")
        sys.modules["torch"] = None
        try:
            gogpu.torch
        except ImportError as error:
            assert "needs torch 2.5 or later" in str(error)
        else:
            raise SystemExit("no error")
    """)


@pytest.mark.gpu
def test_tensors_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="cuda:0 and cpu"):
        gt.matmul(torch.ones(3, 3, device="cuda"), torch.ones(3, 3))


@pytest.mark.gpu
def test_a_cuda_graph_replays_both_passes():
    args, graph = block_args("cuda"), torch.cuda.CUDAGraph()

    def step():
        y = block(*args)
        return y.detach(), *torch.autograd.grad(y.square().sum(), args)

    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        step()
    with torch.cuda.graph(graph):
        captured = step()
    for seed in (1, 2):
        for x, fresh in zip(args, block_args("cuda", seed=seed), strict=True):
            x.detach().copy_(fresh.detach())
        graph.replay()
        assert all(map(torch.equal, captured, step()))


@pytest.mark.gpu
def test_inductor_and_its_cuda_graphs():
    kernel = gogpu.Kernel("__global__ void twice(const float* x, float* y) { y[blockIdx.x] = 2 * x[blockIdx.x]; }")

    def launch(x):
        kernel(x, y := torch.empty_like(x), grid=x.numel(), block=1)
        return y

    twice = gt.op(launch, backward=lambda grad, x: launch(grad))
    compiled = torch.compile(lambda *args: twice(block(*args)), mode="reduce-overhead", fullgraph=True)
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for seed in range(4):  # it warms up, records, and then replays
        torch.compiler.cudagraph_mark_step_begin()
        assert_gradients(compiled, lambda *args: 2 * torch_block(*args), block_args("cuda", seed=seed))
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips
