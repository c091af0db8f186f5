"""Whether a candidate gives the reference's results."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gogpu._devices import device_label
from gogpu._errors import Error
from gogpu._lab.accuracy import Accuracy, Tolerance
from gogpu._lab.arrays import arrays_in
from gogpu._lab.case import Args, Arguments, Candidate, Case, Positions, as_case, as_cases, positions
from gogpu._lab.modules import buffers_kept
from gogpu._lab.repeats import find_cause, find_race
from gogpu._lab.run import run_case
from gogpu._lab.trial import Refused, Trial, badness
from gogpu._report import Report, Table

TRIALS = 3


@dataclass(frozen=True, repr=False)
class Check(Report):
    """The result of `check`. For a dict of candidates, `result["name"]` has each one's."""

    ok: bool
    problems: list[str]
    accuracy: Accuracy  # of the first output that failed, or else the one with the largest error
    device: str
    trials: int
    notes: list[str]
    candidates: dict[str, Check] = field(default_factory=dict)
    # Against the reference in float64, on the given values. None where that cannot be had.
    float64_error: Accuracy | None = None
    baseline_float64_error: Accuracy | None = None

    def __getitem__(self, name: str) -> Check:
        return self.candidates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.candidates)

    def plot(self, ax: Any = None) -> Any:
        """Draws where the errors lie."""
        return self.accuracy.plot(ax)

    def _table(self) -> Table:
        title = f"right on {self.trials} set{'s' * (self.trials > 1)} of values" if self.ok else "wrong"
        rows = [
            [str(name), "right" if each.ok else "wrong", each.accuracy._errors() if each.accuracy._map else ""]
            for name, each in self.candidates.items()
        ]
        if not rows:
            pairs = ("against float64", self.float64_error), ("the reference's own", self.baseline_float64_error)
            rows = [*map(list, self.accuracy._table().rows)]
            rows += [[name, error._errors()] for name, error in pairs if error is not None]
        return Table(f"{title}, on {self.device}", rows, notes=self.problems + self.notes)


@dataclass(frozen=True)
class Scrutiny:
    """The options of `check` that go beyond comparing results."""

    guard: bool = True
    repeats: int | None = None
    float64: bool = True

    def __post_init__(self) -> None:
        if self.repeats is not None and operator.index(self.repeats) < 0:
            raise ValueError(f"expected repeats to be 0 or more, got {self.repeats}")


def _context(seed: int, arguments: Arguments) -> str:
    if seed == 0:
        return ""
    if arguments.seeded:
        return f"right at first, but with args({seed}): "
    if seed == 1:
        return "right on the given values, but not on fresh ones, as when a result is remembered or left unwritten: "
    return (
        "wrong once each input value is varied (if they must stay sorted or the like, make args a function of a seed): "
    )


def _examine(trial: Trial, case: Case, seed: int, scrutiny: Scrutiny, so_far: Check | None) -> Check:
    # The first run is guarded, so that a kernel that writes out of bounds never does so in the user's memory.
    guard = seed + 1 if scrutiny.guard and seed < 2 else 0
    run, notes = trial.run(case, guard=guard), so_far.notes if so_far else []
    problems, result = trial.judge(run, notes)
    if so_far is not None:
        result = max(so_far.accuracy, result, key=badness)
        errors = so_far.float64_error, so_far.baseline_float64_error
    else:
        errors = trial.float64_errors(run)
    if not problems and seed == 0:
        problems, result = find_race(trial, case, run, scrutiny.repeats, notes) or (problems, result)
        if not problems and trial.relies_on_zeros(case):
            notes.append("it is right only if its output starts as zeros, which the reference does not need")
        if trial.baseline_problems:
            notes.append(f"the baseline itself fails against the reference: {trial.baseline_problems[0]}")
    elif not result.ok and result.worst_index is not None and not run.seen.breaches and scrutiny.repeats != 0:
        problems += find_cause(trial, case, run, guard)
    device = device_label(run.seen.device)
    return Check(not problems, problems, result, device, seed + 1, list(dict.fromkeys(notes)), {}, *errors)


def check_cases(
    cases: dict[str, Case],
    reference: Case,
    arguments: Arguments,
    tolerance: Tolerance,
    scrutiny: Scrutiny,
    baseline: Case | None = None,
    trial_type: type[Trial] = Trial,
) -> dict[str, Check]:
    """`baseline` is the callable whose own error is shown, if that is not the reference."""
    with buffers_kept(case.fn for case in (*cases.values(), reference, baseline or reference)):
        results = _run_trials(cases, reference, arguments, tolerance, scrutiny, baseline, trial_type)
    if arguments.variable:
        return results
    note = "only floating arrays are varied: to catch a remembered result, make args a function of a seed"
    return {
        name: dataclasses.replace(
            each, trials=1, notes=each.notes + [note] * bool(each.ok and arrays_in(arguments.values))
        )
        for name, each in results.items()
    }


def _run_trials(
    cases: dict[str, Case],
    reference: Case,
    arguments: Arguments,
    tolerance: Tolerance,
    scrutiny: Scrutiny,
    baseline: Case | None,
    trial_type: type[Trial],
) -> dict[str, Check]:
    results: dict[str, Check] = {}
    written = [i for case in (reference, *cases.values()) for i in positions(case.inplace)]
    for seed in range(TRIALS):
        names = [name for name in cases if name not in results or results[name].ok]
        if not names:
            break
        if seed:
            arguments.refresh(seed, written)
        # Jitter destroys structure, such as a filter's rank, that a callable may insist on.
        jittered = arguments.varied and seed == TRIALS - 1
        refusals = (Refused, ValueError, np.linalg.LinAlgError) if jittered else (Refused,)
        trial = None
        for name in names:
            try:
                trial = trial or trial_type(
                    reference, arguments, tolerance, scrutiny.float64, None if seed else baseline
                )
                results[name] = _examine(trial, cases[name], seed, scrutiny, results.get(name))
            except refusals as error:
                kind = "independently varied" if jittered else "scaled"
                results[name].notes.append(f"not tried on {kind} values, which were refused: {error}")
            if problems := results[name].problems:
                problems[0] = _context(seed, arguments) + problems[0]
    arguments.refresh(0)
    return results


_State = tuple[dict[str, Case], Case, Args, Tolerance, Scrutiny]


def _in_child(state: _State, name: str) -> Check:
    cases, reference, args, tolerance, scrutiny = state
    return check_cases({name: cases[name]}, reference, Arguments(args), tolerance, scrutiny)[name]


def _reference_alone(state: _State) -> None:
    run_case(state[1], Arguments(state[2]).values, "reference")


def _isolated(state: _State, timeout: float) -> dict[str, Check]:
    from gogpu._lab.isolation import Worker, WorkerLost

    results = {}
    with Worker(state) as worker:
        for name in state[0]:
            try:
                results[name] = worker.call(_in_child, name, timeout=timeout)
            except WorkerLost as lost:
                try:
                    worker.call(_reference_alone, timeout=timeout)
                except WorkerLost as also:
                    raise Error(f"the reference cannot run in a child process: {also}") from also
                results[name] = Check(False, [str(lost)], Accuracy(False, str(lost)), "a child process", 0, [])
    return results


def check(
    candidate: Candidate | Mapping[str, Candidate],
    reference: Candidate,
    args: Args,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    inplace: Positions = (),
    guard: bool = True,
    repeats: int | None = None,
    float64: bool = True,
    isolate: bool = False,
    timeout: float | None = None,
) -> Check:
    """Runs a candidate and a reference on private copies of `args`, then on fresh values, and compares every element.

    `args` is a tuple, whose floating arrays are varied, or a function from a seed to a tuple.
    `inplace` lists the positions of the arguments that the callables write.
    `guard` puts guard bands around the arrays of each `Kernel` launch. `repeats` is the number of extra runs that look
    for races, by default from 2 to 20. `float64` also runs the reference on widened arguments, if it takes them.
    `isolate` does it all in a child process, where a crash, or more than `timeout` (60) seconds, is a wrong result.
    """
    cases, truth = as_cases(candidate, inplace), as_case(reference, inplace, "reference")
    options = Tolerance(rtol, atol, equal_nan), Scrutiny(guard, repeats, float64)
    if isolate:
        results = _isolated((cases, truth, args, *options), 60 if timeout is None else timeout)
    elif timeout is not None:
        raise ValueError("a timeout needs isolate=True, since only a child process can be stopped")
    else:
        results = check_cases(cases, truth, Arguments(args), *options)
    worst = max(results.values(), key=lambda each: (not each.ok, badness(each.accuracy)))
    if not isinstance(candidate, Mapping):
        return worst
    problems = [f"{name}: {problem}" for name, each in results.items() for problem in each.problems]
    notes = [f"{name}: {note}" for name, each in results.items() for note in each.notes]
    return dataclasses.replace(worst, problems=problems, notes=notes, candidates=results)
