"""Whether a candidate is right, and how its speed compares with a baseline's."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, overload

from gogpu._lab.accuracy import Tolerance
from gogpu._lab.bench import Cache, Options, timing_of
from gogpu._lab.case import Args, Arguments, Bound, Candidate, Case, Positions, as_case, as_cases
from gogpu._lab.check import Check, Scrutiny, check_cases
from gogpu._lab.comparison import Comparison, Comparisons
from gogpu._lab.gradients import learning, recording
from gogpu._lab.sampling import take_samples
from gogpu._lab.training import BackwardPass, BothPasses, both_checks, check_gradients
from gogpu._native import core


@dataclasses.dataclass(frozen=True)
class _Race:
    """The sides, and the values that they are timed on."""

    cases: dict[str, Case]
    baseline: Case
    arguments: Arguments
    named: bool

    def run(self, checks: dict[str, Check], options: Options, bind: type[Bound] = Bound) -> dict[str, Comparison]:
        labels = {name: f'"{name}"' if self.named else "the candidate" for name in self.cases}
        right = {labels[name]: case for name, case in self.cases.items() if checks[name].ok}
        sides = right | {"the baseline": self.baseline}
        samples = take_samples(sides, self.arguments.values, options.cache, options.seconds, bind)
        series = {each.name: each for each in samples.series}
        theirs = series["the baseline"]
        size = min(
            (each.seen.bytes for each in samples.series if each.seen.bytes), default=None
        )  # one problem, one count
        baseline_timing = timing_of(theirs, samples, options.work(theirs.seen.flops, size))

        results = {}
        for name, check in checks.items():
            timing, verdict, speedup, interval = None, "wrong", None, None
            if check.ok:
                ours = series[labels[name]]
                timing = timing_of(ours, samples, options.work(ours.seen.flops, size))
                judged = core.judge(ours.times, theirs.times)
                verdict, speedup, interval = judged["verdict"], judged["speedup"], (judged["low"], judged["high"])
            device = timing.device if timing else check.device
            notes = [*check.notes, *(timing.notes if timing else []), *baseline_timing.notes]
            if baseline_timing.device != device:
                notes.append(f"the baseline ran on {baseline_timing.device}")
            results[name] = Comparison(
                *(check.ok, verdict, speedup, interval, check.problems, check.accuracy),
                *(timing, baseline_timing, device, list(dict.fromkeys(notes))),
                *(check.float64_error, check.baseline_float64_error),
            )
        return results

    def run_passes(
        self, forward: dict[str, Check], backward: dict[str, Check], options: Options
    ) -> dict[str, Comparison]:
        uncounted = dataclasses.replace(options, flops=None, bytes=None)  # the caller's counts are the forward pass's
        first, second = self.run(forward, options), self.run(backward, uncounted, BackwardPass)
        both = self.run(
            {name: both_checks(forward[name], backward[name]) for name in self.cases}, uncounted, BothPasses
        )
        return {
            name: dataclasses.replace(each, forward=first[name], backward=second[name]) for name, each in both.items()
        }


@overload
def compare(candidate: Candidate, baseline: Candidate, args: Args, **options: Any) -> Comparison: ...
@overload
def compare(candidate: Mapping[str, Candidate], baseline: Candidate, args: Args, **options: Any) -> Comparisons: ...
def compare(  # type: ignore[misc]
    candidate: Candidate | Mapping[str, Candidate],
    baseline: Candidate,
    args: Args,
    *,
    reference: Candidate | None = None,
    grad: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    inplace: Positions = (),
    guard: bool = True,
    repeats: int | None = None,
    float64: bool = True,
    flops: float | None = None,
    bytes: float | None = None,
    precision: str | None = None,
    cache: Cache = "cold",
    seconds: float = 1.0,
) -> Comparison | Comparisons:
    """Checks a candidate, or a dict of them, then times each right one in turn with the baseline.

    Results are judged against `reference`, by default the baseline. The other options are `check`'s and `bench`'s.
    With `grad`, the gradients of the torch tensors are checked too, and the result is for the forward and backward pass
    together. Its `forward` and `backward` hold each alone.
    """
    options, tolerance = Options(flops, bytes, cache, seconds, precision), Tolerance(rtol, atol, equal_nan)
    cases, peer = as_cases(candidate, inplace), as_case(baseline, inplace, "baseline")
    truth = peer if reference is None else as_case(reference, inplace, "reference")
    scrutiny, shown, named = (
        Scrutiny(guard, repeats, float64),
        None if reference is None else peer,
        isinstance(candidate, Mapping),
    )
    if grad:
        with recording():
            args = learning(args)
            backward, cases = check_gradients(cases, truth, peer, args, tolerance, scrutiny)
            arguments = Arguments(args)
            forward = check_cases(cases, truth, arguments, tolerance, scrutiny, shown)
            results = _Race(cases, peer, arguments, named).run_passes(forward, backward, options)
    else:
        arguments = Arguments(args)
        checks = check_cases(cases, truth, arguments, tolerance, scrutiny, shown)
        results = _Race(cases, peer, arguments, named).run(checks, options)
    if not named:
        return results["candidate"]
    problems = [f"{name}: {problem}" for name, each in results.items() for problem in each.problems]
    best = max(
        (name for name in results if results[name].ok), key=lambda name: results[name].speedup or 0, default=None
    )
    return Comparisons(not problems, problems, best, next(iter(results.values())).baseline_timing, results)
