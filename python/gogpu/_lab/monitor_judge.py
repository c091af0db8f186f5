"""The part of a check that is off the caller's path: running the reference, and judging."""

from __future__ import annotations

import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from gogpu import _dtypes
from gogpu._lab.accuracy import Accuracy, Tolerance
from gogpu._lab.arrays import arrays_in, bare, leaves, signature, view_of
from gogpu._lab.case import Variation
from gogpu._lab.judging import Judging, Outcome
from gogpu._lab.monitor_snapshot import gpu_streams, is_cupy, snapshot
from gogpu._lab.results import gives_only, results_of
from gogpu._native import core
from gogpu._streams import Stream
from gogpu._view import View

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Written = tuple[int | str, ...]

_thread = threading.local()


@dataclass
class Call:
    """Copies of what went into a call, and of what came out."""

    number: int
    time: float
    arguments: Arguments = ((), {})
    output: tuple[Any, list[Any]] = (None, [])  # as output_of gives it
    failure: Exception | None = None  # of the copying
    events: list[Any] = field(default_factory=list)  # after which the copies are ready
    autocasts: dict[str, Any] = field(default_factory=dict)
    weights: list[tuple[int, int]] = field(default_factory=list)
    bytes: int = 0


def _written(arguments: Arguments, inplace: Written) -> list[Any]:
    args, kwargs = arguments
    return [
        kwargs.get(key) if isinstance(key, str) else args[key] if -len(args) <= key < len(args) else None
        for key in inplace
    ]


def output_of(returned: Any, arguments: Arguments, inplace: Written) -> tuple[Any, list[Any]]:
    """A call's return value and the arrays that it may write beside it. If it returned nothing else, those are it."""
    written = _written(arguments, inplace)
    return (written, []) if gives_only(returned, arrays_in(written)) else (returned, [x for x, _ in _numeric(written)])


def _own_stream(gpu: int, cupy: bool) -> Any:
    """Allocators cache memory by stream, so a thread keeps its streams."""
    streams = vars(_thread).setdefault("streams", {})
    if (gpu, cupy) not in streams:
        core.relax_thread(gpu)
        streams[gpu, cupy] = sys.modules["cupy"].cuda.Stream(non_blocking=True) if cupy else Stream(gpu)
    return streams[gpu, cupy]


@contextmanager
def _beside(call: Call) -> Iterator[None]:
    """Puts the work on a stream of its own, where the caller's does not queue behind it."""
    for event in call.events:
        core.event_wait(event)
    held = call.arguments, call.output
    with ExitStack() as stack:
        cupy = any(map(is_cupy, leaves(held)))
        for gpu in sorted({gpu for gpu, _ in gpu_streams(held)}):
            if cupy:
                stack.enter_context(sys.modules["cupy"].cuda.Device(gpu))
            # The copies go back to the caller's stream when they are freed, so ours must be done with them.
            stack.callback(stack.enter_context(_own_stream(gpu, cupy)).synchronize)
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.no_grad())
            for kind, dtype in call.autocasts.items():
                stack.enter_context(torch.autocast(kind, dtype))
        yield


def _numeric(tree: Any) -> list[Any]:
    """The distinct arrays that gogpu can read. The reference may take others, such as sparse ones."""
    found = {}
    for x in arrays_in(tree):
        try:
            found[id(x)] = x, view_of(x)
        except TypeError:
            continue
    return list(found.values())


def error_of(result: Accuracy) -> float:
    """The largest error, over its tolerance."""
    return max((max(row) for row in result._map), default=0.0 if result.ok else math.inf)


@dataclass(frozen=True)
class Judge:
    reference: Callable[..., Any]
    inplace: Written
    tolerance: Tolerance

    def expected(self, arguments: Arguments, inputs: list[View]) -> Outcome:
        # The reference may write to its arguments, or return a buffer that it fills again.
        args, kwargs = arguments = snapshot(arguments)
        output, written = snapshot(output_of(self.reference(*args, **kwargs), arguments, self.inplace))
        keys, outputs = results_of(output, "reference", inputs)
        return Outcome(outputs, keys, written)

    def verdicts(self, call: Call) -> list[tuple[Accuracy, str | None]]:
        """The accuracy of each result of a call, with the words for what is wrong."""
        with _beside(call):
            inputs = [view for _, view in _numeric(call.arguments)]
            keys, outputs = results_of(call.output[0], "function", inputs)
            return _CallJudging(self, call.arguments, inputs).verdicts(Outcome(outputs, keys, call.output[1]), [])


class _CallJudging(Judging):
    """It has no float64 run, for which a live module would have to be copied while it is in use."""

    def __init__(self, judge: Judge, arguments: Arguments, inputs: list[View]) -> None:
        super().__init__(judge.expected(arguments, inputs), inputs, judge.tolerance)
        self._rules, self._arguments = judge, arguments

    def _unwritten(self) -> list[Any]:
        return [x for x, _ in _numeric(_written(self._arguments, self._rules.inplace))]

    def _moved(self, seed: int, *moves: Variation) -> list[Any]:
        moved = snapshot(self._arguments)
        for how, (place, (x, view)) in itertools.product(moves, enumerate(_numeric(moved))):
            if _dtypes.is_float(view.dtype):
                core.vary(bare(x), bare(x), how, 1000 * seed + place)
        try:
            return self._rules.expected(moved, self._inputs).results
        except Exception:  # it needs exact values, and so gives no excuse
            return []


def shapes_of(call: Call) -> str:
    return signature([x for x, _ in _numeric(call.arguments)])
