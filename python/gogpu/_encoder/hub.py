"""Finds the folder of a model, which may be on the Hugging Face hub."""

from __future__ import annotations

import contextlib
import os
import re
import warnings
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
    if revision is not None and not isinstance(revision, str):
        raise TypeError(f"Encoder: expected revision to be a string, got {type(revision).__name__}")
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
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # in every notebook that lacks ipywidgets
            from huggingface_hub import snapshot_download
    except ImportError:
        raise ImportError(
            f"Encoder: {name} is not a folder, and models on the hub need the extra `hub`: pip install huggingface_hub"
        ) from None
    from tqdm import tqdm

    class Silent(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            options["disable"] = True
            super().__init__(*args, **options)

    bar: Any = Silent  # tqdm.auto, which the hub names, would warn in notebooks
    # The base class of the hub's errors differs between its versions.
    for repository in [name] if "/" in name else [f"sentence-transformers/{name}", name]:
        try:
            folder = Path(snapshot_download(repository, revision=revision, allow_patterns=_SETTINGS, tqdm_class=bar))
            break
        except Exception as error:
            if repository == name:
                raise _unfetched(name, error) from error
    # Without the hub, that is whatever the cache holds, and another library may have fetched only part of the model.
    if _has(name, repository, folder, "modules.json") and (folder / "config.json").exists():
        for file in ("sentence_bert_config.json", "config_sentence_transformers.json"):
            _has(name, repository, folder, file)
    # A model that cannot run is refused here, before its weights are fetched.
    for file in core.encoder_weight_files(to_hex("Encoder", folder), to_hex("Encoder", name)):
        _has(name, repository, folder, file)  # for a file that the model lacks, opening has the advice
    return folder


def _has(name: str, repository: str, folder: Path, file: str) -> bool:
    """Whether a model has a file, which is then in its folder. Raises if neither the cache nor the hub can say."""
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    commit = folder.name
    if (cached := hub.try_to_load_from_cache(repository, file, revision=commit)) is not None:
        return isinstance(cached, str)  # or else a note that the hub lacks it
    with contextlib.suppress(Exception):  # only newer versions keep a list of the files, and not of every model
        if all(entry.path != file for entry in hub.get_cached_repo_tree(repository, revision=commit)):
            return False
    try:
        hub.hf_hub_download(repository, file, revision=commit)
    except Exception as error:
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return False
        raise _unfetched(name, f"the cache lacks {file}. {error}") from error
    return True


def _unfetched(name: str, error: object) -> Error:
    cause = " ".join(str(error).split())
    return Error(f"Encoder: {name} is not a folder, and could not be fetched from the hub: {cause}")
