"""Trains GraphSAGE on a whole graph at once: python -m gogpu.examples.graphsage --help"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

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

    def forward(self, g: Graph, x: Tensor) -> Tensor:
        for layer, (neighbours, own) in enumerate(zip(self.neighbours, self.own, strict=True)):
            x = x.relu() if layer else x
            x = neighbours(gogpu.torch.aggregate(g, x)) + own(x)
        return x


def make_task(g: Graph, device: str) -> tuple[Tensor, Tensor]:
    """Random features, and labels that depend as much on a vertex's neighbours as on itself."""
    generator = torch.Generator(device).manual_seed(0)
    x = torch.randn(g.num_nodes, WIDTH, device=device, generator=generator)
    own, neighbours = torch.randn(2, WIDTH, CLASSES, device=device, generator=generator)
    return x, (x @ own + 3 * gogpu.torch.aggregate(g, x @ neighbours)).argmax(1)


def trainer(model: nn.Module, predict: Callable[[], Tensor], labels: Tensor) -> Callable[[], Tensor]:
    """A function that trains for an epoch, and returns the loss before it."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

    def epoch() -> Tensor:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(predict(), labels)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return epoch


def main(argv: Sequence[str] | None = None) -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description="Trains GraphSAGE to label the vertices of a random graph.")
    parser.add_argument("--nodes", type=_positive, default=1_000_000 if on_gpu else 20_000, help="default: %(default)s")
    parser.add_argument("--degree", type=_positive, default=10, help="edges for each vertex; default: %(default)s")
    parser.add_argument("--epochs", type=_positive, default=50, help="default: %(default)s")
    options, device = parser.parse_args(argv), "cuda" if on_gpu else "cpu"

    torch.manual_seed(0)
    src, dst = torch.randint(options.nodes, (2, options.nodes * options.degree), device=device)
    g = Graph.from_edges(src, dst, num_nodes=options.nodes, device=device)
    x, labels = make_task(g, device)
    model, known = SAGE().to(device), (4 * g.num_nodes + 4) // 5  # the other labels are held out
    epoch = trainer(model, lambda: model(g, x)[:known], labels[:known])
    print(f"{g.num_nodes:,} vertices and {g.num_edges:,} edges on {g.device}")
    for number in range(1, options.epochs + 1):
        start, loss = time.perf_counter(), epoch().item()
        if number in (1, options.epochs) or number % 10 == 0:
            print(f"epoch {number:3}: loss {loss:.4f}, {1e3 * (time.perf_counter() - start):.1f} ms")
    with torch.no_grad():
        right = model(g, x)[known:].argmax(1) == labels[known:]
    print(f"held-out accuracy: {right.float().mean():.1%}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


if __name__ == "__main__":
    main()
