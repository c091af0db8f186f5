"""Lays images out as one picture, and saves it."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from gogpu._cli.output import drafting, unwritable
from gogpu._cli.photo import Pixels

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
_NARROWEST_CELL = 96  # room for a caption


def _font(size: int) -> ImageFont.FreeTypeFont:
    import matplotlib

    return ImageFont.truetype(os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)


def contact_sheet(panels: Mapping[str, Pixels]) -> Image.Image:
    """Images of one size under their names, two to a row. They are not scaled, which would hide a small filter."""
    height, width = next(iter(panels.values())).shape[:2]
    text = max(14, min(width, height) // 24)
    gap, caption = text // 2, text * 3 // 2
    across, down = max(width, _NARROWEST_CELL) + gap, caption + height + gap
    sheet = Image.new("RGB", (gap + 2 * across, gap + math.ceil(len(panels) / 2) * down), "white")
    draw, font = ImageDraw.Draw(sheet), _font(text)
    for place, (name, pixels) in enumerate(panels.items()):
        left, top = gap + place % 2 * across, gap + place // 2 * down
        draw.text((left, top), name, fill="black", font=font)
        sheet.paste(Image.fromarray(pixels), (left, top + caption))
    return sheet


def check_writable(path: Path, source: Path) -> None:
    with drafting(path) as (_, target):
        if target.is_dir():
            raise unwritable(path, "it is a folder; give a file's name")
        if target.exists() and target.samefile(source):
            raise unwritable(path, "it is the photo itself; choose another name with -o")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise unwritable(path, "it is not a file that may be replaced")
        if path.suffix.lower() not in _FORMATS:
            raise unwritable(path, f"its name must end in one of {', '.join(_FORMATS)}")


def save(picture: Image.Image, path: Path) -> None:
    """The file appears whole or not at all."""
    kind = _FORMATS[path.suffix.lower()]
    options = {"PNG": {"compress_level": 2}, "TIFF": {}}.get(kind, {"quality": 92})
    with drafting(path) as (draft, target):
        picture.save(draft, kind, **options)
        os.replace(draft, target)
