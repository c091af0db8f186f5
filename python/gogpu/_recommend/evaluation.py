"""What `evaluate` reports, and its statistics."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._report import Report, Table

# The 97.5% points of Student's t, for 1 to 3 degrees of freedom. Past those, Fisher's series is within 0.3%.
_T = (12.706, 4.303, 3.182)


class Sample:
    """Some of the results. Each is one query's, under one split of the labels.

    `unseen` is added to their sum of squares. Rare hits need it, or a sample without one would claim to be exact.
    """

    def __init__(
        self, chosen: NDArray[np.bool_], queries: NDArray[np.int64], splits: NDArray[np.int64], unseen: float = 0
    ) -> None:
        self.chosen, self.unseen = chosen, unseen
        self.queries, self.splits = (np.unique(keys[chosen], return_inverse=True)[1] for keys in (queries, splits))
        self.size = int(self.queries.max()) + 1

    def estimate(self, values: NDArray[np.float64]) -> tuple[float, float]:
        """The mean over queries, and half of its 95% interval, which covers the choice of queries and of splits."""
        by_query, by_split = (np.bincount(k, values[self.chosen]) / np.bincount(k) for k in (self.queries, self.splits))
        margin = math.hypot(_margin(by_query, self.unseen), _margin(by_split, 0))
        return round(float(by_query.mean()), 12) + 0, margin  # sums in two orders must show no gain


def _margin(means: NDArray[np.float64], unseen: float) -> float:
    free = len(means) - 1
    if free == 0:
        return 0
    t = _T[free - 1] if free <= len(_T) else 1.96 + 2.372 / free + 2.823 / free**2 + 2.556 / free**3
    return t * math.sqrt((means.var() + unseen / len(means)) / free)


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
        rows = {row.name: row for row in self.rows}
        if name not in rows:
            raise KeyError(f"expected one of the rows {list(rows)}, got {name!r}")
        return rows[name]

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
