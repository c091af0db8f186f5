"""Sentence models with seeded weights, and texts for them, so that nothing is downloaded."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from gogpu._arguments import PathLike, to_hex
from gogpu._native import core

_SIZES = ("hidden", "heads", "layers", "intermediate", "vocabulary", "max_tokens")
SHAPES = {
    "tiny": (128, 4, 2, 256, 1000, 64),
    "minilm": (384, 12, 6, 1536, 30522, 256),
    "base": (768, 12, 12, 3072, 30522, 512),
}


def write_model(folder: PathLike, shape: str = "minilm", seed: int = 0, **sizes: int) -> Path:
    """A BERT that sentence-transformers can open too. It spells real words letter by letter."""
    chosen = dict(zip(_SIZES, SHAPES[shape], strict=True)) | sizes
    core.encoder_write_seeded(to_hex("write_model", folder), list(chosen.values()), seed)
    return Path(folder)


def words(folder: PathLike) -> list[str]:
    """The model's made-up words, each of which is one token."""
    pieces = json.loads(Path(folder, "tokenizer.json").read_bytes())["model"]["vocab"]
    return [piece for piece in pieces if piece.isalpha() and len(piece) > 1]


def texts(folder: PathLike, count: int, seed: int = 0, *, shortest: int = 3, longest: int = 12) -> list[str]:
    """Texts of so many of those words."""
    random, known = np.random.default_rng(seed), np.array(words(folder), object)
    rows, lengths = random.choice(known, (count, longest)).tolist(), random.integers(shortest, longest + 1, count)
    return [" ".join(row[:length]) for row, length in zip(rows, lengths, strict=True)]
