"""A user's workloads: a Python file whose bench_* functions return what gogpu.compare gives."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from gogpu._cli.output import CommandError, one_line
from gogpu._devices import devices
from gogpu._errors import NoDeviceError
from gogpu._lab.comparison import Comparison, Comparisons
from gogpu._workloads.runner import Row
from gogpu._workloads.workload import Times, Workload

_PREFIX, _MODULE = "bench_", "__gogpu_suite__"
_LARGEST = 16 << 20
# How torch, Triton and CuPy say that they have no GPU. They have no exception for it.
_NO_GPU = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|0 active drivers|cudaError(NoDevice|InsufficientDriver)"
)


def _lacks_gpu(error: BaseException) -> bool:
    return isinstance(error, NoDeviceError) or (_NO_GPU.search(str(error)) is not None and not devices())


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What a suite, its kernels and its compilers print must not spoil the JSON."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


class Suite:
    def __init__(self, path: str) -> None:
        self._name, self._path = path, Path(path).absolute()
        if not self._path.is_file():
            raise CommandError(f"{path} {'is not a file' if self._path.exists() else 'does not exist'}")
        if self._path.stat().st_size > _LARGEST:
            raise CommandError(f"{path} is past the limit of {_LARGEST >> 20} MiB for a suite")
        names = self._load()
        self._functions = {
            name.removeprefix(_PREFIX) or name: value
            for name, value in names.items()
            if name.startswith(_PREFIX) and callable(value)
        }
        if not self._functions:
            raise CommandError(f"{path} has no workloads: define {_PREFIX}* functions that return gogpu.compare(...)")

    def _load(self) -> dict[str, Any]:
        import cloudpickle

        module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
        module.__file__ = str(self._path)
        cloudpickle.register_pickle_by_value(module)  # the lab's child processes could not import it
        sys.path.insert(0, str(self._path.parent))
        try:
            with _printing_to_stderr():
                exec(compile(self._path.read_bytes(), self._path, "exec", dont_inherit=True), vars(module))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # sys.exit(0) is not a pass
            kind = NoDeviceError if _lacks_gpu(error) else CommandError
            raise kind(f"{self._name} did not load: {self._words(error)}") from error
        return vars(module)

    def _words(self, error: BaseException) -> str:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(self._path)]
        what = f"{type(error).__name__}: {one_line(str(error))}".removesuffix(": ")
        if isinstance(error, SystemExit):
            what = f"it called sys.exit({error.code!r})"
        return f"{what} (line {lines[-1]})" if lines else what

    def _workload(self, name: str) -> Workload:
        return Workload(name, self._name, "baseline")

    def names(self, typed: list[str] | None) -> list[str]:
        """A workload may also be given by its function's name."""
        return [name if name in self._functions else name.removeprefix(_PREFIX) for name in typed or ()]

    def workloads(self) -> list[Workload]:
        return list(map(self._workload, self._functions))

    def measure(self, workload: Workload) -> list[Row]:
        function: Callable[[], Any] = self._functions[workload.name]
        try:
            with _printing_to_stderr():
                return list(self._rows(workload.name, function()))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if _lacks_gpu(error):
                return [Row(workload, "skipped", self._words(error), needs_gpu=True)]
            return [Row(workload, "failed", self._words(error))]

    def _rows(self, name: str, result: Any) -> Iterator[Row]:
        if isinstance(result, Comparisons):
            result = result.candidates
        if isinstance(result, Mapping) and result:
            for key, each in result.items():
                yield from self._rows(f"{name}.{key}", each)
        elif not isinstance(result, Comparison):
            got = "nothing" if result is None or isinstance(result, Mapping) else f"a {type(result).__name__}"
            reason = f"it returned {got}: return gogpu.compare(...), which checks before it times, or a dict of them"
            yield Row(self._workload(name), "failed", reason)
        elif not result.ok or result.timing is None:
            yield Row(self._workload(name), "wrong", "; ".join(result.problems))
        else:
            ours, theirs = result.timing, result.baseline_timing
            size = None if ours.bytes is None else int(ours.bytes)
            method = f"median {'GPU time between events' if ours.method == 'events' else 'wall time'} on {ours.device}"
            times = Times(ours.median_ms, theirs.median_ms, {}, method, ours.samples, size, result.notes, ours)
            yield Row(self._workload(name), "right", times=times)
