"""Sentence models for tests."""

import atexit
import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gogpu
from gogpu._encoder.hub import _fetch
from gogpu._workloads.models import write_model

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "Toys that come alive when nobody is looking",
    "",
    "hi",
    "A retired detective takes one last case, in a city where it never stops raining.",
    "Amélie à Montréal; 千と千尋の神隠し 😀",
    "a [PAD] b [MASK]",
    "Two old friends walk across the country, and argue about everything that they see on the way. " * 30,
]


@functools.cache
def tiny_model(shape="tiny", seed=0, **sizes):
    """The folder of a seeded model, which a process's tests share: copy it before changing it."""
    folder = tempfile.mkdtemp(prefix="gogpu-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_model(folder, shape, seed, **sizes)


def real_model(name=MINILM, only=None):
    """The folder of a public model: under GOGPU_TEST_MODELS if that is set, and else from the hub. Skips without it.

    `only` names the one file that is needed.
    """
    if "GOGPU_TEST_MODELS" in os.environ:
        folder = Path(os.environ["GOGPU_TEST_MODELS"], name.split("/")[-1])
        return folder if folder.is_dir() else pytest.skip(f"needs {folder.name}/ under GOGPU_TEST_MODELS")
    return _from_hub(name, only) or pytest.skip(f"needs {name}, from the hub or under GOGPU_TEST_MODELS")


@functools.cache
def _from_hub(name, only):
    download = pytest.importorskip("huggingface_hub").hf_hub_download
    try:
        return Path(download(name, only)).parent if only else _fetch(name, None)
    except (OSError, gogpu.Error):
        return None


def reference(folder):
    return pytest.importorskip("sentence_transformers").SentenceTransformer(str(folder), device="cpu")


def assert_alike(actual, expected, cosine=0.99999):
    """Requires each row to have the same direction, and about the same length."""
    assert actual.shape == expected.shape
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    ours, theirs = np.linalg.norm(actual, axis=-1), np.linalg.norm(expected, axis=-1)
    worst = ((actual * expected).sum(-1) / ours / theirs).min()
    assert worst >= cosine, worst
    np.testing.assert_allclose(ours, theirs, rtol=np.sqrt(1 - cosine))


def edit(file, **changes):
    """Sets keys in a JSON file, which need not exist."""
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | changes))
