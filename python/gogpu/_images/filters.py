"""gogpu.images.make_filter."""

from __future__ import annotations

import numbers
import os

import numpy as np
from numpy.typing import NDArray

from gogpu._arguments import PathLike, is_path
from gogpu._native import core


def make_filter(
    spec: PathLike,
    *,
    size: int | None = None,
    sigma: float | None = None,
    amount: float | None = None,
    seed: int | None = None,
    normalize: bool = False,
) -> NDArray[np.float32]:
    """The weights of a filter, given by its name, by a text or .npy file, or as text such as "1 2 1; 2 4 2; 1 2 1".

    The names are "box", "gaussian", "sharpen", "sobel", "sobel-y", "laplacian" and "he-normal". All but "sharpen" take
    `size`; "gaussian" takes `sigma`, "sharpen" `amount` and "he-normal" `seed`. `normalize` divides by the sum.
    """
    if not is_path(spec):
        raise TypeError(f"images.make_filter: expected a name, a path or text, got {type(spec).__name__}")
    options = {"size": size, "sigma": sigma, "amount": amount, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"images.make_filter: expected {name} to be a number, got {value!r}")
    text = os.fsencode(spec if isinstance(spec, str) else os.path.abspath(spec))  # a Path is never a name
    made = core.filter_of(core.make_filter(text.hex(), [*given], [*map(float, given.values())], bool(normalize)))
    return np.array(made["values"], np.float32).reshape(made["shape"])
