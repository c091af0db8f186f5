"""Packs a recommender for TorchServe."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gogpu._arguments import PathLike, shown
from gogpu._errors import Error
from gogpu._recommend.recommender import Recommender, load

_HANDLER = "gogpu_handler.py"
_ARCHIVER = "from model_archiver.model_packaging import generate_model_archive; generate_model_archive()"


def archive(catalog: PathLike | Recommender, path: PathLike) -> Path:
    """Writes a TorchServe model archive with torch-model-archiver. The model takes the name of the .mar file."""
    target = Path(path).expanduser()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*\.mar", target.name):
        raise ValueError(f"archive: expected a name of letters, digits and _.- that ends in .mar, got {shown(path)}")
    if importlib.util.find_spec("model_archiver") is None:
        raise Error("archive: torch-model-archiver is missing: it comes with `pip install '.[torchserve]'`")
    recommender = catalog if isinstance(catalog, Recommender) else load(catalog, device="cpu")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent.absolute(), prefix=".gogpu-") as work:
        for name in ("files", "scratch"):
            os.mkdir(os.path.join(work, name))
        recommender.save(Path(work, "files", "catalog"))
        shutil.copy(Path(__file__).with_name("torchserve_handler.py"), Path(work, _HANDLER))
        # Paths are relative, since the archiver splits them at commas and expands wildcards.
        options = ["--model-name", target.stem, "--version", "1", "--handler", _HANDLER, "--extra-files", "files"]
        done = subprocess.run(
            [sys.executable, "-c", _ARCHIVER, *options, "--export-path", "."],
            cwd=work,
            # It deletes whatever has the model's name in the temporary folder.
            env={**os.environ, "TMPDIR": os.path.join(work, "scratch")},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise Error(f"archive: torch-model-archiver failed: {done.stderr.strip().rpartition(chr(10))[2]}")
        os.replace(Path(work, target.name), target)
    return target
