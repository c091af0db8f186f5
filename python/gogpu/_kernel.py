"""Users' own CUDA kernels."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from gogpu._memory import asarray
from gogpu._native import core
from gogpu._placement import active, placement
from gogpu._report import Report, Table, format_bytes

Sizes = int | Sequence[int]
PathLike = str | os.PathLike[str]

# Set while gogpu.torch.op runs a function on tensors without data, to learn the shapes of its results.
shapes_only = ContextVar("gogpu shapes only", default=False)


@dataclass(frozen=True, repr=False)
class Resources(Report):
    """What a kernel takes, from the assembler's report. Sizes are in bytes."""

    kernel: str
    arch: str
    registers: int  # per thread
    shared_memory: int  # static, per block
    local_memory: int  # per thread: spills, and arrays indexed at run time
    spill_stores: int
    spill_loads: int
    max_threads: int | None  # from __launch_bounds__

    def _table(self) -> Table:
        spills = f"{self.spill_stores} bytes stored, {self.spill_loads} loaded" if self.spill_stores else "none"
        return Table(
            f"{self.kernel} on {self.arch}",
            [
                ["registers", f"{self.registers} a thread"],
                ["shared memory", f"{format_bytes(self.shared_memory)} a block, static"],
                ["local memory", f"{format_bytes(self.local_memory)} a thread"],
                ["spills", spills],
            ],
        )


@dataclass(frozen=True, repr=False)
class Occupancy(Report):
    """How much of an SM a kernel can fill at one block size."""

    kernel: str
    arch: str
    fraction: float  # resident warps over the most that an SM holds
    block: int
    blocks_per_sm: int
    warps_per_sm: int
    max_warps: int
    limiter: str  # "warps", "blocks", "registers", "shared memory" or "launch bounds"
    limits: dict[str, int]  # the blocks that each would allow alone

    def _table(self) -> Table:
        return Table(
            f"{self.kernel} on {self.arch}, blocks of {self.block}: {self.fraction:.0%} occupancy "
            f"({self.warps_per_sm} of {self.max_warps} warps), limited by {self.limiter}",
            [[name, str(blocks)] for name, blocks in sorted(self.limits.items(), key=lambda item: item[::-1])],
            header=["resource", "blocks per SM"],
        )


def _macro(value: object) -> str:
    return "" if value is None else str(int(value)) if isinstance(value, bool) else str(value)


def _several(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, (str, os.PathLike)) else tuple(value)


def _size(constant: Any) -> float:
    """A number fills its whole variable."""
    return getattr(constant, "nbytes", sys.maxsize)


def traceable(source: str) -> str:
    """In sanitize's child, saves a source and gives it a file name of its own, so that a finding can quote its line."""
    if not (folder := os.environ.get("_GOGPU_SOURCES")):
        return source
    text = source.removeprefix("\ufeff")
    data = text.encode(errors="replace")
    name = f"kernel-{hashlib.sha256(data).hexdigest()[:16]}.cu"
    with open(os.path.join(folder, name), "wb") as file:
        file.write(data)
    return f'#line 1 "{name}"\n{text}'


class Kernel:
    """A `__global__` function, compiled from CUDA C++ and cached on disk.

    `name` may be left out when the source has one kernel, and may be a template's instance, as in "scale<half>".
    `defines` become macros, and `options` go to NVRTC. With `arch`, such as "sm_90a", no GPU is needed to compile.
    """

    def __init__(
        self,
        source: str,
        name: str | None = None,
        *,
        defines: Mapping[str, object] | None = None,
        options: Iterable[str] = (),
        include_dirs: Iterable[PathLike] = (),
        arch: str | None = None,
    ) -> None:
        if not isinstance(source, str):
            raise TypeError(f"Kernel: expected the source as a string, such as path.read_text(), got {source!r}")
        if not isinstance(defines or {}, Mapping):
            raise TypeError(f"Kernel: expected defines as a dict, got {defines!r}")
        folders = [os.path.abspath(os.path.expanduser(folder)) for folder in _several(include_dirs)]
        for folder in folders:
            if not os.path.isdir(folder):
                raise ValueError(f"Kernel: the include folder {folder} does not exist")
        macros, flags = {key: _macro(value) for key, value in (defines or {}).items()}, _several(options)
        self._source = source
        self._options: dict[str, Any] = {"defines": macros, "options": flags, "include_dirs": folders, "arch": arch}
        self._siblings: dict[str, Kernel] = {}
        # What set_constant has written, for copies in a child process. Siblings share the list.
        self._constants: list[tuple[str, Any]] = []
        pairs = [text for pair in macros.items() for text in pair]
        self._take(core.compile_kernel(traceable(source), name or "", pairs, flags, folders, arch or ""))

    def _take(self, handle: Any) -> None:
        self._handle, self._info = handle, core.describe_kernel(handle)

    def __call__(
        self,
        *args: Any,
        grid: Sizes | None = None,
        block: Sizes | None = None,
        threads: Sizes | None = None,
        shared_mem: int = 0,
        stream: Any = None,
        device: Any = None,
    ) -> None:
        """Checks the arguments against the signature, and launches.

        Give `grid` and `block`, or `threads`, which is rounded up to whole blocks. Each is a number or (x, y, z).
        Host arrays are uploaded, and copied back unless their parameter is const. With GPU arrays it does not wait.
        """
        if shapes_only.get():
            return
        where = active.get() if stream is None and device is None else placement(device, stream)
        core.launch(self._handle, args, grid, block, threads, shared_mem, where)

    def __getitem__(self, name: str) -> Kernel:
        """Another kernel, or an instance of a template, from the same source."""
        if not isinstance(name, str):
            raise TypeError(f"expected a kernel's name, got {name!r}; a launch is written k(..., grid=, block=)")
        if name not in self._siblings:
            self._siblings[name] = self._sibling(name)
        return self._siblings[name]

    def _sibling(self, name: str) -> Kernel:
        sibling = object.__new__(Kernel)
        sibling._source, sibling._options, sibling._siblings = self._source, self._options, {}
        sibling._constants = self._constants
        sibling._take(core.sibling_kernel(self._handle, name))
        return sibling

    def _named(self) -> str:
        if self._info["problem"]:
            raise ValueError(self._info["problem"])
        return self._info["name"]

    @property
    def name(self) -> str | None:
        """None until one of the source's kernels is chosen."""
        return self._info["name"] or None

    @property
    def source(self) -> str:
        return self._source

    @property
    def arch(self) -> str:
        return self._info["arch"]

    @property
    def signature(self) -> tuple[str, ...]:
        """The parameters' types, as the compiler sees them."""
        self._named()
        return tuple(self._info["signature"])

    @property
    def ptx(self) -> str:
        return core.kernel_ptx(self._handle)

    @property
    def warnings(self) -> str:
        """What the compiler said, or ""."""
        return self._info["warnings"]

    @property
    def resources(self) -> Resources:
        r = self._info["resources"]
        sizes = r["registers"], r["static_shared"], r["stack"], r["spill_stores"], r["spill_loads"]
        return Resources(self._named(), self.arch, *sizes, r["max_threads"] or None)

    def occupancy(self, block: Sizes | None = None, shared_mem: int = 0) -> Occupancy:
        """The occupancy at a block size, by default the suggested one, and what limits it."""
        o = core.kernel_occupancy(self._handle, block, shared_mem)
        return Occupancy(kernel=self._named(), arch=self.arch, fraction=o["warps_per_sm"] / o["max_warps"], **o)

    def suggest_block(self, shared_mem: int = 0) -> int:
        """A block size with the highest occupancy. `threads=` uses it."""
        return self.occupancy(None, shared_mem).block

    def set_constant(self, name: str, value: Any) -> None:
        """Fills a `__constant__` or `__device__` variable from an array, for all kernels of the source.

        It waits for the GPU. A shorter array fills the start. A variable that is one number takes a Python number too.
        """
        core.set_constant(self._handle, name, np.asarray(value) if isinstance(value, np.generic) else value)
        kept = value if isinstance(value, (int, float)) else np.array(asarray(value, "cpu").numpy())
        self._constants[:] = [(n, old) for n, old in self._constants if n != name or _size(old) > _size(kept)]
        self._constants.append((name, kept))

    def __getstate__(self) -> dict[str, Any]:
        return {"format": 1, "source": self._source, "name": self.name, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != 1:
            raise ValueError(f"this Kernel was pickled by a newer gogpu, in format {state['format']}")
        Kernel.__init__(self, **{key: value for key, value in state.items() if key != "format"})

    def __repr__(self) -> str:
        if self.name is None:
            return f"<gogpu.Kernel source with {', '.join(self._info['siblings']) or 'no plain kernels'}>"
        return f"<gogpu.Kernel {self.name}({', '.join(self.signature)}) for {self.arch}>"
