"""Trains GraphSAGE on a whole graph at once: python -m gogpu.examples.graphsage --help

Under torchrun, each process takes a range of the vertices, and DDP averages their gradients.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

import gogpu.distributed
import gogpu.torch
from gogpu.graph import Graph

WIDTH, CLASSES, LAYERS = 128, 16, 3
SIZES = [WIDTH] * LAYERS + [CLASSES]


class SAGE(nn.Module):  # type: ignore[misc]
    """Each layer adds a linear map of a vertex's features to one of the mean of its out-neighbours'."""

    def __init__(self, sizes: Sequence[int] = SIZES) -> None:
        super().__init__()
        self.neighbours = nn.ModuleList(nn.Linear(m, n) for m, n in pairwise(sizes))
        self.own = nn.ModuleList(nn.Linear(m, n, bias=False) for m, n in pairwise(sizes))

    def forward(self, g: Graph, x: Tensor, rows: slice | None = None) -> Tensor:
        """With `rows`, it computes those vertices and other ranks the rest, so `g` needs only their edges."""
        for layer, (neighbours, own) in enumerate(zip(self.neighbours, self.own, strict=True)):
            if layer:
                x = x.relu() if rows is None else AllRows.apply(x.relu(), rows)
            mean = gogpu.torch.aggregate(g, x)
            x = neighbours(mean) + own(x) if rows is None else neighbours(mean[rows]) + own(x[rows])
        return x


class AllRows(torch.autograd.Function):  # type: ignore[misc]
    """Joins the ranks' equal ranges of rows. Every rank may use a row, so its gradient is the sum of theirs."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, rows: slice) -> Tensor:
        ctx.rows, whole = rows, own.new_empty(dist.get_world_size() * len(own), own.shape[1])
        dist.all_gather(list(whole.split(len(own))), own)
        return whole

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        dist.all_reduce(total := grad.clone(memory_format=torch.contiguous_format))
        return total[ctx.rows], None


def make_task(g: Graph, device: str) -> tuple[Tensor, Tensor]:
    """Random features, and labels that depend as much on a vertex's neighbours as on itself."""
    generator = torch.Generator(device).manual_seed(0)
    x = torch.randn(g.num_nodes, WIDTH, device=device, generator=generator)
    own, neighbours = torch.randn(2, WIDTH, CLASSES, device=device, generator=generator)
    return x, (x @ own + 3 * gogpu.torch.aggregate(g, x @ neighbours)).argmax(1)


def trainer(
    model: nn.Module, predict: Callable[[], Tensor], labels: Tensor, per_rank: float | None = None
) -> Callable[[], Tensor]:
    """A function that trains for an epoch, and returns the loss before it.

    Ranks have different numbers of labels, so each divides its loss by the mean of those, `per_rank`.
    """
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

    def epoch() -> Tensor:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(predict(), labels, reduction="none").sum() / (per_rank or len(labels))
        loss.backward()
        optimiser.step()
        return loss.detach()

    return epoch


def _share(edges: Tensor, x: Tensor, labels: Tensor, device: str) -> tuple[Graph, Tensor, slice]:
    """This rank's vertices, their edges, and everyone's features, with vertices added to make the ranges equal."""
    for part in (edges, x, labels):  # different models of GPU draw different numbers from one seed
        dist.broadcast(part, 0)
    each = -(-len(x) // dist.get_world_size())
    rows, nodes = slice(dist.get_rank() * each, (dist.get_rank() + 1) * each), each * dist.get_world_size()
    src, dst = edges[:, (edges[0] >= rows.start) & (edges[0] < rows.stop)]
    padded = nn.functional.pad(x, (0, 0, 0, nodes - len(x)))
    return Graph.from_edges(src, dst, num_nodes=nodes, device=device), padded, rows


def _total(value: Tensor) -> float:
    if dist.is_initialized():
        dist.all_reduce(value)
    return float(value)


def train(nodes: int, degree: int, epochs: int, device: str) -> nn.Module:
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    say = print if rank == 0 else lambda _: None
    torch.manual_seed(0)
    edges = torch.randint(nodes, (2, nodes * degree), device=device)
    g = Graph.from_edges(edges[0], edges[1], num_nodes=nodes, device=device)
    say(f"{g.num_nodes:,} vertices and {g.num_edges:,} edges on {g.device}, in {ranks} process{'es' * (ranks > 1)}")
    x, labels = make_task(g, device)
    model = sage = SAGE().to(device)
    known = own_known = (4 * nodes + 4) // 5  # the other labels are held out
    rows = None
    if dist.is_initialized():
        g, x, rows = _share(edges, x, labels, device)
        model, labels, own_known = nn.parallel.DistributedDataParallel(sage), labels[rows], max(0, known - rows.start)

    epoch = trainer(model, lambda: model(g, x, rows)[:own_known], labels[:own_known], known / ranks)
    for number in range(1, epochs + 1):
        start, loss = time.perf_counter(), _total(epoch()) / ranks
        if number in (1, epochs) or number % 10 == 0:
            say(f"epoch {number:3}: loss {loss:.4f}, {1e3 * (time.perf_counter() - start):.1f} ms")
    with torch.no_grad():
        right = sage(g, x, rows)[own_known : len(labels)].argmax(1) == labels[own_known:]
    say(f"held-out accuracy: {_total(right.sum()) / max(1, nodes - known):.1%}")
    return sage


def main(argv: Sequence[str] | None = None) -> None:
    nodes = 1_000_000 if torch.cuda.is_available() else 20_000
    parser = argparse.ArgumentParser(description="Trains GraphSAGE to label the vertices of a random graph.")
    parser.add_argument("--nodes", type=_positive, default=nodes, help="default: %(default)s")
    parser.add_argument("--degree", type=_positive, default=10, help="edges for each vertex; default: %(default)s")
    parser.add_argument("--epochs", type=_positive, default=50, help="default: %(default)s")
    options = parser.parse_args(argv)
    with gogpu.distributed.process_group() as device:
        train(options.nodes, options.degree, options.epochs, device)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


if __name__ == "__main__":
    main()
