"""gogpu.Encoder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gogpu._arguments import PathLike, count, to_hex
from gogpu._dtypes import find
from gogpu._encoder import hub
from gogpu._encoder.arguments import as_texts, packed, prompting
from gogpu._lab.progress import watching
from gogpu._memory import empty
from gogpu._native import core
from gogpu._placement import placement
from gogpu._search.arguments import device_list
from gogpu._view import device_name

Role = Literal["query", "document"] | None
_PICKLE_VERSION = 1


class Encoder:
    """A BERT-family sentence model, which turns texts into vectors.

    `model` is a folder, or a name on the Hugging Face hub, at a `revision` if given. A GPU computes in `dtype`:
    "float16" (the default), "bfloat16", "fp8" or "float32", which the CPU always uses. `devices` is one device or
    several, by default GOGPU_DEVICE, else the first GPU, else the CPU. Texts are cut at `max_tokens`, by default the
    model's own limit.

    Any number of threads may use an encoder. It pickles as its name and options, without its weights.
    """

    def __init__(
        self,
        model: PathLike = hub.DEFAULT_MODEL,
        *,
        dtype: Any = None,
        devices: Any = None,
        revision: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        op = "Encoder"
        indices, limit = device_list(op, devices), count(op, "max_tokens", max_tokens)
        if dtype is not None:
            dtype = str(dtype) if (known := find(dtype)) is None else known.name
        self._folder = hub.resolve(model, revision)
        named = hub.is_name(model)
        self._model = os.fspath(model if named else self._folder)
        self._revision = self._folder.name if named else None
        self._options = {
            "dtype": dtype,
            "devices": [device_name(index) for index in indices] or None,
            "revision": self._revision,
            "max_tokens": limit or None,
        }
        self._handle = core.encoder_open(to_hex(op, self._folder), to_hex(op, model), dtype or "", limit, indices)
        self._info = core.encoder_info(self._handle)

    @property
    def model(self) -> str:
        """Its name on the hub, or else its folder."""
        return self._model

    @property
    def revision(self) -> str | None:
        """Its commit on the hub."""
        return self._revision

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def dim(self) -> int:
        return int(self._info["dim"])

    @property
    def max_tokens(self) -> int:
        return int(self._info["max_tokens"])

    @property
    def dtype(self) -> str:
        """The narrowest arithmetic on any of its devices."""
        return str(self._info["dtype"]).replace("float8_e4m3fn", "fp8")

    @property
    def devices(self) -> list[str]:
        return [device_name(index) for index in self._info["devices"]]

    def encode(
        self,
        texts: str | Iterable[str],
        *,
        role: Role = None,
        prompt: str | None = None,
        device: Any = None,
        out: Any = None,
        stream: Any = None,
        progress: bool | None = None,
    ) -> Any:
        """A float32 row for each text, or one vector for one string. No text's row depends on the others.

        The result is a NumPy array, or a gogpu.Array on `device`, or `out`. `role` puts the model's own prompt for
        queries or documents before each text, and `prompt` puts yours. A call that takes over a second shows a progress
        bar on a terminal, unless `progress` says otherwise.
        """
        op = "Encoder.encode"
        clean, chosen = as_texts(op, texts), prompting(op, role, prompt)
        out = self._result(op, () if isinstance(texts, str) else (len(clean),), device, out, stream)
        done = np.zeros(1, np.int64)  # Go raises it
        with watching(lambda: ("encoding", int(done[0]), len(clean)), progress or (len(clean) > 1 and progress)):
            core.encoder_encode(
                self._handle, clean, isinstance(texts, str), *chosen, out, done, placement(None, stream)
            )
        return out

    def tokenize(self, texts: str | Iterable[str], *, role: Role = None, prompt: str | None = None) -> Any:
        """The list of token ids that `encode` would use for each text, or the one list for one string."""
        op = "Encoder.tokenize"
        rows = core.encoder_tokens(
            core.encoder_tokenize(self._handle, as_texts(op, texts), *prompting(op, role, prompt))
        )
        return rows[0] if isinstance(texts, str) else rows

    def encode_tokens(self, ids: Any, *, device: Any = None, out: Any = None, stream: Any = None) -> Any:
        """`encode`, for a list of token ids for each text, or a matrix of them. Every id counts: do not pad."""
        op = "Encoder.encode_tokens"
        flat, lengths = packed(op, ids)
        out = self._result(op, lengths.shape, device, out, stream)
        core.encoder_encode_tokens(self._handle, flat, lengths, out, placement(None, stream))
        return out

    def _result(self, op: str, rows: tuple[int, ...], device: Any, out: Any, stream: Any) -> Any:
        if out is not None and device is not None:
            raise ValueError(f"{op}: expected device or out, got both")
        if device is not None:
            return empty((*rows, self.dim), device=device, stream=stream)
        return np.empty((*rows, self.dim), np.float32) if out is None else out

    def close(self) -> None:
        """Frees its memory now, and not when it is collected."""
        core.encoder_close(self._handle)

    def __enter__(self) -> Encoder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "model": self._model, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("version") > _PICKLE_VERSION:
            raise ValueError("Encoder: this pickle needs a newer version of gogpu")
        Encoder.__init__(self, **state)

    def __repr__(self) -> str:
        where = f"{self.dtype} on {', '.join(self.devices)}"
        return f"<gogpu.Encoder {self.model!r}: {self.dim} values, up to {self.max_tokens} tokens, {where}>"
