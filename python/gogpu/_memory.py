"""Making, moving and counting arrays."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gogpu._array import Array, Shape, allocate, dense_view, wrap
from gogpu._dtypes import resolve
from gogpu._interop import describe, is_tensor
from gogpu._native import core
from gogpu._placement import AUTO, Placement, active, device_index, placement
from gogpu._report import Report, Table, format_bytes
from gogpu._view import HOST, device_name


def empty(shape: Shape, dtype: Any = "float32", *, device: Any = None, stream: Any = None) -> Array:
    """An Array whose values are not set."""
    return allocate(shape, dtype, placement(device, stream))


def zeros(shape: Shape, dtype: Any = "float32", *, device: Any = None, stream: Any = None) -> Array:
    """An Array of zeros."""
    return allocate(shape, dtype, placement(device, stream), zeroed=True)


def pinned_empty(shape: Shape, dtype: Any = "float32") -> np.ndarray[Any, Any]:
    """A NumPy array in page-locked memory, for asynchronous copies. Without a GPU, it is ordinary memory."""
    view = dense_view(shape, dtype)
    memory = core.allocate_pinned(view.nbytes)
    return view._replace(ptr=memory["ptr"]).as_numpy(memory["handle"])


def asarray(x: Any, device: Any = None, *, stream: Any = None) -> Array:
    """`x` as an Array. It shares x's memory if that is already on the device, and is a copy otherwise.

    The default device is the GPU that holds x. For a host array it is GOGPU_DEVICE, else the first GPU, else the CPU.
    """
    if isinstance(x, (list, tuple, int, float, np.generic)):
        x = np.asarray(x)
    view, owner = describe(x, "asarray")
    where = placement(device, stream)
    target = _target(view.device, where)
    if target == view.device and isinstance(x, Array):
        return x
    if target == view.device:
        memory = core.borrow(wrap(view, None))
        return wrap(view._replace(buffer=memory["id"], stream=0), memory["handle"], owner)
    out = allocate(view.shape, view.dtype, (target, *where[1:]))
    core.copy("asarray", x, out, (AUTO, *where[1:]))
    return out


def _target(home: int, where: tuple[int, ...]) -> int:
    chosen, stream_device = (*where, AUTO)[:2]
    if chosen != AUTO:
        return chosen
    return home if home != HOST else stream_device if stream_device != AUTO else device_index(None)


def result_like(x: Any, op: str, where: Placement, shape: Sequence[int] | None = None, dtype: str | None = None) -> Any:
    """An empty, dense result of x's kind, and by default of its shape and type. `dtype` is a NumPy name."""
    if isinstance(x, np.ndarray):
        return np.empty(x.shape if shape is None else shape, resolve(dtype) if dtype else x.dtype)
    if is_tensor(x) and not x.is_sparse:
        return x.new_empty(x.shape if shape is None else shape, dtype=dtype and getattr(sys.modules["torch"], dtype))
    view, _ = describe(x, op)
    where = where or (AUTO,)
    where = (view.device if where[0] == AUTO else where[0], *where[1:])
    return allocate(view.shape if shape is None else shape, dtype or view.dtype, where)


def copy(x: Any, *, out: Any = None, variant: str | None = None, device: Any = None, stream: Any = None) -> Any:
    """Copies `x` to `out`, in any direction, and returns `out`. Without one, the copy is of x's kind.

    With a stream and pinned memory it returns at once: synchronise before using the host side.
    `variant` picks the kernel for a copy between contiguous arrays on one GPU.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    if out is None:
        out = result_like(x, "copy", where)
        where = where and (AUTO, *where[1:])
    core.copy_variant("copy", x, out, variant or "", where)
    return out


@dataclass(frozen=True, repr=False)
class MemoryStats(Report):
    """gogpu's own memory on one device, in bytes, without torch's. A leak shows as steady growth of `buffers`."""

    device: str
    in_use: int
    cached: int  # kept for reuse until empty_cache()
    peak: int
    buffers: int
    allocations: int
    frees: int
    system_allocations: int  # that the cache could not serve
    pinned_in_use: int
    pinned_cached: int
    pinned_buffers: int
    handles: int  # Go objects that Python holds, on any device
    held: int  # calls whose arguments are kept alive for unfinished work

    def _table(self) -> Table:
        return Table(
            f"gogpu's memory on {self.device}",
            [
                ["in use", f"{format_bytes(self.in_use)} in {self.buffers:,} buffers"],
                ["peak", format_bytes(self.peak)],
                ["cached", format_bytes(self.cached)],
                ["allocations", f"{self.allocations:,}, of which {self.system_allocations:,} missed the cache"],
                ["frees", f"{self.frees:,}"],
                ["pinned", f"{format_bytes(self.pinned_in_use)} in use, {format_bytes(self.pinned_cached)} cached"],
                ["handles", f"{self.handles:,}, and {self.held:,} calls held for unfinished work"],
            ],
        )


def memory_stats(device: Any = None) -> MemoryStats:
    """The counters of a device's pool and of the pinned pool."""
    index, held = device_index(device), core.release_held()
    stats = core.memory_stats(index)
    pinned = stats["pinned"]
    return MemoryStats(
        device=device_name(index),
        **stats["device"],
        pinned_in_use=pinned["in_use"],
        pinned_cached=pinned["cached"],
        pinned_buffers=pinned["buffers"],
        handles=core.live_handles(),
        held=held,
    )


def empty_cache() -> None:
    """Gives gogpu's cached memory back, on every device, so that torch and other processes can have it."""
    core.release_held()
    core.empty_cache()
