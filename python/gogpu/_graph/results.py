"""The kind of array that a graph's results have."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gogpu._array import allocate
from gogpu._dtypes import resolve
from gogpu._interop import is_array, is_tensor
from gogpu._memory import result_like
from gogpu._placement import AUTO, Placement
from gogpu._view import HOST, device_name

if TYPE_CHECKING:
    from gogpu._graph.graph import Graph
    from gogpu._graph.landmarks import Landmarks
    from gogpu._graph.partition import Partition

# "torch" follows the device of the work, and "host torch" stays on the CPU, as the graph's edges were.
Kind = Literal["numpy", "torch", "host torch", "array"]


def kind_of(x: Any) -> Kind:
    if is_tensor(x):
        return "torch" if x.is_cuda else "host torch"
    return "array" if is_array(x) and not isinstance(x, np.ndarray) else "numpy"


def result(
    g: Graph | Landmarks | Partition, shape: Sequence[int], dtype: str, where: Placement, like: Any = None
) -> Any:
    """An empty array of the kind of `like` if that is an array, and else of the kind that the graph was built from."""
    if is_array(like):
        return result_like(like, "graph", where, shape, dtype)
    if g._kind == "numpy":
        return np.empty(shape, resolve(dtype))
    device, *stream = where or (AUTO,)
    device = g._device if device == AUTO else device
    if g._kind == "array":
        return allocate(shape, dtype, (device, *stream))
    torch = sys.modules.get("torch") or __import__("torch")  # an unpickled graph may be the first to need it
    place = device_name(device if g._kind == "torch" else HOST)
    return torch.empty(tuple(shape), dtype=getattr(torch, dtype), device=place)
