"""Compares conv2d with torch, or with NumPy where torch is absent, on copies of a photo."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu import _peers
from gogpu._cli.photo import Pixels
from gogpu._lab.case import Case
from gogpu._lab.compare import compare
from gogpu._lab.comparison import Comparison
from gogpu._memory import asarray
from gogpu._ops.conv2d import conv2d
from gogpu._placement import device_index
from gogpu._view import HOST, device_name

Floats = NDArray[np.float32]

# Of the batch. The first is well beyond any L2 cache, and the second keeps a baseline on the CPU brief.
_GPU_BYTES, _CPU_BYTES = 192 << 20, 12 << 20
_MOST_COPIES = 256


@dataclass(frozen=True)
class Outcome:
    baseline: str
    shape: tuple[int, ...]
    comparison: Comparison
    note: str | None = None


def _numpy_conv2d(x: Floats, weight: Floats) -> Floats:
    size, (height, width) = weight.shape[-1], x.shape[-2:]
    padded = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2])
    out = np.zeros_like(x)
    for i, j in np.ndindex(size, size):
        out += padded[..., i : i + height, j : j + width] * weight[:, i, j, None, None]
    return out


def _batch(photo: Pixels, size: int) -> Floats:
    """About `size` bytes: copies of a small photo, or the top of a large one."""
    rows = math.ceil(size / (4 * photo[0].size))
    planes = np.ascontiguousarray(photo[:rows].transpose(2, 0, 1)) / np.float32(255)
    return np.repeat(planes[None], min(_MOST_COPIES, math.ceil(size / planes.nbytes)), axis=0)


def _with_numpy(photo: Pixels, weight: Floats, index: int, note: str) -> Outcome:
    x = _batch(photo, _CPU_BYTES)
    ours = Case(
        lambda x, w: conv2d(x, w, channels_last=False),
        prepare=None if index == HOST else lambda x, w: (asarray(x, index), asarray(w, index)),
    )
    return Outcome("NumPy", x.shape, compare(ours, _numpy_conv2d, (x, weight)), note)


def _with_torch(torch: Any, photo: Pixels, weight: Floats, index: int) -> Outcome:
    device, note = device_name(index), None
    if index != HOST and (problem := _peers.torch_gpu_problem(torch)):
        device, note = "cpu", f"{problem}, so both sides run on the CPU"
    x = _batch(photo, _CPU_BYTES if device == "cpu" else _GPU_BYTES)
    args = torch.from_numpy(x).to(device), torch.from_numpy(weight).to(device)
    result = compare(lambda x, w: conv2d(x, w, channels_last=False, device=device), _peers.torch_conv2d(torch), args)
    return Outcome("torch's F.conv2d", x.shape, result, note)


def compare_on(photo: Pixels, taps: Floats) -> Outcome:
    weight, index = np.stack([taps] * 3), device_index(None)
    try:
        torch = _peers.load("torch")
    except _peers.Unavailable as error:
        return _with_numpy(photo, weight, index, f"{error}, so the baseline is NumPy")
    return _with_torch(torch, photo, weight, index)
