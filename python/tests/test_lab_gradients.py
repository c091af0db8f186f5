"""compare(grad=True)."""

import copy
import json
import threading

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from torch_support import tensors

import gogpu
from gogpu.torch import op


def compare(*args, **options):
    return gogpu.compare(*args, grad=True, seconds=0.01, **options)


def reference(x, scale):
    return x.sin() * scale


def with_backward(backward):
    return op(reference, backward=backward)


def right(g, x, scale):
    return g * x.cos() * scale, (g * x.sin()).sum(0)


def values(device="cpu"):
    return tuple(x.detach() for x in tensors(device, (33, 33), 33))


def test_a_right_gradient_is_timed_and_reported(device):
    args = values(device)
    with torch.no_grad():
        r = compare(with_backward(right), reference, args)
    assert r.ok, r
    assert all(not x.requires_grad and x.grad is None for x in args)
    assert all(each.ok and each.speedup > 0 and each.timing.samples >= 3 for each in (r, r.forward, r.backward))
    assert r.backward.float64_error.ok
    if device == "cuda" and not r.backward.timing.interference:  # other processes' work can pass for a side stream's
        assert r.backward.timing.method == r.timing.method == "events"
    assert [line.split()[0] for line in str(r).splitlines()[2:5]] == ["forward", "backward", "both"]
    assert ">backward<" in r._repr_html_()
    data = json.loads(json.dumps(r.to_dict(), allow_nan=False))
    assert data["backward"]["timing"]["median_ms"] == r.backward.timing.median_ms
    assert len(r.plot(Figure().subplots()).patches) == 4
    assert r.explain().device == r.device


FAULTS = {
    "wrong": (
        with_backward(lambda g, x, s: (right(g, x, s)[0], 1.001 * right(g, x, s)[1])),
        "the gradient of scale (argument 1) is wrong",
    ),
    "transposed": (with_backward(lambda g, x, s: right(g.T, x, s)), "the gradient of x (argument 0) is wrong"),
    "zero": (
        with_backward(lambda g, x, s: (0 * g, right(g, x, s)[1])),
        "the gradient of x (argument 0) is all zeros",
    ),
    "detached": (lambda x, s: reference(x, s.detach()), "no gradient reaches scale (argument 1): nothing in autograd"),
    "no graph": (lambda x, s: reference(x, s).detach(), "no gradient reaches x (argument 0)"),
    "no backward": (with_backward(None), "no gradient reaches x (argument 0): the backward pass raised NotImpl"),
    "plain op": (lambda x, s: reference(gogpu.copy(x), s), "the forward pass raised ValueError: got a tensor that"),
}


def test_faults_are_named_by_their_argument(device):
    candidates = {"right": with_backward(right)} | {name: fn for name, (fn, _) in FAULTS.items()}
    r = compare(candidates, reference, values(device))
    assert (r.ok, r.best, r["right"].ok) == (False, "right", True)
    for name, (_, words) in FAULTS.items():
        each = r[name]
        assert (each.verdict, each.speedup, each.forward.ok, each.backward.verdict) == ("wrong", None, True, "wrong")
        assert each.problems[0].startswith("backward: ")
        assert words in each.problems[0], name
        assert words in str(each)
    assert len(r["wrong"].problems) == len(r["detached"].problems) == 1
    assert str(r).splitlines()[1].split()[:5] == ["verdict", "speedup", "time", "forward", "backward"]


def test_a_wrong_forward_pass_and_a_remembered_gradient():
    r = compare(lambda x, s: reference(x, s) + 1, reference, values())
    assert (r.ok, r.backward.ok, r.problems[0][:8]) == (False, True, "forward:")
    first = []
    stale = op(lambda x: 2 * x, backward=lambda g, x: (first.append(2 * g), first[0])[1])
    assert "remembered" in compare(stale, lambda x: 2 * x, values()[:1]).problems[0]


def test_a_backward_pass_that_writes_to_its_gradient():
    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, g: g.mul_(2))

    assert "wrote to the gradient" in compare(Doubled.apply, lambda x: 2 * x, values()[:1]).problems[0]


def test_each_pass_is_timed_alone(monkeypatch):
    calls, core, clock = [], gogpu._native.core, gogpu._native.core.timer_begin
    monkeypatch.setattr(core, "timer_begin", lambda *args: (calls.append("("), clock(*args))[1])
    monkeypatch.setattr(core, "timer_end", lambda timer, end=core.timer_end: (calls.append(")"), end(timer))[1])
    noted = op(lambda x: (calls.append("f"), 2 * x)[1], backward=lambda g, x: (calls.append("b"), 2 * g)[1])
    assert compare(noted, lambda x: 2 * x, values()[:1])
    timed = [sample.partition(")")[0] for sample in "".join(calls).split("(")[1:]]
    assert list(dict.fromkeys(filter(None, timed))) == ["f", "b", "fb"]


def test_only_marked_tensors_and_seeded_nested_arguments():
    x, scale = values()
    assert compare(FAULTS["detached"][0], reference, (x.requires_grad_(), scale))

    def args(seed):
        return [x.detach() for x in tensors("cpu", 5 + seed, 5 + seed, seed=seed)], torch.tensor([1, 2]), 3.0

    def several(parts, index, factor):
        return {"picked": parts[0][index] * factor, "index": index + 1, "sum": (parts[0] * parts[1]).sum()}

    assert compare(several, several, args)
    r = compare(lambda parts, *rest: several([parts[0], parts[1].detach()], *rest), several, args)
    assert "no gradient reaches tensor 1 of parts (argument 0)" in r.problems[0]


def test_modules_parameters_and_buffers():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(33), torch.nn.Linear(33, 4))
    twin, args = copy.deepcopy(model), values()[:1]
    r = compare(twin, model, args)
    assert r.ok
    assert r.backward.float64_error is not None
    assert all(x.grad is None for x in model.parameters())
    assert model[0].num_batches_tracked == twin[0].num_batches_tracked == 0
    twin[1].bias.register_hook(torch.neg)
    assert "the gradient of the parameter 1.bias is wrong" in compare(twin, model, args).problems[0]
    assert "not checked, since not every side has them" in str(compare(twin, lambda x: model(x), args))


def test_conversions_a_wide_reference_and_autocast():
    x, scale = values()
    case = gogpu.Case(lambda x, s: x.sin() * s, prepare=lambda x, s: (x.T.contiguous(), s[:, None]), result=torch.t)
    assert compare(case, reference, (x, scale), reference=lambda x, s: reference(x.double(), s.double()))
    mixed = torch.autocast("cpu", torch.bfloat16)
    rounded_once = mixed(lambda x, w: op(torch.mm, backward=lambda g, x, w: (g @ w.T, x.T @ g))(x, w).bfloat16())
    assert compare(rounded_once, mixed(torch.mm), (x, x.T.clone()))


def test_a_gradient_that_is_zero_in_theory():
    def theirs(x, shift):
        return (x + shift[:, None]).softmax(-1)

    def ours(x, shift):
        return gogpu.torch.softmax(x + shift[:, None])

    assert "vanishes in float64" in str(r := compare(ours, theirs, values()))
    assert r.ok
    r = compare(lambda x, shift: ours(x, shift) + 1e-4 * (shift - shift.detach()), theirs, values())
    assert "the gradient of shift (argument 1) is wrong" in r.problems[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_peaked_softmax_loses_digits_on_both_sides(dtype):
    def backward(g, x, output, fault):
        g, y = g.double(), output.double()
        return fault(y * (g - (g * y).sum(-1, keepdim=True)))

    def with_fault(fault):
        return op(gogpu.torch.softmax, backward=lambda g, x, output: backward(g, x, output, fault))

    sides = {
        "right": gogpu.torch.softmax,
        "1% off": with_fault(lambda dx: 1.01 * dx),
        "one row lost": with_fault(lambda dx: torch.cat([dx[:-1], 0 * dx[-1:]])),
        "small values lost": with_fault(lambda dx: dx * (dx.abs() > 1e-4)),
    }
    for seed in range(3):
        (x,) = tensors("cpu", (300, 33), seed=seed)
        r = compare(sides, lambda x: x.softmax(-1), ((5 * x.detach()).to(dtype),), repeats=0)
        assert [name for name in sides if r[name].ok] == ["right"]


def test_a_reference_that_sums_its_gradient_coarsely():
    def coarse(g, x, scale):
        return right(g, x, scale)[0], sum(g * x.sin())

    args = tuple(x.detach() for x in tensors("cpu", (1000, 64), 64, dtype=torch.bfloat16))
    sides = {"right": reference, "wrong": with_backward(lambda g, *args: right(1.1 * g, *args))}
    r = compare(sides, with_backward(coarse), args, repeats=0)
    assert (r["right"].problems, r["wrong"].ok) == ([], False)


def test_bad_requests():
    x, scale = values()
    with pytest.raises(ValueError, match="floating torch tensors"):
        compare(np.sin, np.sin, (x.numpy(),))
    with pytest.raises(ValueError, match="reference whose result has a gradient"):
        compare(reference, FAULTS["no graph"][0], (x, scale))
    with pytest.raises(ValueError, match="leave their arguments unchanged"):
        compare(torch.sin_, torch.sin_, (x,), inplace=[0])
    with pytest.raises(ZeroDivisionError):
        compare(lambda x: 1 / 0, torch.sin, (x,))


@pytest.mark.gpu
def test_guard_bands_reach_the_backward_pass():
    double = gogpu.Kernel("""
    __global__ void twice(const float* x, float* y, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i <= n) y[i] = 2 * x[min(i, n - 1)];
    }""")
    threads = set()

    def backward(g, x):
        threads.add(threading.current_thread())
        dx = g.new_empty(g.numel() + 1)[:-1]
        double(g, dx, g.numel(), threads=g.numel() + 1)
        return dx

    r = compare(op(lambda x: 2 * x, backward=backward), lambda x: 2 * x, values("cuda")[1:])
    assert "backward: twice wrote out of bounds" in r.problems[0]
    assert threads == {threading.current_thread()}
