"""Checks and autocast rules for the ops' arguments. torch.compile traces all of this."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

_NARROW = (torch.float16, torch.bfloat16)


def require_tensors(op: str, **named: Any) -> None:
    for name, x in named.items():
        if not isinstance(x, Tensor):
            raise TypeError(f"gogpu.torch.{op}: expected a torch tensor for {name}, got {type(x).__name__}")


def present(**named: Any) -> dict[str, Any]:
    return {name: x for name, x in named.items() if x is not None}


def require_number(op: str, name: str, value: Any) -> None:
    """The dispatcher would read a tensor as a number, and drop its gradient."""
    if isinstance(value, Tensor):
        raise TypeError(f"gogpu.torch.{op}: expected a number for {name}, got a tensor")


def torch_dtype(op: str, dtype: Any) -> Any:
    """The plain ops take a type's name too, and the dispatcher does not."""
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    if not isinstance(found := getattr(torch, dtype, None) if isinstance(dtype, str) else None, torch.dtype):
        raise TypeError(f"gogpu.torch.{op}: expected a torch dtype or its name, got {dtype!r}")
    return found


def device_of(op: str, first: Tensor, *others: Tensor | None) -> str | None:
    """The `device=` that keeps the work where its tensors are, as torch does. gogpu's default is a GPU."""
    for x in others:
        if x is not None and x.is_cuda != first.is_cuda:
            raise ValueError(f"{op}: expected tensors on one device, got {first.device} and {x.device}")
    return None if first.is_cuda else "cpu"


def autocast_dtype(x: Tensor) -> Any:
    """The narrow type of the autocast region that covers this tensor, or None."""
    kind = "cuda" if x.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def cast(x: Any, dtype: Any) -> Any:
    """As autocast does, this leaves float64 and integers alone. It leaves fp8 too."""
    castable = dtype is not None and x is not None and (x.dtype == torch.float32 or x.dtype in _NARROW)
    return x.to(dtype) if castable and x.dtype != dtype else x


def widened(x: Any) -> Any:
    """For the ops that torch's autocast runs in float32 on a GPU, and leaves alone on the CPU."""
    return cast(x, torch.float32) if x is not None and x.is_cuda and torch.is_autocast_enabled("cuda") else x
