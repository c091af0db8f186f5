"""Life in a process: imports, forks, signals, threads, leaks, logs and the kernel cache."""

import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import INTERRUPT, NO_GPU, label, only, run

import gogpu


def test_import_starts_neither_go_nor_torch():
    run("""
        import gogpu
        assert not {"gogpu._core", "torch", "matplotlib"} & set(sys.modules)
        assert "libcuda.so" not in open("/proc/self/maps").read()
    """)


def test_without_a_gpu_ops_run_on_the_cpu_and_cuda_is_refused_with_the_cause():
    done = run(
        """
        import gogpu, numpy as np
        x, w = np.ones((4, 4), "float32"), np.ones((3, 3))
        assert gogpu.devices() == []
        assert gogpu.zeros(3).device == gogpu.Stream().device == "cpu"
        assert gogpu.conv2d(x, w)[1, 1] == 9
        assert gogpu.pinned_empty(5).shape == (5,)
        k = gogpu.Kernel("__global__ void k(float* x) {}")
        for call in (
            lambda: gogpu.conv2d(x, w, device="cuda"),
            lambda: gogpu.asarray(x, "cuda:0"),
            lambda: gogpu.empty(1, device=0),
            lambda: gogpu.Stream("cuda"),
            lambda: k(x, threads=1),
        ):
            try:
                call()
            except gogpu.NoDeviceError as error:
                print(error)
        """,
        GOGPU_DEVICE=None,
        **NO_GPU,
    )
    causes = done.stdout.splitlines()
    assert len(causes) == 5
    assert all("libcuda.so" in cause or 'CUDA_VISIBLE_DEVICES=""' in cause for cause in causes), causes
    assert done.stderr == ""


def test_gogpu_device_sets_the_default(device):
    assert run("import gogpu; print(gogpu.zeros(1).device)", GOGPU_DEVICE=device).stdout.strip() == label(device)


def test_a_bad_gogpu_device_is_named():
    code = """
        import gogpu
        try:
            gogpu.zeros(1)
        except ValueError as error:
            print(error)
    """
    assert "GOGPU_DEVICE" in run(code, GOGPU_DEVICE="tpu").stdout


def test_a_forking_dataloader_after_use(device):
    run(
        """
        import gc, gogpu, numpy as np, torch
        from torch.utils.data import DataLoader

        gc.disable()
        x = gogpu.conv2d(gogpu.zeros((8, 8)), np.ones((3, 3)))
        garbage = [gogpu.zeros(8), gogpu.Stream().record(), gogpu.pinned_empty(8), torch.from_dlpack(gogpu.zeros(8))]
        garbage.append(garbage)
        del garbage

        class Rows(torch.utils.data.Dataset):
            def __init__(self, calls):
                self.calls = calls

            def __len__(self):
                return 2

            def __getitem__(self, i):
                gc.collect()
                try:
                    return gogpu.zeros(1).device if self.calls else i
                except gogpu.ForkError as error:
                    return str(error)

        def load(calls):
            return list(DataLoader(Rows(calls), None, num_workers=2, multiprocessing_context="fork", timeout=60))

        assert load(False) == [0, 1]
        assert ["spawn" in message for message in load(True)] == [True, True]
        assert not x.numpy().any()
        """,
        **only(device),
    )


@pytest.mark.parametrize(("method", "before"), [("fork", "pass"), ("spawn", "gogpu.zeros(1)")])
def test_workers_can_use_it(device, method, before):
    run(
        f"""
        import multiprocessing, gogpu, numpy as np
        {before}
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            y = pool.apply_async(gogpu.conv2d, (np.ones((8, 8), "float32"), np.ones((3, 3)))).get(60)
        assert y[1, 1] == 9
        """,
        **only(device),
    )


@pytest.mark.gpu
def test_a_fork_after_another_library_started_cuda():
    done = run("""
        import ctypes, multiprocessing, gogpu
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                pool.apply_async(gogpu.zeros, (4,)).get(60)
            except gogpu.ForkError as error:
                print(error)
    """)
    assert "spawn" in done.stdout


def test_ctrl_c_stops_a_long_job_on_the_cpu():
    code = """
        x, w = np.zeros((16, 8192, 8192), "uint8"), np.random.default_rng(0).random((31, 31))
        gogpu.zeros(1)
        interrupt(lambda: gogpu.conv2d(x, w))
        assert gogpu.conv2d(np.ones((4, 4), "float32"), np.ones((3, 3)))[1, 1] == 9
    """
    run(INTERRUPT + code, **only("cpu"))


@pytest.mark.gpu
def test_ctrl_c_stops_a_wait_for_the_gpu():
    code = """
        from support import blocked
        s, x = gogpu.Stream(), gogpu.asarray(np.arange(4))
        gogpu.copy(x[2:], out=x[:2], stream=s)
        for wait in (s.synchronize, x.numpy, gogpu.synchronize):
            wait()
            with blocked(s):
                gogpu.copy(x[:2], out=x[2:], stream=s)
                interrupt(wait)
            assert x.numpy().tolist() == [2, 3, 2, 3]
    """
    run(INTERRUPT + code)


@pytest.mark.parametrize("imports", ["import gogpu; gogpu.zeros(1); import torch", "import torch, gogpu"])
def test_threads_beside_backward(device, imports):
    run(
        f"""
        {imports}
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np

        torch.set_num_threads(1)
        add = gogpu.Kernel("__global__ void add(float* x, float a) {{ x[threadIdx.x] += a; }}")

        def work(thread):
            stream = gogpu.Stream() if thread else None
            for i in range(40):
                value = 100 * thread + i
                x = gogpu.asarray(np.full((8, 8), value, "float32"), stream=stream)
                if x.device != "cpu":
                    add(x, 1, grid=1, block=64, stream=stream)
                    value += 1
                y = gogpu.conv2d(x, np.ones((3, 3)), border="replicate", stream=stream)
                del x
                assert (y.numpy() == 9 * value).all()

        p = torch.arange(64.0, device={device!r}, requires_grad=True)

        def step():
            p.grad = None
            (p * p).sum().backward()
            assert torch.equal(p.grad, 2 * p.detach())

        step()
        with ThreadPoolExecutor(3) as pool:
            jobs = [pool.submit(work, thread) for thread in range(3)]
            while not all(job.done() for job in jobs):
                step()
        for job in jobs:
            job.result()
        gogpu.synchronize()
        assert gogpu.memory_stats().buffers == 0
        """,
        **only(device),
    )


def test_memory_and_handles_level_off(device):
    run(
        """
        import gc, os, gogpu
        text = "x" * 1000
        k = gogpu.Kernel("__global__ void k(float* x) { *x = 1; }")

        def churn(count):
            errors = 0
            for i in range(count):
                x = gogpu.empty(1 + i % 1000)
                assert k.ptx
                if i % 10 == 0:
                    x.__dlpack__()
                    gogpu.Stream().record()
                try:
                    gogpu.variants(text)
                except ValueError:
                    errors += 1
            assert errors == count
            del x
            gc.collect()
            return gogpu.memory_stats(), int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        (before, resident_before), (after, resident_after) = churn(10_000), churn(100_000)
        for counter in ("handles", "buffers", "in_use", "held", "cached", "system_allocations"):
            assert getattr(after, counter) == getattr(before, counter), (before, after)
        assert after.allocations - before.allocations == after.frees - before.frees == 100_000
        assert resident_after - resident_before < 8 << 20, resident_after - resident_before
        """,
        **only(device),
    )


@pytest.mark.gpu
def test_an_illegal_address_names_the_kernel_and_exit_stays_quiet():
    done = run("""
        import gogpu
        kept = gogpu.zeros(4), gogpu.pinned_empty(4), gogpu.Stream().record(), gogpu.zeros(4).__dlpack__()
        k = gogpu.Kernel("__global__ void stray_write(float* x) { *x = 1; }")
        for call in (lambda: (k(None, threads=1), gogpu.synchronize()), kept[0].numpy):
            try:
                call()
            except gogpu.CudaError as error:
                print(error)
    """)
    messages = done.stdout.splitlines()
    assert len(messages) == 2
    assert all("stray_write" in message and "must restart" in message for message in messages), messages
    assert done.stderr == ""


def compilations(cache, device):
    """Builds a kernel in a fresh process, runs it if there is a GPU, and counts NVRTC's runs."""
    code = """
        import gogpu, numpy as np
        k = gogpu.Kernel("__global__ void seven(int* x) { *x = 7; }", "seven")
        assert k.signature == ("int*",) and k.resources.registers > 0
        if gogpu.devices():
            x = np.zeros(1, "int32")
            k(x, grid=1, block=1)
            assert x[0] == 7
    """
    return run(code, GOGPU_CACHE_DIR=cache, GOGPU_LOG="info", **only(device)).stderr.count("\tcompiled\t")


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def test_the_cache_serves_later_processes(tmp_path, device):
    assert compilations(tmp_path, device) > 0
    assert compilations(tmp_path, device) == 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:999] + b"\xa5" * 8 + data[1007:]],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_cache_is_repaired(tmp_path, damage):
    first = compilations(tmp_path, "cpu")
    for path in entries(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert compilations(tmp_path, "cpu") == first > 0
    assert compilations(tmp_path, "cpu") == 0


def test_a_read_only_cache(tmp_path):
    tmp_path.chmod(0o500)
    try:
        assert compilations(tmp_path, "cpu") > 0
    finally:
        tmp_path.chmod(0o700)


def test_a_cache_that_cannot_be_made(tmp_path, device):
    # Permissions do not stop root, but a file in place of a folder does.
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file" / "cache", device) > 0


def test_two_processes_fill_one_cache(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(compilations, [tmp_path] * 2, ["cpu"] * 2)) > 0
    assert {path.suffix for path in entries(tmp_path)} == {".kernel"}
    assert compilations(tmp_path, "cpu") == 0


@pytest.mark.parametrize(
    ("setting", "levels"), [(None, []), ("0", []), ("error", []), ("1", ["INFO"]), ("debug", ["DEBUG", "INFO"])]
)
def test_logs_are_quiet_unless_asked_for(setting, levels):
    code = """
        import gogpu
        for _ in range(2):
            gogpu.Kernel("__global__ void k() {}", "k")
    """
    done = run(code, GOGPU_LOG=setting, **NO_GPU)
    assert done.stdout == ""
    assert sorted({line.split("\t")[1] for line in done.stderr.splitlines()}) == levels


# Stands in for a profiler. The numbers are NVTX's: its table of callbacks, its core module, RangePushA and RangePop.
NVTX_TOOL = r"""
#include <stdio.h>
struct callbacks { size_t size; int (*functions)(int module, void ****table, unsigned *count); };
static int push(const char *name) { return printf("push %s\n", name); }
static int pop(void) { return printf("pop\n"); }
int InitializeInjectionNvtx2(const struct callbacks *(*exported)(unsigned)) {
  void ***table;
  unsigned count;
  exported(1)->functions(1, &table, &count);
  *table[9] = (void *)push;
  *table[11] = (void *)pop;
  return 1;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_nvtx_ranges_reach_a_profiler(tmp_path):
    tool = tmp_path / "tool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tool], input=NVTX_TOOL, text=True, check=True)
    code = """
        import contextlib, gogpu

        @gogpu.nvtx_range("inner")
        def fail():
            raise KeyError

        with gogpu.nvtx_range("outer"):
            for _ in range(2):
                with contextlib.suppress(KeyError):
                    fail()
    """
    done = run(code, NVTX_INJECTION64_PATH=tool, **NO_GPU)
    assert done.stdout.splitlines() == ["push outer", "push inner", "pop", "push inner", "pop", "pop"]


@pytest.mark.parametrize("name", ["NoDeviceError", "CompileError", "CudaError", "OutOfMemoryError", "ForkError"])
def test_errors_share_a_base_and_pickle(name):
    error = pickle.loads(pickle.dumps(getattr(gogpu, name)("the cause")))
    assert isinstance(error, gogpu.Error)
    assert (type(error).__module__, type(error).__name__, str(error)) == ("gogpu", name, "the cause")
