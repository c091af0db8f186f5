"""The text and Markdown forms of `gogpu bench`."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from gogpu._cli.gate import EXIT_STATUS, Gate
from gogpu._cli.output import one_line
from gogpu._report import Table, format_ms, three_digits
from gogpu._version import VERSION
from gogpu._workloads.context import Machine
from gogpu._workloads.runner import Row
from gogpu._workloads.workload import Goal, Measure, Workload

_UNITS: dict[Measure, str] = {"time": "× time", "speed": "× speed", "gb_per_s": " GB/s", "per_s": "/s", "ms": " ms"}


def _goal(goal: Goal | None, met: bool | None = None) -> str:
    if goal is None:
        return ""
    unit = "×" if goal.measure in ("time", "speed") else _UNITS[goal.measure]
    verdict = "" if met is None else " met" if met else " MISSED"
    return f"{'≤' if goal.is_limit else '≥'} {goal.value:,g}{unit}{verdict}"


def _cells(row: Row) -> list[str]:
    work, times = row.workload, row.times
    if times is None:
        return [work.name, row.status if row.status == "skipped" else row.status.upper(), *[""] * 9]
    rate = "" if times.bytes is None else f" ({three_digits(times.value('gb_per_s'))} GB/s)"
    if times.flops:
        rate = f" ({three_digits(times.flops / times.ours_ms / 1e9)} TFLOP/s)"
    if times.per_s is not None:
        rate = f" at {times.per_s:,.0f}/s"
    return [
        work.name,
        format_ms(times.ours_ms) + rate,
        work.peer,
        work.peer and format_ms(times.peer_ms),
        work.peer and f"{times.value(work.ratio):.3f}{_UNITS[work.ratio]}",
        _goal(work.must, row.must_met),
        _goal(work.aim, row.aim_met),
        ", ".join(f"{name} {format_ms(ms)}" for name, ms in times.others_ms.items()),
        *_against(row),
    ]


def _against(row: Row) -> list[str]:
    if (check := row.baseline) is None:
        return [""] * 3
    stored = "" if check.baseline_ms is None else format_ms(check.baseline_ms)
    return [stored, check._change(), check.status if check.ok else check.status.upper()]


def _row_notes(row: Row) -> list[str]:
    if row.times is None:
        return [f"{row.status}: {row.reason}"]
    notes = [row.times.method, *row.times.notes, *(row.baseline._notes() if row.baseline is not None else [])]
    if row.saved and row.times.timing and (interference := row.times.timing.interference):
        notes.append(f"saved, but no check can pass until it is saved undisturbed: {'; '.join(interference)}")
    return notes


def _notes(rows: list[Row]) -> list[str]:
    """Each note once, with the rows that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for row in rows:
        for note in _row_notes(row):
            about.setdefault(note, []).append(row.workload.name)
    return [note if len(names) == len(rows) else f"{', '.join(names)}: {note}" for note, names in about.items()]


def _table(title: str, header: list[str], rows: list[list[str]], notes: Iterable[str] = ()) -> Table:
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    return Table(title, [[row[i] for i in used] for row in rows], [header[i] for i in used], list(notes))


def results(rows: list[Row]) -> Iterator[Table]:
    header = ["workload", "gogpu", "peer", "its time", "ratio", "must reach", "aim", "also timed"]
    header += ["saved time", "change", "verdict"]
    for title, group in itertools.groupby(rows, lambda row: row.workload.group):
        members = list(group)
        header[1] = "gogpu" if members[0].workload.run else "time"
        yield _table(title, header, [_cells(row) for row in members], _notes(members))


def listing(workloads: list[Workload]) -> Iterator[Table]:
    for title, group in itertools.groupby(workloads, lambda each: each.group):
        rows = [[each.name, each.peer, _goal(each.must), _goal(each.aim)] for each in group]
        yield _table(title, ["workload", "peer", "must reach", "aim"], rows)


def _escaped(text: str) -> str:
    """A suite's names and messages stay text, and do not become HTML, links or emphasis."""
    return re.sub(r"[\\<*$]|\](?=\()|\b_", r"\\\g<0>", one_line(text))


def _markdown(table: Table) -> str:
    cells = Table("", [list(map(_escaped, row)) for row in table.rows], table.header).markdown()
    notes = "\n".join(f"- {_escaped(note)}" for note in table.notes)
    return f"### {_escaped(table.title)}\n\n{cells}\n\n{notes}".rstrip()


def render(tables: Iterable[Table], markdown: bool) -> str:
    return "\n\n".join(_markdown(table) if markdown else table.text() for table in tables)


def heading(machine: Machine) -> str:
    versions = {"driver": machine.driver, "NVRTC": machine.nvrtc, "torch": machine.torch}
    found = ", ".join(f"{name} {version}" if version else f"no {name}" for name, version in versions.items())
    return f"gogpu {VERSION} on {machine.gpu or 'no GPU'} and {machine.cpu}, {machine.threads} threads; {found}"


def brief(row: Row) -> str:
    if row.times is None:
        return f"{row.status}: {row.reason}"
    text = format_ms(row.times.ours_ms)
    if row.workload.peer:
        text += f", against {format_ms(row.times.peer_ms)} for {row.workload.peer}"
    return text if row.baseline is None else f"{text}; {row.baseline.status}"


def summary(rows: list[Row], quick: bool) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items())
    if quick:
        return f"{counts}. The sizes were small, so targets are not judged."
    musts = [row.must_met for row in rows if row.must_met is not None]
    aims = [row.aim_met for row in rows if row.aim_met is not None]
    if not musts and not aims:
        return f"{counts}."
    return f"{counts}. Met: {sum(musts)} of {len(musts)} targets, and {sum(aims)} of {len(aims)} aims."


def verdict(rows: list[Row], outcome: str, gate: Gate) -> str:
    sentences = []
    if gate.against:
        counts = Counter(row.baseline.status for row in rows if row.baseline is not None)
        found = ", ".join(f"{count} {status}" for status, count in counts.items()) or "nothing was timed"
        absent = "" if gate.against.path.exists() else ", which does not exist"
        sentences.append(f"Against {gate.against.path}{absent}, at {gate.threshold * 100:g}%: {found}.")
    if gate.save:
        sentences.append(f"Saved {sum(row.saved for row in rows)} of {len(rows)} in {gate.save.path}.")
    return " ".join([*sentences, f"Outcome: {outcome} (exit status {EXIT_STATUS[outcome]})."])
