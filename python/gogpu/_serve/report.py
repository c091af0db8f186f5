"""An A/B test's latencies."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from gogpu._report import Report, Table, format_ms

_MEASURES = {"total": "total", "work": "less the queue"}
_HEADER = ["configuration", "users", "requests", "fallbacks", "errors", "batch"]
_HEADER += ["time", "mean", "p50", "p95", "p99", "against the baseline", "p"]


def _rows(configuration: dict[str, Any]) -> list[list[str]]:
    counts = [f"{configuration[key]:,}" for key in ("requests", "fallbacks", "errors")]
    head = [configuration["name"], f"{configuration['share']:.1%}", *counts]
    if not configuration["requests"]:
        return [head]
    head.append(f"{configuration['mean_batch']:.1f}")
    rows = []
    for key, label in _MEASURES.items():
        latency = configuration[key]
        cells = [format_ms(latency[f"{name}_ms"]) for name in ("mean", "p50", "p95", "p99")]
        if test := latency["welch"]:
            gap = f"{test['difference_ms']:+.3f} ms ({test['low_ms']:+.3f} to {test['high_ms']:+.3f})"
            cells += [gap, f"{test['p']:.2g}"]
        rows.append([*head, label, *cells])
        head = [""] * len(head)
    return rows


@dataclass(frozen=True, repr=False)
class ABReport(Report):
    """`configurations` holds a dict for each, as GET /ab does. The baseline is first."""

    name: str
    configurations: list[dict[str, Any]]

    @classmethod
    def of(cls, text: str) -> ABReport:
        return cls(**json.loads(text))

    def _table(self) -> Table:
        rows = [row + [""] * (len(_HEADER) - len(row)) for each in self.configurations for row in _rows(each)]
        notes = ["Differences between means have 95% intervals, and p is from Welch's two-sided test."]
        return Table(f"A/B test {self.name}", rows, _HEADER, notes)
