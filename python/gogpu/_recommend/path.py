"""A path between two items, as an explanation."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from gogpu._recommend.results import cell, shown_fields
from gogpu._report import Report, Table


@dataclasses.dataclass(frozen=True)
class Step:
    """An item on a path. `similarity` is its cosine with the one before, and 1 for the first."""

    id: Any
    similarity: float
    fields: dict[str, Any]


class Explanation(Report, list[Step]):
    """A list of the items on a path, with both ends. It is empty if they are not connected."""

    _title = "A path"
    _preferred: Sequence[str] = ()

    @property
    def ids(self) -> list[Any]:
        return [step.id for step in self]

    def to_dict(self) -> dict[str, Any]:
        return {"path": [dataclasses.asdict(step) for step in self]}

    def __bool__(self) -> bool:
        return len(self) > 0

    def _table(self) -> Table:
        if not self:
            return Table(self._title, [], notes=["no chain of neighbours joins them"])
        fields = shown_fields(self[0].fields, self._preferred)
        rows = [
            [cell(step.id), f"{step.similarity:.3f}" * (place > 0), *(cell(step.fields[name], 48) for name in fields)]
            for place, step in enumerate(self)
        ]
        return Table(self._title, rows, ["id", "similarity", *map(cell, fields)])
