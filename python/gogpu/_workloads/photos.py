"""Seeded JPEGs that compress as photographs do."""

from __future__ import annotations

import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image


def _scene(height: int, width: int, random: np.random.Generator) -> Image.Image:
    """Detail at every scale, weaker as it gets finer, with hard edges and a sensor's grain."""

    def clouds(cell: int, channels: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
        coarse = random.standard_normal((channels, height // cell + 2, width // cell + 2), dtype=np.float32)
        planes = [Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC) for plane in coarse]
        return np.stack([np.asarray(plane) for plane in planes], axis=-1)

    light = sum(clouds(cell, 1) * 1.35 * cell**0.5 for cell in (3, 8, 24, 72, 216))
    edges = 22 * np.sign(clouds(120, 1))
    grain = 2.8 * random.standard_normal((height, width, 1), dtype=np.float32)
    return Image.fromarray((120 + light + edges + grain + 20 * clouds(200, 3)).clip(0, 255).astype(np.uint8))


def photos(count: int, height: int = 1080, width: int = 1920) -> list[bytes]:
    """Different views of one scene, in baseline 4:2:0. At 1080p each takes about 400 KiB."""
    random, margin = np.random.default_rng(0), 256
    scene = _scene(height + margin, width + margin, random)

    def shoot(corner: int) -> bytes:
        top, left = divmod(corner, margin)
        with tempfile.TemporaryFile() as file:  # Pillow holds the GIL while it encodes to memory
            scene.crop((left, top, left + width, top + height)).save(file, "JPEG", quality=90, subsampling="4:2:0")
            file.seek(0)
            return file.read()

    with ThreadPoolExecutor() as threads:
        return list(threads.map(shoot, random.choice(margin * margin, count, replace=False).tolist()))
