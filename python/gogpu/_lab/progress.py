"""Progress bars, and the labels that go in them and in tables."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def progress_bar(title: str, total: int, shown: bool, **options: Any) -> Any:
    # tqdm.auto would warn in every notebook that lacks ipywidgets.
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # its thread would wake during timings

    return Bar(desc=title, total=total, file=sys.stderr, disable=not shown, leave=False, miniters=1, **options)


@contextlib.contextmanager
def watching(read: Callable[[], tuple[str, int, int]], shown: bool | None) -> Iterator[None]:
    """Shows progress from another thread, while the caller's waits in Go.

    `read` gives a title, the count done, and the total or 0. With `shown` None, a terminal gets a bar after a second.
    """
    if shown is False or (shown is None and not (sys.stderr and sys.stderr.isatty())):
        yield
        return
    over = threading.Event()

    def watch() -> None:
        going = shown or not over.wait(1)
        while going:
            title, done, total = read()
            with progress_bar(title, total, True, initial=done, bar_format=None if total else "{desc}") as bar:
                while (going := not over.wait(0.1)) and (now := read())[0] == title:
                    bar.update(now[1] - bar.n)
                if (now := read())[0] == title:
                    bar.n = now[1]
                    bar.refresh()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def as_data(value: Any) -> Any:
    """A user's size or setting, as something that JSON can hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, (tuple, list)):
        return [as_data(item) for item in value]
    if isinstance(value, dict):
        return {str(key): as_data(item) for key, item in value.items()}
    if value is None or type(value) in (bool, int, str) or (type(value) is float and np.isfinite(value)):
        return value
    return label(value)


def label(value: Any) -> str:
    return str(getattr(value, "__name__", value))
