"""What was found of each library that gogpu uses or works with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gogpu import _peers
from gogpu._errors import Error
from gogpu._native import core

if TYPE_CHECKING:
    from gogpu._core import Libraries


@dataclass(frozen=True)
class Library:
    """One that was found can still have a problem, such as a torch that sees no GPU."""

    found: bool
    version: str | None = None
    paths: list[str] = field(default_factory=list)
    problem: str | None = None

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.version, *self.paths, self.problem])) or "found"


def _driver(native: Libraries) -> Library:
    cuda = native["cuda"] and f"CUDA {native['cuda'] // 1000}.{native['cuda'] % 1000 // 10}"
    version = ", ".join(part for part in (native["driver"], cuda) if part) or None
    return Library(bool(cuda), version, problem=native["driver_problem"] or None)


def _headers(native: Libraries) -> Library:
    remedy = "`pip install nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12 nvidia-cuda-cccl-cu12` brings them"
    problem = f"{'some' if native['includes'] else 'all'} are missing: {remedy}"
    return Library(bool(native["includes"]), None, native["includes"], None if native["complete_headers"] else problem)


def _package(name: str) -> Library:
    try:
        module = _peers.load(name)
    except _peers.Unavailable as error:
        return Library(False, problem=str(error))
    problem = _peers.torch_gpu_problem(module) if name == "torch" else None
    return Library(True, str(module.__version__), problem=problem)


def _optional(find: Callable[[], Mapping[str, Any]]) -> Library:
    try:
        found = find()
    except Error as error:
        return Library(False, problem=str(error))
    return Library(True, found["version"] or None, [found["path"]])


def survey(native: Libraries) -> dict[str, Library]:
    nvrtc_paths = [native["nvrtc_path"]] if native["nvrtc_path"] else []
    return {
        "driver": _driver(native),
        "NVML": Library(not native["nvml_problem"], problem=native["nvml_problem"] or None),
        "NVRTC": Library(bool(native["nvrtc"]), native["nvrtc"] or None, nvrtc_paths, native["nvrtc_problem"] or None),
        "headers": _headers(native),
        "torch": _package("torch"),
        "CuPy": _package("cupy"),
        "CUPTI": _optional(core.find_cupti),  # after torch, whose copy it then shares
        "nvJPEG": _optional(core.find_nvjpeg),
    }
