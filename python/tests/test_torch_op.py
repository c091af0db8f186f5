"""gogpu.torch.op. Without a GPU, NumPy stands in for a kernel: torch can see into neither."""

import copy
import functools

import cloudpickle
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch_support import assert_close, assert_gradients, tensors

import gogpu
from gogpu.torch import op

SOURCE = """
__global__ void cube(const float* x, float* y, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] * x[i] * x[i];
}
__global__ void slope(const float* g, const float* x, float* dx, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) dx[i] = 3 * a * x[i] * x[i] * g[i];
}"""


@functools.cache
def kernels():
    return gogpu.Kernel(SOURCE)


def opaque(fn, *args):
    assert all(x.is_contiguous() for x in args)
    return torch.from_numpy(np.asarray(fn(*(x.numpy() for x in args))))


def cube(x, a=1.0):
    if not x.is_cuda and type(x) is torch.Tensor and not x.is_meta:
        return opaque(lambda x: a * x**3, x)
    y = torch.empty_like(x)
    kernels()["cube"](x, y, a, x.numel(), threads=x.numel())
    return y


def slope(grad, x, a):
    if not x.is_cuda:
        return opaque(lambda g, x: 3 * a * x**2 * g, grad, x)
    dx = torch.empty_like(x)
    kernels()["slope"](grad, x, dx, a, x.numel(), threads=x.numel())
    return dx


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    torch.compiler.reset()
    compiled = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)
    return compiled if request.param == "compiled" else lambda fn: fn


def test_scalars_keywords_views_and_broadcast_gradients(device, mode):
    cubed = op(cube, backward=slope)

    def ours(x):
        return cubed(x.T).sum() + cubed(x, 2).T + cubed(a=0.5, x=x[:1]).sum()

    assert_gradients(mode(ours), lambda x: (x**3).sum() + 2 * x.T**3 + (x[:1] ** 3).sum() / 2, tensors(device, (5, 7)))


def test_one_graph_serves_every_size(device):
    graphs, cubed = [], op(lambda x, n: cube(x, n), backward=slope)

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(lambda x: cubed(x, x.shape[0]), backend=backend, fullgraph=True, dynamic=True)
    for n in (3, 8, 300):
        assert_gradients(compiled, lambda x: len(x) * x**3, tensors(device, (n, 5)))
    assert len(graphs) == 1


def test_it_is_a_well_formed_torch_op(device):
    cubed, (x,) = op(cube, backward=slope), tensors(device, (4, 3))
    graph = torch.fx.experimental.proxy_tensor.make_fx(lambda x: cubed(x, 2.0))(x).graph
    (target,) = [node.target for node in graph.nodes if "gogpu" in str(node.target)]
    assert set(torch.library.opcheck(target, (x.T, 2.0)).values()) == {"SUCCESS"}
    assert cubed(x.to("meta")).shape == x.shape


def test_several_results_lists_and_the_output(mode):
    def forward(parts, bias=None, *, how="sum", order=(0, 1)):
        total = parts[order[0]] + 2 * parts[order[1]]
        return total.exp(), total.argmax(), getattr(total, how)()

    def backward(dexp, _, dsum, parts, bias, *, how, order, output):
        dtotal = dexp * output[0] + dsum
        return [dtotal, 2 * dtotal], None

    def join(exp, place, total):
        return exp * place + total

    several = op(forward, backward=backward)
    assert_gradients(mode(lambda *xs: join(*several(xs))), lambda *xs: join(*forward(xs)), tensors("cpu", 9, 9))


@pytest.mark.parametrize("returns", [lambda g: (g, -g), lambda g: [None, g, -g], lambda g: (None, g, -g, None)])
def test_a_gradient_for_each_tensor_or_for_each_argument(returns):
    minus = op(lambda label, a, b, n: a - b, backward=lambda g, *_: returns(g))
    assert_gradients(lambda a, b: minus("label", a, b, 3), torch.sub, tensors("cpu", 4, 4))


def test_a_dict_of_gradients_is_matched_by_its_keys(mode):
    def forward(x, terms):
        return x + 2 * terms["a"] + 3 * terms["b"]

    def through(fn):
        return lambda x, a, b: fn(x, {"a": a, "b": b})

    args = tensors("cpu", 4, 4, 4)
    shuffled = op(forward, backward=lambda g, *_: (g, {"b": 3 * g, "a": 2 * g}))
    assert_gradients(mode(through(shuffled)), through(forward), args)
    misnamed = op(forward, backward=lambda g, *_: (g, {"c": 3 * g, "a": 2 * g}))
    with pytest.raises(ValueError, match=r"keys \['c', 'a'\], which matches no dict"):
        mode(through(misnamed))(*args).sum().backward()


def test_results_never_share_memory_with_arguments(mode):
    twice = mode(op(lambda x: (x, x.view(-1), x.T), backward=lambda a, b, c, x: a))
    (x,) = tensors("cpu", (2, 3))
    results = twice(x)
    assert len({each.data_ptr() for each in (x, *results)}) == 4
    results[0].mul_(2).sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 2))
    assert torch.equal(results[2], x.T)


def test_a_cell_can_run_again():
    names = {"op": op, "x": torch.ones(3, requires_grad=True)}
    exec("def model(x): return f(x)", names)
    model = torch.compile(names["model"], backend="aot_eager", fullgraph=True)
    for factor in (2, 3):
        exec(f"f = op(lambda x: x * {factor}, backward=lambda g, x: g * {factor})", names)
        y = model(names["x"])
        assert y.tolist() == torch.autograd.grad(y.sum(), names["x"])[0].tolist() == [factor] * 3
    with torch._dynamo.config.patch(cache_size_limit=1):
        for factor in (2, 3):
            alone = torch.compile(op(lambda x, factor=factor: x * factor), backend="eager", fullgraph=True)
            assert alone(torch.ones(1)) == factor


@pytest.mark.parametrize(
    ("options", "given", "seen"),
    [
        ({}, torch.bfloat16, torch.float32),
        ({}, torch.float64, torch.float64),
        ({"autocast": "narrow"}, torch.float32, torch.bfloat16),
        ({"autocast": torch.float16}, torch.float32, torch.float16),
        ({"autocast": None}, torch.bfloat16, torch.bfloat16),
    ],
)
def test_autocast(device, mode, options, given, seen):
    square = mode(op(lambda x: x @ x, backward=lambda g, x: g @ x.T + x.T @ g, **options))
    (x,) = tensors(device, (4, 4), dtype=given)
    with torch.autocast(device, torch.bfloat16):
        y = square(x)
    assert y.dtype == seen
    (expected,) = torch.autograd.grad((x @ x).sum(), x)
    assert_close(torch.autograd.grad(y.sum(), x)[0], expected, torch.bfloat16)
    assert square(x).dtype == given


@pytest.mark.parametrize(
    ("backward", "error", "words"),
    [
        (None, NotImplementedError, "no gradient for x: give gogpu.torch.op a backward="),
        (lambda g, x, w: g, ValueError, "a gradient for each of x, w, got 1 value"),
        (lambda g, x, w: (g, g, g), ValueError, "a gradient for each of x, w, got 3 values"),
        (lambda g, x, w: (g, g), ValueError, r"shape \(2, 3\) on cpu for w, which has shape \(3,\)"),
        (lambda g, x, w: (g, None), TypeError, "returned None for w, which needs a gradient"),
        (lambda g: g, TypeError, r"backward must take 1 gradient, then forward's arguments \(x, w\)"),
        (lambda g, x, w: (g.mul_(w), w), ValueError, "backward wrote to its gradient"),
    ],
)
def test_a_faulty_backward(mode, backward, error, words):
    y = mode(op(lambda x, w: x * w, backward=backward))(*tensors("cpu", (2, 3), 3))
    with pytest.raises(error, match=words):
        y.sum().backward()


@pytest.mark.parametrize(
    ("forward", "error", "words"),
    [
        (lambda x: None, TypeError, "expected forward to return a tensor or a tuple of them, got None"),
        (lambda x: (x + 1, 3), TypeError, "int"),
        (lambda x: x.add_(1), ValueError, "forward wrote to x"),
        (lambda x: gogpu.copy(x + 1, out=x), ValueError, "declare the pointer const"),
        (lambda x, y: x, TypeError, "missing a required argument: 'y'"),
        (lambda x: x * torch.ones(3, requires_grad=True), ValueError, "not among its arguments"),
        (lambda x: gogpu.copy(torch.ones(3, requires_grad=True)), ValueError, "needs a gradient"),
    ],
)
def test_a_faulty_forward(forward, error, words):
    with pytest.raises(error, match=words):
        op(forward, backward=lambda g, x: g)(*tensors("cpu", 3))


def test_a_forward_that_needs_data_needs_a_fake():
    def compiled(**options):
        torch.compiler.reset()
        sums = op(lambda x: opaque(lambda x: x.sum(0), x), **options)
        return torch.compile(sums, backend="aot_eager", fullgraph=True)(torch.ones(2, 3))

    with pytest.raises(Exception, match=r"give gogpu\.torch\.op a fake="):
        compiled()
    assert compiled(fake=lambda x: x.new_empty(x.shape[1:])).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match=r"forward returned torch.float32 of shape \(3,\), but fake .* \(2, 3\)"):
        compiled(fake=torch.empty_like)


def test_other_derivatives_raise():
    cubed, (x,) = op(cube, backward=slope), tensors("cpu", 3)
    (dx,) = torch.autograd.grad(cubed(x).sum(), x, create_graph=True)
    assert_close(dx, 3 * x**2)
    with pytest.raises(NotImplementedError, match="cube has no second derivative"):
        (dx + x).sum().backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        cubed(forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(cubed, (x.detach(),), (x.detach(),))
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(lambda x: cubed(x).sum())(x)


def test_inference_checkpoints_and_copies():
    cubed, (x,) = op(cube, backward=slope), tensors("cpu", 3)
    with torch.inference_mode():
        assert_close(cubed(x + 0), x**3)
    checkpointed = functools.partial(torch.utils.checkpoint.checkpoint, cubed, use_reentrant=False)
    for each in (checkpointed, copy.deepcopy(cubed), cloudpickle.loads(cloudpickle.dumps(cubed))):
        assert_gradients(each, lambda x: x**3, (x,))


def test_bad_definitions_and_calls():
    with pytest.raises(TypeError, match="bare Kernel"):
        op(kernels())
    with pytest.raises(TypeError, match="for backward, got int"):
        op(cube, backward=3)
    with pytest.raises(ValueError, match="autocast"):
        op(cube, autocast="half")
    with pytest.raises(TypeError, match="at least one torch tensor"):
        op(cube)(np.ones(3))
