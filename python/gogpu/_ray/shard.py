"""The actor that holds one shard of an index."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Any

from gogpu._ray.cluster import own_device
from gogpu._search.index import Index, load


class Shard:
    """Ray runs one caller's calls in order, one at a time."""

    index: Index
    added: tuple[int, Any] = (-1, None)  # the number of the last add that it took, and its ids

    def open(self, options: dict[str, Any], file: str | None, size: int) -> None:
        self.index = Index(**options, devices=own_device()) if file is None else load(file, devices=own_device())
        if len(self.index) != size:
            raise ValueError(f"{file} holds {len(self.index):,} vectors, and the shard had {size:,}")

    def add(self, number: int, vectors: Any, ids: Any, rows: Any) -> None:
        try:
            self.index.add(vectors, ids)
        except ValueError as error:  # its rows are not the caller's
            raise ValueError(re.sub(r"\brow (\d+)", lambda m: f"row {rows[int(m[1])]}", str(error))) from None
        self.added = number, ids

    def undo(self, number: int) -> None:
        if self.added[0] == number:
            self.index.remove(self.added[1])

    def discard(self, file: Path) -> None:
        with contextlib.suppress(OSError):
            file.unlink()

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return getattr(self.index, method)(*arguments, **options)
