"""What `evaluate` reports, and its statistics."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._report import Report, Table

# The 97.5% points of Student's t, for 1 to 3 degrees of freedom, and of the normal distribution.
_T, _Z = (12.706, 4.303, 3.182), 1.96


class Sample:
    """Some of the results. Each is one query's, under one split of the labels."""

    def __init__(self, chosen: NDArray[np.bool_], queries: NDArray[np.int64], splits: NDArray[np.int64]) -> None:
        self.chosen = chosen
        self.queries, self.splits = (np.unique(keys[chosen], return_inverse=True)[1] for keys in (queries, splits))
        self.size = int(self.queries.max()) + 1

    def estimate(self, values: NDArray[np.float64]) -> tuple[float, float]:
        """The mean over queries, and half of its 95% interval, which covers the choice of queries and of splits."""
        by_query, by_split = (np.bincount(k, values[self.chosen]) / np.bincount(k) for k in (self.queries, self.splits))
        margins = [_Z * _error(by_query)] + [_T[len(by_split) - 2] * _error(by_split)] * (len(by_split) > 1)
        return round(float(by_query.mean()), 12) + 0, math.hypot(*margins)  # sums in two orders must show no gain


def _error(means: NDArray[np.float64]) -> float:
    return float(means.std() / math.sqrt(max(1, len(means) - 1)))


@dataclasses.dataclass(frozen=True)
class Row:
    """A way to recommend. `gain` is over the semantic score alone, query by query. A margin is half a 95% interval."""

    name: str
    weights: dict[str, float]
    value: float
    margin: float
    gain: float
    gain_margin: float

    @property
    def verdict(self) -> str:
        return (
            "better" if self.gain > self.gain_margin else "worse" if -self.gain > self.gain_margin else "no clear gain"
        )


@dataclasses.dataclass(repr=False)
class Evaluation(Report):
    """What each stage adds. `weights` are those that the tuning queries chose, for `recommend(weights=)`.

    `evaluation["+ graph"]` is one of the `rows`, with `.value`, `.margin`, `.gain`, `.gain_margin` and `.verdict`.
    """

    measure: str
    device: str
    items: int
    tuning_queries: int
    reported_queries: int
    rows: list[Row]
    weights: dict[str, float]
    notes: list[str]

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rows": [dataclasses.asdict(row) | {"verdict": row.verdict} for row in self.rows]}

    def _table(self) -> Table:
        rows = [
            [
                row.name,
                ", ".join(f"{part} {weight:g}" for part, weight in row.weights.items() if weight),
                f"{row.value:.4f} ± {row.margin:.4f}",
                *([f"{row.gain:+.4f} ± {row.gain_margin:.4f}", row.verdict] if row.name != "semantic" else ["", ""]),
            ]
            for row in self.rows
        ]
        method = (
            f"{self.tuning_queries:,} queries chose the weights, and {self.reported_queries:,} more gave the figures, "
            "with 95% intervals. Only the last row has diversity."
        )
        title = f"What each stage adds to the {self.measure}, over {self.items:,} items on {self.device}"
        return Table(title, rows, ["", "weights", "mean", "against semantic", ""], [*self.notes, method])

    def plot(self, ax: Any = None) -> Any:
        """Each stage's gain over the semantic score, with its interval. It returns the axes."""
        import matplotlib.pyplot as plt

        rows = self.rows[[row.name for row in self.rows].index("semantic") + 1 :]
        ax = ax or plt.subplots(figsize=(7.2, 1.2 + 0.35 * len(rows)), layout="constrained")[1]
        for place, row in enumerate(rows):
            colour = {"better": "C0", "worse": "C3"}.get(row.verdict, "0.5")
            ax.errorbar(row.gain, place, xerr=row.gain_margin, fmt="o", color=colour, capsize=3)
        ax.axvline(0, linestyle="--", color="0.4")
        ax.set_yticks(range(len(rows)), [row.name for row in rows])
        ax.set(
            ylim=(len(rows) - 0.5, -0.5),
            xlabel=f"gain over semantic ({self['semantic'].value:.3f}), and 95% interval",
        )
        ax.set_title(self.measure, parse_math=False)
        ax.grid(axis="x", alpha=0.25)
        return ax
