"""Edges from and to SciPy and NetworkX."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

Edges = tuple[Any, Any, Any]

_LARGEST = float(np.finfo(np.float32).max)


def scipy_edges(matrix: Any, weighted: bool) -> Edges:
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not sparse.issparse(matrix):
        raise TypeError(
            f"from_scipy: expected a SciPy sparse matrix or array, got an object of type {type(matrix).__name__}; "
            "scipy.sparse.csr_array converts a dense one"
        )
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"from_scipy: expected a square matrix, got shape {matrix.shape}")
    if matrix.shape[0] >= 1 << 31:  # too many for SciPy to convert, and Go will say so
        return [], [], None
    own = matrix.tocsr(copy=True)
    own.sum_duplicates()
    if matrix.format == "bsr" and matrix.blocksize != (1, 1):  # its zeros only fill the blocks
        own.eliminate_zeros()
    entries = own.tocoo(copy=False)
    values = entries.data.astype(np.float64) if entries.dtype == np.longdouble else entries.data
    return entries.row, entries.col, values if weighted else None


def scipy_matrix(edges: Edges, nodes: int) -> Any:
    src, dst, weights = edges
    offsets = src.searchsorted(np.arange(nodes + 1, dtype=np.int32)).astype(np.int32)
    values = np.ones(len(dst), np.float32) if weights is None else weights
    return importlib.import_module("scipy.sparse").csr_array((values, dst, offsets), shape=(nodes, nodes))


def networkx_edges(graph: Any, weight: Any) -> tuple[Edges, np.ndarray[Any, Any]]:
    networkx = sys.modules.get("networkx")
    if networkx is None or not isinstance(graph, networkx.Graph):
        raise TypeError(f"from_networkx: expected a NetworkX graph, got an object of type {type(graph).__name__}")
    places = {node: place for place, node in enumerate(graph)}
    src, dst, weights, weighted = [], [], [], False
    for u, v, attributes in graph.edges(data=True):
        src.append(places[u])
        dst.append(places[v])
        given = weight is not None and weight in attributes
        weights.append(_weight(u, v, attributes[weight]) if given else 1.0)
        weighted |= given
    if weight not in (None, "weight") and src and not weighted:
        raise ValueError(f"from_networkx: no edge has the attribute {weight!r}")
    return (src, dst, weights if weighted else None), np.fromiter(places, object, len(places))


def _weight(u: Any, v: Any, value: Any) -> float:
    real = hasattr(value, "__float__") and not isinstance(value, (str, np.complexfloating))
    if real and 0 <= value <= _LARGEST:
        return float(value)
    raise (ValueError if real else TypeError)(
        f"from_networkx: expected the weight of the edge from {u!r} to {v!r} to be a number that is finite and not "
        f"negative, got {value!r}; weight=None leaves the weights out"
    )
