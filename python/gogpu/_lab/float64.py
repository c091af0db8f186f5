"""Runs a reference in float64, where it allows that."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from typing import Any

import numpy as np

from gogpu import _dtypes
from gogpu._array import Array
from gogpu._errors import CudaError
from gogpu._interop import is_tensor
from gogpu._lab.arrays import map_arrays, view_of
from gogpu._lab.case import Case
from gogpu._lab.modules import Wrapper, is_module
from gogpu._lab.run import run_case
from gogpu._memory import asarray


def _widened(x: Any) -> Any:
    if not _dtypes.is_float(dtype := view_of(x).dtype) or dtype == np.float64:
        return x
    if is_tensor(x):
        return x.detach().double().requires_grad_(x.requires_grad)
    if isinstance(x, Array):
        return asarray(x.numpy().astype(np.float64), device=x.device)
    return x.astype(np.float64)


def _is_compiled(fn: Any) -> bool:
    """torch.compile would spend seconds on the new dtype, and leave the function slower to dispatch."""
    return hasattr(fn, "_torchdynamo_orig_callable") or hasattr(fn, "_orig_mod")


def _for_float64(fn: Any) -> Any:
    if isinstance(fn, Wrapper):
        return dataclasses.replace(fn, fn=_for_float64(fn.fn))
    if _is_compiled(fn):
        raise TypeError("a compiled function is left alone")
    return copy.deepcopy(fn).double() if is_module(fn) else fn


def in_float64(reference: Case, values: tuple[Any, ...]) -> list[Any]:
    """The reference's outputs on widened arguments, or none if it does not take them."""
    try:
        wide = map_arrays(_widened, values)
        if wide is values:
            return []
        reference = dataclasses.replace(reference, fn=_for_float64(reference.fn))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return run_case(reference, wide, "reference", watch_inputs=False).results
    except CudaError:
        raise
    except Exception:  # a refusal can be of any type, and so can a lack of memory
        return []
