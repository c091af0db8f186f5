"""The loop that takes timings. The gate, its watchdog and the statistics are in Go."""

from __future__ import annotations

import gc
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gogpu._lab.arrays import signature
from gogpu._lab.case import Bound, Case
from gogpu._lab.modules import buffers_kept
from gogpu._lab.observe import Observation, observe
from gogpu._native import core
from gogpu._placement import stream_in_use
from gogpu._view import HOST

_WARM_UP_SECONDS = 0.025  # long enough for an idle GPU's clocks to rise
_LEAST_SECONDS = 0.05
_LONG_CALL_SECONDS = 0.05
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 2000
_PROBES = 7
_OTHER_CACHE_SAMPLES, _OTHER_CACHE_SECONDS = 15, 0.05
_WATCH_SECONDS = 0.2


@dataclass
class Series:
    """One callable's samples, in milliseconds."""

    name: str
    bound: Bound
    seen: Observation
    seconds: float = 0.0  # of a warm call, on the wall
    host_only: bool = True  # until it is seen to use a GPU
    times: list[float] = field(default_factory=list)
    host: list[float] = field(default_factory=list)
    other_cache: list[float] = field(default_factory=list)  # warm times beside cold ones, or the reverse


@dataclass
class Samples:
    series: list[Series]
    gated: bool
    cold: bool
    gpu: int
    shapes: str
    notes: list[str]
    interference: list[str]


class _Probe(NamedTuple):
    """A callable's time by each method, in milliseconds."""

    gated: float
    every_stream: float
    host: float
    wall: float


class _GateOpened(Exception):
    """The watchdog had to let a callable's work run before it returned."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class _Sampler:
    def __init__(self, series: list[Series], gpu: int, cold: bool) -> None:
        self.series, self.gpu, self.cold, self.gated = series, gpu, cold and gpu != HOST, gpu != HOST
        self.notes: list[str] = []
        self.interference: list[str] = []
        self.timer = core.new_timer(stream_in_use(gpu))
        self._order = random.Random(0)

    def sample(self, each: Series, gated: bool, every_stream: bool = False) -> tuple[float, float]:
        """One time, and the host's share of it."""
        fn, args, clock = each.bound.fn, each.bound.args, time.perf_counter
        each.bound.reset()
        core.timer_begin(self.timer, gated, self.cold, every_stream, 0.05 + 3 * each.seconds)
        try:
            start = clock()
            result = fn(*args)
            host = clock() - start
        finally:
            core.timer_end(self.timer)
        if each.seconds > _LONG_CALL_SECONDS:
            core.synchronize(self.gpu)  # unlike the timer's own wait, this can be interrupted
        ms = core.timer_read(self.timer)
        del result  # only now, so that freeing it is not timed
        if ms < 0:
            raise _GateOpened
        return ms, host * 1e3

    def warm_up(self, each: Series) -> None:
        deadline = time.perf_counter() + _WARM_UP_SECONDS
        while each.seconds == 0 or time.perf_counter() < deadline:
            each.bound.reset()
            start = time.perf_counter()
            each.bound.fn(*each.bound.args)
            if self.gpu != HOST:
                core.synchronize(self.gpu)
            each.seconds = time.perf_counter() - start

    def _probe(self, each: Series) -> _Probe:
        count = _PROBES if each.seconds < _LONG_CALL_SECONDS / 5 else 1
        gated = [(self.sample(each, True)[0], self.sample(each, True, every_stream=True)[0]) for _ in range(count)]
        wall = [self.sample(each, False) for _ in range(count)]
        one, every = map(statistics.median, zip(*gated, strict=True))
        return _Probe(one, every, statistics.median(host for _, host in wall), min(ms for ms, _ in wall))

    def _why_not_gated(self, each: Series, idle: _Probe) -> str | None:
        for _ in range(2):  # a stall on the host can open the gate or stretch a wall time once
            each.host_only = False
            try:
                probe = self._probe(each)
            except _GateOpened:
                reason = "waits for the GPU"
                continue
            figures = probe.gated, idle.gated, probe.host, probe.wall - idle.wall
            elsewhere = core.other_streams(probe.gated - idle.gated, probe.every_stream - idle.every_stream)
            if not elsewhere and not core.escapes(*figures):
                return None
            if not elsewhere and each.seen.device == HOST and core.host_only(*figures):
                each.host_only = True
                return "works on the host"
            reason = "does its work outside the current stream"
        return reason

    def choose_method(self) -> None:
        """Falls back to wall time, for all sides, if the gate cannot see all of one side's work."""
        idle = self._probe(Series("", Bound(Case(lambda: None), ()), self.series[0].seen))
        reasons = [f"{each.name} {why}" for each in self.series if (why := self._why_not_gated(each, idle))]
        if reasons:
            self.use_wall_time(reasons[0])

    def use_wall_time(self, reason: str) -> None:
        self.gated = False
        if all(each.host_only for each in self.series):
            self.cold = False
        else:
            self.notes.append(f"{reason}, so times are on the wall clock, between waits for the whole GPU")

    def _round(self) -> None:
        """One sample of each, in a random order, so that neither position nor drift favours a side."""
        taken = [(each, self.sample(each, self.gated)) for each in self._order.sample(self.series, len(self.series))]
        for each, (ms, host) in taken:
            each.times.append(ms)
            each.host.append(host)

    def watch(self) -> None:
        """Keeps the reading with the most causes. Throttling shows only while the GPU is busy."""
        if not all(each.host_only for each in self.series):
            self.interference = max(self.interference, core.interference(self.gpu), key=len)

    def time_other_cache(self) -> None:
        self.cold = not self.cold
        for each in self.series:
            count = 0 if each.host_only else min(_OTHER_CACHE_SAMPLES, 1 + int(_OTHER_CACHE_SECONDS / each.seconds))
            with suppress(_GateOpened):
                if count and not self.cold and each.seconds < _LONG_CALL_SECONDS:
                    self.sample(each, self.gated)  # brings its data back into L2
                each.other_cache = [self.sample(each, self.gated)[0] for _ in range(count)]
        self.cold = not self.cold

    def run(self, seconds: float) -> None:
        start, openings, next_look, next_watch = time.perf_counter(), 0, 1, _WATCH_SECONDS
        first = self.series[0].times
        while len(first) < _MOST_SAMPLES:
            try:
                self._round()
            except _GateOpened:
                if (openings := openings + 1) == 3:
                    self.use_wall_time("a callable sometimes waits for the GPU")
                    for each in self.series:
                        del each.times[:], each.host[:]
                continue
            elapsed = time.perf_counter() - start
            if elapsed > next_watch:
                self.watch()
                next_watch = elapsed + _WATCH_SECONDS
            if len(first) >= _FEWEST_SAMPLES and elapsed > seconds:
                return
            if elapsed > _LEAST_SECONDS and len(first) >= next_look:
                if all(core.tight(each.times) for each in self.series):
                    return
                next_look = len(first) * 5 // 4 + 1


def take_samples(
    cases: dict[str, Case], values: tuple[Any, ...], cache: str, seconds: float, bind: type[Bound] = Bound
) -> Samples:
    """Times the cases in turn, on the same inputs, until their medians are tight or `seconds` have passed."""
    with buffers_kept(case.fn for case in cases.values()):
        return _take_samples(cases, values, cache, seconds, bind)


def _take_samples(
    cases: dict[str, Case], values: tuple[Any, ...], cache: str, seconds: float, bind: type[Bound]
) -> Samples:
    series, notes = [], []
    for name, case in cases.items():
        bound = bind(case, values)
        before = bound.fingerprints()
        series.append(Series(name, bound, observe(bound)))
        series[-1].seen.returned = None
        if changed := bound.changed_since(before):
            notes.append(f"{name} changes its arguments, so it was timed on other values; pass inplace={changed}")
    sampler = _Sampler(series, max(each.seen.gpu for each in series), cache == "cold")
    sampler.notes += notes
    try:
        for each in series:
            sampler.warm_up(each)
        with _collector_paused():
            if sampler.gated:
                sampler.choose_method()
            sampler.run(seconds)
            sampler.watch()
            sampler.time_other_cache()
    finally:
        core.release(sampler.timer)
    return Samples(
        series, sampler.gated, sampler.cold, sampler.gpu, signature(values), sampler.notes, sampler.interference
    )
