"""Reads other libraries' arrays.

The C layer takes plain torch tensors, NumPy arrays and gogpu Arrays by itself, and calls adapt() for the rest.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from gogpu import _dtypes
from gogpu._native import core
from gogpu._view import HOST, MAX_RANK, View, dense_strides

_LEGACY_STREAM = 1  # in DLPack and the CUDA array interface, where 0 is not allowed
_DLPACK_GPUS = (2, 13)


class Refused(Exception):
    """Holds words for an object that is not a usable array, to follow "expected an array, got"."""


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, getattr(torch, "Tensor", ()))


def is_array(x: object) -> bool:
    """Whether x claims to be an array. NumPy's scalars and the classes of arrays do not count."""
    return isinstance(x, np.ndarray) or (
        not isinstance(x, (np.generic, type)) and (hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__"))
    )


def adapt(x: Any) -> bool | int | float | str | tuple[bytes, object]:
    """Turns an argument into a number, a descriptor with its owner, or the words for refusing it."""
    if isinstance(x, np.generic) and isinstance(number := x.item(), (bool, int, float)):
        return number
    try:
        view, owner = _read(x)
    except Refused as refusal:
        return str(refusal)
    return view.pack(), owner


def describe(x: Any, op: str, name: str = "x") -> tuple[View, object]:
    """The view of an array, and the object that keeps its memory alive."""
    try:
        return _read(x)
    except Refused as refusal:
        raise TypeError(f"{op}: expected an array for {name}, got {refusal}") from None


def _read(x: Any) -> tuple[View, object]:
    if isinstance(view := getattr(x, "_view", None), View):
        if view.torch and view.device != HOST:  # an Array over a tensor's memory follows torch's stream, as it would
            view = view._replace(stream=_torch().cuda.current_stream(view.device).cuda_stream)
        return view, x
    if is_tensor(x):
        view, owner = _read_torch(x), x
    elif isinstance(x, (np.ndarray, np.generic)):
        view, owner = _read_numpy(x)
    elif (interface := _cuda_interface(x)) and (interface["version"] >= 3 or not hasattr(x, "__dlpack__")):
        # Version 3 names the producer's stream, so later work there can be ordered after ours. DLPack cannot do that.
        view, owner = _read_cuda_interface(interface), x
    elif hasattr(x, "__dlpack__"):
        view, owner = _read_dlpack(x)
    elif isinstance(x, (list, tuple)) or hasattr(x, "__array__") or hasattr(x, "__array_interface__"):
        view, owner = _read_numpy(np.asarray(x))
        view = view._replace(read_only=True)  # writing to a converted copy would lose the result
    else:
        raise Refused("None" if x is None else f"an object of type {type(x).__name__}")
    if len(view.shape) > MAX_RANK:
        raise Refused(f"an array with more than {MAX_RANK} axes")
    return view, owner


def _read_numpy(x: Any) -> tuple[View, object]:
    if isinstance(x, np.ma.MaskedArray):
        raise Refused("a masked array; use x.filled(value)")
    x = np.asarray(x)
    if not x.dtype.isnative:
        raise Refused('an array in the other byte order; use x.astype(x.dtype.newbyteorder("="))')
    if _dtypes.number_of(x.dtype) is None:
        raise Refused(f"an array of {x.dtype}")
    return View(x.ctypes.data, x.shape, x.strides, x.dtype, HOST, not x.flags.writeable), x


@functools.cache
def _torch() -> Any:
    """torch, once the C layer has been shown how to read its tensors."""
    torch = sys.modules["torch"]
    api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    bump = torch._C._increment_version  # the public wrapper would add a third to its cost
    core.set_up_torch(api, torch.Tensor, torch.nn.Parameter, torch.is_grad_enabled, bump, torch.autograd.forward_ad)
    return torch


def _read_torch(x: Any) -> View:
    torch = _torch()
    if x.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "got a tensor that needs a gradient, which gogpu would drop: use the ops of gogpu.torch, or "
            "gogpu.torch.op for your own kernel. Or else pass tensor.detach(), or call under torch.no_grad()"
        )
    if x.layout != torch.strided or x.is_nested:
        raise Refused("a sparse or nested tensor; use tensor.to_dense()")
    if torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise ValueError("got a tensor with a forward-mode gradient, which gogpu would drop: pass its primal")
    if x.is_conj() or x.is_neg():
        raise ValueError("got a tensor with a lazy conjugate or negative bit: pass tensor.resolve_conj().resolve_neg()")
    if x.device.type not in ("cpu", "cuda"):
        raise Refused(f"a tensor on {x.device}")
    if (dtype := _dtypes.find(x.dtype)) is None:
        raise Refused(f"a tensor of {x.dtype}")
    try:
        ptr = x.data_ptr()
    except RuntimeError:
        ptr = 0
    if not ptr and x.numel():
        raise Refused("a tensor without data, such as those inside vmap or a trace")
    strides = tuple(stride * dtype.itemsize for stride in x.stride())
    device, stream = (x.device.index, torch.cuda.current_stream(x.device).cuda_stream) if x.is_cuda else (HOST, 0)
    return View(ptr, tuple(x.shape), strides, dtype, device, stream=stream, torch=True)


def _cuda_interface(x: Any) -> dict[str, Any] | None:
    interface: dict[str, Any] | None = getattr(x, "__cuda_array_interface__", None)
    # bfloat16 and fp8 have no name there, so DLPack must carry them.
    if interface and hasattr(x, "__dlpack__") and _interface_dtype(interface) is None:
        return None
    return interface


def _interface_dtype(interface: dict[str, Any]) -> np.dtype[Any] | None:
    fields = interface.get("descr") or [("", "")]
    if "V" not in interface["typestr"] or not any(field[0] for field in fields):
        return _dtypes.find(interface["typestr"])
    return _dtypes.find(np.lib.format.descr_to_dtype(fields))


def _read_cuda_interface(interface: dict[str, Any]) -> View:
    if (dtype := _interface_dtype(interface)) is None:
        raise Refused(f"an array of {interface['typestr']}")
    if interface.get("mask") is not None:
        raise Refused("a masked array")
    shape, (ptr, read_only) = tuple(interface["shape"]), interface["data"]
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    device = core.locate(ptr) if ptr else HOST
    if device == HOST:  # empty, or mapped host memory, which any GPU can use
        device = core.device_index("cuda")
    return View(ptr, shape, strides, dtype, device, read_only, interface.get("stream") or _LEGACY_STREAM)


def _read_dlpack(x: Any) -> tuple[View, object]:
    options = {"stream": _LEGACY_STREAM} if x.__dlpack_device__()[0] in _DLPACK_GPUS else {}
    try:
        capsule = x.__dlpack__(**options, max_version=(1, 1))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = x.__dlpack__(**options)
    descriptor, owner = core.dlpack_import(capsule)
    if isinstance(descriptor, str):
        raise Refused(descriptor)
    return View.unpack(descriptor), owner
