"""How a call's results are judged against the reference's. `check` and the monitor share it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gogpu import _dtypes
from gogpu._lab.accuracy import Accuracy, Tolerance, judge
from gogpu._lab.arrays import fingerprint, view_of
from gogpu._lab.case import Variation
from gogpu._lab.results import Keys, judge_result, terms_of, wrong_form
from gogpu._view import View

_FEW, _DRAWS = 64, 4


@dataclass
class Outcome:
    """What a call gave."""

    outputs: list[Any]
    keys: Keys
    written: list[Any]  # arrays that it may write, beside its outputs

    @property
    def results(self) -> list[Any]:
        return self.outputs + self.written


class Judging:
    """The reference's outcome on one set of values. Subclasses say how to run it again."""

    def __init__(self, expected: Outcome, inputs: list[View], tolerance: Tolerance) -> None:
        self.expected, self._inputs, self._tolerance = expected, inputs, tolerance
        self._moves: dict[tuple[int, ...], dict[int, Any]] = {}

    def _moved(self, seed: int, *moves: Variation) -> list[Any]:
        """The reference's results on moved inputs, or none if it needs exact values."""
        raise NotImplementedError

    def _unwritten(self) -> list[Any]:
        """The arrays that the reference may write, as they were before it ran."""
        raise NotImplementedError

    @property
    def _exact(self) -> dict[int, Any]:
        """Those of the reference's results that can be had in float64."""
        return {}

    def _words(self, outcome: Outcome, place: int, result: Accuracy) -> str:
        if place >= len(outcome.outputs):
            return f"in an argument that it writes, {result.problem}"
        return f"result {place}: {result.problem}" if len(outcome.outputs) > 1 else str(result.problem)

    def _matching(self, outputs: list[Any]) -> dict[int, Any]:
        pairs = enumerate(zip(outputs, self.expected.results, strict=False))
        return {place: ours for place, (ours, theirs) in pairs if view_of(ours).shape == view_of(theirs).shape}

    def _after(self, seed: int, *moves: Variation) -> dict[int, Any]:
        if (key := (seed, *moves)) not in self._moves:
            self._moves[key] = self._matching(self._moved(seed, *moves))
        return self._moves[key]

    def _nudged(self, place: int) -> Any:
        """A result of the reference when the inputs move by a rounding error, or None. It only excuses a failure."""
        expected = self.expected.results[place]

        def reach(seed: int, *moves: Variation) -> float:
            moved = self._after(seed, *moves).get(place)
            return math.nan if moved is None else judge(moved, expected, Tolerance(0, 0)).mean

        # One nudge can leave a few numbers almost where they were, by chance.
        draws = range(_DRAWS if view_of(expected).size < _FEW else 1)
        reaches = {seed: reach(seed, Variation.NUDGE) for seed in draws}
        seeds = sorted((seed for seed in draws if reaches[seed] > 0), key=lambda seed: -reaches[seed])
        # A larger move must take the reference further, since a jump, as of floor, is no rounding error.
        further = Variation.SHOVE if terms_of(view_of(expected), self._inputs) >= _FEW else Variation.PUSH
        if any(reach(seed, Variation.NUDGE, further) >= 3 * reaches[seeds[0]] for seed in seeds):
            return self._after(seeds[0], Variation.NUDGE)[place]
        return None

    def _judge(self, actual: Any, expected: Any, nudged: Any = None) -> Accuracy:
        return judge_result(actual, expected, self._inputs, self._tolerance, nudged)

    def _accuracy(self, place: int, actual: Any, notes: list[str]) -> Accuracy:
        expected = self.expected.results[place]
        result = self._judge(actual, expected)
        excusable = result.mismatches and result.worst_index is not None and not result.non_finite
        if not excusable or self._tolerance.atol is not None or not _dtypes.is_float(view_of(actual).dtype):
            return result
        if (nudged := self._nudged(place)) is not None:
            result = self._judge(actual, expected, nudged)
        if result.ok:
            notes.append(
                "where large terms cancel, it was allowed the error that rounding the inputs gives the reference"
            )
        if result.ok or self._tolerance.rtol is not None or self._exact.get(place, expected) is expected:
            return result
        if not (exact := self._judge(actual, self._exact[place])).ok:
            return result
        notes.append("it was judged against the reference in float64, since the reference's own rounding is coarser")
        return exact

    def verdicts(self, outcome: Outcome, notes: list[str]) -> list[tuple[Accuracy, str | None]]:
        """The accuracy of each output, and of each written array that is wrong, with the words for what is."""
        if outcome.keys != self.expected.keys:
            result = wrong_form(outcome.keys, self.expected.keys)
            return [(result, result.problem)]
        results = {place: self._accuracy(place, output, notes) for place, output in enumerate(outcome.outputs)}
        for place in self._written_places(outcome):
            if not (result := self._accuracy(place, outcome.results[place], notes)).ok:
                results[place] = result
        return [(each, None if each.ok else self._words(outcome, place, each)) for place, each in results.items()]

    def _written_places(self, outcome: Outcome) -> list[int]:
        """Where the arrays lie, among the results, that the reference wrote beside its outputs."""
        if not outcome.written or len(outcome.written) != len(self.expected.written):
            return []
        pairs = enumerate(zip(self.expected.written, self._unwritten(), strict=False), len(outcome.outputs))
        return [place for place, (after, before) in pairs if fingerprint(after) != fingerprint(before)]
