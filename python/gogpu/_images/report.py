"""How a pipeline's run went."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from gogpu import _report
from gogpu._arguments import shown
from gogpu._images import timeline
from gogpu._lab.profile_rows import Row, Rows
from gogpu._report import Table, format_bytes, format_ms, three_digits

_ADVICE = {
    "start": "the run was too short to outweigh setting up the device",
    "read": "the disk limits the run",
    "upload": "the bus limits the run",
    "download": "the bus limits the run; pixels=False saves downloads that are not needed",
    "decode": "more cores or GPUs would help",
    "encode": "more cores or GPUs would help",
    "filter": "a smaller or separable filter would be quicker",
    "write": "the output's disk limits the run",
    "caller": "the loop over the items is slower than the pipeline",
}


def _time(seconds: float) -> str:
    return format_ms(1e3 * seconds)


def headline(run: Any) -> str:
    unfinished = run.total - run.images - run.failed - run.skipped
    others = {"failed": run.failed, "done earlier": run.skipped, "unfinished": unfinished}
    counts = "".join(f", {number:,} {state}" for state, number in others.items() if number)
    return f"filtered {run.images:,} of {run.total:,} image{'s' * (run.total != 1)} in {_time(run.seconds)}{counts}"


@dataclass(frozen=True, repr=False)
class Worker(Row):
    """One device's part."""

    device: str
    name: str
    streams: int
    images: int
    megapixels: float
    seconds: float  # in which it had work
    images_per_second: float  # over the whole run
    decoders: dict[str, int]
    error: str | None  # why it was given up

    _header: ClassVar[list[str]] = ["device", "images", "busy", "images/s", "megapixels", "decoded by"]

    def _cells(self) -> list[str]:
        decoders = ", ".join(f"{name} {number:,}" for name, number in sorted(self.decoders.items()))
        rates = map(three_digits, (self.images_per_second, self.megapixels))
        return [f"{self.name} ({self.device})", f"{self.images:,}", _time(self.seconds), *rates, decoders]


@dataclass(frozen=True, repr=False)
class Activity(Row):
    """One kind of kernel or transfer on a device."""

    name: str
    device: str
    calls: int
    seconds: float
    bytes: int

    _header: ClassVar[list[str]] = ["name", "device", "calls", "time", "size", "rate"]

    def _cells(self) -> list[str]:
        rate = f"{three_digits(self.bytes / self.seconds / 1e9)} GB/s" if self.seconds else ""
        time = _time(self.seconds) if self.seconds else ""  # nvJPEG's own uploads cannot be timed
        return [self.name, self.device, f"{self.calls:,}", time, format_bytes(self.bytes), rate]


@dataclass(frozen=True, repr=False)
class Stage(Row):
    """`busy` is the share of the run in which a GPU's streams were in the stage, or the share of the host's threads."""

    name: str
    device: str
    seconds: float
    busy: float

    _header: ClassVar[list[str]] = ["stage", "device", "time", "busy"]

    def _cells(self) -> list[str]:
        return [self.name, self.device, _time(self.seconds), f"{self.busy:.0%}"]


@dataclass(frozen=True, repr=False)
class Failure(Row):
    """An input that has no result."""

    index: int
    path: str | None
    error: str

    _header: ClassVar[list[str]] = ["input", "cause"]

    def _cells(self) -> list[str]:
        return [shown(self.path or f"image {self.index}"), self.error]


@dataclass(frozen=True, repr=False)
class Report(_report.Report):
    """A job so far. It is `ok` once every input has been done, in this run or an earlier one."""

    ok: bool
    total: int
    images: int  # done in this run
    failed: int
    skipped: int
    seconds: float
    images_per_second: float
    megapixels: float
    bytes_read: int
    bytes_written: int
    bottleneck: str | None  # the busiest stage
    devices: list[Worker]
    stages: list[Stage]
    kernels: list[Activity]  # longest first
    transfers: list[Activity]
    failures: list[Failure]  # among the items yielded
    notes: list[str]
    _timeline: dict[str, Any]

    @staticmethod
    def of(found: Any, failures: list[Failure], notes: list[str]) -> Report:
        workers = [Worker(**worker | {"error": worker["error"] or None}) for worker in found["devices"]]
        lost = [f"{worker.device} was given up: {worker.error}" for worker in workers if worker.error]
        parts = {
            "ok": found["images"] + found["skipped"] == found["total"],
            "bottleneck": found["bottleneck"] if found["images"] else None,
            "devices": Rows("devices", workers),
            "stages": Rows("stages", (Stage(**stage) for stage in found["stages"])),
            "kernels": Rows("kernels", (Activity(**row) for row in found["kernels"])),
            "transfers": Rows("transfers", (Activity(**row) for row in found["transfers"])),
            "failures": Rows("failures", failures),
            "notes": [*notes, *found["notes"], *lost],
            "_timeline": found.pop("timeline"),
        }
        return Report(**found | parts)

    def _table(self) -> Table:
        rows = []
        if self.images:
            rates = three_digits(self.images_per_second), three_digits(self.megapixels / self.seconds)
            written = f", {format_bytes(self.bytes_written)} written" if self.bytes_written else ""
            busiest = max(self.stages, key=lambda stage: stage.busy)
            advice = f": {_ADVICE[busiest.name]}" if busiest.busy >= 0.6 and busiest.name in _ADVICE else ""
            rows = [
                ["throughput", f"{rates[0]} images/s, {rates[1]} megapixels/s"],
                ["files", f"{format_bytes(self.bytes_read)} read{written}"],
                ["bottleneck", f"{busiest.name} on {busiest.device}, {busiest.busy:.0%} busy{advice}"],
            ]
        return Table(headline(self), rows, notes=self.notes)

    def _tables(self) -> list[Table]:
        parts = [self.devices, self.stages, self.kernels, self.transfers] if self.images else []
        tables = [rows.table() for rows in parts if isinstance(rows, Rows) and rows]
        return [self._table(), *tables, *([Rows("failures", self.failures).table(10)] if self.failures else [])]

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())

    def plot(self, ax: Any = None) -> Any:
        """Draws how busy each stage was over time, and returns the axes."""
        return timeline.draw(self._timeline, self.seconds, [stage.busy for stage in self.stages], ax)
