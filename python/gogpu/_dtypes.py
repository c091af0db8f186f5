"""Element types. A type's number is its place in this table, and matches tensor.DType in Go."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL, _E4M3FN, _E5M2 = 0, 1, 2, 4, 5, 6, 10, 12  # DLPack's codes

# Name: DLPack's code, bits, and NumPy's kind letter, which the types of ml_dtypes lack.
_TYPES: dict[str, tuple[int, int, str]] = {
    "record": (255, 0, ""),
    "bool": (_BOOL, 8, "b"),
    **{f"int{bits}": (_INT, bits, "i") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (_UINT, bits, "u") for bits in (8, 16, 32, 64)},
    "float16": (_FLOAT, 16, "f"),
    "bfloat16": (_BFLOAT, 16, ""),
    "float32": (_FLOAT, 32, "f"),
    "float64": (_FLOAT, 64, "f"),
    "float8_e4m3fn": (_E4M3FN, 8, ""),
    "float8_e5m2": (_E5M2, 8, ""),
    "complex64": (_COMPLEX, 64, "c"),
    "complex128": (_COMPLEX, 128, "c"),
}

_RECORD = 0
NAMES = list(_TYPES)
_NUMBERS = {name: number for number, name in enumerate(NAMES) if number != _RECORD}


def table() -> bytes:
    """For each type, the C layer's gg_dtype."""
    return bytes(value for code, bits, kind in _TYPES.values() for value in (code, bits, ord(kind or "\0")))


def _named(name: str) -> np.dtype[Any]:
    # ml_dtypes is slower to import than all the rest, and most programs never need it.
    dtype: np.dtype[Any] = np.dtype(name if _TYPES[name][2] else getattr(importlib.import_module("ml_dtypes"), name))
    return dtype


def by_number(number: int) -> np.dtype[Any]:
    return _named(NAMES[number])


@functools.lru_cache(maxsize=256)
def number_of(dtype: np.dtype[Any]) -> int | None:
    """None for a type that gogpu does not take."""
    if not dtype.isnative:
        return None
    if dtype.names:
        return _RECORD if not dtype.hasobject and dtype.itemsize else None
    return _NUMBERS.get(dtype.name)


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def find(dtype: Any) -> np.dtype[Any] | None:
    """The NumPy type for a name, a NumPy type or a torch type, if gogpu takes it."""
    name = "" if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    try:
        found = _named(name) if name in _NUMBERS else np.dtype(dtype)
    except (TypeError, ValueError):
        return None
    return None if dtype is None or number_of(found) is None else found


def resolve(dtype: Any) -> np.dtype[Any]:
    found = find(dtype)
    if found is None:
        raise TypeError(f"expected a dtype among {', '.join(_NUMBERS)}, or a record, got {dtype!r}")
    return found
