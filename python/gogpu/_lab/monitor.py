"""Checks a live function now and then, off its calling path."""

from __future__ import annotations

import copy
import functools
import logging
import operator
import os
import sys
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from gogpu._lab.accuracy import Tolerance
from gogpu._lab.modules import is_module
from gogpu._lab.monitor_judge import Arguments, Call, Judge, error_of, output_of, shapes_of
from gogpu._lab.monitor_log import Log
from gogpu._lab.monitor_reports import AccuracyRecord, AccuracyTrend, combined, trend_of
from gogpu._lab.monitor_snapshot import (
    Capturing,
    autocasts,
    bytes_in,
    gpu_streams,
    require_running,
    snapshot,
    weight_versions,
)
from gogpu._lab.monitor_worker import Abandoned, Worker
from gogpu._native import core

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class _Watch:
    name: str
    fn: Callable[..., Any]
    judge: Judge
    history: deque[AccuracyRecord]
    counts: Counter[str] = field(default_factory=Counter)
    problems: dict[str, str] = field(default_factory=dict)  # the latest of each kind

    def weights(self) -> list[tuple[int, int]]:
        return weight_versions(self.fn, self.judge.reference)

    def record(self, call: Call) -> AccuracyRecord | None:
        """None if the result differs, but the reference may have seen other weights than the call did."""
        shapes = ""
        try:
            if call.failure:
                raise call.failure
            shapes, verdicts = shapes_of(call), self.judge.verdicts(call)
            if not all(result for result, _ in verdicts) and call.weights != self.weights():
                return None
        except Abandoned:
            raise
        except BaseException as error:  # even sys.exit() in a reference must not end the checks
            return AccuracyRecord(False, "failed", self.name, call.number, call.time, shapes, _words(error))
        worst, problem = max(verdicts, key=lambda pair: (not pair[0].ok, error_of(pair[0])))
        return AccuracyRecord(
            *(worst.ok, "right" if worst.ok else "wrong", self.name, call.number, call.time, shapes, problem),
            *(error_of(worst), worst.max_abs, worst.max_rel, worst.rms, worst.mismatches),
        )


def _words(error: BaseException) -> str:
    return " ".join("".join(traceback.format_exception_only(error)).split())


def _at_least_one(name: str, value: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected a whole number for {name}, got {type(value).__name__}")
    if value < 1:
        raise ValueError(f"expected {name} to be 1 or more, got {value}")
    return operator.index(value)


def _standing_in(module: Any, watched: Callable[..., Any]) -> Any:
    """A module with the same state and state_dict keys, which can take the original's place. Copies are not watched."""
    kind = type(module)

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        shared = self.__dict__ is module.__dict__  # DataParallel's replicas have their own
        return watched(*args, **kwargs) if shared else kind.__call__(self, *args, **kwargs)

    methods: dict[str, Any] = {
        "__call__": call,
        "__deepcopy__": lambda self, memo: copy.deepcopy(module, memo),
        "__reduce_ex__": lambda self, protocol: (copy.copy, (module,)),
    }
    twin: Any = object.__new__(type(kind.__name__, (kind,), methods))
    object.__setattr__(twin, "__dict__", module.__dict__)
    return twin


class AccuracyMonitor:
    """Checks every Nth call of the functions that it watches against their references, on a background thread.

    It keeps the last `history` checks of each, appends all to the CSV file `log`, and calls `on_alert(record)` for
    each wrong one. While `max_pending` checks or `max_bytes` of copies are waiting, more are dropped and counted.
    """

    def __init__(
        self,
        every: int = 100,
        *,
        history: int = 1000,
        log: str | os.PathLike[str] | None = None,
        on_alert: Callable[[AccuracyRecord], object] | None = None,
        max_pending: int = 256,
        max_bytes: int = 256 << 20,
    ) -> None:
        self._every, self._kept = _at_least_one("every", every), _at_least_one("history", history)
        self._limits = _at_least_one("max_pending", max_pending), _at_least_one("max_bytes", max_bytes)
        if on_alert is not None and not callable(on_alert):
            raise TypeError(f"expected a callable for on_alert, got {type(on_alert).__name__}")
        self._on_alert, self._log = on_alert, None if log is None else Log(log)
        self._watches: dict[str, _Watch] = {}
        self._pending = self._bytes = 0
        self._worker = Worker(after_fork=self._forget)

    def _forget(self) -> None:
        self._pending = self._bytes = 0
        for watch in self._watches.values():
            for part in (watch.history, watch.counts, watch.problems):
                part.clear()

    def watch(
        self,
        fn: F,
        reference: Callable[..., Any],
        *,
        name: str | None = None,
        inplace: int | str | Iterable[int | str] = (),
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool = False,
    ) -> F:
        """Returns a callable to use in place of `fn`. For an nn.Module, it is a module with the same state.

        `inplace` lists the positions or keywords of the arguments that fn writes. The tolerances are `check`'s.
        """
        for role, each in (("fn", fn), ("the reference", reference)):
            if not callable(each):
                raise TypeError(f"expected a callable for {role}, got {type(each).__name__}")
        keys = inplace if isinstance(inplace, Iterable) and not isinstance(inplace, str) else (inplace,)
        written = tuple(key if isinstance(key, str) else operator.index(key) for key in keys)
        judge = Judge(reference, written, Tolerance(rtol, atol, equal_nan))
        with self._worker.lock:
            if self._worker.closed:
                raise ValueError("the monitor is closed")
            label = str(name or getattr(fn, "__name__", type(fn).__name__))
            while label in self._watches:
                label += f" #{len(self._watches) + 1}"
            watch = self._watches[label] = _Watch(label, fn, judge, deque(maxlen=self._kept))

        def watched(*args: Any, **kwargs: Any) -> Any:
            call = self._begin(watch, args, kwargs)
            if call is None:
                return fn(*args, **kwargs)
            try:
                result = fn(*args, **kwargs)
            except BaseException:
                self._release(watch, call)
                raise
            self._end(watch, call, result, (args, kwargs))
            return result

        return cast(F, _standing_in(fn, watched) if is_module(fn) else functools.wraps(fn, updated=())(watched))

    def _begin(self, watch: _Watch, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """Counts a call. If it is to be checked, takes a place in the queue and copies the arguments."""
        compiler = getattr(sys.modules.get("torch"), "compiler", None)
        if (compiler and compiler.is_compiling()) or self._worker.closed or self._worker.is_current():
            return None
        with self._worker.lock:
            number = watch.counts["calls"] = watch.counts["calls"] + 1
            if number % self._every:
                return None
            if self._pending >= self._limits[0] or self._bytes >= self._limits[1]:
                watch.counts["dropped"] += 1
                return None
            self._pending += 1
            watch.counts["pending"] += 1
        call = Call(number, time.time())
        try:
            require_running((args, kwargs))
            call.arguments, call.autocasts, call.weights = snapshot((args, kwargs)), autocasts(), watch.weights()
        except Exception as error:
            call.failure = error
        except BaseException:
            self._release(watch, call)
            raise
        return call

    def _end(self, watch: _Watch, call: Call, result: Any, arguments: Arguments) -> None:
        outcome: str | None = "dropped"  # unless it reaches the queue
        try:
            try:
                if call.failure is None:
                    output = output_of(result, arguments, watch.judge.inplace)
                    require_running(output)
                    call.output = snapshot(output)
                    held = call.arguments, call.output
                    call.events = [core.record_event(*pair) for pair in gpu_streams(held)]
                    call.bytes = self._hold(bytes_in(held))
            except Exception as error:
                call.failure = error
            if isinstance(call.failure, Capturing):
                outcome = "skipped"
            else:
                if call.failure:
                    call.failure.__traceback__ = None  # its frames hold the caller's arrays
                self._worker.submit(functools.partial(self._check, watch, call))
                outcome = None
        except RuntimeError:  # no thread could be started
            pass
        finally:
            if outcome:
                self._release(watch, call, outcome)

    def _hold(self, size: int) -> int:
        with self._worker.lock:
            self._bytes += size
        return size

    def _release(self, watch: _Watch, call: Call, *outcomes: str) -> None:
        with self._worker.lock:
            self._pending, self._bytes = self._pending - 1, self._bytes - call.bytes
            watch.counts["pending"] -= 1
            watch.counts.update(outcomes)

    def _check(self, watch: _Watch, call: Call) -> None:
        record = watch.record(call)
        if record is None:
            self._release(watch, call, "skipped")
            return
        with self._worker.lock:
            watch.history.append(record)
            watch.counts["checked"] += record.status != "failed"
            self._release(watch, call, record.status)
        if not record.ok:
            verb = "was wrong" if record.status == "wrong" else "could not be checked"
            self._report(watch, record.status, f"call {call.number:,} {verb}: {record.problem}")
        alert = self._on_alert if record.status == "wrong" else None
        for kind, tell in (("the log", self._log.write if self._log else None), ("on_alert", alert)):
            try:
                if tell is not None:
                    tell(record)
            except Abandoned:
                raise
            except BaseException as error:
                self._report(watch, kind, f"{kind} failed: {_words(error)}")

    def _report(self, watch: _Watch, kind: str, problem: str) -> None:
        with self._worker.lock:
            first, watch.problems[kind] = kind not in watch.problems, problem
        if first:
            logging.getLogger("gogpu").warning("AccuracyMonitor, %s: %s", watch.name, problem)

    @property
    def history(self) -> list[AccuracyRecord]:
        """The checks that are kept, oldest first."""
        with self._worker.lock:
            records = [record for watch in self._watches.values() for record in watch.history]
        return sorted(records, key=lambda record: record.time)

    def trend(self, *, timeout: float | None = 5.0) -> AccuracyTrend:
        """Sums up the checks, after waiting up to `timeout` seconds for pending ones."""
        self.wait(timeout)
        with self._worker.lock:
            states = {
                name: (each.counts.copy(), list(each.problems.values()), list(each.history))
                for name, each in self._watches.items()
            }
        return combined({name: trend_of(*state) for name, state in states.items()})

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the checks that are pending now, and says whether they finished in time."""
        return self._worker.wait(timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Stops checking, then waits as `wait` does. The watched functions go on working."""
        self._worker.close()
        return self.wait(timeout)

    def __enter__(self) -> AccuracyMonitor:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(0 if kind is KeyboardInterrupt else None)
