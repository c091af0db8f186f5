"""gogpu.matmul and gogpu.linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from gogpu import _dtypes
from gogpu._interop import is_array, is_tensor
from gogpu._memory import result_like
from gogpu._native import core
from gogpu._ops import workspace
from gogpu._placement import Placement, active, placement

Precision = Literal["float32", "tf32"] | None
_Words = tuple[str, ...]  # precision, activation, out_dtype and variant, or nothing for the defaults
_LISTS = (list, tuple)


def matmul(
    a: Any,
    b: Any,
    *,
    alpha: float = 1,
    beta: float = 0,
    precision: Precision = None,
    scale_a: Any = None,
    scale_b: Any = None,
    out_dtype: Any = None,
    streams: int = 4,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """`alpha * (a @ b) + beta * out`, with NumPy's rules for batches and vectors. A transposed matrix needs no copy.

    The factors are float32, float16, bfloat16, fp8 or int8. Sums are float32, or int32 for int8, and float32
    factors are rounded to TF32 only with `precision="tf32"`. `scale_a` and `scale_b` are numbers, or float32 arrays
    with a single value or one for each row of `a` or column of `b`. 8-bit factors give float32, or int32 for plain
    int8, and `out_dtype` chooses another type.

    Two lists of arrays give a list of products, of any sizes, which share `streams` streams.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    words = () if precision is out_dtype is variant is None else _words(precision, None, out_dtype, variant)
    if out is None and beta:
        raise ValueError(f"matmul: beta scales what out holds, so beta={beta} needs out=")
    if (isinstance(a, _LISTS) or isinstance(b, _LISTS)) and (_is_list(a) or _is_list(b)):
        if scale_a is not None or scale_b is not None:
            raise ValueError("matmul: lists of products take no scale_a or scale_b; alpha scales them all")
        return _products(a, b, out, alpha, beta, words, streams, where)
    arrays = (a, b, out) if scale_a is scale_b is None else (a, b, out, None, None, scale_a, scale_b)
    return _product(arrays, False, alpha, beta, words, where)


def linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    activation: Literal["relu", "gelu"] | None = None,
    residual: Any = None,
    precision: Precision = None,
    scale_x: Any = None,
    scale_weight: Any = None,
    out_dtype: Any = None,
    out: Any = None,
    variant: str | None = None,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """`activation(x @ weight.T + bias) + residual`, in one pass that rounds once.

    `x` is (…, in), and `weight` is (out, in), as in torch. "gelu" is the exact one. `residual` has the result's shape
    and type, and may be `out` itself. Types and scales are as for `matmul`, with a scale for each row of `weight`.
    """
    where = active.get() if stream is None and device is None else placement(device, stream)
    words = _words(precision, activation, out_dtype, variant)
    return _product((x, weight, out, bias, residual, scale_x, scale_weight), True, 1, 0, words, where)


def _words(precision: Precision, activation: str | None, out_dtype: Any, variant: str | None) -> _Words:
    if activation is not None and not isinstance(activation, str):
        raise TypeError(f'linear: expected activation to be "relu" or "gelu", got {activation!r}')
    dtype = "" if out_dtype is None else _dtypes.resolve(out_dtype).name
    return precision or "", activation or "", dtype, variant or ""


def _is_list(x: Any) -> bool:
    """Nested lists of numbers are one array."""
    return isinstance(x, _LISTS) and (not x or is_array(x[0]))


def _result(arrays: Sequence[Any], linear: bool, alpha: float, words: _Words, where: Placement) -> Any:
    a, b = arrays[:2]
    # The commonest case saves a call into Go, which checks the result all the same.
    if (
        not (words and words[2])
        and is_tensor(a)
        and is_tensor(b)
        and a.itemsize > 1
        and not a.is_sparse
        and not a.is_nested
    ):
        rows, weight = a.shape, b.shape
        if rows and len(weight) == 2 and rows[-1] == weight[linear]:
            return a.new_empty((*rows[:-1], weight[not linear]))
    dtype, *shape = core.product_result(arrays, linear, alpha, words)
    return result_like(arrays[0], "linear" if linear else "matmul", where, shape, _dtypes.NAMES[dtype])


def _product(arrays: tuple[Any, ...], linear: bool, alpha: float, beta: float, words: _Words, where: Placement) -> Any:
    if arrays[2] is None:
        arrays = (*arrays[:2], _result(arrays, linear, alpha, words, where), *arrays[3:])
    if needed := core.product(arrays, None, linear, alpha, beta, words, where):
        core.product(arrays, workspace(arrays[0], needed, where), linear, alpha, beta, words, where)
    return arrays[2]


def _products(
    a: Any, b: Any, out: Any, alpha: float, beta: float, words: _Words, streams: int, where: Placement
) -> list[Any]:
    given = {"a": a, "b": b} | ({} if out is None else {"out": out})
    if not all(map(_is_list, given.values())) or len(set(map(len, given.values()))) > 1:
        got = (f"{len(x)} in {name}" if _is_list(x) else f"no list for {name}" for name, x in given.items())
        raise ValueError(f"matmul: expected lists of equally many arrays, got {' and '.join(got)}")
    if not a:
        return []
    if out is None:
        out = []
        for i, pair in enumerate(zip(a, b, strict=True)):
            try:
                out.append(_result([*pair, None], False, alpha, words, where))
            except (TypeError, ValueError) as error:
                raise type(error)(f"{error}, at index {i} of the lists") from None
    arrays = [x for three in zip(a, b, out, strict=True) for x in three]
    if needed := core.products(arrays, None, alpha, beta, words, streams, where):
        core.products(arrays, workspace(a[0], needed, where), alpha, beta, words, streams, where)
    return list(out)
