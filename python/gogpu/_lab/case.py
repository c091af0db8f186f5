"""Candidates, and the private arguments that they run on."""

from __future__ import annotations

import dataclasses
import enum
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gogpu import _dtypes
from gogpu._interop import is_array, is_tensor
from gogpu._lab.arrays import (
    arrays_in,
    as_real,
    assign,
    clone,
    fingerprint,
    leaves,
    map_arrays,
    map_leaves,
    repeated_axes,
    view_of,
)
from gogpu._lab.results import gives_only
from gogpu._native import core

Args = tuple[Any, ...] | list[Any] | Callable[[int], tuple[Any, ...]]
Positions = int | Iterable[int]


@dataclasses.dataclass(frozen=True)
class Case:
    """A callable with untimed conversions, so that candidates with different layouts can be compared.

    `prepare(*args)` returns the arguments for `fn`, and `result(output)` converts what it gives.
    `inplace` lists the positions, among fn's arguments, of those that it writes.
    """

    fn: Callable[..., Any]
    prepare: Callable[..., Any] | None = None
    result: Callable[[Any], Any] | None = None
    inplace: Positions = ()


Candidate = Callable[..., Any] | Case


def positions(inplace: Positions) -> tuple[int, ...]:
    return tuple(map(operator.index, inplace if isinstance(inplace, Iterable) else (inplace,)))


def as_case(candidate: Any, inplace: Positions, role: str) -> Case:
    """A call's `inplace` applies to every callable that does not say otherwise."""
    case = candidate if isinstance(candidate, Case) else Case(candidate)
    if not callable(case.fn):
        raise TypeError(f"expected a callable or a gogpu.Case for the {role}, got {type(case.fn).__name__}")
    return dataclasses.replace(case, inplace=positions(case.inplace) or positions(inplace))


def as_cases(candidate: Any, inplace: Positions) -> dict[str, Case]:
    named = candidate if isinstance(candidate, Mapping) else {"candidate": candidate}
    if not named:
        raise ValueError("expected at least one candidate, got an empty dict")
    return {name: as_case(each, inplace, "candidate") for name, each in named.items()}


class Variation(enum.IntEnum):
    """measure.Variation."""

    SCALE, JITTER, NUDGE, FILL, PUSH, SHOVE = range(6)


def values_of(args: Args, seed: int = 0) -> tuple[Any, ...]:
    values = args(seed) if callable(args) else args
    if not isinstance(values, (tuple, list)):
        raise TypeError(
            f"expected args to be a tuple, such as (x,), or a function from a seed to one, got {type(values).__name__}"
        )
    return tuple(values)


class Arguments:
    """The lab's own copies of the caller's arguments. Fresh values go into the same buffers."""

    def __init__(self, args: Args) -> None:
        self._make = args if callable(args) else None
        self._source = values_of(args)
        self.values: tuple[Any, ...] = map_arrays(clone, self._source)
        self._variation: Variation | None = None
        self._seed = 0
        self._written: set[int] = set()

    @property
    def seeded(self) -> bool:
        return self._make is not None

    @property
    def varied(self) -> bool:
        """Whether the present values are the lab's own."""
        return self._variation is not None

    @property
    def variable(self) -> bool:
        return self.seeded or any(map(_is_floating, arrays_in(self.values)))

    def refresh(self, seed: int, written: Iterable[int] = ()) -> None:
        """Seed 0 gives the caller's values. After that a tuple's floating arrays are scaled, then jittered."""
        if self._make is not None and seed != self._seed:
            self._source = values_of(self._make, seed)
        self._seed, self._written = (
            seed,
            {id(x) for i in written if i < len(self.values) for x in leaves(self.values[i])},
        )
        self._variation = None if self.seeded or seed == 0 else Variation.SCALE if seed == 1 else Variation.JITTER
        self.restore()

    def restore(self) -> None:
        """Puts the current values back, after something has written to them."""
        ours, theirs = leaves(self.values), leaves(self._source)
        if len(ours) != len(theirs) or not all(map(_same_form, ours, theirs)):
            self.values = map_arrays(clone, self._source)
            return
        for place, (target, source) in enumerate(zip(ours, theirs, strict=True)):
            if is_array(target):
                self._fill(target, source, 1000 * self._seed + place)
        replacements = iter(theirs)
        self.values = map_leaves(lambda leaf: _keep_arrays(leaf, next(replacements)), self.values)

    def _fill(self, target: Any, source: Any, seed: int) -> None:
        how = self._variation
        if how is None or not _is_floating(source):
            assign(target, source)
            return
        # Zeros hide most faults, unless they are the starting value of something written, such as a total.
        if how == Variation.JITTER and id(target) not in self._written and fingerprint(source) == 0:
            how = Variation.FILL
        _vary(source, target, how, seed)

    def nudge(self, how: Variation, seed: int) -> bool:
        """Moves the floating values by a rounding error, and says whether there were any. restore() undoes it."""
        floating = [x for x in arrays_in(self.values) if _is_floating(x)]
        for place, x in enumerate(floating):
            _vary(x, x, how, 1000 * seed + place)
        return bool(floating)


def _is_floating(x: Any) -> bool:
    return _dtypes.is_float(view_of(as_real(x)).dtype)


def _vary(source: Any, target: Any, how: Variation, seed: int) -> None:
    axes = repeated_axes(target)
    core.vary(as_real(source, axes=axes), as_real(target, axes=axes), how, seed)


def filled(x: Any) -> Any:
    """A copy with random values."""
    _vary(x, twin := clone(x, writable=True), Variation.FILL, 0)
    return twin


def _keep_arrays(ours: Any, theirs: Any) -> Any:
    return ours if is_array(ours) else theirs


def _same_form(a: Any, b: Any) -> bool:
    if not (is_array(a) and is_array(b)):
        return is_array(a) == is_array(b)
    first, second = view_of(a), view_of(b)
    alike = (first.shape, first.dtype, first.device) == (second.shape, second.dtype, second.device)
    return alike and set(repeated_axes(a)) <= set(repeated_axes(b))


class Bound:
    """A case with its arguments prepared. What it writes is its own, and can be reset."""

    def __init__(self, case: Case, values: tuple[Any, ...]) -> None:
        self.fn, self._convert = case.fn, case.result
        self._converts = case.prepare is not None or case.result is not None
        prepared = values if case.prepare is None else case.prepare(*values)
        args = list(prepared) if isinstance(prepared, (tuple, list)) else [prepared]
        self.written = [i % len(args) if -len(args) <= i < len(args) else -1 for i in positions(case.inplace)]
        if any(i < 0 or not arrays_in(args[i]) for i in self.written):
            raise ValueError(
                f"expected inplace to list positions of arrays among {len(args)} arguments, got {case.inplace}"
            )
        self._before = arrays_in([args[i] for i in sorted(self.written)])
        copies = {id(x): clone(x, writable=True) for x in self._before}
        self.args: tuple[Any, ...] = map_leaves(lambda leaf: copies.get(id(leaf), leaf), tuple(args))
        self.targets = [copies[id(x)] for x in self._before]
        self._learners = [x for x in arrays_in(self.args) if is_tensor(x) and x.requires_grad and x.is_leaf]
        self._forget_gradients()

    def _forget_gradients(self) -> None:
        for x in self._learners:
            x.grad = None

    def reset(self) -> None:
        self._forget_gradients()
        for target, before in zip(self.targets, self._before, strict=True):
            assign(target, before)

    def fingerprints(self) -> dict[int, list[int]]:
        """Those of the arrays that must not change, by position."""
        targets = {id(x) for x in self.targets}
        return {i: [fingerprint(x) for x in arrays_in(arg) if id(x) not in targets] for i, arg in enumerate(self.args)}

    def changed_since(self, before: dict[int, list[int]]) -> list[int]:
        return [i for i, prints in self.fingerprints().items() if prints != before[i]]

    def written_beside(self, returned: Any) -> list[Any]:
        """The written arrays, if a call's output leaves them out and no conversion stands between."""
        return [] if self._converts or gives_only(returned, self.targets) else self.targets

    def output(self, returned: Any) -> Any:
        """What a call gave: its return value, or the written arguments if it returned nothing else."""
        if gives_only(returned, self.targets):
            written = tuple(self.args[i] for i in self.written)
            returned = written[0] if len(written) == 1 else written
        return returned if self._convert is None else self._convert(returned)
