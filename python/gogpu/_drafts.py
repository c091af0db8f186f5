"""Files that appear whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def draft_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """An empty file beside the one that `path` leads to, and that one. The draft is removed unless it was renamed."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gogpu-{os.urandom(8).hex()}.tmp")
    draft.touch(exist_ok=False)
    try:
        yield draft, target
    finally:
        draft.unlink(missing_ok=True)
