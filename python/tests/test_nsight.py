"""counters and sanitize: against stand-ins that run the child and replay a log, and on a GPU against the real tools."""

import json
import os
import sys
import time
import types

import numpy as np
import pytest
from support import NO_GPU, needs, run

import gogpu
from gogpu._lab import counters as counting
from gogpu._lab import sanitize as sanitizing
from gogpu._lab import tools
from gogpu._native import core

STAND_IN = """#!{python}
import json, os, subprocess, sys
if "--help" in sys.argv:
    sys.exit(print("--strip-paths"))
split = sys.argv.index("--log-file")
json.dump(sys.argv[1:split], open(sys.argv[0] + ".options", "w"))
status = subprocess.call(sys.argv[split + 2 :], start_new_session=True)
sources = os.listdir(os.environ["_GOGPU_SOURCES"]) if "_GOGPU_SOURCES" in os.environ else []
with open(sys.argv[split + 1], "w") as log:
    log.write({log!r}.replace("SOURCE", "/somewhere/" + "".join(sources)))
sys.exit(status)
"""


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Installs a stand-in for both tools, and returns a function that gives the options of its last run."""

    def install(log):
        program = tmp_path / "the tool"
        program.write_text(STAND_IN.format(python=sys.executable, log=log))
        program.chmod(0o755)
        monkeypatch.setenv("GOGPU_NCU", str(program))
        monkeypatch.setenv("GOGPU_COMPUTE_SANITIZER", str(program))
        return lambda: " ".join(json.loads((tmp_path / "the tool.options").read_text()))

    monkeypatch.setattr(tools, "gpu_for", lambda values: -1)
    monkeypatch.setattr(counting, "devices", lambda: [types.SimpleNamespace(name="a GPU", compute_capability=(9, 0))])
    return install


def ncu_log(*launches):
    metrics = core.counter_metrics(90)
    rows = [["ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", *metrics], [""] * (5 + len(metrics))]
    for number, (name, values) in enumerate(launches):
        figures = [next((value for part, value in values.items() if part in metric), "0") for metric in metrics]
        rows.append([str(number), "41", name, "(32, 8, 1)", "(64, 1, 1)", *figures])
    table = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    return f"==PROF== Connected to process 41 (python)\n==PROF== Disconnected from process 41\n{table}"


def sanitizer_log(text, summary="ERROR SUMMARY: 0 errors"):
    return "".join(f"========= {line}\n" for line in ["COMPUTE-SANITIZER", *text.splitlines(), summary])


def test_counters_reports_one_warm_call(replay, tmp_path):
    slow = {"time_duration": "20,000", "sm__warps_active": "48.5", "maximum_warps": "100", "stalled_barrier": "3"}
    slow |= {"stalled_wait": "1", "t_sectors": "3200", "t_requests": "100", "dram__bytes": "n/a"}
    options = replay(ncu_log(("_<b>$x$", {"time_duration": "1000"}), ("gather", slow), ("gather", {})))
    seen = tmp_path / "seen"

    def add_one(x):
        with seen.open("a") as file:
            file.write(f"{x[0]} ")
        x += 1

    x = np.zeros(2)
    report = gogpu.counters(add_one, (x,), inplace=0, max_kernels=2)
    assert (seen.read_text(), x[0]) == ("0.0 0.0 ", 0)
    assert "--clock-control none" in options()
    assert "--profile-from-start off" in options()
    kernel = report["gather"]
    assert (kernel.time_ms, kernel.occupancy, kernel.load_sectors_per_request) == (0.02, 0.485, 32)
    assert (kernel.block, kernel.bandwidth, kernel.stalls) == ((32, 8, 1), None, {"barrier": 0.75, "wait": 0.25})
    assert "barrier 75%" in str(report)
    assert "raise max_kernels" in str(report)
    assert "<b>" not in report._repr_html_()
    assert len(json.loads(json.dumps(report.to_dict(), allow_nan=False))["kernels"]) == 2
    with pytest.raises(KeyError, match="gather"):
        report["scatter"]

    from matplotlib.figure import Figure

    ax = report.plot(Figure().subplots())
    ax.figure.savefig(tmp_path / "plot.png")
    assert ax.patches[0].get_width() == pytest.approx(48.5)
    assert ax.get_legend().get_texts()[1].get_text().startswith("_<b>$x$")


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("==WARNING== No kernels were profiled.\n", "saw no kernel"),
        ("==ERROR== LaunchFailed\n", "LaunchFailed"),
    ],
)
def test_counters_without_figures_is_an_error(replay, log, words):
    replay(log)
    with pytest.raises(gogpu.Error, match=words):
        gogpu.counters(lambda: None)


def test_a_finding_quotes_the_users_line(replay):
    report = """Invalid __global__ atomic of size 4 bytes
    at atomicAdd+0x10 in /usr/local/cuda/include/atomics.hpp:112
    by thread (8,0,0) in block (0,0,0)
        Device Frame: bump+0x80 in SOURCE:3

"""
    options = replay(sanitizer_log(report * 2, "ERROR SUMMARY: 2 errors"))
    source = "\ufeff// é\r\n__global__ void bump(int* x) {\r\n  atomicAdd(x + N, x[0] < 1);\r\n}"
    k = gogpu.Kernel(source, defines={"N": 8})

    def look():
        assert os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] == "1"
        (name,) = os.listdir(os.environ["_GOGPU_SOURCES"])
        (number,) = [line.split()[1] for line in k.ptx.splitlines() if ".file" in line and name in line]
        assert f".loc\t{number} 3 " in k.ptx

    found = gogpu.sanitize(look)
    assert not found
    (finding,) = found.findings
    (place,) = finding.places
    assert (finding.count, place.kernel, place.file, place.line) == (2, "bump", "kernel.cu", 3)
    assert found.problems == [f"{finding.message}: bump, kernel.cu:3: atomicAdd(x + N, x[0] < 1);"]
    assert "x[0] &lt; 1" in found._repr_html_()
    assert json.loads(json.dumps(found.to_dict()))["findings"][0]["places"][0]["line"] == 3
    assert "--tool memcheck --padding" in options()


def test_clean_needs_a_kernel(replay, monkeypatch):
    replay(sanitizer_log(""))
    idle = gogpu.sanitize(np.sum, (np.ones(3),))
    assert not idle.ok
    assert "kernel" in idle.problems[0]
    monkeypatch.setattr(sanitizing, "_launches_kernels", lambda state: True)
    assert gogpu.sanitize(np.sum, lambda seed: (np.ones(3),), "initcheck").ok


@pytest.mark.parametrize(
    ("log", "fn", "words"),
    [
        (sanitizer_log("", ""), lambda: None, "did not complete its report"),
        (sanitizer_log("", "ERROR SUMMARY: 3 errors"), lambda: None, "counted 3 errors"),
        (sanitizer_log("Internal Sanitizer Error: it lost track"), lambda: None, "lost track"),
        (sanitizer_log(""), lambda: os._exit(5), "exited with status 5"),
    ],
    ids=["cut short", "unlisted", "internal", "died"],
)
def test_a_doubtful_run_is_not_clean(replay, log, fn, words):
    replay(log)
    found = gogpu.sanitize(fn)
    assert not found.ok
    assert words in str(found)


def test_timeout_reaches_a_child_in_another_group(replay, tmp_path):
    from test_isolation import assert_ended

    replay(sanitizer_log(""))
    pid = tmp_path / "pid"

    class Noted:
        def __reduce__(self):
            return exec, (f"import os; open({str(pid)!r}, 'w').write(str(os.getpid()))",)

    found = gogpu.sanitize(lambda _: time.sleep(600), (Noted(),), timeout=0.2)
    assert found.problems == ["the call did not complete: it did not finish within 0.2 s"]
    assert_ended(pid.read_text())


def test_failures_of_the_tool_and_of_python_are_raised(replay):
    replay(sanitizer_log("Error: Target application terminated before first instrumented API call"))
    with pytest.raises(gogpu.Error, match="did not attach"):
        gogpu.sanitize(lambda: None)
    with pytest.raises(ZeroDivisionError):
        gogpu.sanitize(lambda: 1 / 0)
    replay("")
    with pytest.raises(gogpu.Error, match="wrote no report"):
        gogpu.sanitize(lambda: None)


def test_tools_are_found_or_their_remedy_given(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "_ROOTS", [str(tmp_path)])
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "none"))
    monkeypatch.setenv("PATH", str(tmp_path / "none"))
    for name in ("CUDA_HOME", "GOGPU_NCU"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(gogpu.Error, match=r"conda-forge.*nsight-compute.*GOGPU_NCU"):
        counting.NCU.find()
    for version in ("2025.9", "2025.10"):
        program = tmp_path / "nsight-compute" / version / "ncu"
        program.parent.mkdir(parents=True)
        program.touch(0o755)
    assert counting.NCU.find() == str(program)
    monkeypatch.setenv("GOGPU_NCU", str(tmp_path))
    with pytest.raises(gogpu.Error, match="not a program"):
        counting.NCU.find()


def test_bad_arguments_and_no_gpu():
    for call, error, words in [
        (lambda: gogpu.sanitize(print, (), "leakcheck"), ValueError, "memcheck, racecheck"),
        (lambda: gogpu.sanitize(3), TypeError, "callable"),
        (lambda: gogpu.counters(print, np.ones(3)), TypeError, "tuple"),
        (lambda: gogpu.counters(print, cache="hot"), ValueError, "cold"),
        (lambda: gogpu.counters(print, max_kernels=0), ValueError, "max_kernels"),
        (lambda: gogpu.counters(print, timeout=-1), ValueError, "timeout"),
    ]:
        with pytest.raises(error, match=words):
            call()
    code = """
        import gogpu, pytest
        for tool in (gogpu.counters, gogpu.sanitize):
            pytest.raises(gogpu.NoDeviceError, tool, print).match("no GPU")
    """
    run(code, **NO_GPU)


FAULTS = """
__global__ void memcheck(float* x, float* fresh) {
  x[threadIdx.x + 65] = 1;  // memcheck
}
__global__ void racecheck(float* x, float* fresh) {
  __shared__ float tile[64];
  tile[threadIdx.x] = x[threadIdx.x];  // racecheck
  x[threadIdx.x] = tile[63 - threadIdx.x];
}
__global__ void initcheck(float* x, float* fresh) {
  x[threadIdx.x] = fresh[threadIdx.x];  // initcheck
}
__global__ void synccheck(float* x, float* fresh) {
  if (threadIdx.x <= 16) __syncwarp((unsigned)x[0]);  // synccheck
  x[threadIdx.x + 1] = 1;
}
"""


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_each_tool_finds_its_fault(tool):
    needs(sanitizing.SANITIZER)
    k = gogpu.Kernel(FAULTS, tool)

    def call(x):
        gogpu.zeros(64)  # a pool would hand this block out again, already written
        k(x, gogpu.empty(64), grid=1, block=64)

    found = gogpu.sanitize(call, (gogpu.asarray(np.full(200, 0xFFFF, np.float32))[:128],), tool)
    assert not found.ok
    assert any(str(place.source).endswith(tool) for place in found.findings[0].places), found.log


@pytest.mark.gpu
def test_a_right_kernel_is_clean():
    needs(sanitizing.SANITIZER)
    k = gogpu.Kernel(FAULTS, "memcheck")
    found = gogpu.sanitize(lambda x: k(x, None, grid=1, block=64), (np.zeros(129, np.float32),))
    assert found.ok, found.log


@pytest.mark.gpu
def test_counters_see_strides_and_bank_conflicts():
    needs(counting.NCU)
    k = gogpu.Kernel("""
        __global__ void gather(const float* x, float* y, int stride) {
          __shared__ float tile[1024];
          const int i = blockIdx.x * 32 + threadIdx.x;
          tile[threadIdx.x * stride] = x[i * stride];
          __syncthreads();
          y[i] = tile[(31 - threadIdx.x) * stride];
        }""")

    def both(x, y):
        for stride in (1, 32):
            k(x, y, stride, grid=1024, block=32)

    try:
        dense, strided = gogpu.counters(both, (gogpu.zeros(1 << 20), gogpu.zeros(1 << 15)), inplace=1).kernels
    except gogpu.Error as error:
        if "ERR_NVGPUCTRPERM" in str(error):
            pytest.skip("needs permission to read the GPU's counters")
        raise
    assert (dense.name, dense.grid, dense.tensor_core_use) == ("gather", (1024, 1, 1), 0)
    assert (dense.load_sectors_per_request, strided.load_sectors_per_request) == pytest.approx((4, 32), rel=0.1)
    assert strided.bank_conflicts > 10 * dense.bank_conflicts
    assert dense.occupancy > 0
    assert sum(dense.stalls.values()) == pytest.approx(1)
