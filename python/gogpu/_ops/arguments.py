"""Reads the arguments of ops that Go cannot name in its errors, or that decide a result's shape."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from gogpu._interop import describe, is_array, is_tensor


def shape_and_type(op: str, x: Any, name: str = "x") -> tuple[tuple[int, ...], Any]:
    """An array's shape, and its type as torch's or NumPy's."""
    described = x if is_tensor(x) and not x.is_nested else describe(x, op, name)[0]
    return tuple(described.shape), described.dtype


def number(op: str, name: str, value: Any) -> float:
    # Reading an array would wait for its device, and drop its gradient.
    if is_array(value) or isinstance(value, (complex, np.complexfloating)) or not hasattr(value, "__float__"):
        raise TypeError(f"{op}: expected a real number for {name}, got an object of type {type(value).__name__}")
    return float(value)


def integer(op: str, name: str, value: Any) -> int:
    if isinstance(value, (bool, np.bool_)) or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: expected an integer for {name}, got {value!r}")
    if not -(2**63) <= (found := operator.index(value)) < 2**63:
        raise ValueError(f"{op}: expected {name} to fit 64 bits, got {found}")
    return found


def axis_number(op: str, axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"{op}: expected an integer for axis, got {axis!r}")
    return operator.index(axis)
