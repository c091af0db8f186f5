"""GraphSAGE on `aggregate`, against PyTorch Geometric's, from the same weights."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from gogpu import _peers
from gogpu._workloads.context import Context
from gogpu._workloads.graphs import on_gpu
from gogpu._workloads.sparse import matrices
from gogpu._workloads.timing import OURS, against_fastest, time_work
from gogpu._workloads.workload import Times, Workload, WrongResult, require_right

_PEER, _EDGE_LIST = "PyG", "PyG edge_index"
_EPOCHS = 10


def _example() -> Any:
    return importlib.import_module("gogpu.examples.graphsage")  # which imports torch


def _their_model(torch: Any, ours: Any) -> Any:
    conv = _peers.load("torch_geometric.nn").SAGEConv
    layers = torch.nn.ModuleList(conv(m, n) for m, n in pairwise(_example().SIZES))
    for layer, neighbours, own in zip(layers, ours.neighbours, ours.own, strict=True):
        layer.lin_l.load_state_dict(neighbours.state_dict())
        layer.lin_r.load_state_dict(own.state_dict())
    return layers


def _their_forward(layers: Any, adjacency: Any, x: Any) -> Any:
    for layer in layers[:-1]:
        x = layer(x, adjacency).relu()
    return layers[-1](x, adjacency)


def _sides(context: Context) -> tuple[dict[str, tuple[Any, Callable[[], Any]]], Any]:
    """Each side's model and forward pass, and the labels."""
    torch, g = context.torch(), on_gpu(context, "random")
    x, labels = _example().make_task(g, context.device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        ours = _example().SAGE()
        theirs = _their_model(torch, ours).to(x.device)
    src, dst, _ = g.edges()
    # PyG's messages flow along edges, so its edges are the reverse of ours, and its adj_t is our adjacency matrix.
    forms = {f"PyG adj_t {name}": m for name, m in matrices(torch, src, dst, x.new_ones(len(src)), len(x)).items()}
    forms[_EDGE_LIST] = torch.stack([dst, src]).long()
    sides: dict[str, Any] = {OURS: (ours.to(x.device), partial(ours, g, x))}
    for name, adjacency in forms.items():
        layers = copy.deepcopy(theirs)
        sides[name] = layers, partial(_their_forward, layers, adjacency, x)
    return sides, labels


def _inference(context: Context) -> Times:
    sides = {name: predict for name, (_, predict) in _sides(context)[0].items()}
    with context.torch().no_grad():
        actual = sides[OURS]()
        for name in sides.keys() - {OURS}:
            require_right(actual, sides[name](), rtol=1e-4, atol=1e-5)
        return against_fastest(time_work(context, sides, _EDGE_LIST), _EDGE_LIST)


def _epoch(context: Context) -> Times:
    sides, labels = _sides(context)
    epochs = {name: _example().trainer(model, predict, labels) for name, (model, predict) in sides.items()}
    count = 3 if context.quick else _EPOCHS
    ours, theirs = (context.torch().stack([epochs[name]() for _ in range(count)]) for name in (OURS, _EDGE_LIST))
    require_right(ours, theirs, rtol=1e-3)
    if not ours[-1] < ours[0]:
        raise WrongResult(f"the loss went from {ours[0]:.4f} to {ours[-1]:.4f}")
    times = against_fastest(time_work(context, epochs, _EDGE_LIST), _EDGE_LIST)
    losses = f"over {count} epochs the loss falls from {ours[0]:.5f} to {ours[-1]:.5f}, and PyG's to {theirs[-1]:.5f}"
    return replace(times, notes=[*times.notes, losses])


def workloads() -> Iterator[Workload]:
    for name, run in (("epoch", _epoch), ("inference", _inference)):
        yield Workload(f"graphsage.{name}", "GraphSAGE, 3 layers of 128, on the random graph", _PEER, run)
