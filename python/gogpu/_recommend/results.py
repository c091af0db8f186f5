"""What a recommender returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from gogpu._report import Report, Table


def cell(value: Any, width: int = 60) -> str:
    """A user's value on one short line, with nothing that a terminal would act on."""
    text = "" if value is None else ", ".join(value) if isinstance(value, list) else str(value)
    text = " ".join(text.split())
    if len(text) > width:
        text = text[: width - 1] + "…"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclasses.dataclass(frozen=True)
class Recommendation:
    """An item, with its other columns in `fields`. Its `parts` are weighted, and add up to its `score`."""

    id: Any
    score: float
    parts: dict[str, float]
    fields: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def shown_fields(fields: Iterable[str], preferred: Sequence[str]) -> list[str]:
    """All of a few fields. Of more, those that say most about an item."""
    names = list(fields)
    by_case = {name.casefold(): name for name in names}
    shown = dict.fromkeys(name if name in names else by_case.get(name.casefold()) for name in preferred)
    return names if len(names) <= 4 else [name for name in shown if name] or names[:3]


class Recommendations(Report, list[Recommendation]):
    """A list of items, in the order in which they were picked."""

    _title = "Recommendations"
    _preferred: Sequence[str] = ()
    _k = 0

    @property
    def ids(self) -> list[Any]:
        return [item.id for item in self]

    def to_dict(self) -> dict[str, Any]:
        return {"results": [item.to_dict() for item in self]}

    def __bool__(self) -> bool:
        return len(self) > 0

    def _table(self) -> Table:
        if not self:
            return Table(self._title, [], notes=["no item meets the constraints"])
        parts = [name for name in self[0].parts if any(item.parts[name] for item in self)]
        parts = [] if parts == ["semantic"] else parts
        fields = shown_fields(self[0].fields, self._preferred)
        rows = [
            [
                str(place),
                cell(item.id),
                *(f"{value:.3f}" for value in (item.score, *map(item.parts.__getitem__, parts))),
                *(cell(item.fields[name], 48) for name in fields),
            ]
            for place, item in enumerate(self, 1)
        ]
        notes = (
            [f"only {len(self)} of {self._k} places could be filled within the constraints"]
            if len(self) < self._k
            else []
        )
        return Table(self._title, rows, ["", "id", "score", *parts, *map(cell, fields)], notes)


@dataclasses.dataclass(repr=False)
class Info(Report):
    """What a catalogue holds, and how its table was read. `weights` are the defaults of the parts that it has."""

    items: int
    columns: dict[str, str]
    id_column: str
    text_columns: list[str]
    category_column: str | None
    categories: int
    users: int
    interactions: int
    encoder: str | None
    dim: int
    dtype: str
    kind: str
    device: str
    weights: dict[str, float]
    notes: list[str]

    @classmethod
    def _read(cls, data: dict[str, Any]) -> Info:
        data |= {name: data[name] or None for name in ("category_column", "encoder")}
        data |= {name: data[name] or [] for name in ("text_columns", "notes")}
        data["columns"] = {column["name"]: column["kind"] for column in data["columns"]}
        return cls(**{field.name: data[field.name] for field in dataclasses.fields(cls)})

    def _table(self) -> Table:
        used = {self.id_column, self.category_column, *self.text_columns}
        others = [f"{name} ({kind})" for name, kind in self.columns.items() if name not in used]
        rows = {
            "id": self.id_column,
            "text": self.text_columns,
            "category": self.category_column and f"{self.category_column} ({self.categories:,} categories)",
            "other columns": others,
            "users": self.users and f"{self.users:,}, with {self.interactions:,} interactions",
            "encoder": self.encoder or "none, so it cannot answer text",
            "vectors": f"{self.dim} × {self.dtype}, in a {self.kind} index",
            "weights": [f"{name} {weight:g}" for name, weight in sorted(self.weights.items(), key=lambda w: -w[1])],
        }
        title = f"A catalogue of {self.items:,} item{'s' * (self.items != 1)}, on {self.device}"
        lines = [[name, cell(value, 200)] for name, value in rows.items() if value]
        return Table(title, lines, notes=[cell(note, 500) for note in self.notes])
