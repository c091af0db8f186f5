"""Results drawn under the hardware's limits."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gogpu._lab.bench import Timing
from gogpu._lab.ceilings import Ceilings, ceilings
from gogpu._lab.comparison import Comparison, Comparisons
from gogpu._report import format_flops, format_ms, three_digits

_MARKERS = "osD^vP"


class Point(NamedTuple):
    name: str
    timing: Timing
    flops: float | None  # a baseline takes its candidate's, since it solves the same problem
    baseline: bool = False


def _points(name: str, result: Any) -> Iterator[Point]:
    prefix = f"{name}: " if name else ""
    if isinstance(result, Timing):
        yield Point(name or result.shapes or "the callable", result, result.flops)
    elif isinstance(result, (Comparison, Comparisons)):
        named = result.candidates if isinstance(result, Comparisons) else {"candidate": result}
        timings = {str(key): each.timing for key, each in named.items() if each.timing is not None}
        theirs = result.baseline_timing
        known = next((timing.flops for timing in (*timings.values(), theirs) if timing.flops), None)
        yield from (Point(prefix + key, timing, timing.flops or known) for key, timing in timings.items())
        yield Point(prefix + "baseline", theirs, theirs.flops or known, baseline=True)
    elif isinstance(result, Mapping):
        for key, each in result.items():
            yield from _points(f"{prefix}{key}", each)
    else:
        raise TypeError(f"expected results of bench or compare, or a dict of them, got {type(result).__name__}")


def _roofs(limits: Ceilings, points: list[Point]) -> dict[float, str]:
    """The arithmetic limits in use, or all of them. Those that nearly coincide share a line."""
    wanted = {point.timing.precision or "float32" for point in points} | {"float32"}
    roofs: dict[float, str] = {}
    for name, rate in limits.tflops.items():
        if name in wanted or not points:
            near = next((other for other in roofs if 1 / 1.2 < rate / other < 1.2), rate)
            label = f"{name} {format_flops(rate * 1e12)}"
            roofs[near] = f"{roofs[near]}, {label}" if near in roofs else label
    return roofs


def draw(limits: Ceilings, points: list[Point], ax: Any) -> Any:
    import matplotlib.pyplot as plt

    ax = ax or plt.subplots(figsize=(8.4, 4.4), layout="constrained")[1]
    roofs = _roofs(limits, points)
    slopes = {name: limits.gb_per_s[name] / 1e3 for name in ("memory", "l2") if name in limits.gb_per_s}
    places = [((p.flops or 0) / (p.timing.bytes or 1), (p.flops or 0) / p.timing.median_ms / 1e9) for p in points]
    top = max(roofs)
    left = min([min(roofs) / max(slopes.values()) / 8, *(x / 2 for x, _ in places)])
    right = max([top / slopes["memory"] * (8 if points else 200), *(x * 2 for x, _ in places)])
    for (name, slope), dashes in zip(slopes.items(), ("-", "--"), strict=False):
        label = f"{'L2' if name == 'l2' else name} {three_digits(slope * 1e3)} GB/s"
        ax.plot([left, top / slope], [left * slope, top], dashes, color="C7", label=label)
    for rate, label in roofs.items():
        ax.plot([rate / max(slopes.values()), right], [rate, rate], color="C7")
        ax.annotate(label, (right, rate), (-4, 3), textcoords="offset points", ha="right", fontsize="small")
    style = -1
    for i, (point, place) in enumerate(zip(points, places, strict=True)):
        # A baseline is the hollow twin of the candidate before it.
        style += not (point.baseline and i and not points[i - 1].baseline)
        label, fill = f"{point.name}, {format_ms(point.timing.median_ms)}", "none" if point.baseline else "full"
        ax.plot(*place, _MARKERS[style % len(_MARKERS)], color=f"C{style % 7}", fillstyle=fill, label=label)
    # Handles are given outright, since a label that starts with an underscore would be dropped.
    lines = [line for line in ax.lines if not re.fullmatch(r"_child\d+", line.get_label())]
    labels = [line.get_label() for line in lines]
    legend = ax.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")  # clear of any point
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set(xscale="log", yscale="log", xlim=(left, right), title=limits.device)
    ax.set(xlabel="operations per byte", ylabel="TFLOP/s")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter("")
    ax.set_ylim(top=2 * max([top, *(y for _, y in places)]))
    return ax


def roofline(*results: Any, ax: Any = None) -> Any:
    """Draws results of `bench` and `compare`, or dicts of them, under their device's limits, and returns the axes."""
    numbered = len(results) > 1
    points = [
        point
        for i, result in enumerate(results, 1)
        for point in _points(str(i) if numbered and not isinstance(result, Mapping) else "", result)
    ]
    for point in points:
        if not point.flops or not point.timing.bytes:
            missing = "bytes" if point.flops else "flops"
            raise ValueError(f"the roofline needs the {missing} of {point.name!r}: pass {missing}= to bench or compare")
    devices = sorted({point.timing.device for point in points})
    if len(devices) > 1:
        raise ValueError(f"expected results from one device, got {' and '.join(devices)}")
    return draw(ceilings(devices[0].rpartition("(")[2].rstrip(")") if devices else None), points, ax)
