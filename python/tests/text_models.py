"""Sentence models for tests."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import gogpu
from gogpu._encoder import hub
from gogpu._workloads.models import write_model

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@functools.cache
def tiny_model(shape="tiny", seed=0, **sizes):
    """The folder of a seeded model, which a process's tests share: copy it before changing it."""
    folder = tempfile.mkdtemp(prefix="gogpu-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_model(folder, shape, seed, **sizes)


def real_model(name=MINILM):
    """The folder of a public model: under GOGPU_TEST_MODELS if that is set, and else from the hub. Skips without it."""
    if "GOGPU_TEST_MODELS" in os.environ:
        folder = Path(os.environ["GOGPU_TEST_MODELS"], name.split("/")[-1])
        return folder if folder.is_dir() else pytest.skip(f"needs {folder.name}/ under GOGPU_TEST_MODELS")
    return _from_hub(name) or pytest.skip(f"needs {name}, from the hub or under GOGPU_TEST_MODELS")


@functools.cache
def _from_hub(name):
    try:
        return hub.resolve(name)
    except (ImportError, gogpu.Error):
        return None
