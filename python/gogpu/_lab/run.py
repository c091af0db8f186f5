"""One call of a case, with all that it did."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gogpu._devices import synchronize
from gogpu._lab.arrays import arrays_in, bare, fingerprint, view_of
from gogpu._lab.case import Bound, Case
from gogpu._lab.judging import Outcome
from gogpu._lab.observe import Observation, observe
from gogpu._lab.results import results_of
from gogpu._memory import copy
from gogpu._view import HOST


@dataclass
class Run(Outcome):
    changed: list[int]  # the positions of inputs that it wrote to
    seen: Observation
    fn: Any

    def fingerprints(self) -> list[int]:
        return list(map(fingerprint, self.results))


def run_case(case: Case, values: tuple[Any, ...], role: str, *, guard: int = 0, watch_inputs: bool = True) -> Run:
    """`guard` is dispatch.Tally's."""
    bound = Bound(case, values)
    before = bound.fingerprints() if watch_inputs else {}
    views = list(map(view_of, arrays_in(bound.args)))
    # The callable may use any stream, so the whole device is waited for on both sides of it.
    for gpu in {view.device for view in views} - {HOST}:
        synchronize(gpu)
    seen = observe(bound, guard)
    if seen.gpu != HOST:
        synchronize(seen.gpu)
    keys, results = results_of(bound.output(seen.returned), role, views)
    written, seen.returned = bound.written_beside(seen.returned), None
    # A result may be a view of an input, or a buffer that the next call fills again.
    outputs = [copy(bare(x)) for x in results]
    changed = bound.changed_since(before) if watch_inputs else []
    return Run(outputs, keys, written, changed, seen, case.fn)
