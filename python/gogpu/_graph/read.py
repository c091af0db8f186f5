"""gogpu.graph.read."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gogpu._arguments import PathLike, count, flag, is_path, shown, to_hex
from gogpu._errors import OutOfMemoryError
from gogpu._graph.graph import Graph, node_count, wrap
from gogpu._native import core
from gogpu._placement import placement

_OP = "graph.read"


def read(
    path: PathLike,
    *,
    directed: bool | None = None,
    weighted: bool | None = None,
    duplicates: str = "min",
    header: bool | None = None,
    columns: Sequence[str] | Sequence[int] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    comments: str = "#%",
    names: bool = False,
    num_nodes: int | None = None,
    max_nodes: int | None = None,
    max_bytes: int | None = None,
    device: Any = None,
    stream: Any = None,
) -> Graph:
    """The graph in a Matrix Market file or an edge list, which may be compressed with gzip.

    Vertices are numbered in the sorted order of their names, which `ids` holds: `g.index(name)` gives the number.
    With `num_nodes`, an edge list's integers are the numbers themselves. With `names`, they are text.
    What is None is worked out from the file. `columns` are the titles or places of the source, the target and the
    weight. A bad file raises ValueError with its line.
    """
    if not is_path(path):
        raise TypeError(f"{_OP}: expected a path, got an object of type {type(path).__name__}")
    flags = {"directed": directed, "weighted": weighted, "header": header}
    choices = [0 if value is None else 1 + flag(_OP, name, value) for name, value in flags.items()]
    texts = {"separator": separator, "decimal": decimal, "comments": comments, "duplicates": duplicates}
    words, names = [_text(name, value) for name, value in texts.items()], flag(_OP, "names", names)
    sizes = node_count(_OP, num_nodes), count(_OP, "max_nodes", max_nodes), count(_OP, "max_bytes", max_bytes)
    name, (titles, places), where = to_hex(_OP, path), _columns(columns), placement(device, stream)
    os.stat(path)  # for Python's own FileNotFoundError
    try:
        handle = core.read_graph(name, choices, words, titles, places, names, *sizes, where)
    except (ValueError, OutOfMemoryError) as error:
        raise type(error)(f"cannot read {shown(path)}: {error}") from None
    return wrap(handle, "numpy", _ids(handle))


def _text(name: str, value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{_OP}: expected {name} to be a string, got {value!r}")
    return value or ""


def _columns(columns: Any) -> tuple[list[str], list[int]]:
    if columns is None:
        return [], []
    if isinstance(columns, (list, tuple)) and columns:
        if all(isinstance(each, str) and each for each in columns):
            return list(columns), []
        if all(isinstance(each, (int, np.integer)) and 0 <= each < 1 << 20 for each in columns):
            return [], list(map(int, columns))
    raise TypeError(f"{_OP}: expected columns to be a list of titles, or of places from 0, got {columns!r}")


def _ids(handle: Any) -> range | np.ndarray[Any, Any]:
    nodes = core.describe_graph(handle)["nodes"]
    integers = np.empty(nodes, np.int64)
    found = core.take_graph_names(handle, integers)
    if found["texts"]:
        return np.array(found["texts"], object)
    if found["integers"]:
        return integers.view(np.uint64) if found["unsigned"] else integers
    return range(found["first"], found["first"] + nodes)
