"""Forces between embeddings, and distances, maps and penalties on the hyperboloid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gogpu._arguments import flag
from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._ops.arguments import number, shape_and_type
from gogpu._placement import placement

_LISTS = (list, tuple, range)


def _run(call: Callable[..., int], first: Any, *rest: Any) -> None:
    """The last argument is the placement."""
    if needed := call(None, first, *rest):
        call(workspace(first, needed, rest[-1]), first, *rest)


def _integers(x: Any) -> Any:
    if not isinstance(x, _LISTS):
        return x
    x = np.asarray(x)
    return x if x.size else x.astype(np.int64)  # NumPy makes floats of an empty list


def _floats(x: Any, beside: Any = None) -> Any:
    """A list is read as float64, unless it stands beside a float32 array."""
    narrow = str(getattr(beside, "dtype", "")).endswith("float32")
    return np.asarray(x, np.float32 if narrow else np.float64) if isinstance(x, _LISTS) else x


def semantic_forces(
    embeddings: Any,
    neighbors: Any,
    similarities: Any,
    *,
    attract: float = 0.8,
    repel: float = 0.3,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """force[i] = Σₖ m(similarities[i, k]) · (embeddings[neighbors[i, k]] − embeddings[i]), in the embeddings' type.

    m(s) is s − attract above `attract`, −0.5 · (repel − s) below `repel`, and 0 between, where the neighbour's row is
    not read. A neighbour of -1 is skipped. Any other index out of range, or a similarity that is not finite, raises.
    `variant` is "gather" or "waves", on a GPU.
    """
    op, where = "semantic_forces", placement(device, stream)
    embeddings, thresholds = _floats(embeddings), (number(op, "attract", attract), number(op, "repel", repel))
    if out is None:
        out = result_like(embeddings, op, where, shape_and_type(op, embeddings, "embeddings")[0])
    _run(
        core.semantic_forces,
        embeddings,
        _integers(neighbors),
        _floats(similarities),
        out,
        *thresholds,
        variant or "",
        where,
    )
    return out


def lorentz_distance(x: Any, y: Any, *, out: Any = None, device: Any = None, stream: Any = None) -> Any:
    """The distance between each point of `x` and that of `y`, on the hyperboloid of curvature −1.

    Both are float32 or float64, with coordinates along the last axis, time first. They have one shape, or one is a
    single point. A point is defined by its spatial coordinates: its time coordinate need only be finite.
    """
    op, where, listed = "lorentz_distance", placement(device, stream), isinstance(x, _LISTS)
    x, y = _floats(x, y), _floats(y, x)
    if out is None:
        shape = max(shape_and_type(op, x)[0], shape_and_type(op, y, "y")[0], key=len)
        out = result_like(y if listed else x, op, where, shape[:-1])
    _run(core.lorentz_distance, x, y, out, where)
    return out


def lorentz_distance_backward(grad: Any, x: Any, y: Any, device: Any = None) -> tuple[Any, Any]:
    """The gradients of x and y, which have one shape."""
    where = placement(device)
    dx, dy = (result_like(x, "lorentz_distance", where) for _ in range(2))
    _run(core.lorentz_distance_backward, x, y, grad, dx, dy, where)
    return dx, dy


def mapped_shape(shape: tuple[int, ...], onto: bool) -> tuple[int, ...]:
    return (*shape[:-1], *(n + 1 if onto else max(n - 1, 0) for n in shape[-1:]))


def map_points(x: Any, chart: str, onto: bool, where: tuple[int, ...], out: Any = None, grad: Any = None) -> Any:
    """With `grad`, the gradient of the map's result, this gives that of x."""
    op = "to_hyperboloid" if onto else "from_hyperboloid"
    if not isinstance(chart, str):
        raise TypeError(f'{op}: expected "tangent" or "poincare" for chart, got {chart!r}')
    if out is None:
        out = result_like(x, op, where, mapped_shape(shape_and_type(op, x)[0], onto) if grad is None else None)
    _run(core.hyperboloid_map, x, grad, out, chart, onto, where)
    return out


def to_hyperboloid(x: Any, *, chart: str = "tangent", out: Any = None, device: Any = None, stream: Any = None) -> Any:
    """Maps points of n coordinates to the hyperboloid, where they have n + 1, time first.

    "tangent" is the exponential map at the origin, so a vector's length becomes its point's distance from there.
    "poincare" reads points of the Poincaré ball. A point that would overflow, or lies outside the ball, raises.
    """
    return map_points(_floats(x), chart, True, placement(device, stream), out)


def from_hyperboloid(x: Any, *, chart: str = "tangent", out: Any = None, device: Any = None, stream: Any = None) -> Any:
    """The inverse of `to_hyperboloid`: the logarithmic map at the origin, or the map to the Poincaré ball."""
    return map_points(_floats(x), chart, False, placement(device, stream), out)


def penalize(
    tree: tuple[Any, Any, Any, Any], where: tuple[int, ...], gradient: bool, out: Any = None, grad: Any = None
) -> tuple[Any, Any]:
    """The penalties of (coords, parents, levels, level_weights), and on request the gradient of Σ grad × penalty."""
    op, coords = "ontology_penalty", tree[0]
    if out is None:
        out = result_like(coords, op, where, shape_and_type(op, coords, "coords")[0][:1])
    by_coords = result_like(coords, op, where) if gradient else None
    _run(core.ontology_penalty, *tree, grad, by_coords, out, where)
    return out, by_coords


def ontology_penalty(
    coords: Any,
    parents: Any,
    levels: Any,
    *,
    level_weights: Any = None,
    gradient: bool = False,
    out: Any = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """(d(child, parent) − ln(1 + |level difference|))² for each row of `coords`, and 0 for roots, whose parent is -1.

    `coords` are points as for `lorentz_distance`. Levels are 0 or more, counted from the roots or from the leaves.
    `level_weights[l]` scales the penalties of the rows at level l. With `gradient=True` the result is a pair: the
    penalties, and the gradient of their sum by `coords`, whose time column is 0: a step leaves the stored times stale.
    """
    tree = _floats(coords), _integers(parents), _integers(levels), _floats(level_weights)
    results = penalize(tree, placement(device, stream), flag("ontology_penalty", "gradient", gradient), out)
    return results if gradient else results[0]
