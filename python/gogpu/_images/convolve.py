"""gogpu.images.convolve."""

from __future__ import annotations

import hashlib
import io
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gogpu._arguments import PathLike, Source, count, file_bytes, from_hex, is_path, shown, to_hex
from gogpu._images.filters import make_filter
from gogpu._images.job import Job
from gogpu._interop import is_tensor
from gogpu._memory import asarray
from gogpu._native import core
from gogpu._placement import device_index

_OP = "images.convolve"


def as_taps(weight: Any) -> NDArray[np.float32]:
    if is_path(weight):
        return make_filter(weight)
    try:
        host = asarray(weight.detach() if is_tensor(weight) else weight, "cpu").numpy()
    except TypeError as error:
        raise TypeError(f"{_OP}: expected weight to be numbers, a name or a path, got {weight!r:.80}") from error
    if host.dtype.kind == "c":
        raise TypeError(f"{_OP}: expected weight to hold real numbers, got {host.dtype}")
    with np.errstate(over="ignore"):
        taps = host.astype(np.float32)
    if not np.isfinite(taps).all():
        raise ValueError(f"{_OP}: expected finite float32 weights, got {host[~np.isfinite(taps)][0]}")
    return taps


def _devices(devices: Any) -> list[int]:
    if devices is None:
        return []
    several = isinstance(devices, Iterable) and not isinstance(devices, str)
    indexes = [device_index(device) for device in (devices if several else [devices])]
    if not indexes:
        raise ValueError(f"{_OP}: expected at least one device, or None for all")
    return indexes


def _sources(sources: Any) -> tuple[list[str], list[NDArray[np.uint8]]]:
    """A path in hexadecimal for each source, and the bytes for each path that is empty."""
    if is_path(sources):
        os.stat(sources)  # a mistyped folder is an error, and not a run with one failure
    alone = (str, os.PathLike, bytes, bytearray, memoryview, io.IOBase)  # an open file would give its lines
    if isinstance(sources, alone) or not isinstance(sources, Iterable) or getattr(sources, "dtype", "") == "uint8":
        sources = [sources]
    paths, held = [], []
    for source in sources:
        paths.append(to_hex(_OP, source) if is_path(source) else "")
        if not paths[-1]:
            held.append(file_bytes(_OP, source))
    return paths, held


def _passed_over(ignored: Mapping[str, int]) -> str:
    commonest = sorted(ignored.items(), key=lambda pair: (-pair[1], pair[0]))
    kinds = [f"{number:,} {shown(ending) or 'with no extension'}" for ending, number in commonest[:5]]
    return f"Files that are not JPEG, PNG, TIFF, WebP or BMP were left out: {', '.join(kinds)}" + "…" * (
        len(ignored) > 5
    )


def wants_bar(progress: bool | None) -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched if progress is None else progress


def list_sources(sources: Any, folder: str) -> tuple[Any, list[NDArray[np.uint8]], list[str]]:
    """Go's list of the inputs, the bytes that must outlive it, and notes for the report."""
    paths, held = _sources(sources)
    listing = core.list_images(paths, held, folder)
    found = core.listed_images(listing)
    notes = [_passed_over(found["ignored"])] if found["ignored"] else []
    if paths and not found["count"]:
        raise ValueError(". ".join([f"found no images in {shown(from_hex(paths[0]))}", *notes]))
    return listing, held, notes


def open_outputs(
    listing: Any, folder: str, taps: NDArray[np.float32], border: str, quality: int, resume: bool, overwrite: bool
) -> Any:
    digest = hashlib.sha256(taps.tobytes()).hexdigest()[:16]
    settings = f"the {'x'.join(map(str, taps.shape))} filter {digest}, border {border} and quality {quality}"
    return core.open_outputs(listing, folder, settings, bool(resume), bool(overwrite))


def convolve(
    sources: Source | Iterable[Source],
    weight: Any,
    *,
    out_dir: PathLike | None = None,
    devices: Any = None,
    streams: int = 2,
    border: Literal["zero", "replicate", "reflect", "circular"] = "zero",
    pixels: bool = True,
    encode: bool = False,
    quality: int = 95,
    resume: bool = False,
    overwrite: bool = False,
    strict: bool = False,
    max_pixels: int | None = None,
    memory: int | None = None,
    progress: bool | None = None,
) -> Job:
    """Starts filtering image files as `conv2d` would, on every GPU. Loop over the job, or call its `wait()`.

    `sources` is a folder, a file or a file's bytes, or any number of those. `weight` is (kh, kw), or (C, kh, kw) with a
    filter for each colour, or anything that `make_filter` takes. Alpha is copied. A bad file fails alone.
    `strict` looks for damage all through the JPEGs that a GPU decodes, and not only at their ends, which is slower.

    With `out_dir`, results are written there, and `resume` keeps those of an earlier run. Inputs are never replaced,
    and other files that gogpu did not write only with `overwrite`. Items carry `image` if `pixels`, and `data` if
    `encode`. `memory` is the budget in bytes for images in flight. The progress bar shows in terminals and notebooks.
    """
    limits = [count(_OP, "quality", quality, 100), count(_OP, "max_pixels", max_pixels), count(_OP, "memory", memory)]
    taps, indexes = as_taps(weight), _devices(devices)
    if (resume or overwrite) and out_dir is None:
        raise ValueError(f"{_OP}: {'resume' if resume else 'overwrite'} needs out_dir")
    folder = "" if out_dir is None else to_hex(_OP, out_dir)
    listing, held, notes = list_sources(sources, folder)
    sink = open_outputs(listing, folder, taps, border, limits[0], resume, overwrite) if folder else None
    try:
        options = border, indexes, count(_OP, "streams", streams), sink["id"] if sink else 0, bool(pixels), bool(encode)
        handle = core.images_start(listing, taps, *options, bool(strict), limits)
    except BaseException:
        if sink:  # a traceback would keep the folder locked
            core.release(sink["handle"])
        raise
    return Job(handle, sink["handle"] if sink else None, held, listing, notes, wants_bar(progress))
