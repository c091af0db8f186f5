"""What every report shares: text, a notebook table and a dict."""

from __future__ import annotations

import dataclasses
import html
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass
class Table:
    """Plain text in rows. Each way of showing it does its own escaping."""

    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        rows = [self.header, *self.rows] if self.header else self.rows
        widths = [max(map(len, column)) for column in itertools.zip_longest(*rows, fillvalue="")]
        lines = ("  " + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)) for row in rows)
        return "\n".join([self.title, *(line.rstrip() for line in lines), *(f"  - {note}" for note in self.notes)])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f'<{tag} style="{_style(c)}">{html.escape(c)}</{tag}>' for c in cells) + "</tr>"

        head = f"<thead>{row(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(row(cells, "td") for cells in self.rows)
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        # The classes stop MathJax from reading a $ in a name or a message as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(self.title)}</strong></p>'
            f'<table style="margin-left:0">{head}<tbody>{body}</tbody></table>{notes and f"<ul>{notes}</ul>"}</div>'
        )

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


def _style(cell: str) -> str:
    """A kernel's long name may break anywhere, or it would push the figures off the page. A figure never breaks."""
    wrap = ";overflow-wrap:anywhere" if len(cell) > 40 else ";white-space:nowrap" if len(cell) <= 12 else ""
    return "text-align:left" + wrap


def plain(value: Any) -> Any:
    """Data that strict JSON can hold. A number that is not finite becomes its name."""
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Report:
    """The base of result dataclasses."""

    def _table(self) -> Table:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The public fields, as data that `json.dumps` accepts."""
        return {name: plain(value) for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def __bool__(self) -> bool:
        return bool(getattr(self, "ok", True))


def three_digits(value: float) -> str:
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def format_ms(ms: float) -> str:
    if ms < 1:
        return f"{three_digits(ms * 1e3)} µs"
    return f"{three_digits(ms)} ms" if ms < 1e3 else f"{three_digits(ms / 1e3)} s"


def format_bytes(count: float) -> str:
    power = min(4, max(0, int(count).bit_length() - 1) // 10)
    return f"{three_digits(count / 1024**power)} {' KMGT'[power]}iB" if power else f"{count:.0f} bytes"


def format_flops(per_second: float) -> str:
    return (
        f"{three_digits(per_second / 1e12)} TFLOP/s"
        if per_second >= 1e12
        else f"{three_digits(per_second / 1e9)} GFLOP/s"
    )
