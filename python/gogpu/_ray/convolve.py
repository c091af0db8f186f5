"""gogpu.ray.convolve."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gogpu import _report
from gogpu._arguments import PathLike, Source, count, from_hex, to_hex
from gogpu._images import convolve as local
from gogpu._images.report import Failure, headline
from gogpu._lab.profile_rows import Rows
from gogpu._lab.progress import progress_bar
from gogpu._native import core
from gogpu._ray import cluster
from gogpu._ray.relay import Relay
from gogpu._report import Table, three_digits

_OP = "ray.convolve"
_MOST_IMAGES, _MOST_BYTES = 256, 64 << 20  # of a batch

# Files end to end, and the size of each by its number in the run.
Packed = tuple[NDArray[np.uint8], dict[int, int]]


@dataclass(frozen=True, repr=False)
class Report(_report.Report):
    """It is `ok` once every input has been done, in this run or an earlier one."""

    ok: bool
    total: int
    images: int  # done in this run
    failed: int
    skipped: int
    seconds: float
    images_per_second: float
    devices: dict[str, int]  # the images that each did
    lost_workers: list[str]  # the cause of each loss
    failures: list[Failure]
    notes: list[str]

    def _table(self) -> Table:
        rows = [["throughput", f"{three_digits(self.images_per_second)} images/s"]] if self.images else []
        rows += [[place, f"{images:,} images"] for place, images in sorted(self.devices.items())]
        rows += [["a worker was lost", why] for why in self.lost_workers[:10]]
        return Table(headline(self), rows, notes=self.notes)


class _Filterer:
    """The actor. It touches no file."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    def place(self) -> str:
        self.run((np.empty(0, np.uint8), {}))  # a device that cannot open then costs no image a try
        return cluster.own_place()

    def run(self, packed: Packed) -> tuple[Packed, dict[int, str]]:
        data, sizes = packed
        indexes, files = list(sizes), np.split(data, np.cumsum(list(sizes.values()), dtype=int))[:-1]
        with local.convolve(files, **self.options, devices=cluster.own_device()) as job:
            results = {indexes[item.index]: item.data for item in job if item.data is not None}
        errors = {indexes[failure.index]: failure.error for failure in job.report.failures}
        return (np.frombuffer(b"".join(results.values()), np.uint8), {i: len(x) for i, x in results.items()}), errors


class _Files:
    """The driver's side: every read and write, and each input's outcome."""

    def __init__(self, listing: Any, sink: Any, bar: Any) -> None:
        self.listing, self.sink, self.bar = listing, sink, bar
        self.skipped: set[int] = set()
        self.failures: dict[int, Failure] = {}
        self.written = 0

    def pack(self, batch: range) -> tuple[range, Packed]:
        read = core.read_images(self.listing, self.sink, batch.start, batch.stop)
        found, sizes = core.relayed_images(read), {}
        for file in found:
            if file["skipped"]:
                self.skipped.add(file["index"])
            elif file["error"]:
                self.fail(file["index"], file["error"])
            else:
                sizes[file["index"]] = file["size"]
                self.failures.pop(file["index"], None)  # a batch that is sent again is read again
        core.copy_relayed(read, data := np.empty(sum(sizes.values()), np.uint8))
        self._show()
        return range(min(sizes), max(sizes) + 1) if sizes else range(0), (data, sizes)

    def finish(self, result: tuple[Packed, dict[int, str]]) -> int:
        (data, sizes), errors = result
        stored = core.relayed_images(core.write_images(self.sink, list(sizes), list(sizes.values()), data))
        refused = {file["index"]: file["error"] for file in stored if file["error"]}
        for index, why in (errors | refused).items():
            self.fail(index, why)
        self.written += len(sizes) - len(refused)
        self._show()
        return len(sizes) - len(refused)

    def fail(self, index: int, why: str) -> None:
        self.failures[index] = Failure(index, from_hex(core.listed_path(self.listing, index)) or None, why)

    def _show(self) -> None:
        self.bar.update(self.written + len(self.skipped) + len(self.failures) - self.bar.n)


def _batches(sizes: list[int], workers: int) -> Iterator[range]:
    """Several for each worker, so that a faster one can take more."""
    most, first, held = min(_MOST_IMAGES, -(-len(sizes) // (4 * workers))), 0, 0
    for end, size in enumerate(sizes, 1):
        held += size
        if end - first == most or held >= _MOST_BYTES or end == len(sizes):
            yield range(first, end)
            first, held = end, 0


def convolve(
    sources: Source | Iterable[Source],
    weight: Any,
    *,
    out_dir: PathLike,
    workers: int | None = None,
    gpus: float | None = None,
    timeout: float = cluster.DEFAULT_TIMEOUT,
    streams: int = 2,
    border: Literal["zero", "replicate", "reflect", "circular"] = "zero",
    quality: int = 95,
    resume: bool = False,
    overwrite: bool = False,
    strict: bool = False,
    max_pixels: int | None = None,
    memory: int | None = None,
    progress: bool | None = None,
) -> Report:
    """`gogpu.images.convolve`, on the Ray cluster that this process has joined. It returns when the run has ended.

    This process reads every input and writes every output, once, so the machines need no shared disk. There is a worker
    for each GPU by default, or without any, for each machine. `gpus` is each one's share of a GPU. A worker that dies,
    or gives no answer in `timeout` seconds, is replaced, and its images are sent again.
    """
    began, timeout, taps = time.perf_counter(), cluster.patience(_OP, timeout), local.as_taps(weight)
    options: dict[str, Any] = {"weight": taps, "streams": streams, "border": border, "quality": quality}
    options |= {"strict": strict, "max_pixels": max_pixels, "memory": memory}
    options |= {"pixels": False, "encode": True, "progress": False}
    local.convolve([], **options, devices="cpu").wait()  # so that bad options are refused here, and not by every worker
    crew, folder = cluster.crew(_OP, "workers", workers, gpus), to_hex(_OP, out_dir)
    listing, _held, notes = local.list_sources(sources, folder)
    sizes = core.listed_sizes(listing)
    sink = local.open_outputs(listing, folder, taps, border, count(_OP, "quality", quality), resume, overwrite)
    try:
        with progress_bar("convolve", len(sizes), local.wants_bar(progress)) as bar:
            files = _Files(listing, sink["handle"], bar)
            relay = Relay(files, lambda: crew.start(_Filterer, options), min(crew.workers, len(sizes)), timeout)
            relay.run(_batches(sizes, crew.workers))
    finally:
        core.release(sink["handle"])
    seconds = time.perf_counter() - began
    return Report(
        ok=files.written + len(files.skipped) == len(sizes),
        total=len(sizes),
        images=files.written,
        failed=len(files.failures),
        skipped=len(files.skipped),
        seconds=seconds,
        images_per_second=files.written / seconds,
        devices=dict(relay.done_at),
        lost_workers=relay.lost,
        failures=Rows("failures", (files.failures[index] for index in sorted(files.failures))),
        notes=notes,
    )
