"""Hands files, data frames and lists to Go as tables, and other values as JSON."""

from __future__ import annotations

import decimal
import json
import math
import os
import stat
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gogpu._arguments import is_path, shown, to_hex
from gogpu._native import core

_MAX_BYTES = 2 << 30


def _as_data(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat().removesuffix("T00:00:00") if value == value else None  # NaT is not itself
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "numpy"):
        return value.numpy().tolist()
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, (uuid.UUID, os.PathLike)):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, (bytes, bytearray)):
        return list(value)
    raise TypeError(f"expected JSON data, got {'a callable' if callable(value) else type(value).__name__}")


def to_json(op: str, data: Any) -> str:
    """Also takes arrays, NumPy's scalars, sets and dates."""
    try:
        return json.dumps(data, default=_as_data, allow_nan=False, separators=(",", ":"))
    except TypeError as error:
        raise TypeError(f"{op}: {error}") from None
    except (ValueError, RecursionError):
        raise ValueError(f"{op}: expected JSON data, got NaN, infinity or endless nesting") from None


def _cell(value: Any) -> Any:
    """A cell may be anything that prints, and is missing if it is NaN."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, list):
        return [_cell(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _cell(item) for key, item in value.items()}
    try:
        data = _as_data(value)
    except TypeError:
        return None if type(value).__name__ == "NAType" else str(value)
    return str(value) if type(data) is type(value) else _cell(data)


def _column(op: str, name: Any, values: Any) -> str:
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        raise TypeError(f"{op}: expected a list of values for the column {name!r}, got {type(values).__name__}")
    # NumPy's tolist would turn nanosecond dates to integers.
    dates = isinstance(values, np.ndarray) and values.dtype.kind == "M"
    cells = values.tolist() if hasattr(values, "tolist") and not dates else list(values)
    try:
        return json.dumps(cells, allow_nan=False)
    except (TypeError, ValueError):
        return to_json(op, [_cell(cell) for cell in cells])


def _columns(op: str, name: str, source: Any) -> list[tuple[Any, Any]]:
    if hasattr(source, "reset_index") and hasattr(source, "columns"):  # pandas, whose index may hold the ids
        named = [level for level in source.index.names if level is not None and level not in source.columns]
        return list((source.reset_index(named) if named else source).items())
    if hasattr(source, "to_pydict"):  # Arrow
        return list(source.to_pydict().items())
    if hasattr(source, "get_columns"):  # Polars
        return [(column.name, column.to_list()) for column in source.get_columns()]
    if isinstance(source, Mapping):
        return list(source.items())
    rows = list(source) if isinstance(source, Iterable) and not isinstance(source, bytes) else [source]
    if rows and all(isinstance(row, str) for row in rows) and not hasattr(source, "read"):
        return [("text", rows)]
    for row in rows:
        if not isinstance(row, Mapping):
            got = type(source if row is source or hasattr(source, "read") else row).__name__
            raise TypeError(f"{op}: expected {name} to be a path, a DataFrame or a list of dicts, got {got}")
    return [(key, [row.get(key) for row in rows]) for key in dict.fromkeys(key for row in rows for key in row)]


def _decoded(op: str, path: Any, encoding: str) -> str:
    with open(path, "rb") as file:
        data = file.read()
    try:
        return data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{op}: cannot read {shown(path)} as {encoding!r}: {error}") from None


def read(op: str, name: str, source: Any, encoding: str | None) -> Any:
    """A handle to a table. `name` is the argument's."""
    if is_path(source):
        path = to_hex(op, source)
        info = os.stat(source)  # for Python's own FileNotFoundError
        if encoding is None or not stat.S_ISREG(info.st_mode) or info.st_size > _MAX_BYTES:  # Go refuses the last two
            return core.table_read(path)
        return core.table_parse(json.dumps(os.path.basename(source)), _decoded(op, source, encoding))
    columns = _columns(op, name, source)
    return core.table_from_columns(
        name, [str(key) for key, _ in columns], [_column(op, key, values) for key, values in columns]
    )
