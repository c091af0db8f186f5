"""Turns the backward pass of a callable into a callable that `check` can judge."""

from __future__ import annotations

import dataclasses
import inspect
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gogpu._errors import CudaError
from gogpu._interop import is_tensor
from gogpu._lab.accuracy import Accuracy, Tolerance, judge
from gogpu._lab.arrays import arrays_in, clone, fingerprint, labelled_leaves, map_arrays
from gogpu._lab.case import Args, Bound, Case, values_of
from gogpu._lab.judging import Outcome
from gogpu._lab.modules import Wrapper, is_module, parameters_of
from gogpu._lab.run import Run
from gogpu._lab.trial import Trial

_NOISE = 16  # how many times the reference's rounding error another's may be
_STRAYS = 3  # the same, for the size and number of the errors in a gradient that does not vanish


@contextmanager
def recording() -> Iterator[None]:
    """Autograd would run a CUDA backward pass on a thread of its own, out of reach of guard bands and gogpu.Stream."""
    if (torch := sys.modules.get("torch")) is None:
        raise TypeError("grad=True needs torch tensors among the arguments")
    with torch.inference_mode(False), torch.enable_grad(), torch.autograd.set_multithreading_enabled(False):
        yield


def learners(tree: Any) -> list[Any]:
    return list({id(x): x for x in arrays_in(tree) if is_tensor(x) and x.requires_grad}.values())


def learning(args: Args) -> Args:
    """The same arguments, where every floating tensor needs a gradient unless some do already."""

    def mark(x: Any) -> Any:
        return clone(x).requires_grad_() if is_tensor(x) and x.is_floating_point() else x

    def marked(seed: int) -> Any:
        values = values_of(args, seed)
        return values if learners(values) else map_arrays(mark, values)

    return marked if callable(args) else marked(0)


def results_in(output: Any) -> list[Any]:
    return [leaf for _, leaf in labelled_leaves(output) if leaf is not None]


def _coarsest(tensors: Sequence[Any]) -> Any:
    types = (x.dtype for x in tensors if x.is_floating_point())
    return max(types, key=lambda dtype: sys.modules["torch"].finfo(dtype).eps, default=None)


def draw_gradients(results: list[Any], beside: Sequence[Any] = (), seed: int = 0) -> list[Any]:
    """A random gradient for each result that has one, in values that the types `beside` it can hold too.

    Ones would hide a backward pass that ignores or transposes its gradient, and would give softmax none at all.
    """
    torch = sys.modules["torch"]
    drawn: list[Any] = []
    for place, x in enumerate(results):
        if not (is_tensor(x) and x.requires_grad):
            drawn.append(None)
            continue
        # A seed that the caller is likely to use would make the gradient equal to an argument.
        generator = torch.Generator(x.device).manual_seed(0x9E3779B9 + 1000 * seed + place)
        values = torch.randn(x.shape, generator=generator, device=x.device, dtype=x.dtype if x.is_complex() else None)
        drawn.append(values if x.is_complex() else values.to(_coarsest([x, *beside])))
    return drawn


def with_gradients(args: Args, reference: Case) -> Args:
    """Adds the results' gradients as a last argument, so that they are varied, nudged and widened with the rest."""

    def extended(seed: int) -> tuple[Any, ...]:
        values = values_of(args, seed)
        bound = Bound(reference, map_arrays(clone, values))
        drawn = draw_gradients(results_in(bound.output(bound.fn(*bound.args))), learners(values), seed)
        if all(x is None for x in drawn):
            raise ValueError("grad=True needs a reference whose result has a gradient: give it floating torch tensors")
        return *values, drawn

    return extended if callable(args) else extended(0)


def differentiate(results: list[Any], drawn: list[Any], inputs: list[Any]) -> list[Any]:
    """The gradient of each input, or None where autograd finds no path."""
    pairs = [(x, g) for x, g in zip(results, drawn, strict=False) if g is not None and is_tensor(x) and x.requires_grad]
    wanted = [x for x in inputs if x.requires_grad]
    if not (pairs and wanted):
        return [None] * len(inputs)
    outputs, grads = [x for x, _ in pairs], [g.to(x.device, x.dtype) for x, g in pairs]
    found = iter(sys.modules["torch"].autograd.grad(outputs, wanted, grads, allow_unused=True))
    return [next(found) if x.requires_grad else None for x in inputs]


def argument_names(cases: Sequence[Case]) -> list[str]:
    """From the first callable that has any."""
    for case in cases:
        fn: Any = case.prepare or case.fn
        try:
            parameters = inspect.signature(fn.forward if is_module(fn) else fn).parameters.values()
        except (TypeError, ValueError):
            continue
        if names := [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]:
            return names
    return []


@dataclasses.dataclass
class Gradients(Wrapper):
    """Takes a case's arguments and the gradients of its results, and gives those of its arguments and parameters."""

    case: Case
    names: list[str]  # of the arguments
    parameters: list[str]
    forgiving: bool  # until it has worked once, an exception counts as missing gradients
    refuses: bool = False  # its forward pass raised on tensors that need a gradient
    # Of the latest call.
    labels: list[str] = dataclasses.field(default_factory=list)
    missing: dict[int, str] = dataclasses.field(default_factory=dict)

    def _inputs(self, values: Sequence[Any]) -> list[Any]:
        found: dict[int, tuple[str, Any]] = {}
        for position, value in enumerate(values):
            name = (
                f"{self.names[position]} (argument {position})"
                if position < len(self.names)
                else f"argument {position}"
            )
            for place, x in enumerate(learners(value)):
                found.setdefault(id(x), (name if x is value else f"tensor {place} of {name}", x))
        own = parameters_of(self.fn)
        pairs = [*found.values(), *((f"the parameter {name}", own[name]) for name in self.parameters)]
        self.labels = [label for label, _ in pairs]
        return [x for _, x in pairs]

    def __call__(self, *values: Any) -> list[Any]:
        torch, inputs, results = sys.modules["torch"], self._inputs(values[:-1]), None
        why = "nothing in autograd's graph leads to it; a kernel needs gogpu.torch.op and a backward"
        try:
            bound = Bound(dataclasses.replace(self.case, fn=self.fn), values[:-1])
            results = results_in(bound.output(bound.fn(*bound.args)))
            found = differentiate(results, values[-1], inputs)
            self.forgiving = False
        except Exception as error:
            if not self.forgiving or isinstance(error, (CudaError, MemoryError, torch.cuda.OutOfMemoryError)):
                raise
            self.refuses, found = results is None, [None] * len(inputs)
            why = f"the {'forward' if self.refuses else 'backward'} pass raised {type(error).__name__}: {error}"
        self.missing = {place: why for place, x in enumerate(found) if x is None}
        found = [torch.zeros_like(x) if g is None else g.to_dense() for x, g in zip(inputs, found, strict=True)]
        # Under autocast a float32 gradient is no more precise than the narrow result that it came through.
        through = learners(results)
        return [g.to(_coarsest([g, *through])) if g.is_floating_point() else g for g in found]


class GradientTrial(Trial):
    """Judges gradients, and names what is wrong by the argument."""

    def _accuracy(self, place: int, actual: Any, notes: list[str]) -> Accuracy:
        result = super()._accuracy(place, actual, notes)
        if result.ok or not result.mismatches or self._tolerance.atol is not None or place not in self._wide:
            return result
        expected, exact = self.expected.results[place], self._wide[place]
        noise, largest = expected.abs().max().item(), exact.abs().max().item()
        if largest < noise * 2**-20 < math.inf:  # zero in theory, as for a bias before a softmax
            result = judge(actual, exact, Tolerance(0, _NOISE * noise))
            note = "a gradient that vanishes in float64 was only required to be as small as the reference's rounding"
        else:
            result = self._like_the_reference(actual, expected, exact, largest) or result
            note = "it was judged against float64, and allowed to stray about as far and as often as the reference"
        if result.ok:
            notes.append(note)
        return result

    def _like_the_reference(self, actual: Any, expected: Any, exact: Any, largest: float) -> Accuracy | None:
        """A backward pass can magnify the rounding of what it saved, as softmax's does near 1. No nudge shows that."""
        ours, theirs = self._judge(actual, exact), self._judge(expected, exact)
        if self._tolerance.rtol is not None or ours.non_finite or not theirs.max_abs <= largest / 8:
            return None
        if ours.ok:  # the reference is the coarse side, as torch is when it sums bfloat16 gradients on the CPU
            return ours
        if theirs.max_abs > theirs.rtol * largest or ours.mismatches > _STRAYS * (theirs.mismatches + 1):
            return None
        return judge(actual, exact, Tolerance(0, _STRAYS * theirs.max_abs))

    def _words(self, outcome: Outcome, place: int, result: Accuracy) -> str:
        assert isinstance(outcome, Run)
        gradients: Gradients = outcome.fn
        if place in gradients.missing:
            return f"no gradient reaches {gradients.labels[place]}: {gradients.missing[place]}"
        state = "wrong" if fingerprint(outcome.outputs[place] + 0) else "all zeros"  # adding turns -0 into 0
        return f"the gradient of {gradients.labels[place]} is {state}: {result.problem}"

    def _changed(self, position: int) -> str:
        if position == len(self._arguments.values) - 1:
            return "it wrote to the gradient that it was given, which autograd may pass to other functions too"
        return f"it changed its argument {position}"
