"""What counts as a callable's results, and the rules that `check` and the monitor judge them by."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from gogpu import _dtypes
from gogpu._interop import is_array
from gogpu._lab.accuracy import Accuracy, Tolerance, judge
from gogpu._lab.arrays import labelled_leaves, leaves, view_of
from gogpu._view import View

Keys = list[tuple[str, ...]]  # of each result, in a dict


def gives_only(returned: Any, written: list[Any]) -> bool:
    """Whether a return value adds nothing to the written arrays. A Triton launch returns its compiled kernel."""
    targets = {id(x) for x in written}
    results = [leaf for leaf in leaves(returned) if is_array(leaf) or isinstance(leaf, (numbers.Number, np.generic))]
    return bool(targets) and all(id(leaf) in targets for leaf in results)


def _as_array(leaf: Any, inputs: Sequence[View], role: str) -> Any:
    if is_array(leaf):
        return leaf
    array = np.asarray(leaf)
    if array.dtype.kind in "OSU":
        raise TypeError(f"expected the {role} to give arrays or numbers, got a {type(leaf).__name__}")
    # A float from .item() is no more precise than the float32 sum that it came from.
    if type(leaf) is float and inputs and not any(view.dtype.name in ("float64", "complex128") for view in inputs):
        with np.errstate(over="ignore"):
            return array.astype(np.float32) if float(np.float32(leaf)) == leaf else array
    return array


def results_of(output: Any, role: str, inputs: Sequence[View] = ()) -> tuple[Keys, list[Any]]:
    labelled = [pair for pair in labelled_leaves(output) if pair[1] is not None]
    if not labelled:
        raise TypeError(f"the {role} returned nothing: return its result, or list what it writes in inplace=")
    return [keys for keys, _ in labelled], [_as_array(leaf, inputs, role) for _, leaf in labelled]


def _form(keys: Keys) -> str:
    names = ", ".join(".".join(path) for path in keys if path)
    return f"{len(keys)} result{'s' * (len(keys) != 1)}" + (f" named {names}" if names else "")


def wrong_form(actual: Keys, expected: Keys) -> Accuracy:
    return Accuracy(False, f"it gave {_form(actual)}, but the reference gave {_form(expected)}")


def _too_coarse(got: np.dtype[Any], want: np.dtype[Any], inputs: list[View]) -> bool:
    """A narrower result would earn a wider tolerance, so it must be as fine as the reference or a main input."""
    floating = [view for view in inputs if _dtypes.is_float(view.dtype)]
    main = [*floating[:1], *sorted(inputs, key=lambda view: view.size)[-1:]]
    if not _dtypes.is_float(want) or got == want or any(view.dtype == got for view in main):
        return False
    widest = max((view.dtype.itemsize for view in floating), default=4)
    return not _dtypes.is_float(got) or got.itemsize < min(want.itemsize, widest)


def terms_of(result: View, inputs: list[View]) -> float:
    """A guess at how many values were summed for each element."""
    return max((view.size for view in inputs), default=1) / max(result.size, 1)


def judge_result(actual: Any, expected: Any, inputs: list[View], tolerance: Tolerance, nudged: Any = None) -> Accuracy:
    """As `accuracy`, with what the inputs say about the fitting dtype and the length of sums."""
    got, want = view_of(actual), view_of(expected)
    if tolerance.rtol is None and tolerance.atol is None and _too_coarse(got.dtype, want.dtype, inputs):
        return Accuracy(False, f"the dtype is {got.dtype}, but {want.dtype} was expected; set rtol to allow that")
    return judge(actual, expected, tolerance, terms=terms_of(want, inputs), nudged=nudged)
