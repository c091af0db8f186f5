"""What `check` does beyond comparing results: guard bands, repeats, float64 and isolation."""

import dataclasses
import itertools
import os
import signal
import threading
import time

import numpy as np
import pytest
import torch

import gogpu

SOURCE = """
template <class T> __global__ void shifted(const T* x, T* y, int from, int to, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i + to] = x[i + from];
}
extern "C" __global__ void low_bits(const float* x, int* y) { *y = (size_t)x % 256; }
extern "C" __global__ void far(float* y) { y[1ll << 40] = 1; }
extern "C" __global__ void endless(volatile float* y) { while (*y == *y) {} }
"""
C_TYPES = {"uint8": "unsigned char", "int32": "int", "int64": "long long", "float32": "float", "float64": "double"}


def same(x):
    return x


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", C_TYPES)
@pytest.mark.parametrize("place", [np.asarray, gogpu.asarray], ids=["host", "gpu"])
def test_guard_bands_show_a_copy_of_one_element_too_many(dtype, place):
    kernel, x = gogpu.Kernel(SOURCE, f"shifted<{C_TYPES[dtype]}>"), place(np.arange(10, 111).astype(dtype))

    def copies(start, count):
        def call(x):
            y = place(np.zeros(101, dtype))
            kernel(x, y, start, start, count, threads=count)
            return y

        return call

    assert gogpu.check(copies(0, 101), same, (x,))
    assert "1 element past the end of argument 2" in gogpu.check(copies(0, 102), same, (x,)).problems[0]
    assert "3 elements before the start of argument 2" in gogpu.check(copies(-3, 104), same, (x,)).problems[0]


@pytest.mark.gpu
def test_guard_bands_keep_alignment_and_aliasing_and_can_be_turned_off():
    kernels, x = gogpu.Kernel(SOURCE), torch.rand(200, device="cuda")

    def low_bits(x):
        y = torch.zeros(1, dtype=torch.int32, device="cuda")
        kernels["low_bits"](x[3:], y, grid=1, block=1)
        return y

    def halves(x):
        kernels["shifted<float>"](x, x[100:], 0, 0, 100, threads=100)

    def before_its_view(x):
        y = torch.empty(199, device="cuda")
        kernels["shifted<float>"](x[1:], y, -1, 0, 199, threads=199)
        return y

    assert gogpu.check(low_bits, lambda x: torch.tensor([12], dtype=torch.int32), (x,))
    assert gogpu.check(halves, lambda x: x[:100].repeat(2), (x,), inplace=[0])
    assert "reads out of bounds" in str(gogpu.check(before_its_view, lambda x: x[:-1], (x,)))
    assert gogpu.check(before_its_view, lambda x: x[:-1], (x,), guard=False)


@pytest.mark.gpu
def test_other_threads_launches_are_not_guarded():
    kernel, other = gogpu.Kernel(SOURCE, "shifted<float>"), torch.zeros(200, device="cuda")

    def beside_a_thread(x):
        launch = {"target": kernel, "args": (other[:50], other[100:150], 0, 0, 51), "kwargs": {"threads": 51}}
        thread = threading.Thread(**launch)
        thread.start()
        thread.join()
        return x

    assert gogpu.check(beside_a_thread, same, (torch.rand(5, device="cuda"),))


def test_repeats_find_a_rare_fault_and_note_harmless_variation():
    x = np.linspace(1, 2, 100, dtype=np.float32)

    def faulty(every, size):
        calls = itertools.count(1)
        return lambda x: x * np.float32(1 + size * (next(calls) % every == 0))

    assert "not on run 40 of the same values" in gogpu.check(faulty(40, 0.1), same, (x,), repeats=50).problems[0]
    assert gogpu.check(faulty(40, 0.1), same, (x,), repeats=0)
    varying = gogpu.check(faulty(2, 2e-7), same, (x,))
    assert varying
    assert "varies from run to run" in varying.notes[0]
    assert gogpu.check(same, same, (x,)).notes == []
    with pytest.raises(ValueError, match="repeats"):
        gogpu.check(same, same, (x,), repeats=-1)


def test_errors_against_float64_are_the_true_ones(device):
    x = torch.randn(50, 999, generator=torch.Generator().manual_seed(0)).to(device)
    exact = x.double().sum(1)

    def ours(x):
        return x.flip(1).cumsum(1)[:, -1]

    def theirs(x):
        return x.sum(1)

    def largest(fn):
        return (fn(x) - exact).abs().max().item()

    for result in (
        gogpu.check(ours, theirs, (x,)),
        gogpu.compare(ours, theirs, (x,), seconds=0.01),
        gogpu.compare(ours, theirs, (x,), reference=lambda x: x.double().sum(1), seconds=0.01),
    ):
        assert result.float64_error.max_abs == pytest.approx(largest(ours), rel=1e-6)
        assert result.baseline_float64_error.max_abs == pytest.approx(largest(theirs), rel=1e-6)
        assert "against float64" in str(result)
    assert gogpu.check(ours, theirs, (x,), float64=False).float64_error is None


def test_a_module_is_widened_as_a_copy():
    layer, x = torch.nn.Linear(33, 7), torch.randn(5, 33)
    assert gogpu.check(layer, layer, (x,)).baseline_float64_error.max_abs > 0
    assert layer.weight.dtype == torch.float32


@pytest.mark.parametrize(
    "in_float64",
    [lambda x: x @ torch.ones(9), lambda x: x.float(), lambda x: x + 1],
    ids=["raises", "narrows", "differs"],
)
def test_a_reference_that_cannot_run_in_float64_gives_no_such_errors(in_float64):
    def reference(x):
        return in_float64(x) if x.dtype == torch.float64 else x

    assert gogpu.check(same, reference, (torch.rand(9),)).float64_error is None
    assert not gogpu.check(lambda x: x + 1, reference, (torch.rand(9),))


def test_a_candidate_is_not_blamed_for_a_coarse_reference():
    def like_tf32(x):
        return x.astype(np.float16).astype(x.dtype) if x.dtype == np.float32 else x

    x = np.linspace(1, 2, 1000, dtype=np.float32)
    result = gogpu.check(same, like_tf32, (x,))
    assert result
    assert "judged against the reference in float64" in result.notes[0]
    assert result.baseline_float64_error.max_abs > 1e-4 > result.float64_error.max_abs
    assert not gogpu.check(lambda x: x * np.float32(1.0005), like_tf32, (x,))
    assert not gogpu.check(same, like_tf32, (x,), rtol=1e-6)


def test_an_isolated_crash_or_endless_loop_is_a_verdict():
    candidates = {
        "crashes": lambda x: os.kill(os.getpid(), signal.SIGSEGV),
        "right": lambda x: x + x,
        "wrong": lambda x: x + 1,
    }
    result = gogpu.check(candidates, lambda x: 2 * x, (np.arange(5.0),), isolate=True)
    assert [each.ok for each in result.candidates.values()] == [False, True, False]
    assert "SIGSEGV" in str(result)
    assert result["wrong"].accuracy.mismatches == 4
    stuck = gogpu.check(lambda x: time.sleep(600), lambda x: x, (np.arange(5.0),), isolate=True, timeout=1)
    assert "did not finish within 1 s" in stuck.problems[0]
    with pytest.raises(ValueError, match="isolate=True"):
        gogpu.check(same, same, (1,), timeout=1)


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "words", "timeout"), [("far", "illegal", 60), ("endless", "did not finish", 3)])
def test_an_isolated_kernel_leaves_this_process_its_gpu(name, words, timeout):
    kernel, x = gogpu.Kernel(SOURCE, name), gogpu.asarray(np.ones(4, np.float32))
    result = gogpu.check(
        lambda x: kernel(x, grid=1, block=1), lambda x: x, (x,), inplace=0, isolate=True, timeout=timeout
    )
    assert words in result.problems[0].lower()
    assert gogpu.copy(x).numpy().tolist() == [1] * 4


def test_written_arrays_count_beside_a_returned_status():
    def writing(factor):
        def call(x, out):
            out[...] = factor * x
            return 0

        return call

    args = np.arange(9.0), np.zeros(9)
    assert gogpu.check(writing(2), writing(2), args, inplace=1)
    assert "in an argument that it writes" in gogpu.check(writing(0), writing(2), args, inplace=1).problems[0]
    assert gogpu.check(lambda x, out: writing(3)(x, out), lambda x, out: 0, args, inplace=1)


def test_relying_on_a_zeroed_output_is_noted():
    def overwrites(x, out):
        np.maximum(x, 0, out=out)

    def skips(x, out):
        np.copyto(out, x, where=x > 0)

    args = np.linspace(-1, 1, 9), np.zeros(9)
    assert "starts as zeros" in gogpu.check(skips, overwrites, args, inplace=1).notes[0]
    assert gogpu.check(skips, skips, args, inplace=1).notes == []
    assert gogpu.check(overwrites, overwrites, args, inplace=1).notes == []


@pytest.mark.parametrize("n", [10, 1000, 30_000])
def test_sums_that_cancel_to_their_rounding(n):
    def in_turn(x):
        return np.cumsum(x, axis=0)[-1]

    def total(x):
        return x.sum(0)

    for seed in range(5):
        x, y = np.random.default_rng(seed).standard_normal((2, n), np.float32)
        for centred in x - x.mean(), (table := x.reshape(-1, 2)) - table.mean(0):
            sides = {"pairs": lambda x: gogpu.sum(x, 0, device="cpu"), "in turn": in_turn}
            assert gogpu.check(sides, total, (centred,), repeats=0).problems == []
        assert gogpu.check(lambda a, b: total(a * b), np.dot, (x, y - x * (x @ y) / (x @ x)), repeats=0).problems == []
    wrong = {
        "zero": lambda x: np.zeros((), np.float32),
        "a term short": lambda x: total(x[1:]),
        "rounded terms": lambda x: total(x.astype(np.float16).astype(np.float32)),
    }
    r = gogpu.check(wrong, total, (x - x.mean(),))
    assert [name for name in r if r[name].ok] == []


def test_a_jump_in_the_reference_excuses_nothing():
    def whole(seed):
        return (np.random.default_rng(seed).integers(0, 256, 4096).astype(np.float32),)

    assert not gogpu.check(lambda x: np.floor(x) + 1, np.floor, whole)
    assert not gogpu.check(lambda x: np.floor(x + 0.5), np.round, (np.arange(100, dtype=np.float32) / 2,))


def test_a_nudge_stays_within_the_unit_interval():
    def reference(x):
        assert x.max() <= 1
        return x

    assert not gogpu.check(lambda x: x / 2, reference, (np.tile(np.float32([1, 1 - 2**-24]), 500),))


def test_gradients_do_not_carry_over_between_runs():
    def gradient(factor):
        def call(x):
            (factor * x * x).sum().backward()
            return x.grad

        return call

    x = torch.rand(9, requires_grad=True)
    assert gogpu.compare(gradient(1), gradient(1), (x,), seconds=0.01)
    assert not gogpu.check(gradient(0), gradient(1), (x,))
    assert x.grad is None


def test_a_python_float_has_the_precision_of_the_inputs():
    for seed in range(5):
        x = torch.rand(256, 256, generator=torch.Generator().manual_seed(seed))
        assert gogpu.check(lambda x: x.sum().item(), lambda x: x.sum(0).sum().item(), (x,))
    assert not gogpu.check(lambda x: x[1:].sum().item(), lambda x: x.sum().item(), (x,))


def test_leaving_the_references_domain_is_not_the_candidates_fault():
    x = torch.rand(20, 20)
    assert gogpu.check(torch.acosh, torch.acosh, (1 + x,))
    assert gogpu.check(lambda a, b: (b - a).sqrt(), lambda a, b: (b - a) ** 0.5, (x, 1.01 * x))
    result = gogpu.check(torch.linalg.cholesky, torch.linalg.cholesky, (x @ x.T + 0.01 * torch.eye(20),))
    assert (result.ok, result.trials) == (True, 2)
    assert "refused" in result.notes[0]


def test_complex_values_are_varied_and_integers_are_said_not_to_be():
    z = torch.randn(16, dtype=torch.complex64)
    remembered = torch.fft.fft(z)
    assert not gogpu.check(lambda z: remembered, torch.fft.fft, (z,))
    counted = gogpu.check(np.bincount, np.bincount, (np.arange(5),))
    assert "right on 1 set of values" in str(counted)
    assert "function of a seed" in counted.notes[0]


def test_broadcasts_dataclasses_and_modules_are_copied_as_they_are(device):
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: torch.Tensor

    def doubles(batch):
        return Batch(batch.x.mul_(2))

    row = torch.rand(5, device=device)
    before, strides = row.clone(), set()
    assert gogpu.check(lambda x: strides.add(x.stride()) or x + x, lambda x: 2 * x, (row.expand(3, 5),))
    assert strides == {(0, 1)}
    assert "changed its argument 0" in gogpu.check(doubles, lambda b: Batch(2 * b.x), (Batch(row),)).problems[0]
    assert torch.equal(row, before)
    norm = torch.nn.BatchNorm1d(5).to(device)
    gogpu.compare(norm, norm, (torch.rand(9, 5, device=device),), seconds=0.01)
    assert (norm.num_batches_tracked.item(), norm.running_mean.abs().sum().item()) == (0, 0)


def test_timings_say_when_inputs_change_or_the_baseline_is_wrong():
    def sorts(x):
        x.sort()
        return x

    x = np.random.default_rng(0).random(99)
    assert "pass inplace=[0]" in gogpu.bench(sorts, (x,), seconds=0.01).notes[0]
    assert gogpu.bench(sorts, (x,), inplace=0, seconds=0.01).bytes == 2 * x.nbytes
    with pytest.raises(ValueError, match="the baseline changed"):
        gogpu.compare(np.sort, sorts, (x,), reference=np.sort)
    assert "the baseline itself fails" in str(gogpu.compare(np.sort, same, (x,), reference=np.sort, seconds=0.01))
    assert gogpu.bench(torch.nn.Linear(10, 20), (torch.rand(10),), seconds=0.01).bytes == 4 * (10 + 200 + 20 + 20)


def test_a_crashing_reference_is_not_blamed_on_the_candidate():
    with pytest.raises(gogpu.Error, match="the reference cannot run"):
        gogpu.check(lambda x: x, lambda x: os._exit(3), (1.0,), isolate=True)


def test_a_remembered_solution_is_wrong_though_jitter_is_refused():
    def solve(a, b):
        return torch.cholesky_solve(b, torch.linalg.cholesky(a))

    root = torch.rand(20, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    args = root @ root.T + 0.01 * torch.eye(20), root[:, :2]
    remembered = solve(*args)
    assert not gogpu.check(lambda a, b: remembered, solve, args)


@pytest.mark.parametrize("returns", [None, 0])
def test_whole_pixels_that_cancel_are_excused_in_written_arrays_too(returns):
    w = torch.tensor([[1.0, 1, 1], [1, -8, 1], [1, 1, 1]]) / 9
    flat = torch.arange(64 * 64.0).view(1, 64, 64) // 1000 + 201

    def writing(fn):
        def call(x, out):
            out.copy_(fn(x))
            return returns

        return call

    theirs = writing(lambda x: torch.conv2d(x, w[None, None], padding=1))
    for weight, right in ((w, True), (1.01 * w, False)):
        ours = writing(lambda x, weight=weight: gogpu.conv2d(x, weight, device="cpu"))
        assert gogpu.check(ours, theirs, (flat, torch.ones_like(flat)), inplace=1).ok == right


@pytest.mark.parametrize(("dtype", "mean"), [(torch.float32, 1000), (torch.float16, 10), (torch.bfloat16, 10)])
def test_layer_norm_with_a_large_mean(dtype, mean):
    def two_pass(x, factor=1):
        centred = x - x.mean(-1, keepdim=True)
        return factor * centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()

    args = ((torch.randn(16, 768, generator=torch.Generator().manual_seed(0)) + mean).to(dtype),)
    reference = torch.nn.LayerNorm(768, elementwise_affine=False)
    assert gogpu.check(two_pass, reference, args).problems == []
    assert not gogpu.check(lambda x: two_pass(x, 1.2), reference, args)


def test_a_mask_does_not_excuse_its_neighbours():
    x, mask = np.ones(256, np.float32) / 3, np.tile(np.float32([0, -1.1e9]), 128)
    assert not gogpu.check(lambda x, mask: 1.01 * x + mask, np.add, (x, mask))


def test_unusual_modules_and_arguments_still_work():
    class Sparse(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("edges", torch.eye(8).to_sparse())
            self.register_buffer("seen", torch.zeros(0))

        def forward(self, x):
            self.seen.resize_(len(x))
            return self.edges @ x

    @dataclasses.dataclass
    class Derived:
        x: torch.Tensor

        def __post_init__(self):
            self.t = self.x.T

    def insists(x, out):
        assert not out.any()
        out += x

    x, z, sparse = torch.rand(8, 3), torch.randn(8, dtype=torch.complex64), Sparse()
    for module in (torch.nn.LazyBatchNorm1d(), sparse):
        assert gogpu.check(module, module, (x,))
    assert sparse.seen.shape == (0,)
    assert gogpu.check(torch.mul, torch.mul, (z.repeat(4, 1), z.expand(4, 8)))
    assert gogpu.check(lambda x, y: y.copy_(x), lambda x, y: x, (x, torch.zeros(1).expand(8, 3)), inplace=1)
    assert gogpu.check(lambda p: 2 * p.t, lambda p: 2 * p.x.T, (Derived(x),))
    assert gogpu.check(insists, insists, (x, torch.zeros(8, 3)), inplace=1)
    assert gogpu.bench(torch.nn.Embedding(1000, 4), (torch.arange(2),), seconds=0.01).bytes == 16 + 32
