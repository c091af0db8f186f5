"""What several test files share. It must not import torch, since fresh processes use it too."""

import contextlib
import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import gogpu

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def run(code, *, timeout=120, **env):
    """Runs code in a fresh interpreter, which must exit cleanly. A variable set to None is removed."""
    script = f"import sys; sys.path.append({os.path.dirname(__file__)!r})\n{textwrap.dedent(code)}"
    variables = {name: str(value) for name, value in {**os.environ, **env}.items() if value is not None}
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


INTERRUPT = """
        import os, signal, threading, time, gogpu, numpy as np
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(job):
            sent = []
            threading.Timer(0.2, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))).start()
            try:
                job()
            except KeyboardInterrupt:
                assert time.monotonic() - sent[0] < 1, time.monotonic() - sent[0]
            else:
                raise AssertionError("the job ended before the signal")
"""


def only(device):
    """The variables that make a device the default of a fresh process."""
    return {"GOGPU_DEVICE": device, **(NO_GPU if device == "cpu" else {})}


def needs(tool):
    import pytest

    try:
        tool.find()
    except gogpu.Error as error:
        pytest.skip(str(error))


def sanitizer_test(launch, **env):
    """A test that a function's kernels are clean under memcheck and racecheck."""
    import pytest

    from gogpu._lab.sanitize import SANITIZER

    @pytest.mark.gpu
    @pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
    def test(tool, monkeypatch):
        needs(SANITIZER)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        findings = gogpu.sanitize(launch, tool=tool)
        assert findings.ok, str(findings)

    return test


def label(device):
    return "cpu" if device == "cpu" else "cuda:0"


def to_numpy(x):
    if isinstance(x, np.ndarray):
        return x
    return x.numpy() if isinstance(x, gogpu.Array) else x.detach().cpu().numpy()


def assert_same(actual, expected, note=""):
    """Requires the same shape, type and values."""
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    if actual.dtype.kind == "V" and not actual.dtype.names:  # NumPy's testing does not know bfloat16's NaN
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected, err_msg=note)


def assert_all(actual, value):
    actual = to_numpy(actual)
    assert actual.size
    np.testing.assert_array_equal(actual, value)


def assert_refused(result, words):
    """Requires that a command failed with one line."""
    status, out, err = result
    assert (status != 0, out, err.count("\n")) == (True, "", 1), err
    assert words in err


class DLPackOnly:
    """Hides all of an array but DLPack, and notes the streams that consumers name."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.streams.append(options.get("stream"))
        return self.array.__dlpack__(**options)


class InterfaceOnly:
    """Hides all of an array but version 3 of the CUDA array interface."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, "version": 3, **changes}


STALLS = r"""
__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

extern "C" __global__ void late_copy(const float* from, float* to, float value, int n) {
  const unsigned long long start = nanoseconds();
  while (nanoseconds() - start < 50000000ull) {}
  for (int i = threadIdx.x; i < n; i += blockDim.x) to[i] = from ? from[i] : value;
}

extern "C" __global__ void gate(unsigned long long address) {
  volatile int* flags = (volatile int*)address;
  const unsigned long long start = nanoseconds();
  while (!flags[0])
    if (nanoseconds() - start > 10000000000ull) {
      flags[1] = 1;
      return;
    }
}
"""


@functools.cache
def stalls():
    return gogpu.Kernel(STALLS)


def late_fill(x, value, stream=None):
    """Queues a fill of a float32 array that starts 50 ms late, so that work which does not wait sees old values."""
    stalls()["late_copy"](None, x, value, int(np.prod(x.shape)), grid=1, block=256, stream=stream)


def late_copy(x, out, stream=None):
    stalls()["late_copy"](x, out, 0, int(np.prod(x.shape)), grid=1, block=256, stream=stream)


def rounds():
    """Values for repeating a race. The first round loads kernels and fills pools, which waits for the GPU and
    would hide a missing dependency."""
    for value in (1.0, 2.0):
        gogpu.synchronize()
        yield value
    gogpu.synchronize()


@contextlib.contextmanager
def blocked(stream=None):
    """Stops a stream until the block ends, and fails if the host waits for it meanwhile. Warm the calls up first."""
    flags = gogpu.pinned_empty(2, "int32")
    flags[:] = 0
    stalls()["gate"](flags.ctypes.data, grid=1, block=1, stream=stream)
    try:
        yield
    finally:
        flags[0] = 1
        gogpu.synchronize()
    assert not flags[1], "the host waited for the GPU"


def public_data(name):
    import pytest

    folder = Path(os.environ.get("GOGPU_TEST_DATA", ""), name)
    if "GOGPU_TEST_DATA" not in os.environ or not folder.is_dir():
        pytest.skip(f"needs {name}/ under GOGPU_TEST_DATA")
    return folder
