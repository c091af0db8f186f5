"""Finds the folder of a model, which may be on the Hugging Face hub."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from gogpu._arguments import is_path, shown, to_hex
from gogpu._errors import Error
from gogpu._native import core

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_TRANSFORMER = [
    "config.json",
    "sentence_*_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors.index.json",
]
# Modules other than the first have numbered folders, and so had the first in early models.
_SETTINGS = [
    "modules.json",
    "config_sentence_transformers.json",
    *_TRANSFORMER,
    *(f"[0-9]_*/{name}" for name in _TRANSFORMER),
]


def is_name(model: Any) -> bool:
    return isinstance(model, str) and not os.path.isdir(model) and bool(_NAME.fullmatch(model))


def resolve(model: Any, revision: str | None = None) -> Path:
    """The folder that holds a model, once any files that it lacks have been fetched."""
    if not is_path(model):
        raise TypeError(f"Encoder: expected the name of a model or its folder, got {type(model).__name__}")
    if is_name(model):
        return _fetch(model, revision)
    if revision is not None:
        raise ValueError(f"Encoder: a revision goes with a name on the hub, but {shown(model)} is a path")
    to_hex("Encoder", model)
    folder = Path(os.path.abspath(os.path.expanduser(model)))
    if not folder.exists():
        raise FileNotFoundError(f"Encoder: there is no folder {shown(model)}")
    return folder


def _fetch(name: str, revision: str | None) -> Path:
    try:
        from huggingface_hub import hf_hub_download, snapshot_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    except ImportError:
        raise ImportError(
            f"Encoder: {name} is not a folder, and models on the hub need the extra `hub`: pip install huggingface_hub"
        ) from None
    from tqdm.auto import tqdm

    class Silent(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            options["disable"] = True
            super().__init__(*args, **options)

    # The base class of the hub's errors differs between its versions.
    for repository in [name] if "/" in name else [f"sentence-transformers/{name}", name]:
        try:
            folder = Path(snapshot_download(repository, revision=revision, allow_patterns=_SETTINGS, tqdm_class=Silent))
            break
        except Exception as error:
            if repository == name:
                raise _unfetched(name, error) from error
    # A model that cannot run is refused here, before its weights are fetched.
    for file in core.encoder_weight_files(to_hex("Encoder", folder), to_hex("Encoder", name)):
        try:
            hf_hub_download(repository, file, revision=folder.name)
        except Exception as error:
            if isinstance(error, LocalEntryNotFoundError) or not isinstance(error, EntryNotFoundError):
                raise _unfetched(name, error) from error  # for a file that the hub lacks, opening has the advice
    return folder


def _unfetched(name: str, error: Exception) -> Error:
    cause = " ".join(str(error).split())
    return Error(f"Encoder: {name} is not a folder, and could not be fetched from the hub: {cause}")
