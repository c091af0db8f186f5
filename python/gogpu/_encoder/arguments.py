"""Reads the texts and token ids that an encoder is given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._interop import is_array
from gogpu._memory import asarray

_ROLES = [None, "query", "document"]
_MAX_LENGTH = 1 << 20  # Go reads no more bytes of a text, so the rest is not worth copying


def as_texts(op: str, texts: Any) -> list[str]:
    """Strings that UTF-8 can hold. A lone surrogate becomes U+FFFD."""
    if isinstance(texts, str):
        texts = [texts]
    # A table would give the names of its columns, and a set an order that nobody knows.
    wrong = isinstance(texts, (bytes, bytearray, Mapping, Set)) or getattr(texts, "ndim", 1) != 1
    if wrong or not isinstance(texts, Iterable):
        axes = f" with {texts.ndim} axes" if hasattr(texts, "ndim") else ""
        raise TypeError(f"{op}: expected a string or a sequence of strings, got {type(texts).__name__}{axes}")
    clean = list(texts)
    for i, text in enumerate(clean):
        if not isinstance(text, str):
            got = repr(text) if text is None or isinstance(text, float) else type(text).__name__
            raise TypeError(f"{op}: expected strings, but text {i} is {got}")
        if len(text) > _MAX_LENGTH:
            text = clean[i] = text[:_MAX_LENGTH]
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                clean[i] = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return clean


def prompting(op: str, role: Any, prompt: Any) -> tuple[int, list[str]]:
    if role not in _ROLES:
        raise ValueError(f'{op}: expected role to be "query" or "document", got {role!r}')
    if prompt is not None and not isinstance(prompt, str):
        raise TypeError(f"{op}: expected prompt to be a string, got {type(prompt).__name__}")
    return _ROLES.index(role), [] if prompt is None else as_texts(op, prompt)


def packed(op: str, ids: Any) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """All the ids, and the count for each text."""
    if is_array(ids) and not isinstance(ids, np.ndarray):
        ids = asarray(ids).numpy()
    if isinstance(ids, np.ndarray) and ids.ndim == 2:
        flat, lengths = ids.reshape(-1), np.full(len(ids), ids.shape[1], np.int32)
    else:
        rows = [np.asarray(row) for row in ids] if isinstance(ids, Iterable) else None
        if rows is None or any(row.ndim != 1 for row in rows):
            raise TypeError(f"{op}: expected a list of token ids for each text")
        lengths = np.array([len(row) for row in rows], np.int32)
        flat = np.concatenate([row for row in rows if len(row)] or [np.empty(0, np.int32)])
    if flat.dtype.kind not in "iu":
        raise TypeError(f"{op}: expected integer token ids, got {flat.dtype}")
    narrow = np.ascontiguousarray(flat, np.int32)
    if flat.dtype != np.int32 and (narrow != flat).any():
        raise ValueError(f"{op}: {flat[narrow != flat][0]} is not a token id")
    return narrow, lengths
