"""The file that lists the shards of a saved index. Replacing it is what makes a save count."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gogpu._arguments import shown, to_hex
from gogpu._native import core

NAME, _FORMAT, _VERSION = "shards.json", "gogpu shards", 1


@dataclass(frozen=True)
class Manifest:
    options: dict[str, Any]
    next_id: int
    files: list[str]  # beside it
    sizes: list[int]

    def write(self, op: str, folder: Path) -> None:
        text = json.dumps({"format": _FORMAT, "version": _VERSION, **asdict(self)}, indent=1)
        core.write_text(to_hex(op, folder / NAME), text + "\n")


def read(op: str, folder: Path) -> Manifest:
    path = folder / NAME
    try:
        found = json.loads(path.read_bytes())
        version = found.pop("version") if found.pop("format") == _FORMAT else None
        if version <= _VERSION:  # type: ignore[operator]
            m = Manifest(**found)
            named = all(re.fullmatch(r"shard-[\w-]+\.gogpu", name) for name in m.files)
            if not (named and len(m.files) == len(m.sizes) > 0 and m.next_id >= sum(m.sizes) and m.options["dim"] > 0):
                raise ValueError
            return m
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError(f"{op}: {shown(path)} is damaged, or is not gogpu's list of shards") from None
    raise ValueError(f"{op}: {shown(path)} has version {version}, from a newer gogpu, and this one reads {_VERSION}")
