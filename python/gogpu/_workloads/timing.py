"""Interleaved timing of callables that need not give the same result."""

from __future__ import annotations

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from gogpu._devices import device_label
from gogpu._lab.bench import Timing
from gogpu._lab.case import Case
from gogpu._lab.sampling import take_samples
from gogpu._native import core
from gogpu._placement import device_index
from gogpu._view import HOST
from gogpu._workloads.context import Context
from gogpu._workloads.workload import Times

OURS = "gogpu"
Sides = Mapping[str, Callable[[], Any]]

_FEWEST_ROUNDS = 3


def _times(
    samples: dict[str, list[float]], timing: Timing, peer: str, method: str, size: int | None, notes: list[str]
) -> Times:
    medians = {name: statistics.median(times) for name, times in samples.items()}
    ours, theirs = medians.pop(OURS), medians.pop(peer) if peer else math.nan
    return Times(ours, theirs, medians, method, len(samples[OURS]), size, notes, timing)


def time_work(context: Context, sides: Sides, peer: str, size: int | None = None) -> Times:
    """The time of each side's work, by the lab's timer."""
    taken = take_samples({name: Case(fn) for name, fn in sides.items()}, (), "cold", context.seconds)
    method = "median GPU time between events, with a cold L2" if taken.gated else "median wall time"
    ours = next(each for each in taken.series if each.name == OURS)
    timing = replace(
        _wall_timing(ours.times, HOST if ours.host_only else taken.gpu),
        host_ms=statistics.median(ours.host),
        method="events" if taken.gated else "wall",
        cache="cold" if taken.cold and not ours.host_only else "warm",
        interference=taken.interference,
    )
    return _times({each.name: each.times for each in taken.series}, timing, peer, method, size, taken.notes)


def against_fastest(times: Times, peer: str) -> Times:
    """Takes the fastest of the other sides as the peer. They are forms of one library, of which `peer` was named."""
    forms = {peer: times.peer_ms, **times.others_ms}
    best = min(forms, key=forms.__getitem__)
    return replace(times, peer_ms=forms.pop(best), others_ms=forms, notes=[*times.notes, f"the peer is {best}"])


def _batch_ms(context: Context, fn: Callable[[], Any], calls: int) -> float:
    context.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        fn()
    return (time.perf_counter() - start) * 1e3 / calls


def _wall_timing(times: list[float], device: int) -> Timing:
    """As much of a Timing as baselines need."""
    summary = core.summarize(times)
    return Timing(
        median_ms=summary["median"],
        interval_ms=(summary["low"], summary["high"]),
        host_ms=summary["median"],
        method="wall",
        cache="warm",
        samples=summary["samples"],
        device=device_label(device),
        model=core.device_model(device),
        shapes="",
        flops=None,
        bytes=None,
        gb_per_s=None,
        tflops=None,
        share_of_limit=None,
        bound=None,
        limit=None,
    )


def wall_timing_on(context: Context, times: list[float]) -> Timing:
    """For times that depend on the CPU as much as on the GPU."""
    device = device_index(context.device)
    timing = replace(_wall_timing(times, device), interference=[] if device == HOST else core.interference(device))
    return replace(timing, model=f"{timing.model} and {core.device_model(HOST)}")


def timed_once(context: Context, ms: float, method: str) -> Times:
    """The wall time of work that is too slow to repeat, and has no peer."""
    return _times({OURS: [ms]}, wall_timing_on(context, [ms]), "", method, None, [])


def time_calls(context: Context, sides: Sides, peer: str, calls: int, method: str, size: int | None = None) -> Times:
    """The time until each side's call returns, in back-to-back batches that start with the GPU idle."""
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for fn in sides.values():
        _batch_ms(context, fn, calls)
    order, deadline = random.Random(0), time.perf_counter() + context.seconds
    while len(samples[OURS]) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        for name in order.sample(list(sides), len(sides)):
            samples[name].append(_batch_ms(context, sides[name], calls))
    context.synchronize()
    return _times(samples, wall_timing_on(context, samples[OURS]), peer, method, size, [])
