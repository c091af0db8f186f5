"""Joins a Ray cluster, and places workers on it."""

from __future__ import annotations

import contextlib
import logging
import math
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ray

from gogpu._arguments import count
from gogpu._errors import Error
from gogpu._ops.arguments import number

DEFAULT_TIMEOUT = 300.0
SLICE = 0.2  # seconds between looks at the clock


def _knock(address: str) -> None:
    """Ray would try a dead address for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("expected auto or HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach Ray at {address!r}: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection for a command, whose standard output stays its own."""
    if address != "auto":
        _knock(address)
    with contextlib.redirect_stdout(sys.stderr):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            raise Error(f"cannot join Ray at {address!r}: {cause(error)}") from None
        try:
            yield
        finally:
            ray.shutdown()


@dataclass(frozen=True)
class Crew:
    """How many workers there are, and the share of a GPU that each has."""

    workers: int
    gpus: float

    def start(self, kind: type, *arguments: Any) -> Any:
        """Ray never restarts this actor, since its owner must know what was lost with it."""
        # Go uses every core anyway. A token share keeps it off a head node that offers none.
        needs = {"num_gpus": self.gpus, "num_cpus": 0 if self.gpus else 0.001}
        return ray.remote(kind).options(**needs, scheduling_strategy="SPREAD").remote(*arguments)


def crew(op: str, name: str, workers: Any, gpus: Any) -> Crew:
    """By default, a worker for each GPU, else for each machine. More workers than GPUs share them."""
    workers = count(op, name, workers, 4096)
    if gpus is not None and not 0 <= (gpus := number(op, "gpus", gpus)) <= 1:
        raise ValueError(f"{op}: expected each worker's share of a GPU to be from 0 to 1, got {gpus}")
    if not ray.is_initialized():
        raise Error(f"{op}: Ray is not connected: call ray.init() first")
    present = int(ray.cluster_resources().get("GPU", 0))
    if gpus == 0 or not present:
        machines = sum(node["Alive"] and node["Resources"].get("CPU", 0) >= 1 for node in ray.nodes())
        return Crew(workers or max(1, machines), gpus or 0)
    workers = workers or present
    return Crew(workers, gpus or 10_000 // math.ceil(workers / present) / 10_000)  # Ray counts in ten-thousandths


def patience(op: str, timeout: Any) -> float:
    if not (seconds := number(op, "timeout", timeout)) > 0:
        raise ValueError(f"{op}: expected a timeout above 0 seconds, got {timeout}")
    return min(seconds, 1e9)  # Ray overflows on more


def own_device() -> str:
    """In a worker: the GPU that Ray gave it, which is the only one that it sees."""
    return "cuda:0" if ray.get_gpu_ids() else "cpu"


def own_place() -> str:
    return " ".join([ray.util.get_node_ip_address(), *([f"GPU {each}" for each in ray.get_gpu_ids()] or ["CPU"])])


def cause(error: BaseException) -> str:
    """One line, without Ray's traceback."""
    lines = str(getattr(error, "cause", None) or error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if any(line.startswith("Traceback") or "File " in line for line in lines) else 0].strip()
