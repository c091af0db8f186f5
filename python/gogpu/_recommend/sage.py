"""Item vectors that GraphSAGE learns from who liked what."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import gogpu.torch  # first, for its error where torch is missing

# isort: split
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from gogpu._errors import NoDeviceError
from gogpu._lab.progress import watching
from gogpu._recommend.recommender import Recommender
from gogpu.examples.graphsage import SAGE, trainer
from gogpu.graph import Graph

FEATURES, HIDDEN, TASTE = 128, 128, 64
SKETCH, TRIPS = 48, (2, 6)
ROUNDS, STEPS, BATCH = 10, 10, 1024
HELD_OUT, TEMPERATURE = 0.3, 0.2


def learn(rec: Recommender, progress: bool | None) -> NDArray[np.float32]:
    """Half of each new vector, by its squared length, is the item's own, and half is its GraphSAGE embedding.

    The embedding takes the directions in which the given vectors vary least. A query from their space has little in
    those, so it still meets the same items.
    """
    if rec.info.dim < 4:
        raise ValueError(f"recommend.build: graphsage needs vectors of at least 4 numbers, got {rec.info.dim}")
    device, likes = rec.info.device, rec._read("likes")[0]
    if device != "cpu" and not torch.cuda.is_available():
        raise NoDeviceError(
            f"recommend.build: graphsage trains with torch, which cannot use {device}: build on the CPU"
        )
    pairs = np.stack([np.repeat(np.arange(len(likes)), [len(rows) for rows in likes]), np.concatenate(likes)])
    # Only the CPU's generator is seeded, and it is put back. Leaving inference mode also turns gradients on.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.autocast(device[:4], enabled=False):
        torch.default_generator.manual_seed(0)
        own = torch.from_numpy(rec.vectors()).to(device)
        axes = torch.linalg.eigh((own.T @ own).cpu().double())[1].to(own)  # from the least used
        spare = axes[:, : min(TASTE, own.shape[1] // 2)]
        features = (own - own.mean(0)) @ axes[:, -FEATURES:]
        links = torch.from_numpy(pairs).to(device, torch.int64)
        taste = _embed(features / features.square().mean().sqrt().clamp_min(1e-9), links, spare.shape[1], progress)
        return np.asarray((normalize(own - own @ spare @ spare.T) + taste @ spare.T).cpu())


def _sketches(g: Graph, count: int, like: Tensor) -> Iterator[Tensor]:
    """Random features, averaged over trips from items to their users and back, which then show their audiences.

    Two layers cannot find a taste that the items' own features do not show, unless they are given these.
    """
    x = torch.randn(g.num_nodes, SKETCH, device="cpu").to(like)
    for trip in range(1, TRIPS[-1] + 1):
        x = gogpu.torch.aggregate(g, gogpu.torch.aggregate(g, x))
        liked = x[:count].any(1, keepdim=True)
        x[:count] = normalize(x[:count] - x[:count].sum(0) / liked.sum().clamp_min(1)) * liked
        if trip in TRIPS:
            yield x[:count] * math.sqrt(SKETCH)


def _embed(features: Tensor, links: Tensor, width: int, progress: bool | None) -> Tensor:
    """Vertices are the items, and then the users, who have no features."""
    count, device = len(features), features.device
    users, items = links[0] + count, links[1]
    vertices, batch = int(users.max()) + 1, min(BATCH, len(items))

    def graph_of(chosen: Tensor | slice) -> Graph:
        return Graph.from_edges(users[chosen], items[chosen], num_nodes=vertices, directed=False, device=str(device))

    def predict() -> Tensor:
        """Which of a batch of items each user liked. A user is the mean of their items, as in a request."""
        embedded = normalize(model(g, x))
        some = targets[torch.randint(len(targets), (batch,), device="cpu").to(device)]
        return normalize(gogpu.torch.aggregate(g, embedded)[users[some]]) @ embedded[items[some]].T / TEMPERATURE

    with graph_of(slice(None)) as g:
        x = pad(torch.cat([features, *_sketches(g, count, features)], 1), (0, 0, 0, vertices - count))
    model = SAGE([x.shape[1], HIDDEN, width]).to(x)
    step = trainer(model, predict, torch.arange(batch, device=device))
    done = 0
    with watching(lambda: ("training", done, ROUNDS * STEPS), progress):
        for _ in range(ROUNDS):
            # The links to predict are not in the graph, or the model would learn to read them from it.
            order = torch.randperm(len(items), device="cpu").to(device)
            targets, shown = order.tensor_split([math.ceil(HELD_OUT * len(order))])
            with graph_of(shown) as g:
                for _ in range(STEPS):
                    step()
                    done += 1
    with graph_of(slice(None)) as g, torch.no_grad():
        return normalize(model(g, x)[:count])
