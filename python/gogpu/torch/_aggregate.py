"""aggregate.

A torch op takes no Python objects, so these take the graph's number. The forward op also returns an empty tensor whose
storage holds the graph. Autograd saves that, compiled or not, so the graph lives until the backward pass.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gogpu._graph import aggregate as plain
from gogpu._graph.graph import Graph, checked, numbered
from gogpu.torch._arguments import device_of, require_tensors
from gogpu.torch._library import Function, define, like_first, untraced


def _empty_holder(x: Tensor) -> Tensor:
    return x.new_empty(0, dtype=torch.uint8)


def _forward(x: Tensor, number: int, reduce: str) -> tuple[Tensor, Tensor]:
    g, holder = numbered(number), _empty_holder(x)
    holder.untyped_storage()._gogpu_graph = g
    return plain.aggregate(g, x, reduce=reduce, device=device_of("aggregate", x)), holder


def _save(ctx: Any, results: tuple[Tensor, Tensor], x: Tensor, number: int, reduce: str) -> None:
    y, holder = results
    ctx.save_for_backward(holder, *((x, y) if reduce == "max" else (None, None)))
    ctx.options = number, reduce
    # A hook such as save_on_cpu saves a copy of the holder, which holds nothing.
    ctx.graph = numbered(number) if untraced([x]) else None


def _first_derivative(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor]:
    dx = _aggregate_backward(grad, *ctx.saved_tensors, *ctx.options)
    ctx.graph = None
    return (dx,)


def _backward(grad: Tensor, _: Tensor, x: Tensor | None, y: Tensor | None, number: int, reduce: str) -> Tensor:
    return plain.aggregate_backward(numbered(number), grad, x, y, reduce, device=device_of("aggregate", grad))


def _save_backward(ctx: Any, _: Tensor, __: Tensor, holder: Tensor, *others: Any) -> None:
    ctx.save_for_backward(holder)
    ctx.options = others[2:]


def _second_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    if ctx.options[1] == "max":
        raise NotImplementedError('gogpu.torch.aggregate has no second derivative for reduce="max"')
    return (_aggregate(grad, *ctx.options)[0],)


_aggregate: Function = define(
    "aggregate(Tensor x, SymInt graph, str reduce) -> (Tensor, Tensor)",
    _forward,
    lambda x, *_: (like_first(x), _empty_holder(x)),
    _save,
    _first_derivative,
)
_aggregate_backward: Function = define(
    "aggregate_backward(Tensor grad, Tensor holder, Tensor? x, Tensor? y, SymInt graph, str reduce) -> Tensor",
    _backward,
    like_first,
    _save_backward,
    _second_derivative,
)


def aggregate(g: Graph, x: Tensor, *, reduce: str = "mean") -> Tensor:
    """`gogpu.graph.aggregate`, with its gradient. Neighbours that tie for a maximum share its gradient equally.

    Autocast leaves `x` as it is: narrow types are summed in float32 anyway.
    """
    require_tensors("aggregate", x=x)
    return _aggregate(x, checked("aggregate", g)._number, reduce)[0]
