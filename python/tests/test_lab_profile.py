"""profile(): with ranges alone, against a stand-in for CUPTI, and on a GPU."""

import gzip
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import matplotlib
import pytest
from support import NO_GPU, late_fill, run

import gogpu

matplotlib.use("Agg")

HERE = Path(__file__).parent
WHEELS = [Path(folder, "nvidia") for folder in sys.path if Path(folder, "nvidia").is_dir()]
HEADERS = [header for wheel in WHEELS for header in sorted(wheel.glob("*/include/cupti_activity.h"))]
AWKWARD = '_<b>$\\frac{$ "é"'

PRELUDE = """
import ctypes, json, os, pickle, time, gogpu, pytest
fake = ctypes.CDLL(os.environ["GOGPU_CUPTI"])  # from now on, its soname makes it the driver too
fake.fake_kernel.argtypes = [ctypes.c_char_p, *[ctypes.c_uint64] * 4]
fake.fake_transfer.argtypes = [ctypes.c_char_p, *[ctypes.c_uint64] * 5]
knob = lambda name: ctypes.c_uint64.in_dll(fake, "fake_" + name)
def launch(count=1):
    for _ in range(count):
        fake.fake_kernel(b"tick", time.monotonic_ns(), time.monotonic_ns(), 0, 7)
"""


def calls(rows):
    return {row.name: row.calls for row in rows}


def spans(p, path):
    p.save_trace(path)
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


@pytest.fixture(scope="module", params=HEADERS or [None], ids=lambda header: header and header.parents[1].name)
def with_fake(request, tmp_path_factory):
    """Runs code in a process whose CUPTI is the stand-in, and returns its `p`."""
    if not request.param or not shutil.which("cc"):
        pytest.skip("needs CUPTI's headers and a C compiler")
    folder, text = tmp_path_factory.mktemp("cupti"), request.param.read_text()
    options = [f"-I{request.param.parent}"]
    options += [f"-I{wheel / name / 'include'}" for wheel in WHEELS for name in ("cuda_runtime", "cuda_nvcc")]
    for macro, record in {"KERNEL": "Kernel", "COPY": "Memcpy", "PEER": "MemcpyPtoP", "MEMSET": "Memset"}.items():
        newest = max(map(int, re.findall(rf"}} *CUpti_Activity{record}(\d+);", text)))
        options.append(f"-D{macro}=CUpti_Activity{record}{newest}")
    names = set(re.findall(rb"cu[A-Z]\w+(?=\0)", Path(gogpu.__file__).with_name("_core.abi3.so").read_bytes()))
    (folder / "rest.c").write_bytes(b"".join(b"__attribute__((weak)) int %s() { return 0; }\n" % n for n in names))
    options += ["-I/usr/local/cuda/include", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["cc", *options, HERE / "fake_cupti.c", folder / "rest.c", "-o", folder / "fake.so"], check=True)

    def run_code(code):
        end = f"with open({str(folder / 'p')!r}, 'wb') as file: pickle.dump(p, file)"
        run(f"{PRELUDE}{textwrap.dedent(code)}\n{end}", GOGPU_CUPTI=folder / "fake.so")
        return pickle.loads((folder / "p").read_bytes())

    return run_code


SCENE = f"""
    knob("rate").value = 3  # as when torch has left it counting cycles
    with gogpu.profile() as p:
        with gogpu.nvtx_range("step"):
            now = time.monotonic_ns()
            ms = lambda *times: [now + t * 10**6 for t in times]
            fake.fake_transfer(b"up", *ms(1, 5), 0, 8, 8 * 10**9)
            fake.fake_kernel(b"_Z4axpyPKfPffi", *ms(3, 7), 0, 7)
            fake.fake_kernel({AWKWARD.encode()!r}, *ms(4, 6), 0, 9)
            fake.fake_kernel(b"_Z4axpyPKfPffi", *ms(20, 26), 0, 7)
            fake.fake_transfer(b"down", *ms(27, 30), 0, 7, 2000)
            fake.fake_transfer(b"peer", *ms(2, 4), 1, 7, 300)
            fake.fake_transfer(b"memset", *ms(4, 5), 1, 7, 40)
            time.sleep(0.2)
    assert (knob("enabled").value, knob("waits").value) == (0, 2)  # at each end, for the one GPU in use
"""


@pytest.fixture(scope="module")
def scene(with_fake):
    return with_fake(SCENE)


def about(expected):
    return pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_records_become_tables(scene):
    axpy, other = scene.kernels
    assert (axpy.name, axpy.full_name, other.name) == ("axpy", "axpy(float const*, float*, float, int)", AWKWARD)
    assert (axpy.calls, axpy.total_ms, axpy.mean_ms, axpy.min_ms, axpy.max_ms) == about((2, 10, 5, 4, 6))
    assert [(row.name, row.bytes, row.total_ms) for row in scene.transfers] == [
        ("host to device (pinned)", 8 * 10**9, about(4)),
        ("device to host (pageable)", 2000, about(3)),
        ("peer to peer", 300, about(2)),
        ("memset", 40, about(1)),
    ]
    assert scene.transfers[0].bandwidth == about(2e12)
    assert [(gpu.span_ms, gpu.busy_ms, gpu.idle_ms, gpu.overlap_ms) for gpu in scene.gpus] == [
        about((29, 15, 14, 2)),
        about((3, 3, 0, 0)),
    ]
    assert [gpu.device for gpu in scene.gpus] == ["Fake (cuda:0)", "Fake (cuda:1)"]
    gap = scene.gaps[0]
    assert (gap.device, gap.duration_ms, gap.after, gap.during) == ("cuda:0", about(13), "axpy", "step")
    assert (bool(scene), scene.dropped, scene.notes) == (True, 0, [])


def test_reports_show_names_as_text(scene):
    assert all(AWKWARD in text for text in (str(scene), str(scene.kernels), str(scene.kernels[1])))
    assert all("<b>" not in page and "&lt;b&gt;" in page for page in (scene._repr_html_(), scene.kernels._repr_html_()))
    assert json.loads(json.dumps(scene.to_dict(), allow_nan=False))["kernels"][1]["full_name"] == AWKWARD


def test_long_names_do_not_widen_the_plot(with_fake):
    ax = with_fake("""
        with gogpu.profile() as p:
            for name in (b"long_" * 18, b"wide_" * 18):
                fake.fake_kernel(name, time.monotonic_ns(), time.monotonic_ns() + 1000, 0, 7)
    """).plot()
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().x1 < ax.figure.bbox.x1


def test_the_plot_has_a_lane_for_each_stream(scene):
    ax = scene.plot()
    ax.figure.canvas.draw()
    host, *streams = (label.get_text() for label in ax.get_yticklabels())
    assert streams == ["cuda:0 stream 7", "cuda:0 stream 8", "cuda:0 stream 9", "cuda:1 stream 7"]
    assert host.startswith("host thread")
    assert AWKWARD in [text.get_text() for text in ax.get_legend().get_texts()]
    assert sum(len(bars.get_paths()) for bars in ax.collections) == 8

    middle = scene.gaps[0].start_ms + 6
    zoomed = scene.plot(start_ms=middle - 1, end_ms=middle + 1)
    assert (len(zoomed.collections), [text.get_text() for text in zoomed.texts]) == (1, ["step"])
    with pytest.raises(ValueError, match="start_ms to be before end_ms"):
        scene.plot(start_ms=2, end_ms=1)


def test_the_trace_keeps_its_format(scene, tmp_path):
    def without_times(trace):
        for event in trace["traceEvents"]:
            event.update({key: type(event[key]) for key in ("ts", "dur") if key in event})
        return re.sub(r"thread \d+", "thread", str(trace))

    events = spans(scene, tmp_path / "trace.json")
    assert [event["dur"] for event in events[:5]] == about([4000, 4000, 2000, 6000, 3000])
    assert [event["ts"] - events[0]["ts"] for event in events[:5]] == about([0, 2000, 3000, 19000, 26000])
    scene.save_trace(str(tmp_path / "trace.json.gz"))
    packed = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))
    assert without_times(packed) == without_times(json.loads((HERE / "fixtures" / "trace_1.json").read_text()))


def test_dropped_records_are_counted(with_fake):
    p = with_fake("""
        with gogpu.profile(max_events=20_000) as p:
            fake.fake_kernel(b"untimed", 0, 0, 0, 7)
            launch(20_004)
            knob("dropped").value = 2
    """)
    assert (p.ok, p.dropped, calls(p.kernels)) == (False, 8, {"tick": 19_999})
    assert re.search(r"incomplete.*5 events .* max_events=20,000.*could not time 3 ", str(p), re.DOTALL)
    assert sum(len(bars.get_paths()) for bars in p.plot().collections) <= 4001


def test_cupti_is_shared_by_turns(with_fake):
    p = with_fake("""
        knob("refuses").value = 1
        with pytest.raises(gogpu.Error, match="FAKE_ERROR. It is taken by another profiler"), gogpu.profile():
            pass
        assert knob("enabled").value == 0
        knob("refuses").value = 0

        with pytest.raises(KeyError), gogpu.profile() as p:
            launch()
            raise KeyError
        assert (p.ok, p.kernels[0].calls, knob("enabled").value) == (True, 1, 0)

        with gogpu.profile() as p:
            pass
        assert (p.ok, p.notes, knob("enabled").value) == (True, ["No work ran on a GPU."], 0)

        for before in (0, 1):
            with pytest.raises(gogpu.Error, match="CUPTI was taken during the profile"), gogpu.profile() as p:
                launch(before)
                fake.fake_rival()
            assert not p.ok

        with pytest.raises(gogpu.CudaError), gogpu.profile() as p:
            launch()
            knob("wait_result").value = 700
        assert (p.ok, p.kernels[0].calls, knob("enabled").value) == (False, 1, 0)
        knob("wait_result").value = 0

        fake.fake_rival()
        with gogpu.profile() as p:
            launch(3)
    """)
    assert (p.ok, calls(p.kernels), p.transfers) == (True, {"tick": 3}, [])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("GOGPU_CUPTI", "/no/libcupti.so", "`pip install nvidia-cuda-cupti`.*/no/libcupti.so.*No such file"),
        ("GOGPU_CUPTI", "libm.so.6", "libm.so.6: it lacks cupti"),
        ("NSYS_PROFILING_SESSION_ID", "1", "CUPTI is taken: this process runs under Nsight Systems"),
    ],
)
def test_a_missing_or_taken_cupti_is_explained(with_fake, name, value, message):
    errors = with_fake(f"""
        os.environ[{name!r}], p = {value!r}, []
        for _ in range(2):
            with pytest.raises(gogpu.Error) as caught, gogpu.profile():
                pass
            p.append(str(caught.value))
    """)
    assert [bool(re.search(message, error)) for error in errors] == [True, True], errors


def test_without_a_gpu_ranges_are_recorded_and_torch_is_not_imported():
    code = """
        import contextlib, gogpu
        with contextlib.suppress(gogpu.Error):
            gogpu._native.core.find_cupti()  # as `gogpu info` does; some releases crash without a driver
        with gogpu.profile() as p, gogpu.nvtx_range("step"):
            pass
        assert p.ok and p.kernels == p.transfers == p.gpus == [] and [row.name for row in p.ranges] == ["step"]
        assert not {"torch", "matplotlib"} & set(sys.modules)
        assert "libcupti" not in open("/proc/self/maps").read()
        print(p)
    """
    assert "there is no GPU" in run(code, GOGPU_CUPTI=None, **NO_GPU).stdout


def test_ranges_nest_within_their_threads(tmp_path):
    @gogpu.nvtx_range("inner")
    def inner():
        pass

    earlier, unfinished = gogpu.nvtx_range("earlier"), gogpu.nvtx_range("unfinished")
    earlier.__enter__()
    with gogpu.profile() as p:
        earlier.__exit__(None, None, None)
        with gogpu.nvtx_range(AWKWARD):
            inner()
            (thread := threading.Thread(target=inner)).start()
            thread.join()
        unfinished.__enter__()
    unfinished.__exit__(None, None, None)
    assert calls(p.ranges) == {AWKWARD: 1, "inner": 2, "unfinished": 1}
    outer, first, second, last = spans(p, tmp_path / "trace.json")
    assert outer["tid"] == first["tid"] == last["tid"] != second["tid"]
    assert outer["ts"] <= first["ts"] <= second["ts"] <= outer["ts"] + outer["dur"] <= last["ts"]
    assert (last["ts"] + last["dur"]) / 1e3 == pytest.approx(p.wall_ms)
    p.plot().figure.canvas.draw()


def test_ranges_are_bounded():
    with gogpu.profile(max_events=2) as p, gogpu.nvtx_range("outer"):
        for _ in range(4):
            with gogpu.nvtx_range("inner"):
                pass
    assert (p.ok, p.dropped, calls(p.ranges)) == (False, 3, {"outer": 1, "inner": 1})


def test_nesting_is_refused_and_spoils_nothing():
    with gogpu.profile() as p:
        with pytest.raises(gogpu.Error, match="cannot be nested"), gogpu.profile():
            pass
        with gogpu.nvtx_range("after"):
            pass
    assert (p.ok, calls(p.ranges)) == (True, {"after": 1})


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_stops_the_profile(error):
    with pytest.raises(error), gogpu.profile() as p, gogpu.nvtx_range("failing"):
        raise error
    with gogpu.profile() as later:
        pass
    assert (calls(p.ranges), later.ranges) == ({"failing": 1}, [])
    assert p.ok == (error is KeyError or not gogpu.devices())


def test_results_wait_for_the_end_of_the_block(tmp_path):
    with gogpu.profile() as p:
        assert "no results" in str(p)
        for use in (lambda: p.kernels, p.to_dict, p.plot, lambda: p.save_trace(tmp_path / "trace.json")):
            with pytest.raises(gogpu.Error, match="after its `with` block"):
                use()
    assert spans(p, tmp_path / "trace.json") == []
    with pytest.raises(ValueError, match="nothing to draw"):
        p.plot()


@pytest.mark.parametrize(
    ("value", "error"), [(0, ValueError), (10**9, ValueError), (1e3, TypeError), (True, TypeError)]
)
def test_bad_limits(value, error):
    with pytest.raises(error, match="max_events"), gogpu.profile(max_events=value):
        pass


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with gogpu.profile() as p:
        pass
    with pytest.raises(ValueError, match="is a folder"):
        p.save_trace(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        p.save_trace(tmp_path / "absent" / "trace.json")
    (tmp_path / "old.json").write_text("old")
    monkeypatch.setattr("gogpu._lab.profile_trace._entries", full_disk)
    with pytest.raises(OSError, match=r"No space.*old\.json"):
        p.save_trace(tmp_path / "old.json")
    assert (os.listdir(tmp_path), (tmp_path / "old.json").read_text()) == (["old.json"], "old")


def test_torchs_profiler_sees_ranges_and_excludes_ours():
    torch = pytest.importorskip("torch")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as theirs:
        with gogpu.nvtx_range("our range"):
            torch.ones(3)
        with pytest.raises(gogpu.Error, match="torch's profiler is running"), gogpu.profile():
            pass
    assert next(event for event in theirs.events() if event.name == "aten::ones").cpu_parent.name == "our range"
    with gogpu.profile() as p:
        pass
    assert p.ok


@pytest.mark.gpu
def test_kernels_and_transfers_of_every_library(tmp_path):
    torch = pytest.importorskip("torch")
    scale = gogpu.Kernel("template <class T> __global__ void scale(T* x) { x[threadIdx.x] *= 2; }", "scale<float>")
    x, pinned = torch.ones(1 << 18, device="cuda"), gogpu.pinned_empty(1 << 18, "float32")
    late_fill(x, 1.0)  # still running as the profile starts, and not part of it
    with gogpu.profile() as p:
        for _ in range(3):
            scale(x, grid=1, block=96)
        x.add_(x)
        x.cpu()
        x.copy_(torch.from_numpy(pinned), non_blocking=True)
        late_fill(x, 1.0)  # still running as the block ends
    assert p.ok, p
    assert (len(p.kernels), calls(p.kernels)["scale<float>"], calls(p.kernels)["late_copy"]) == (3, 3, 1), p
    assert any("add" in row.name and "at::native" in row.full_name for row in p.kernels), p
    sizes = {row.name: row.bytes for row in p.transfers}
    assert sizes == {"device to host (pageable)": 1 << 20, "host to device (pinned)": 1 << 20}
    launch = next(event["args"] for event in spans(p, tmp_path / "trace.json") if event["name"] == "scale<float>")
    assert (launch["grid"], launch["block"]) == ([1, 1, 1], [96, 1, 1])
    assert gogpu.devices()[0].name in p.gpus[0].device


@pytest.mark.gpu
def test_cupti_is_found_without_torch():
    code = """
        import gogpu
        with gogpu.profile() as quiet:  # before there is a context
            pass
        k = gogpu.Kernel("__global__ void nothing() {}")
        with gogpu.profile() as p:
            k(grid=1, block=1)
        assert quiet.ok and p.ok and [row.name for row in p.kernels] == ["nothing"], (quiet, p)
        assert "torch" not in sys.modules
    """
    assert run(code).stderr == ""


@pytest.mark.gpu
@pytest.mark.parametrize("order", ["ours theirs ours theirs ours", "theirs ours ours theirs"])
def test_torchs_profiler_and_ours_take_turns(order):
    pytest.importorskip("torch")
    code = f"""
        import gogpu, torch
        from support import late_fill
        x = torch.zeros(256, device="cuda")

        def work():
            with gogpu.nvtx_range("our range"):
                for _ in range(20):
                    x.add_(1)
                late_fill(x, 1.0)
                torch.cuda.synchronize()

        def ours():
            with gogpu.profile() as p:
                work()
            assert sum(row.calls for row in p.kernels) + p.dropped == 21 and p.kernels[0].name == "late_copy", p
            return p.kernels[0].total_ms, p.ranges[0].total_ms

        def theirs():
            with torch.profiler.profile() as p:
                work()
            took = lambda name: max(e.time_range.elapsed_us() for e in p.events() if e.name == name) / 1e3
            return took("late_copy"), took("our range")

        work()
        for turn in {order.split()}:
            kernel, around = globals()[turn]()
            # The kernel counts 50 ms on the GPU's own clock, so a wrong time base breaks a bound on any load.
            assert 49 < kernel < around + 1, (turn, kernel, around)
    """
    run(code)
