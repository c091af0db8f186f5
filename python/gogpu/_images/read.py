"""gogpu.images.read."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._arguments import Source, count, file_bytes, is_path, shown, to_hex
from gogpu._errors import OutOfMemoryError
from gogpu._native import core

_OP = "images.read"


def read(path: Source, *, max_pixels: int | None = None) -> NDArray[Any]:
    """A JPEG, PNG, TIFF, WebP or BMP file, or its bytes, as an upright (H, W, C) array of uint8 or uint16.

    C is 1 for grey, 2 for grey and alpha, 3 for RGB and 4 for RGBA. Palettes and CMYK become RGB.
    A damaged file, or one of more than `max_pixels` (by default 2²⁸), raises ValueError.
    """
    limit, data, name = count(_OP, "max_pixels", max_pixels), None, ""
    if isinstance(path, (str, os.PathLike)):
        name = to_hex(_OP, path)
        os.stat(path)  # for Python's own FileNotFoundError
    else:
        data = file_bytes(_OP, path)
    try:
        image = core.open_image(name, data, limit)
        shape = core.image_shape(image)
        pixels = np.empty((shape["height"], shape["width"], shape["channels"]), f"uint{shape['depth']}")
        core.decode_image(image, data, pixels)
    except (ValueError, OutOfMemoryError) as error:
        raise type(error)(f"cannot read {shown(path) if is_path(path) else 'the image'}: {error}") from None
    return pixels
