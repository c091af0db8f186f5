"""Seeded float16 embeddings of length 1, made on the device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gogpu._workloads.context import Context

DIM = 768
_CLUSTERS, _LATENT, _SPREAD, _NOISE = 4096, 64, 0.5, 0.05


def _normal(context: Context, generator: Any, *shape: int) -> Any:
    return context.torch().randn(shape, device=context.device, generator=generator)


def _in_pieces(context: Context, count: int, seed: int, draw: Callable[[Any, int], Any]) -> Any:
    torch = context.torch()
    generator = torch.Generator(context.device).manual_seed(seed)
    rows = torch.empty(count, DIM, dtype=torch.float16, device=context.device)
    for piece in rows.split(1 << 18):
        piece.copy_(torch.nn.functional.normalize(draw(generator, len(piece))))
    return rows


def scattered(context: Context, count: int, seed: int = 0) -> Any:
    """Evenly spread over all directions."""
    return _in_pieces(context, count, seed, lambda generator, n: _normal(context, generator, n, DIM))


def clustered(context: Context, count: int, seed: int = 0) -> Any:
    """Gaussian clusters in a few dimensions, projected up, with a little noise. All seeds share the clusters."""
    torch = context.torch()
    fixed = torch.Generator(context.device).manual_seed(2**31)
    centres, projection = _normal(context, fixed, _CLUSTERS, _LATENT), _normal(context, fixed, _LATENT, DIM)

    def draw(generator: Any, n: int) -> Any:
        chosen = torch.randint(_CLUSTERS, (n,), device=context.device, generator=generator)
        clean = (centres[chosen] + _SPREAD * _normal(context, generator, n, _LATENT)) @ projection
        return torch.nn.functional.normalize(clean) + _NOISE / DIM**0.5 * _normal(context, generator, n, DIM)

    return _in_pieces(context, count, seed, draw)


def recall_of(ids: Any, exact: Any) -> float:
    """The share of each query's exact neighbours that are among its ids."""
    return float((exact[:, :, None] == ids[:, None]).any(2).float().mean())
