"""METIS, in a process of its own: it prints, takes over signals, may abort, and cannot be interrupted."""

from __future__ import annotations

import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._errors import Error
from gogpu._native import core

# It imports only NumPy and pymetis, from where this process would.
_PROGRAM = """
import json, sys
folder, parts, sys.path[:] = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
import numpy as np, pymetis
offsets, targets, weights = (np.load(f"{folder}/{name}.npy") for name in ("offsets", "targets", "weights"))
_, owners = pymetis.part_graph(parts, pymetis.CSRAdjacency(offsets, targets), vweights=weights)
np.save(f"{folder}/owners.npy", np.asarray(owners, np.int32))
"""


def installed() -> bool:
    return importlib.util.find_spec("pymetis") is not None


def owners(handle: Any, vertices: int, edges: int, parts: int) -> NDArray[np.int32] | None:
    """Each vertex's part, or None if METIS would have nothing to decide."""
    if parts == 1 or parts >= vertices:
        return None
    offsets, targets, weights = (np.empty(size, np.int64) for size in (vertices + 1, 2 * edges, vertices))
    core.partition_undirected(handle, offsets, targets, weights)
    if offsets[-1] == 0:
        return None
    with tempfile.TemporaryDirectory(prefix="gogpu-") as folder:
        for name, array in {"offsets": offsets, "targets": targets[: offsets[-1]], "weights": weights}.items():
            np.save(Path(folder, name), array)
        command = [sys.executable, "-I", "-c", _PROGRAM, folder, str(parts), json.dumps(list(map(str, sys.path)))]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = (done.stderr.strip().splitlines() or [f"it ended with the status {done.returncode}"])[-1]
            raise Error(f'Partition: METIS failed: {reason}; Partition(g, devices, method="ranges") does without it')
        found: NDArray[np.int32] = np.load(Path(folder, "owners.npy"))
    return found
