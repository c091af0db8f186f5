"""graph.aggregate and gogpu.torch.aggregate, against torch in float64."""

import copy
import gc
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, blocked, sanitizer_test
from torch_support import LIMITS, assert_close, assert_gradients, tensors

import gogpu
import gogpu.torch as gt
from gogpu._graph.aggregate import aggregate_backward
from gogpu._workloads import graphs
from gogpu.examples import graphsage
from gogpu.graph import Graph, aggregate

REDUCTIONS = ["mean", "sum", "max"]
NODES = 203


def with_hubs(device, seed=0):
    """Degrees, in and out, on both sides of the size at which a vertex's edges are cut, and some of 0."""
    some, degrees = graphs.random(NODES, 300, seed), [127, 128, 129, 255, 256, 257, 513, 2500]
    hubs = np.repeat(np.arange(len(degrees)), degrees)
    others = np.random.default_rng(seed).integers(16, 99, size=len(hubs))
    kept = np.minimum(some.src, some.dst) >= 16
    src, dst = np.concatenate([some.src[kept], hubs, others]), np.concatenate([some.dst[kept], others, hubs + 8])
    return Graph.from_edges(src, dst, num_nodes=NODES, duplicates="keep", device=device)


def reference(g, x, reduce="mean"):
    src, dst = (torch.as_tensor(each).long().cpu() for each in g.edges()[:2])
    index = src.view(-1, *[1] * (x.ndim - 1)).expand(-1, *x.shape[1:])
    # torch counts the first value among the ties, even when it is left out of the maximum.
    first = torch.full_like(x, -torch.inf if reduce == "max" else 0)
    found = first.scatter_reduce(0, index, x[dst], reduce.replace("max", "amax"), include_self=False)
    return found.index_fill(0, torch.where(src.bincount(minlength=len(x)) == 0)[0], 0)


def assert_right(g, x, reduce):
    out = torch.full(x.shape, torch.nan, dtype=x.dtype, device=x.device)
    assert aggregate(g, x, reduce=reduce, out=out) is out
    wide = x.cpu().double()
    # Each element is judged by the size of its own terms, so that a hub's sum cannot hide a small vertex's error.
    error, size = (out.cpu() - reference(g, wide, reduce)).abs(), reference(g, wide.abs(), reduce)
    assert (error <= (0 if reduce == "max" else LIMITS[x.dtype] / 3) * size + 1e-7 * (x.dtype == torch.float16)).all()


def features(device, *shape, dtype=torch.float32):
    return tensors(device, (NODES, *shape), dtype=dtype)[0].detach()


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", LIMITS, ids=str)
def test_types(device, dtype, reduce):
    assert_right(with_hubs(device), features(device, 136, dtype=dtype), reduce)


@pytest.mark.parametrize("shape", [(), (0,), (2,), (3,), (12,), (2, 3, 7), (128,), (1031,)], ids=str)
def test_widths(device, shape):
    assert_right(with_hubs(device), features(device, *shape), "mean")


def test_views_and_kinds_of_array(device):
    g, x = with_hubs(device), features(device, 257)
    unaligned = x.flatten()[1 : 1 + NODES * 128].view(NODES, 128)
    for view in (x[:, 1::2], x[:128, :NODES].T, x[:1, :128].expand(NODES, -1), unaligned):
        assert_right(g, view, "mean")
    expected = aggregate(g, x)
    for kind in (x.cpu(), x.cpu().numpy(), gogpu.asarray(x, device)):
        found = aggregate(g, kind)
        assert type(found) is type(kind)
        assert_same(found, expected)  # bit for bit
    assert_same(aggregate(g, x, out=torch.empty_like(x.T.contiguous()).T), expected)


def test_values_that_are_not_finite_or_are_all_negative(device):
    g = Graph.from_edges(np.array([0, 0, 1]), np.array([1, 2, 2]), device=device)
    x = np.array([[np.nan] * 4, [np.nan, 1, -np.inf, -3], [1, np.nan, -np.inf, -2]], np.float32)
    for reduce, last in (("max", -2), ("sum", -5), ("mean", -2.5)):
        expected = np.array([[np.nan, np.nan, -np.inf, last], x[2], [0] * 4], np.float32)
        assert_same(aggregate(g, x, reduce=reduce), expected)


def test_graphs_without_edges(device):
    for nodes in (0, 3):
        g = Graph.from_edges(np.zeros(0, int), np.zeros(0, int), num_nodes=nodes, device=device)
        x = torch.ones(nodes, 4, device=device, requires_grad=True)
        (y := gt.aggregate(g, x, reduce="max")).sum().backward()
        assert y.tolist() == x.grad.tolist() == [[0] * 4] * nodes


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 6)] * 2), min_size=1), st.sampled_from(REDUCTIONS), st.booleans())
def test_any_small_graph(edges, reduce, directed):
    device = gogpu.zeros(1).device
    g = Graph.from_edges(*np.array(edges).T, directed=directed, duplicates="keep", device=device)
    x = tensors(device, (g.num_nodes, 3))
    assert_gradients(partial(gt.aggregate, g, reduce=reduce), partial(reference, g, reduce=reduce), x)


def test_bad_input(device):
    g, x = with_hubs(device), features(device, 4)
    for call, error, words in [
        (lambda: aggregate(x, x), TypeError, "expected a Graph"),
        (lambda: aggregate(g, x[1:]), ValueError, r"203 vertices, got shape \(202, 4\)"),
        (lambda: aggregate(g, x[0, 0]), ValueError, "a row for each"),
        (lambda: aggregate(g, x.int()), TypeError, "float16, bfloat16, float32 or float64, got int32"),
        (lambda: aggregate(g, x, reduce="min"), ValueError, '"sum", "mean", "max", got "min"'),
        (lambda: aggregate(g, x, reduce=max), TypeError, "for reduce"),
        (lambda: aggregate(g, x, out=x), ValueError, "cannot run in place"),
        (lambda: aggregate(g, x, out=x.double()), TypeError, "expected out to be float32"),
        (lambda: aggregate(g, x.clone().requires_grad_()), (TypeError, ValueError), "gradient"),
        (lambda: gt.aggregate(g, x.cpu().numpy()), TypeError, "expected a torch tensor"),
        (lambda: gt.aggregate(None, x), TypeError, "expected a Graph"),
    ]:
        with pytest.raises(error, match=words):
            call()
    g.close()
    with pytest.raises(ValueError, match=r"released|closed"):
        aggregate(g, x)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 136), (torch.bfloat16, 136), (torch.float64, 3)], ids=str)
def test_gradients(device, dtype, width, reduce):
    g, x = with_hubs(device), features(device, width, dtype=dtype)
    for values in (x, x.round().relu()):  # the second is full of ties
        ours, theirs = partial(gt.aggregate, g, reduce=reduce), partial(reference, g, reduce=reduce)
        assert_gradients(ours, theirs, [values.clone().requires_grad_()])


def test_second_derivatives(device):
    g, x = with_hubs(device), tensors(device, (NODES, 3), dtype=torch.float64)
    for reduce in ("mean", "sum"):
        assert_gradients(partial(gt.aggregate, g, reduce=reduce), partial(reference, g, reduce=reduce), x, order=2)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        assert_gradients(partial(gt.aggregate, g, reduce="max"), partial(reference, g, reduce="max"), x, order=2)


def both(op, g, x):
    return op(g, op(g, x).sin(), reduce="max")


def test_one_compiled_function_serves_many_graphs(device):
    torch.compiler.reset()
    compiled = torch.compile(partial(both, gt.aggregate), backend="aot_eager", fullgraph=True)
    for seed in range(4):
        g, x = with_hubs(device, seed), tensors(device, (NODES, 3), dtype=torch.float64)
        with torch._dynamo.config.patch(error_on_recompile=seed > 1):
            assert_gradients(partial(compiled, g), partial(both, reference, g), x)


def saving_copies(g, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        return gt.aggregate(g, x)


@pytest.mark.parametrize("how", ["eager", "compiled", "hooked"])
def test_the_graph_lives_until_the_backward_pass(device, how):
    torch.compiler.reset()
    op = saving_copies if how == "hooked" else gt.aggregate
    op = torch.compile(op, backend="aot_eager", fullgraph=True) if how == "compiled" else op
    g, (x,) = with_hubs(device), tensors(device, (NODES, 3), dtype=torch.float64)
    (expected,) = torch.autograd.grad(reference(g, x.cpu()).sum(), x)
    y, alive = op(g, x), weakref.ref(g)
    del g
    gc.collect()
    y.sum().backward()
    assert_close(x.grad, expected)
    gc.collect()
    assert alive() is None


def test_autocast_and_the_shape_function(device):
    g, (x, weight) = with_hubs(device), tensors(device, (NODES, 136), (136, 136))
    with torch.autocast(device, torch.bfloat16):
        assert gt.aggregate(g, x).dtype == torch.float32
        y = gt.aggregate(g, x @ weight)
    assert (y.dtype, torch.autograd.grad(y.sum(), x)[0].dtype) == (torch.bfloat16, torch.float32)
    torch.library.opcheck(
        torch.ops.gogpu.aggregate, (x, g._number, "max"), test_utils=("test_schema", "test_faketensor")
    )


def test_the_graphsage_example_learns(capsys):
    graphsage.main(["--nodes", "2000", "--epochs", "12"])
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) > 20  # guessing gets 6


def test_the_graphsage_example_has_the_losses_of_plain_torch(device):
    g = graphs.power_law(NODES, 2000).graph(device)
    x, labels = graphsage.make_task(g, device)
    torch.manual_seed(0)
    ours = graphsage.SAGE()
    theirs = copy.deepcopy(ours).double()

    def plain():
        y = x.cpu().double()
        for neighbours, own in zip(theirs.neighbours, theirs.own, strict=True):
            scores = reference(g, y) @ neighbours.weight.T + neighbours.bias + y @ own.weight.T
            y = scores.relu()
        return scores

    epochs = (
        graphsage.trainer(ours.to(device), partial(ours, g, x), labels),
        graphsage.trainer(theirs, plain, labels.cpu()),
    )
    found, expected = ([epoch().item() for _ in range(5)] for epoch in epochs)
    assert found == pytest.approx(expected, rel=1e-3)
    assert found[-1] < found[0]


@pytest.mark.gpu
def test_it_does_not_wait_and_can_be_captured():
    g, (x,) = with_hubs("cuda"), tensors("cuda", (NODES, 136))

    def step():
        return torch.autograd.grad(both(gt.aggregate, g, x).square().sum(), x)[0]

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step()
        with blocked(stream):
            step()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=stream):
        found = step()
    x.detach().normal_()
    captured.replay()
    assert_same(found, step())
    fresh = with_hubs("cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match="once before the capture"):
        aggregate(fresh, x.detach() + 1)


@pytest.mark.gpu
def test_more_than_two_billion_elements():
    nodes = 2**24 + 3
    g = Graph.from_edges(np.array([nodes - 1] * 2), np.array([nodes - 2, nodes - 1]), device="cuda")
    x = torch.ones(nodes, 136, device="cuda", dtype=torch.float16)
    x[-1] = 3
    assert aggregate(g, x)[-2:, -1].tolist() == [0, 2]


def every_kernel():
    g = with_hubs("cuda")
    for x in (np.ones((NODES, 136), np.float32), np.ones((NODES, 3))):
        for reduce in REDUCTIONS:
            aggregate_backward(g, x, x, aggregate(g, x, reduce=reduce), reduce)
    x = np.ones((NODES, 128), np.float16)  # in slices of whole cache lines, and with sums wider than a pack
    aggregate_backward(g, x, x, aggregate(g, x, reduce="max"), "max")


test_kernels_are_clean = sanitizer_test(every_kernel)
