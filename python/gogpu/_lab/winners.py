"""Searches that are remembered, one JSON file for each, in the cache folder."""

from __future__ import annotations

import json
import math
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gogpu._arguments import to_hex
from gogpu._errors import Error
from gogpu._native import core

FORMAT = 1
MOST_FILES = 2000


class NewerFormat(Error):
    """The file is a later gogpu's, and is left to it."""


@dataclass(frozen=True)
class Outcome:
    """What became of one configuration."""

    status: str
    reason: str | None = None
    median_ms: float | None = None
    finalist: bool = False

    def __post_init__(self) -> None:
        timed = isinstance(self.median_ms, float) and 0 < self.median_ms < math.inf
        fits = timed if self.status == "right" else self.median_ms is None and isinstance(self.reason, str)
        if not fits or not isinstance(self.status, str) or not isinstance(self.reason or "", str):
            raise ValueError(f"not an outcome: {self}")


@dataclass(frozen=True)
class Record:
    winner: int  # its place in the space
    sources: str  # Identity.sources of what `make` returned for it
    outcomes: list[Outcome]


def _name(key: str) -> str:
    return f"{key}.json"


def load(key: str, count: int) -> Record | None:
    """The search of `count` configurations with this key. None if it is missing or damaged."""
    if not (folder := core.tuning_dir()):
        return None
    path = Path(folder, _name(key))
    try:
        data: Any = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise NewerFormat(f"{path} was written by a newer gogpu, in format {data['format']}")
        record = Record(data["winner"], data["sources"], [Outcome(**o) for o in data["outcomes"]])
        whole = len(record.outcomes) == count and record.winner >= 0
        return record if whole and record.outcomes[record.winner].status == "right" else None
    except (OSError, ValueError, TypeError, LookupError, RecursionError):
        return None


def save(key: str, record: Record) -> None:
    """Raises gogpu.Error if the folder cannot be written."""
    if not (folder := core.tuning_dir()):
        raise Error("there is no cache folder; set GOGPU_CACHE_DIR")
    text = json.dumps({"format": FORMAT, **asdict(record)}, indent=1) + "\n"
    core.write_text(to_hex("tune", Path(folder, _name(key))), text)
    with suppress(OSError):  # another process may be pruning too
        files = list(Path(folder).glob(_name("*")))
        if len(files) > MOST_FILES:
            for path in sorted(files, key=os.path.getmtime)[:-MOST_FILES]:
                path.unlink()
