"""Reads a photo as a viewer would show it. Pillow does that for more formats than images.read, and for pipes."""

from __future__ import annotations

import contextlib
import os
import stat
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from gogpu._cli.output import CommandError

Pixels = NDArray[np.uint8]

MAX_PIXELS, _MAX_SIDE = 64_000_000, 65_535


def sample_photo() -> Path:
    import matplotlib

    return Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")


def _grey_in_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white and a floating one black."""
    raw = np.asarray(image)
    values = np.nan_to_num(raw.astype(np.float32), posinf=0, neginf=0)
    white = max(1 if image.mode == "F" else 65535, float(values.max()))
    grey = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray((raw != image.info["transparency"]).astype(np.uint8) * np.uint8(255)))
    return grey


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _grey_in_8_bits(image)
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info or image.mode == "P":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _decode(path: Path, max_pixels: int) -> Pixels:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise ValueError("it is a folder, not a photo")
    if stat.S_ISREG(status.st_mode) and status.st_size == 0:
        raise ValueError("the file is empty")
    with open(path, "rb") as file, Image.open(file) as opened:
        if opened.width * opened.height > max_pixels or max(opened.size) > _MAX_SIDE:
            raise Image.DecompressionBombError
        opened.load()
        image: Image.Image = opened
        with contextlib.suppress(Exception):  # viewers show a photo whose EXIF is damaged
            image = ImageOps.exif_transpose(image) or image
        return np.array(_as_rgb(image))


def read_photo(path: Path, max_pixels: int = MAX_PIXELS) -> Pixels:
    """Upright 8-bit RGB, (H, W, 3). What is transparent is laid on white."""
    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about metadata, and about a size that is checked here
            return _decode(path, max_pixels)
    except Image.DecompressionBombError:
        reason = f"it is over the limit of {max_pixels:,} pixels, which --max-pixels raises, or of {_MAX_SIDE:,} a side"
    except UnidentifiedImageError:
        reason = "it is damaged, or is not an image in a format that Pillow reads, such as JPEG, PNG, WebP or TIFF"
    except OSError as error:
        reason = error.strerror or f"it is damaged: {error}"
    except ValueError as error:
        reason = str(error)
    except Exception as error:  # Pillow's decoders raise many kinds for a damaged file
        reason = f"it is damaged: {error}"
    finally:
        Image.MAX_IMAGE_PIXELS = usual
    raise CommandError(f"cannot read {str(path)!r}: {reason}")
