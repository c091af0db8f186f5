"""Turns paths, bytes and counts into what Go takes."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

PathLike = str | os.PathLike[str]
Source = PathLike | bytes | bytearray | memoryview | NDArray[np.uint8]


def is_path(source: object) -> bool:
    return isinstance(source, (str, os.PathLike))


def to_hex(op: str, path: Any) -> str:
    """A file's name need not be UTF-8, as strings in Go's calls must be."""
    raw = os.fsencode(path)
    if not raw or b"\0" in raw:
        raise ValueError(f"{op}: expected a path, got {os.fspath(path)!r}")
    return raw.hex()


def from_hex(text: str) -> str:
    return os.fsdecode(bytes.fromhex(text))


def file_bytes(op: str, source: Any) -> NDArray[np.uint8]:
    """A view of a file in memory, which stops a bytearray from moving for as long as it lives."""
    got = type(source).__name__
    try:
        view = memoryview(source)
    except (TypeError, ValueError):
        pass
    else:
        if view.ndim == 1 and view.itemsize == 1:
            return np.frombuffer(view if view.contiguous else view.tobytes(), np.uint8)
        got = f"an array of shape {view.shape}; gogpu.conv2d filters pixels"
    raise TypeError(f"{op}: expected a path or the bytes of an image file, got {got}")


def count(op: str, name: str, value: Any, most: int | None = None) -> int:
    """A positive integer, or 0 for None, which Go takes for the default."""
    if value is None:
        return 0
    if isinstance(value, float) and value.is_integer():  # 1e9
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: expected {name} to be an integer, got {value!r}")
    if value < 1 or (most and value > most):
        raise ValueError(f"{op}: expected {name} to be {f'from 1 to {most}' if most else 'positive'}, got {value}")
    return min(operator.index(value), 1 << 62)


def flag(op: str, name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{op}: expected {name} to be True or False, got {value!r}")
    return bool(value)


def shown(path: object) -> str:
    """A path for a message, in quotes if it could break a line or a terminal."""
    return str(path) if str(path).isprintable() else repr(str(path))
