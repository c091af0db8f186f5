"""Distances, maps and penalties on the hyperboloid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gogpu._graph import geometry
from gogpu._placement import placement
from gogpu.torch._arguments import device_of, require_tensors, widened
from gogpu.torch._library import Function, define, like_first


def _save_arguments(ctx: Any, _: Tensor, *args: Any) -> None:
    ctx.save_for_backward(*args)


_distance = define(
    "lorentz_distance(Tensor x, Tensor y) -> Tensor",
    lambda x, y: geometry.lorentz_distance(x, y, device=device_of("lorentz_distance", x, y)),
    lambda x, y: x.new_empty(x.shape[:-1]),
    _save_arguments,
    lambda ctx, grad: _distance_backward(*ctx.saved_tensors, grad),
)
_distance_backward: Function = define(
    "lorentz_distance_backward(Tensor x, Tensor y, Tensor grad) -> (Tensor, Tensor)",
    lambda x, y, grad: geometry.lorentz_distance_backward(grad, x, y, device_of("lorentz_distance", x)),
    lambda x, y, grad: (like_first(x), like_first(y)),
)


def _define_map(name: str, onto: bool) -> Function:
    def run(x: Tensor, chart: str, grad: Tensor | None = None) -> Any:
        return geometry.map_points(x, chart, onto, placement(device_of(name, x)), grad=grad)

    def save(ctx: Any, _: Tensor, x: Tensor, chart: str) -> None:
        ctx.save_for_backward(x)
        ctx.chart = chart

    backward = define(f"{name}_backward(Tensor x, str chart, Tensor grad) -> Tensor", run, like_first)
    return define(
        f"{name}(Tensor x, str chart) -> Tensor",
        run,
        lambda x, chart: x.new_empty(geometry.mapped_shape(x.shape, onto)),
        save,
        lambda ctx, grad: (backward(*ctx.saved_tensors, ctx.chart, grad),),
    )


_onto, _off = _define_map("to_hyperboloid", True), _define_map("from_hyperboloid", False)


def _penalize(coords: Tensor, parents: Tensor, levels: Tensor, weights: Any, grad: Tensor | None = None) -> Any:
    where = placement(device_of("ontology_penalty", coords, parents, levels, weights))
    penalties, gradient = geometry.penalize((coords, parents, levels, weights), where, grad is not None, grad=grad)
    return penalties if grad is None else gradient


_TREE = "Tensor coords, Tensor parents, Tensor levels, Tensor? level_weights"
_penalty = define(
    f"ontology_penalty({_TREE}) -> Tensor",
    _penalize,
    lambda coords, *_: coords.new_empty(coords.shape[:1]),
    _save_arguments,
    lambda ctx, grad: (_penalty_backward(*ctx.saved_tensors, grad),),
)
_penalty_backward: Function = define(
    f"ontology_penalty_backward({_TREE}, Tensor grad) -> Tensor", _penalize, like_first
)


def lorentz_distance(x: Tensor, y: Tensor) -> Tensor:
    """`gogpu.graph.lorentz_distance`, with gradients, which are 0 for time and where two points coincide."""
    require_tensors("lorentz_distance", x=x, y=y)
    x, y = widened(x), widened(y)
    if x.shape[-1:] == y.shape[-1:] and 1 in (x.ndim, y.ndim):
        x, y = torch.broadcast_tensors(x, y)
    return _distance(x, y)


def to_hyperboloid(x: Tensor, *, chart: str = "tangent") -> Tensor:
    """`gogpu.graph.to_hyperboloid`, with its gradient."""
    require_tensors("to_hyperboloid", x=x)
    return _onto(widened(x), chart)


def from_hyperboloid(x: Tensor, *, chart: str = "tangent") -> Tensor:
    """`gogpu.graph.from_hyperboloid`, with its gradient."""
    require_tensors("from_hyperboloid", x=x)
    return _off(widened(x), chart)


def ontology_penalty(
    coords: Tensor, parents: Tensor, levels: Tensor, *, level_weights: Tensor | Sequence[float] | None = None
) -> Tensor:
    """`gogpu.graph.ontology_penalty`, with the gradient of `coords`.

    That is 0 for time, so an optimiser leaves the time column stale. Fitting the input of `to_hyperboloid` avoids this.
    """
    require_tensors("ontology_penalty", coords=coords, parents=parents, levels=levels)
    weights = (
        None if level_weights is None else torch.as_tensor(level_weights, dtype=torch.float64, device=coords.device)
    )
    if weights is not None and weights.requires_grad:
        raise NotImplementedError(
            "gogpu.torch.ontology_penalty has no gradient for level_weights: multiply its result by them instead"
        )
    return _penalty(widened(coords), parents, levels, weights)
