"""Draws a pipeline's timeline."""

from __future__ import annotations

from typing import Any

import numpy as np

from gogpu._lab.profile_plot import KERNEL_COLORS, OTHER_COLORS, TRANSFER_COLORS

_HEIGHT = 0.8  # of a lane that is fully busy


def _color(lane: dict[str, Any]) -> str:
    if lane["stage"] in ("upload", "download"):
        return TRANSFER_COLORS[0]
    return OTHER_COLORS["kernel"] if lane["device"] == "cpu" else KERNEL_COLORS[0]


def draw(timeline: dict[str, Any], seconds: float, shares: list[float], ax: Any) -> Any:
    import matplotlib.pyplot as plt

    lanes = timeline["lanes"]
    if not lanes:
        raise ValueError("there is nothing to draw: the job has done no work")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms")
    ax = ax or plt.subplots(figsize=(11, 1.2 + 0.4 * len(lanes)), layout="constrained")[1]
    for y, (lane, share) in enumerate(zip(lanes, shares, strict=True)):
        floor, busy = y + _HEIGHT / 2, np.array(lane["busy"])
        edges = np.arange(busy.size + 1) * timeline["step"] * scale
        ax.axhspan(floor - _HEIGHT, floor, color="#f1f1f1", linewidth=0, zorder=0)
        ax.stairs(floor - _HEIGHT * busy, edges, baseline=floor, fill=True, color=_color(lane), linewidth=0)
        weight = "bold" if share == max(shares) else "normal"
        ax.text(1.01, y, f"{share:.0%}", transform=ax.get_yaxis_transform(), va="center", weight=weight)
    ax.set_yticks(range(len(lanes)), [f"{lane['stage']} ({lane['device']})" for lane in lanes])
    ax.set(xlim=(0, seconds * scale), ylim=(len(lanes) - 0.5, -0.5), xlabel=f"{unit} since the job began")
    ax.set_title("each stage's busy share: a full lane is 100%", loc="left", fontsize=10)
    return ax
