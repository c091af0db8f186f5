"""The rules that every memory-bound op keeps."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rows import assert_near, normal, shifted
from support import DLPackOnly, assert_same, label, sanitizer_test, to_numpy

import gogpu
from gogpu._ops.layer_norm import layer_norm_backward
from gogpu._ops.softmax import softmax_backward

OPS = {
    "softmax": (gogpu.softmax, lambda x: x.softmax(-1)),
    "softmax0": (lambda x, **options: gogpu.softmax(x, 0, **options), lambda x: x.softmax(0)),
    "layer_norm": (gogpu.layer_norm, lambda x: F.layer_norm(x, x.shape[-1:])),
    "sum": (lambda x, **options: gogpu.sum(x, -1, **options), lambda x: x.sum(-1)),
    "sum0": (lambda x, **options: gogpu.sum(x, 0, **options), lambda x: x.sum(0)),
    "transpose": (gogpu.transpose, lambda x: x.mT),
    "axpy": (lambda x, **options: gogpu.axpy(2, x, x, **options), lambda x: 3 * x),
}
each_op = pytest.mark.parametrize("name", OPS)


def assert_right(name, result, x):
    x = torch.tensor(to_numpy(x).copy()).double()
    expected = OPS[name][1](x)
    scale = 0 if "softmax" in name else 4 * (x.numel() / expected.numel()) ** 0.5
    assert_near(torch.tensor(to_numpy(result)), expected, scale=scale, ulps=32)


@each_op
def test_a_result_has_the_kind_of_x(device, name):
    t = normal((16, 16), torch.float32, device)
    for x, kind in ((to_numpy(t), np.ndarray), (t, torch.Tensor), (DLPackOnly(t), gogpu.Array)):
        result = OPS[name][0](x, device=device)
        assert type(result) is kind
        assert kind is np.ndarray or str(result.device) == label(device)
        assert_right(name, result, t)


@each_op
def test_views_give_the_bits_that_their_copies_give(device, name):
    op, x = OPS[name][0], normal((16, 16), torch.float32, "cpu").numpy()
    there = gogpu.asarray(x, device)
    for view in (lambda a: a.T, lambda a: a[:, ::2], lambda a: a[::-1], lambda a: a[:8, 4:12]):
        expected = op(view(x).copy(), device=device)
        assert_same(op(view(x), device=device), expected)
        assert_same(op(view(there), device=device), expected)
        out = gogpu.zeros((*expected.shape[:-1], 2 * expected.shape[-1]), device=device)
        op(view(there), out=out[..., ::2], device=device)
        assert_same(out[..., ::2], expected)
        assert not out[..., 1::2].numpy().any()
    stripes = torch.tensor(x[0], device=device).expand(16, 16)
    assert_same(op(stripes, device=device), op(stripes.contiguous(), device=device))


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "axpy"])
def test_a_strided_view_can_change_in_place(device, name):
    x = normal((16, 16), torch.float32, device)
    before, view = x.clone(), x[:, ::2]
    OPS[name][0](view, out=view, device=device)
    assert_right(name, view, before[:, ::2])
    assert torch.equal(x[:, 1::2], before[:, 1::2])


@each_op
def test_empty_arrays(device, name):
    op, reference = OPS[name]
    for shape in [(0, 5), (5, 0), (2, 0, 3)]:
        x = torch.zeros(shape, device=device)
        assert torch.equal(op(x, device=device), reference(x))


@pytest.mark.parametrize(("name", "value"), [("softmax", 1), ("layer_norm", 0), ("sum", 3)])
def test_rows_of_one_narrow_element(device, name, value):
    x = torch.full((33, 1), 3, dtype=torch.float16, device=device)
    assert OPS[name][0](x, device=device).flatten().tolist() == [value] * 33


@each_op
def test_a_tensor_that_needs_a_gradient_is_refused(name):
    with pytest.raises(ValueError, match="needs a gradient"):
        OPS[name][0](torch.ones(2, 2, requires_grad=True))


@settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    name=st.sampled_from(list(OPS)), shape=st.lists(st.integers(1, 70), min_size=2, max_size=3), by=st.integers(0, 3)
)
def test_any_small_problem(device, name, shape, by):
    # On a GPU each width and alignment may be another compilation.
    if device != "cpu":
        shape[1:], by = [shape[1] % 2 * 65 + 4], 0
    x = shifted(normal(shape, torch.float32, device), by)
    assert_right(name, OPS[name][0](x, device=device), x)


@pytest.mark.gpu
def test_a_graph_captures_every_op_with_its_workspace():
    x = normal((4, 300_000), torch.float32, "cuda")

    def work():
        results = [op(view) for op, _ in OPS.values() for view in (x, x.T)]
        return [*results, softmax_backward(x, x), *layer_norm_backward(x, x)]

    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = work()
    x.copy_(normal(x.shape, x.dtype, "cuda", 1))
    graph.replay()
    assert all(map(torch.equal, captured, work()))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2**19 + 8, 4096), (2**26 + 64, 32), (2**11 + 1, 2**20)], ids=str)
def test_more_than_2_to_the_31_elements(shape):
    x = torch.zeros(shape, dtype=torch.float16, device="cuda")
    x[-1] = last = (2 * normal(shape[1], x.dtype, "cuda")).round()
    out, total = torch.empty_like(x), last.double().sum().item()
    for name in ("softmax", "layer_norm", "axpy"):
        OPS[name][0](x, out=out.fill_(math.nan))
        assert_right(name, out[-2:], x[-2:])
    assert gogpu.sum(x, dtype="float32").item() == total
    assert gogpu.sum(x, 1, dtype="float32")[-2:].tolist() == [0, total]
    assert torch.equal(gogpu.sum(x, 0), last)
    assert torch.equal(gogpu.copy(x, out=out.fill_(math.nan), variant="vector")[-1], last)
    assert torch.equal(gogpu.transpose(x, out=out.fill_(math.nan).view(shape[::-1]))[:, -1], last)
    x[-1] += 30
    assert (gogpu.softmax(x, 0, out=out.fill_(math.nan))[-1, last >= 0] > 0.99).all()
    del x, out
    torch.cuda.empty_cache()


@pytest.mark.gpu
def test_each_rung_launches_as_its_source_says():
    rows, width = 64, 1024
    x, ones, n = normal((rows, width), torch.float32, "cuda"), torch.ones(width, device="cuda"), rows * width
    by_thread, by_block, by_team = {"threads": rows}, {"grid": rows, "block": 256}, {"grid": rows, "block": width // 16}
    reduction = {"naive": by_thread, "coalesced": by_block, "shuffle": by_block, "vector": by_team}
    flat = {"naive": {"threads": n // 32}, "coalesced": {"threads": n}, "vector": {"threads": n // 4}}
    tiles = {
        rung: {"grid": n // (256 if rung == "naive" else 4096), "block": 256} for rung in gogpu.variants("transpose")
    }
    for op, launches, plain, last in [
        ("softmax", reduction, lambda out: (x, out, rows, width, 1), lambda out: (x, out, rows, width, None, 1)),
        ("layer_norm", reduction, lambda out: (x, None, None, out, 1e-5, rows, width),
         lambda out: (x, ones, 0 * ones, out, 1e-5, None, rows, width, None, 1)),
        ("sum", reduction, lambda out: (x, out, rows, width, 1, width), lambda out: (x, out, rows, width, 1)),
        ("transpose", tiles, lambda out: (x, out, rows, width, width, rows, 0, 0), None),
        ("axpy", flat, lambda out: (2.0, x, x, out, n), None),
        ("copy", flat, lambda out: (x, out, n), None),
    ]:  # fmt: skip
        assert list(launches) == gogpu.variants(op)
        expected = OPS[op][1](x) if op in OPS else x
        for rung, launch in launches.items():
            out = torch.full(expected.shape, math.nan, device="cuda")
            gogpu.Kernel(gogpu.source(op, rung))(*(last if last and rung == "vector" else plain)(out), **launch)
            torch.testing.assert_close(out, expected, rtol=1e-5, atol=1e-4, msg=f"{op} {rung}")


def every_kernel():
    """On gogpu's own arrays, which the sanitizer's child allocates to the byte."""
    for shape in [(9, 3), (5, 1001), (32, 70_001), (1, 300_001), (1100, 36)]:
        x, weight = (gogpu.zeros(math.prod(each) + 1, "float16")[1:].reshape(each) for each in (shape, shape[1:]))
        for variant in gogpu.variants("softmax")[0 if shape[1] == 1001 else -1 :]:
            gogpu.layer_norm(x, weight, weight, variant=variant)
            for axis in (0, 1):
                gogpu.softmax(x, axis, variant=variant)
                gogpu.sum(x, axis, variant=variant)
        if shape[1] == 36:
            softmax_backward(x, x, 0), softmax_backward(x, x, 1), layer_norm_backward(x, x, weight)
    for shape in [(136, 200), (5, 1001)]:
        x = gogpu.zeros(shape)
        for variant in gogpu.variants("transpose"):
            gogpu.transpose(x, variant=variant)
        for variant in gogpu.variants("copy"):
            gogpu.copy(x[1:], variant=variant), gogpu.axpy(2, x[1:], x[:-1], variant=variant)
    gogpu.transpose(gogpu.zeros((1451, 1449)))
    gogpu.synchronize()


test_kernels_are_clean = sanitizer_test(every_kernel)
