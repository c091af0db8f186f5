"""What `compare(grad=True)` checks and times: the forward pass, the backward pass, and both."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

from gogpu._lab.accuracy import Tolerance
from gogpu._lab.arrays import map_arrays
from gogpu._lab.case import Args, Arguments, Bound, Case
from gogpu._lab.check import Check, Scrutiny, check_cases
from gogpu._lab.gradients import (
    Gradients,
    GradientTrial,
    argument_names,
    differentiate,
    draw_gradients,
    learners,
    results_in,
    with_gradients,
)
from gogpu._lab.modules import buffers_kept, parameters_of


def check_gradients(
    cases: dict[str, Case], reference: Case, baseline: Case, args: Args, tolerance: Tolerance, scrutiny: Scrutiny
) -> tuple[dict[str, Check], dict[str, Case]]:
    """Also returns the cases as their forward passes can run: without autograd, for one that refuses it."""
    everyone = [*cases.values(), reference, baseline]
    if any(case.inplace for case in everyone):
        raise ValueError("grad=True needs callables that return their results and leave their arguments unchanged")
    owned, names = [parameters_of(case.fn) for case in everyone], argument_names(everyone)
    shared = [
        name
        for name, x in parameters_of(reference.fn).items()
        if x.requires_grad and all(name in own and own[name].shape == x.shape for own in owned)
    ]
    ours = {name: Gradients(case.fn, case, names, shared, True) for name, case in cases.items()}
    truth, peer = (Case(Gradients(case.fn, case, names, shared, False)) for case in (reference, baseline))
    with buffers_kept(case.fn for case in everyone):
        arguments = Arguments(with_gradients(args, reference))
        if not shared and not learners(arguments.values):
            raise ValueError(
                "grad=True needs floating torch tensors among the arguments, or modules with like parameters"
            )
        backward = {name: Case(each) for name, each in ours.items()}
        checks = check_cases(
            backward, truth, arguments, tolerance, scrutiny, None if baseline is reference else peer, GradientTrial
        )
    for check, own in zip(checks.values(), owned, strict=False):
        if unmatched := [name for name, x in own.items() if x.requires_grad and name not in shared]:
            check.notes.append(f"not checked, since not every side has them: the gradients of {', '.join(unmatched)}")
    no_grad = sys.modules["torch"].no_grad
    return checks, {
        name: dataclasses.replace(case, fn=no_grad()(case.fn)) if ours[name].refuses else case
        for name, case in cases.items()
    }


class BothPasses(Bound):
    """A case's forward and backward pass. Its conversions stay out of the graph, and so out of the time."""

    def __init__(self, case: Case, values: tuple[Any, ...]) -> None:
        super().__init__(case, values)
        needing = set(map(id, learners(self.args)))
        given = map_arrays(lambda x: x.detach().requires_grad_() if id(x) in needing else x, self.args)
        self._forward: Callable[[], list[Any]] = lambda: results_in(case.fn(*given))
        self._inputs = learners([given, list(parameters_of(case.fn).values())])
        self._drawn = draw_gradients(self._forward())
        self.fn, self.args = self._run, (given, self._inputs, self._drawn)  # as their bytes are counted

    def _run(self, *_: Any) -> Any:
        results = self._forward()
        return results, differentiate(results, self._drawn, self._inputs)


class BackwardPass(BothPasses):
    """Each sample follows an untimed forward pass, since a compiled graph cannot be kept for a second run."""

    def __init__(self, case: Case, values: tuple[Any, ...]) -> None:
        super().__init__(case, values)
        self.reset()

    def reset(self) -> None:
        self._results = self._forward()

    def _run(self, *_: Any) -> Any:
        return differentiate(self._results, self._drawn, self._inputs)


def both_checks(forward: Check, backward: Check) -> Check:
    problems = [
        f"{name}: {problem}"
        for name, each in (("forward", forward), ("backward", backward))
        for problem in each.problems
    ]
    notes = [*forward.notes, *(f"backward: {note}" for note in backward.notes if note not in forward.notes)]
    return dataclasses.replace(backward if forward.ok else forward, ok=not problems, problems=problems, notes=notes)
