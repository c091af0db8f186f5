"""A running pipeline, and what it yields."""

from __future__ import annotations

import os
import sys
import threading
import traceback
import warnings
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._arguments import from_hex, shown
from gogpu._images.report import Failure, Report
from gogpu._lab.progress import progress_bar
from gogpu._native import core
from gogpu._view import HOST, View, dense_strides

_SLICE_MS = 50  # between looks at Ctrl-C
_DTYPES: dict[int, np.dtype[Any]] = {1: np.dtype(np.uint8), 2: np.dtype(np.uint16)}


@dataclass(frozen=True, eq=False, repr=False)
class Item:
    """One input's result. Its arrays are the caller's: their memory is reused only once nothing refers to them."""

    index: int
    path: Path | None  # None for bytes
    image: NDArray[Any] | None  # (H, W, C)
    data: memoryview | None  # the output file's bytes, with encode=True
    output: Path | None
    error: str | None  # names the input
    skipped: bool  # an earlier run wrote its output

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"data": None if self.data is None else bytearray(self.data)}  # a view does not pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, data=None if state["data"] is None else memoryview(state["data"]))

    def __repr__(self) -> str:
        done = "skipped" if self.skipped else "done" if self.image is None else f"{self.image.shape} {self.image.dtype}"
        return f"<Item {self.error}>" if self.error else f"<Item {_label(self.index, self.path)}: {done}>"


def _label(index: int, path: Path | None) -> str:
    return f"image {index}" if path is None else shown(path)


def _array(memory: Any, shape: tuple[int, ...], size: int) -> NDArray[Any]:
    return View(memory["ptr"], shape, dense_strides(shape, size), _DTYPES[size], HOST).as_numpy(memory["handle"])


class _Resources:
    """What must be let go of in order, even if the Job is only dropped or Python exits."""

    def __init__(self, handle: Any, sink: Any, held: list[Any]) -> None:
        self.handle, self.sink, self.held = handle, sink, held
        self.ready: deque[Any] = deque()
        self.bar: Any = None
        self.forgotten, self.process = sink is not None, os.getpid()

    def stop(self) -> None:
        if os.getpid() != self.process:
            return
        try:
            core.images_close(self.handle, isinstance(sys.exc_info()[1], KeyboardInterrupt))
        finally:
            if self.sink is not None:
                core.release(self.sink)
            self.held.clear()
            self.ready.clear()
            if self.bar is not None:
                self.bar.close()
        if self.forgotten:
            text = "a job of images.convolve was dropped unread, and its outputs may be incomplete: call its wait()"
            warnings.warn(text, RuntimeWarning, stacklevel=3)


class Job:
    """What `convolve` returns. It yields an `Item` for each input, in order, once.

    Leaving the loop early stops it and frees its memory, as do `close()`, the end of a `with` block, and dropping it.
    """

    def __init__(self, handle: Any, sink: Any, held: list[Any], listing: Any, notes: list[str], progress: bool) -> None:
        self._own = _Resources(handle, sink, held)
        self._stop = weakref.finalize(self, self._own.stop)
        self._listing, self._notes, self._progress = listing, notes, progress
        self._failures: list[Failure] = []
        self._left = self._count = core.listed_images(listing)["count"]
        self._turn = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        try:
            while True:
                try:
                    yield next(self)
                except StopIteration:
                    return
        finally:
            self.close()

    def __next__(self) -> Item:
        with self._turn:
            if not self._left:
                self.close()
                raise StopIteration
            try:
                return self._item(self._fetch())
            except BaseException as error:
                self.close()
                # Jupyter keeps the last traceback, and a half-made item in its frames would hold a whole slab.
                traceback.clear_frames(error.__traceback__)
                raise

    def _fetch(self) -> Any:
        own = self._own
        own.forgotten = False
        if self._progress and own.bar is None and self._stop.alive:
            own.bar = progress_bar("convolve", len(self), True)
        while not own.ready:
            if not self._stop.alive:
                raise ValueError("the job was closed before its end, as leaving its loop does: start another")
            own.ready.extend(core.images_next(own.handle, _SLICE_MS)["items"])
            if own.bar is not None:
                own.bar.update(len(own.ready))
        self._left -= 1
        return own.ready.popleft()

    def _item(self, raw: Any) -> Item:
        index, image, data, error = raw["index"], None, None, None
        name = core.listed_path(self._listing, index)
        path = Path(from_hex(name)) if name else None
        if raw["error"]:
            error = f"{_label(index, path)}: {raw['error']}"
            self._failures.append(Failure(index, str(path) if path else None, raw["error"]))
        if raw["pixels"]:
            image = _array(raw["pixels"], (raw["height"], raw["width"], raw["channels"]), raw["item_size"])
        if raw["encoded"]:
            data = _array(raw["encoded"], (raw["encoded_bytes"],), 1).data
        output = Path(from_hex(raw["output"])) if raw["output"] else None
        if not self._left:
            self.close()
        return Item(index, path, image, data, output, error, raw["skipped"])

    def wait(self) -> Report:
        """Runs to the end, dropping the items, and returns the report."""
        deque(self, maxlen=0)
        return self.report

    @property
    def report(self) -> Report:
        """How the job has gone so far. Reading it does not wait."""
        return Report.of(core.images_report(self._own.handle), self._failures, self._notes)

    def close(self) -> None:
        """Stops the job and frees its memory. Items that it has yielded, and its report, stay valid."""
        self._own.forgotten = False
        self._stop()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "running" if self._stop.alive else "closed" if self._left else "finished"
        return f"<Job, {state}: {len(self) - self._left:,} of {len(self):,} images yielded>"
