"""Reads a photo as a viewer would show it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gogpu._cli.output import CommandError
from gogpu._images.read import read

Pixels = NDArray[np.uint8]

MAX_PIXELS, _MAX_SIDE = 64_000_000, 65_535


def sample_photo() -> Path:
    import matplotlib

    return Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")


def read_photo(path: Path, max_pixels: int = MAX_PIXELS) -> Pixels:
    """Upright 8-bit RGB, (H, W, 3). What is transparent is laid on white."""
    pixels = read(path, max_pixels=max_pixels)
    height, width, channels = pixels.shape
    if max(height, width) > _MAX_SIDE:
        raise CommandError(f"cannot use {str(path)!r}: it is {width:,}×{height:,}, and a side's limit is {_MAX_SIDE:,}")
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))
