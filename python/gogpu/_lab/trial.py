"""One set of values, and the judging of results on it."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from gogpu import _dtypes
from gogpu._errors import CudaError
from gogpu._lab.accuracy import Accuracy, Tolerance, judge
from gogpu._lab.arrays import arrays_in, fingerprint, map_leaves, poison_spare_memory, view_of
from gogpu._lab.case import Arguments, Case, Variation, filled, positions
from gogpu._lab.float64 import in_float64
from gogpu._lab.judging import Judging, Outcome
from gogpu._lab.run import Run, run_case

# A reference that is further than this from its own float64 run did not compute the same thing there.
_SAME_FUNCTION = Tolerance(rtol=0.125)


class Refused(Exception):
    """The reference does not take values that the lab made up."""


class Trial(Judging):
    """Holds the reference's results, which also keeps their memory from being handed to a candidate."""

    def __init__(
        self, reference: Case, arguments: Arguments, tolerance: Tolerance, float64: bool, baseline: Case | None
    ) -> None:
        """`baseline` is the callable whose own error is shown, if that is not the reference."""
        self._reference, self._arguments, self._float64 = reference, arguments, float64
        try:
            expected = self._unchanging(run_case(reference, arguments.values, "reference"), "reference")
        except Exception as error:
            if not arguments.varied or isinstance(error, (CudaError, MemoryError)):
                raise
            raise Refused(error) from error
        if arguments.varied:  # they may have left the function's domain
            tolerance = dataclasses.replace(tolerance, equal_nan=True)
        super().__init__(expected, [view_of(x) for x in arrays_in(arguments.values)], tolerance)
        self._own_errors: dict[int, Accuracy] = {}
        self._baseline: Run | None = None
        if baseline is not None:
            self._baseline = self._unchanging(run_case(baseline, arguments.values, "baseline"), "baseline")
        self._baseline_errors: dict[int, Accuracy] = {}

    @staticmethod
    def _unchanging(run: Run, role: str) -> Run:
        if run.changed:
            raise ValueError(f"the {role} changed its arguments at {run.changed}: list what it writes in inplace=")
        return run

    @functools.cached_property
    def baseline_problems(self) -> list[str]:
        return self.judge(self._baseline, [])[0] if self._baseline else []

    def run(self, case: Case, guard: int = 0) -> Run:
        poison_spare_memory(self.expected.outputs)
        run = run_case(case, self._arguments.values, "candidate", guard=guard)
        if run.changed:
            self._arguments.restore()
        return run

    def repeat(self, case: Case) -> Run:
        """A run without the costly precautions, for a case that has passed them."""
        return run_case(case, self._arguments.values, "candidate", watch_inputs=False)

    def _moved(self, seed: int, *moves: Variation) -> list[Any]:
        try:
            if all(self._arguments.nudge(how, seed) for how in moves):
                return run_case(self._reference, self._arguments.values, "reference").results
        except (ValueError, RuntimeError, AssertionError):  # it needs exact values, and so gives no excuse
            pass
        finally:
            self._arguments.restore()
        return []

    def _unwritten(self) -> list[Any]:
        values = self._arguments.values
        return arrays_in([values[i] for i in sorted(i % len(values) for i in positions(self._reference.inplace))])

    @functools.cached_property
    def _wide(self) -> dict[int, Any]:
        return self._matching(in_float64(self._reference, self._arguments.values)) if self._float64 else {}

    @functools.cached_property
    def _exact(self) -> dict[int, Any]:
        expected = self.expected.results
        exact = {place: x for place, x in enumerate(expected) if view_of(x).dtype == np.float64}
        narrow = [
            place for place, x in enumerate(expected) if _dtypes.is_float(view_of(x).dtype) and place not in exact
        ]
        wide = self._wide if narrow else {}
        for place in narrow:
            if place in wide and view_of(wide[place]).dtype == np.float64:
                own = self._judge(expected[place], wide[place])
                if own.ok or judge(expected[place], wide[place], _SAME_FUNCTION).mismatches <= own.size // 100:
                    exact[place], self._own_errors[place] = wide[place], own
        return exact

    def _words(self, outcome: Outcome, place: int, result: Accuracy) -> str:
        advice = " (if that is scratch, use Case(result=))" * (place >= len(outcome.outputs))
        return super()._words(outcome, place, result) + advice

    def _changed(self, position: int) -> str:
        return f"it changed its argument {position}; if it is meant to, pass inplace=[{position}]"

    def judge(self, run: Run, notes: list[str]) -> tuple[list[str], Accuracy]:
        verdicts = self.verdicts(run, notes)
        problems = [*dict.fromkeys(run.seen.breaches), *map(self._changed, run.changed)]
        problems += [words for _, words in verdicts if words]
        return problems, max((result for result, _ in verdicts), key=badness)

    def relies_on_zeros(self, case: Case) -> bool:
        """Whether a case needs the zeros that its outputs were given, though the reference overwrites them."""
        if case.prepare is not None or self._reference.prepare is not None:
            return False
        written = arrays_in([self._arguments.values[i] for i in positions(case.inplace)])
        zeros = {id(x) for x in written if _dtypes.is_float(view_of(x).dtype) and fingerprint(x) == 0}
        if not zeros:
            return False
        values = map_leaves(lambda x: filled(x) if id(x) in zeros else x, self._arguments.values)
        try:
            runs = (run_case(each, values, "callable", watch_inputs=False) for each in (self._reference, case))
            return not self.judge(next(runs), [])[0] and bool(self.judge(next(runs), [])[0])
        except CudaError:
            raise
        except Exception:  # one of them insists on its zeros, and so makes no secret of it
            return False

    def float64_errors(self, run: Run) -> tuple[Accuracy | None, Accuracy | None]:
        """The errors of a run's worst output, and of the baseline's, which by default is the reference."""
        if not self._float64 or run.keys != self.expected.keys:
            return None, None
        outputs = self._matching(run.outputs)
        narrow = [place for place, x in outputs.items() if view_of(x).dtype != np.float64]
        errors = {place: self._judge(outputs[place], self._exact[place]) for place in narrow if place in self._exact}
        if not errors:
            return None, None
        place = max(errors, key=lambda place: errors[place].max_abs)
        if self._baseline is None:
            return errors[place], self._own_errors.get(place)
        theirs = self._matching(self._baseline.outputs) if self._baseline.keys == run.keys else {}
        if place in theirs and place not in self._baseline_errors:
            self._baseline_errors[place] = self._judge(theirs[place], self._exact[place])
        return errors[place], self._baseline_errors.get(place)


def badness(result: Accuracy) -> tuple[bool, float]:
    return not result.ok, result.max_abs if result.ok else 0
