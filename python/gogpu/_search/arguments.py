"""Reads the arguments of an index's calls."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from gogpu._arguments import count, to_hex
from gogpu._dtypes import find
from gogpu._interop import is_array
from gogpu._placement import device_index


def options(op: str, kind: Any, metric: Any, dtype: Any, rescore: Any = None, folder: Any = None, **counts: Any) -> str:
    """An index's options, as Go takes them."""
    stored = find(dtype)
    names = {"kind": str(kind), "metric": str(metric), "dtype": str(dtype) if stored is None else stored.name}
    if rescore is not None:
        names["rescore"] = str(rescore)
    if folder is not None:
        names["folder"] = to_hex(
            op, os.path.abspath(folder) if isinstance(folder, (str, bytes, os.PathLike)) else folder
        )
    return json.dumps(names | {name: count(op, name, value) for name, value in counts.items()})


def device_list(op: str, devices: Any) -> list[int]:
    """Takes one device, or several. Go chooses for an empty list."""
    if devices is None:
        return []
    several = list(devices) if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
    if not several:
        raise ValueError(f"{op}: expected a device, got an empty list")
    return [device_index(device) for device in several]


def as_array(x: Any) -> Any:
    """Lists, and the tables of other libraries, become NumPy arrays, and so get results of that kind."""
    return np.asarray(x) if not is_array(x) and (isinstance(x, (list, tuple)) or hasattr(x, "__array__")) else x


def as_ids(op: str, ids: Any, *, ordered: bool = False) -> Any:
    """Takes an array, one id, or any collection of them. `ordered` ones are matched with rows."""
    if ordered and isinstance(ids, (set, frozenset)):
        raise TypeError(f"{op}: expected ids in the order of their vectors, got a set, which has no order")
    if isinstance(ids, range):
        return np.arange(ids.start, ids.stop, ids.step)
    if ids is None or is_array(ids) or isinstance(ids, (str, bytes)):
        return ids
    array = np.asarray(list(ids) if isinstance(ids, Iterable) and not hasattr(ids, "__array__") else ids)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{op}: expected integer ids of at most 64 bits, got {array.dtype}")
    return array
