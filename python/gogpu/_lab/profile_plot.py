"""Draws a profile's timeline."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gogpu._lab.profile_rows import Events
from gogpu._view import HOST

KERNEL_COLORS = ["#1f77b4", "#2ca02c", "#9467bd", "#17becf", "#1b3a6b", "#8fce6a"]
TRANSFER_COLORS = ["#ff7f0e", "#d62728", "#f2c12e", "#8c564b"]
OTHER_COLORS = {"kernel": "#7f8c99", "transfer": "#f4a6a0", "range": "#e4e4e4"}
MAX_LANES = 40
LEGEND_CHARACTERS = 60  # two columns of cuDNN's whole names are wider than the plot
COLUMNS = 4000  # events of one colour that start within the same one are drawn as one


def _legend(events: Events) -> tuple[list[tuple[str, str]], list[int]]:
    """Labels with their colours, and each group's place among them. The longest groups have colours of their own."""
    spare = {"kernel": list(KERNEL_COLORS), "transfer": list(TRANSFER_COLORS), "range": []}
    entries: dict[tuple[str, str], int] = {}
    places = []
    for kind, name, _ in events.groups:
        entry = (name, spare[kind].pop(0)) if spare[kind] else (f"other {kind}s", OTHER_COLORS[kind])
        places.append(entries.setdefault(entry, len(entries)))
    return list(entries), places


def _merged(start: Any, end: Any, step: float) -> list[tuple[float, float]]:
    """At most COLUMNS bars, each as a start and a width. The events must be in the order of their starts."""
    firsts = np.flatnonzero(np.diff(np.floor(start / step), prepend=-math.inf))
    widths = np.maximum(np.maximum.reduceat(end, firsts) - start[firsts], 4 * step)  # so that the briefest shows
    return list(zip(start[firsts].tolist(), widths.tolist(), strict=True))


def _cut(name: str, room: int) -> str:
    return name if len(name) <= room else name[: room - 1] + "…"


def _name_ranges(ax: Any, y: int, names: list[str], start: Any, end: Any, span: float) -> None:
    for name, left, right in zip(names, start, end, strict=True):
        label = _cut(name, int(100 * (right - left) / span))
        ax.text((left + right) / 2, y, label, ha="center", va="center", fontsize=8, parse_math=False, clip_on=True)


def draw(events: Events, ax: Any, start_ms: float | None, end_ms: float | None) -> Any:
    import matplotlib.pyplot as plt

    if not events.start.size:
        raise ValueError("there is nothing to draw: the profile holds no kernels, transfers or ranges")
    left = events.start.min() / 1e6 if start_ms is None else start_ms
    right = max(events.end.max() / 1e6, left + 1e-6 * (start_ms is None)) if end_ms is None else end_ms
    if not -math.inf < left < right < math.inf:
        raise ValueError(f"plot expected start_ms to be before end_ms, got {left:g} and {right:g}")
    start, end = (np.clip(times / 1e6, left, right) for times in (events.start, events.end))
    visible = (events.end / 1e6 >= left) & (events.start / 1e6 <= right)

    # The busiest lanes of the GPUs, then of the host, in the order of their names.
    load = np.bincount(events.lane, end - start, len(events.lanes))
    lanes = sorted(enumerate(events.lanes), key=lambda pair: (pair[1].device == HOST, -load[pair[0]]))[:MAX_LANES]
    lanes.sort(key=lambda pair: (pair[1].device, pair[1].id, pair[1].depth))
    entries, places = _legend(events)
    entry_of, handles = np.array(places)[events.group], {}
    ax = ax or plt.subplots(figsize=(11, 2.2 + 0.35 * len(lanes)), layout="constrained")[1]
    for y, (number, lane) in enumerate(lanes):
        here = np.flatnonzero(visible & (events.lane == number))
        for entry in np.unique(entry_of[here]):
            chosen = here[entry_of[here] == entry]
            bars = _merged(start[chosen], end[chosen], (right - left) / COLUMNS)
            edge = {"edgecolor": "#999999", "linewidth": 0.5} if lane.device == HOST else {"linewidth": 0}
            drawn = ax.broken_barh(bars, (y - 0.4, 0.8), facecolor=entries[entry][1], **edge)
            if lane.device != HOST:
                handles[entry] = drawn
        if lane.device == HOST:
            wide = here[end[here] - start[here] >= 0.03 * (right - left)]
            names = [events.groups[group][1] for group in events.group[wide]]
            _name_ranges(ax, y, names, start[wide], end[wide], right - left)

    ax.set_yticks(range(len(lanes)), ["" if lane.depth else f"{lane.owner} {lane.name}" for _, lane in lanes])
    margin = (right - left) / 200
    ax.set(xlim=(left - margin, right + margin), ylim=(len(lanes) - 0.5, -0.5), xlabel="ms since the profile began")
    if len(lanes) < len(events.lanes):
        ax.set_title(f"the busiest {len(lanes)} of {len(events.lanes)} lanes", loc="right", fontsize=8)
    if handles:
        order = sorted(handles)
        shown = [handles[entry] for entry in order]
        legend = ax.legend(shown, ["name"] * len(order), loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=8)
        legend.set_frame_on(False)
        for text, entry in zip(legend.get_texts(), order, strict=True):  # legend() may skip a name that starts with _
            text.set(text=_cut(entries[entry][0], LEGEND_CHARACTERS), parse_math=False)
    return ax
