"""gogpu.Array."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gogpu import _dtypes
from gogpu._native import core
from gogpu._placement import Placement, placement, stream_in_use, torch_stream
from gogpu._view import HOST, MAX_RANK, View, dense_strides, device_name

Shape = int | Iterable[int]


class Array:
    """An array on a GPU or the CPU. Make one with `asarray`, `empty` or `zeros`.

    It remembers which streams have used it, so gogpu's calls on it are ordered across streams.
    `torch.from_dlpack(a)` and `cupy.asarray(a)` share its memory. It has no arithmetic of its own.
    """

    __slots__ = ("__weakref__", "_base", "_descriptor", "_handle", "_owner", "_view")
    _view: View
    _descriptor: bytes  # the view, as the C layer reads it
    _handle: Any
    _owner: object  # of borrowed memory
    _base: Array | None  # of a view

    def __init__(self) -> None:
        raise TypeError("make an Array with gogpu.asarray, gogpu.empty or gogpu.zeros")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as in NumPy."""
        return self._view.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    @property
    def device(self) -> str:
        return device_name(self._view.device)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def ptr(self) -> int:
        """The address of the first element."""
        return self._view.ptr

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._with(shape=self.shape[::-1], strides=self.strides[::-1])

    def reshape(self, *shape: Any) -> Array:
        """The same elements in another shape: a view if the array is contiguous, else a copy."""
        source = self if self._view.contiguous else self.copy()
        return source._like(source._view.as_numpy(None).reshape(*shape))

    def __getitem__(self, index: Any) -> Array:
        """A view, by integers, slices, None and `...`."""
        parts = index if isinstance(index, tuple) else (index,)
        for part in parts:
            if isinstance(part, bool) or not (
                part is None or part is ... or isinstance(part, (int, np.integer, slice))
            ):
                raise TypeError(f"an Array is indexed by integers, slices, None and ..., got {type(part).__name__}")
        # With an ellipsis NumPy returns a view even of one element, and so never reads the memory.
        return self._like(self._view.as_numpy(None)[parts if ... in parts else (*parts, ...)])

    def copy(self) -> Array:
        """A contiguous copy on the same device."""
        out = allocate(self.shape, self.dtype, placement(self.device))
        core.copy("copy", self, out, placement())
        return out

    def numpy(self) -> np.ndarray[Any, Any]:
        """The values, once they are ready: a copy of GPU memory, or a view of host memory."""
        if self._view.device == HOST:
            return self._view.as_numpy(self)
        out = np.empty(self.shape, self.dtype)
        core.copy("numpy", self, out, stream_in_use(self._view.device))
        return out

    def item(self) -> Any:
        """The only element, such as a total, as a Python number. It waits for the value."""
        if self.size != 1:
            raise ValueError(f"item: expected an array of one element, got shape {self.shape}")
        return self.numpy().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        on_host = self._view.device == HOST
        if copy is False and not on_host:
            raise ValueError(f"an array on {self.device} cannot become a NumPy array without a copy")
        return self.numpy().astype(self.dtype if dtype is None else dtype, copy=bool(copy) and on_host)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._view.device == HOST else (2, self._view.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if self.dtype.names:
            raise BufferError("DLPack cannot describe records")
        source, versioned = self, max_version is not None and max_version[0] >= 1
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (1, 0) or copy is False:
                raise BufferError(f"an array on {self.device} cannot be exported to DLPack device {dl_device}")
            source = allocate(self.shape, self.dtype, (HOST,))
            core.copy("__dlpack__", self, source, stream_in_use(self._view.device))
        # torch aborts on a negative stride, and DLPack before 1.0 cannot mark an array as read-only.
        elif copy or not self._whole_forward_strides() or (self._view.read_only and not versioned):
            if copy is False:
                raise BufferError("a reversed, misaligned or read-only array cannot be exported without a copy")
            source = self.copy()
        if source._view.device != HOST:
            core.export(source._handle, 1 if stream is None else stream, stream == -1)
        return core.dlpack_export(source, source._descriptor, versioned, source is not self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._view.device == HOST:
            raise AttributeError("an array on the CPU has no __cuda_array_interface__")
        if self.dtype.type.__module__ != "numpy":
            raise AttributeError(f"__cuda_array_interface__ has no name for {self.dtype}: use DLPack")
        if any(stride < 0 for stride in self.strides):
            raise AttributeError("a reversed view is not shared, since torch would abort on it: use .copy()")
        core.export(self._handle, 1, True)
        return {
            "version": 3,
            "data": (self.ptr if self.size else 0, self._view.read_only),
            "shape": self.shape,
            "strides": None if self._view.contiguous else self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": 1,
        }

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array with no axes")
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        from gogpu._memory import asarray

        return asarray, (self.numpy().copy(), self.device)

    def __repr__(self) -> str:
        return f"gogpu.Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def _whole_forward_strides(self) -> bool:
        return all(stride >= 0 and stride % self.dtype.itemsize == 0 for stride in self.strides)

    def _with(self, **changes: Any) -> Array:
        view = wrap(self._view._replace(**changes), self._handle, self._owner)
        view._base = self if self._base is None else self._base
        return view

    def _like(self, layout: np.ndarray[Any, Any]) -> Array:
        return self._with(
            ptr=layout.ctypes.data if layout.size else self.ptr, shape=layout.shape, strides=layout.strides
        )


def wrap(view: View, handle: Any, owner: object = None) -> Array:
    if len(view.shape) > MAX_RANK:
        raise ValueError(f"expected at most {MAX_RANK} axes, got {len(view.shape)}")
    array = object.__new__(Array)
    array._view, array._descriptor, array._handle, array._owner = view, view.pack(), handle, owner
    array._base = None
    return array


def dense_view(shape: Shape, dtype: Any) -> View:
    """A checked shape and type, with no memory yet."""
    sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    element = _dtypes.resolve(dtype)
    if any(n < 0 for n in sizes) or len(sizes) > MAX_RANK:
        raise ValueError(f"expected a shape of at most {MAX_RANK} sizes, none negative, got {sizes}")
    if math.prod(max(n, 1) for n in sizes) * element.itemsize >= 1 << 63:
        raise ValueError(f"an array of shape {sizes} would have more than 2**63 bytes")
    return View(0, sizes, dense_strides(sizes, element.itemsize), element, HOST)


def allocate(shape: Shape, dtype: Any, where: Placement, *, zeroed: bool = False) -> Array:
    view = dense_view(shape, dtype)
    if torch_stream(0) is not None and sys.modules["torch"].cuda.is_current_stream_capturing():
        # The graph would go on writing to the block after the pool had given it to another array.
        raise ValueError("a CUDA graph cannot capture gogpu's own allocations: pass torch tensors, or out=")
    memory = core.allocate(view.nbytes, zeroed, where)
    return wrap(view._replace(ptr=memory["ptr"], device=memory["device"], buffer=memory["id"]), memory["handle"])
