"""The reports of `compare`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gogpu._lab.accuracy import Accuracy
from gogpu._lab.bench import Timing
from gogpu._lab.explain import Explanation
from gogpu._report import Report, Table, format_ms, three_digits


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """One candidate against the baseline. A wrong candidate is not timed."""

    ok: bool  # correct, whatever its speed
    verdict: str  # "faster", "slower", "same", "inconclusive" or "wrong"
    speedup: float | None  # the baseline's time over the candidate's
    speedup_interval: tuple[float, float] | None  # 99.9%
    problems: list[str]
    accuracy: Accuracy
    timing: Timing | None
    baseline_timing: Timing
    device: str
    notes: list[str]
    # Against the reference in float64, on the given values. None where that cannot be had.
    float64_error: Accuracy | None = None
    baseline_float64_error: Accuracy | None = None
    # With grad=True, each pass alone. The fields above are then for both together.
    forward: Comparison | None = None
    backward: Comparison | None = None

    def explain(self) -> Explanation:
        """Says what bounds the candidate, and what to try next. For a wrong one, that is to put it right."""
        if self.timing is None:
            return Explanation(None, None, None, self.device, [], [], self.problems)
        return self.timing.explain()

    def plot(self, ax: Any = None) -> Any:
        """Draws the two times, or where the errors lie if it is wrong, and returns the axes."""
        return _plot({"candidate": self}, ax) if self.ok else self.accuracy.plot(ax)

    def _headline(self) -> str:
        if self.speedup is None or self.speedup_interval is None:
            return "wrong, so it has no speedup"
        speedup, interval = three_digits(self.speedup), "{} to {}".format(*map(three_digits, self.speedup_interval))
        return {
            "faster": f"right, and faster: {speedup}× the baseline's speed ({interval})",
            "slower": f"right, but slower: {speedup}× the baseline's speed ({interval})",
            "same": f"right, and the same speed as the baseline: {speedup}× ({interval})",
            "inconclusive": f"right, but the timing is inconclusive: {speedup}× ({interval})",
        }[self.verdict]

    def _passes(self) -> dict[str, Comparison]:
        return (
            {}
            if self.forward is None or self.backward is None
            else {"forward": self.forward, "backward": self.backward}
        )

    def _speedup(self) -> str:
        return f"{three_digits(self.speedup)}×" if self.speedup else ""

    def _time(self) -> str:
        return format_ms(self.timing.median_ms) if self.timing else "not timed"

    def _table_of_passes(self) -> Table:
        rows = []
        for name, each in (self._passes() | {"both": self}).items():
            error = each.accuracy._errors() if each is not self and each.accuracy.worst_index is not None else ""
            rows.append(
                [name, each.verdict, each._speedup(), each._time(), format_ms(each.baseline_timing.median_ms), error]
            )
        notes = [*self.problems, (self.timing or self.baseline_timing)._method(), *self.notes]
        title = f"forward and backward: {self._headline()}, on {self.device}"
        return Table(title, rows, ["", "verdict", "speedup", "candidate", "baseline", "error"], notes)

    def _table(self) -> Table:
        if self._passes():
            return self._table_of_passes()
        ours, theirs = self.timing._cells() if self.timing else {"time": "not timed"}, self.baseline_timing._cells()
        rows = [[name, ours.get(name, ""), theirs.get(name, "")] for name in ours | theirs]
        if self.accuracy.worst_index is not None:
            rows.append(["error", self.accuracy._errors(), ""])
        if self.float64_error is not None:
            errors = self.float64_error, self.baseline_float64_error
            rows.append(["against float64", *("" if error is None else error._errors() for error in errors)])
        notes = [*self.problems, (self.timing or self.baseline_timing)._method(), *self.notes]
        return Table(f"{self._headline()}, on {self.device}", rows, ["", "candidate", "baseline"], notes)


@dataclass(frozen=True, repr=False)
class Comparisons(Report):
    """Several candidates against one baseline. `result["name"]` is each one's Comparison."""

    ok: bool  # all are correct
    problems: list[str]
    best: str | None  # the fastest correct one
    baseline_timing: Timing
    candidates: dict[str, Comparison]

    def __getitem__(self, name: str) -> Comparison:
        return self.candidates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.candidates)

    def __len__(self) -> int:
        return len(self.candidates)

    def plot(self, ax: Any = None) -> Any:
        """Draws the times, and returns the axes."""
        return _plot(self.candidates, ax)

    def explain(self) -> Explanation:
        """Explains the fastest right candidate, or the first if all are wrong."""
        return self.candidates[next(iter(self)) if self.best is None else self.best].explain()

    def _table(self) -> Table:
        baseline = self.baseline_timing._cells()
        cells = {name: each.timing._cells() if each.timing else {} for name, each in self.candidates.items()}
        for name, each in self.candidates.items():
            for label, part in each._passes().items():
                cells[name][label] = f"{part._time()}, {part._speedup()}" if part.ok else "wrong"
                baseline[label] = format_ms(part.baseline_timing.median_ms)
        columns = list({column: None for row in (*cells.values(), baseline) for column in row})
        columns.sort(key=lambda column: {"time": 0, "forward": 1, "backward": 2}.get(column, 3))
        rows = [
            [str(name), each.verdict, each._speedup()] + [cells[name].get(column, "") for column in columns]
            for name, each in self.candidates.items()
        ]
        rows.append(["baseline", "", "", *(baseline.get(column, "") for column in columns)])
        results = list(self.candidates.values())
        notes = [*self.problems, self.baseline_timing._method(), *{n: None for each in results for n in each.notes}]
        title = f"{sum(each.ok for each in results)} of {len(results)} candidates are right, on {results[0].device}"
        return Table(title, rows, ["", "verdict", "speedup", *columns], notes)


def _plot(results: dict[str, Comparison], ax: Any) -> Any:
    import matplotlib.pyplot as plt

    first = next(iter(results.values()))
    bars: list[tuple[str, Timing | None]] = []
    for label, part in (first._passes() or {"": first}).items():
        prefix = label and f"{label}: "
        bars += [(f"{prefix}{name}", each._passes().get(label, each).timing) for name, each in results.items()]
        bars.append((f"{prefix}baseline", part.baseline_timing))
    ax = ax or plt.subplots(figsize=(6.4, 1.3 + 0.4 * len(bars)), layout="constrained")[1]
    lengths = [timing.median_ms if timing else 0 for _, timing in bars]
    drawn = ax.barh(range(len(bars)), lengths, color=["C0"] * len(results) + ["C7"])
    ax.bar_label(drawn, [format_ms(timing.median_ms) if timing else "wrong" for _, timing in bars], padding=4)
    ax.set_yticks(range(len(bars)), [name for name, _ in bars], parse_math=False)
    ax.set(xlabel="median time (ms)", xlim=(0, 1.2 * max(lengths)), title=first.device)
    ax.invert_yaxis()
    return ax
