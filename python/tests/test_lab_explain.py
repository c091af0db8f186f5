"""Ceilings, the roofline and explanations. Shares are asserted only where a busy machine cannot change them."""

import json
import pickle

import matplotlib
import numpy as np
import pytest
import torch
from support import only, run

import gogpu

matplotlib.use("Agg")
QUICK = {"seconds": 0.05}
SOURCE = """
extern "C" __global__ void scale(const float* x, float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
}
extern "C" __global__ void crowded(const float* x, float* y, int n) {
  float v[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) v[i] = x[i + threadIdx.x];
  for (int r = 0; r < n % 100; r++) _Pragma("unroll") for (int i = 0; i < 64; i++) v[i] = v[i] * v[(i + 7) % 64] + r;
  _Pragma("unroll") for (int i = 0; i < 64; i++) y[i + threadIdx.x] = v[i];
}
"""


def test_ceilings_are_measured_once(device):
    limits = gogpu.ceilings(device)
    assert limits.gb_per_s["memory"] > 0
    assert min(limits.tflops["float32"], limits.tflops["float64"]) > 0
    assert gogpu.ceilings(device).to_dict() == json.loads(json.dumps(limits.to_dict()))
    assert "memory" in str(limits)
    assert any("float32" in text.get_text() for text in limits.plot().texts)
    if device == "cuda":
        assert list(limits.gb_per_s) == ["l2", "memory", "upload", "download"]
        assert limits.launch_ms > 0
        assert "float16" in limits.tflops
    else:
        assert (list(limits.gb_per_s), limits.launch_ms) == (["memory"], None)


@pytest.mark.gpu
def test_ceilings_are_stored_unless_disturbed(tmp_path):
    code = "import gogpu, json; print(json.dumps(gogpu.ceilings().to_dict()))"
    first = json.loads(run(code, GOGPU_CACHE_DIR=tmp_path, **only("cuda")).stdout)
    stored = list(tmp_path.glob("ceilings/*.json"))
    assert len(stored) == (0 if first["interference"] else 1)


def test_host_work_is_explained_by_its_counts():
    x = np.ones((300, 300), np.float32)
    moving = gogpu.bench(np.negative, (x,), **QUICK).explain()
    assert (moving.bound, moving.kernels) == ("memory", [])
    timing = gogpu.bench(np.matmul, (x, x), flops=2 * 300**3, bytes=8, **QUICK)
    assert timing.explain().bound == "arithmetic"
    least_ms = 2 * 300**3 / gogpu.ceilings("cpu").tflops["float32"] / 1e9
    assert timing.explain().share == pytest.approx(least_ms / timing.median_ms)
    assert (timing.cold_ms, timing.warm_ms, timing.precision) == (None, timing.median_ms, "float32")
    assert pickle.loads(pickle.dumps(timing)).explain() == timing.explain()
    json.dumps(timing.explain().to_dict())
    unknown = gogpu.bench(lambda: None, **QUICK).explain()
    assert unknown.bound is None
    assert "bytes=" in unknown.suggestions[0]
    with pytest.raises(ValueError, match="precision among"):
        gogpu.bench(np.negative, (x,), precision="half")


def test_comparisons_explain_the_candidate_or_its_fault():
    r = gogpu.compare({"bad": np.abs, "good": np.negative}, lambda x: -x, (np.arange(9.0),), **QUICK)
    assert r.explain() is r["good"].timing.explain()
    assert r["bad"].explain().bound is None
    assert "elements differ" in str(r["bad"].explain())


def test_the_roofline_places_each_result():
    x, w = np.ones((200, 300), np.float32), np.ones((3, 3), np.float32)
    r = gogpu.compare(
        lambda x: gogpu.conv2d(x, w, device="cpu"), lambda x: gogpu.conv2d(x, w, device="cpu"), (x,), **QUICK
    )
    counted = gogpu.bench(np.negative, (x,), flops=x.size, **QUICK)
    ax = gogpu.roofline({"$filter_$": r, "_minus": counted})
    ax.figure.canvas.draw()
    points = {line.get_label().split(",")[0]: tuple(line.get_xydata()[0]) for line in ax.lines}
    assert points["_minus"] == pytest.approx((1 / 8, counted.tflops))
    assert points["$filter_$: candidate"] == pytest.approx((18 / 8, r.timing.tflops))
    assert len(ax.get_legend().get_texts()) == 4
    ours, theirs, other = ((line.get_color(), line.get_fillstyle()) for line in ax.lines[-3:])
    assert (ours, theirs, other) == (("C0", "full"), ("C0", "none"), ("C1", "full"))
    with pytest.raises(ValueError, match="flops="):
        gogpu.roofline(gogpu.bench(np.negative, (x,), **QUICK))
    with pytest.raises(TypeError, match="results of bench"):
        gogpu.roofline(1.5)


def explained(kernel, n, **launch):
    x, y = torch.rand(n, device="cuda"), torch.empty(n, device="cuda")
    return gogpu.bench(lambda x, y: kernel(x, y, n, **launch), (x, y), **QUICK).explain()


@pytest.mark.gpu
def test_each_bound_is_named():
    kernel = gogpu.Kernel(SOURCE, "scale")
    assert explained(kernel, 32, grid=1, block=32).bound == "launch"
    assert explained(kernel, 1 << 26, threads=1 << 24).bound == "memory"
    a = torch.randn(4096, 4096, device="cuda", dtype=torch.float16)
    product = gogpu.bench(torch.matmul, (a, a), flops=2 * 4096**3, **QUICK)
    assert (product.explain().bound, product.precision) == ("arithmetic", "float16")
    assert min(product.cold_ms, product.warm_ms) > 0
    host = gogpu.bench(gogpu.conv2d, (np.ones((2000, 2000), np.float32), np.ones((3, 3), np.float32)), **QUICK)
    assert host.explain().bound == "transfer"


@pytest.mark.gpu
def test_occupancy_spills_and_small_grids_are_reported():
    kernel = gogpu.Kernel(SOURCE, "scale")
    few = explained(kernel, 1 << 24, grid=2, block=100)
    assert few.kernels[0]["occupancy"] == kernel.occupancy(100).fraction
    assert "grid has 2 blocks" in str(few)
    assert "28 lanes" in str(few)
    hungry = explained(kernel, 1 << 26, grid=4096, block=64, shared_mem=40_000)
    assert hungry.kernels[0]["limiter"] == "shared memory"
    assert "40000 bytes of shared memory" in str(hungry)
    crowded = gogpu.Kernel(SOURCE, "crowded", options=["--maxrregcount=32"])
    spilling = explained(crowded, 1099, grid=1024, block=256)
    assert spilling.kernels[0]["spills"] == crowded.resources.spill_stores > 0
    assert any("spills" in suggestion for suggestion in spilling.suggestions)
