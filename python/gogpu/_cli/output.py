"""How commands speak: results on stdout, and all else on stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gogpu._drafts import draft_beside
from gogpu._report import plain


class CommandError(Exception):
    """Bad input. The message is shown as it is."""


def unwritable(path: Path, reason: object) -> CommandError:
    return CommandError(f"cannot write {str(path)!r}: {reason}")


@contextmanager
def drafting(path: Path) -> Iterator[tuple[Path, Path]]:
    """`draft_beside`, with failures that name the user's file in place of the draft."""
    try:
        with draft_beside(path) as files:
            yield files
    except (OSError, ValueError) as error:
        raise unwritable(path, getattr(error, "strerror", None) or error) from error


def one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.splitlines())


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(plain(data), indent=2, allow_nan=False))
