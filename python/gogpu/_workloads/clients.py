"""A second process that puts a server on loopback under load. The sending and timing are Go's."""

from __future__ import annotations

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gogpu._errors import Error
from gogpu._native import core

# For the servers under load, in place of any that the environment sets.
TOKEN = secrets.token_hex(16)
_CHILD = "import json, sys; sys.path[:] = json.loads(input()); from gogpu._workloads.clients import obey; obey()"


@dataclass(frozen=True)
class Run:
    """A request that failed counts as infinitely slow."""

    seconds: float
    answered: int
    failed: int
    first_failure: str
    p50_ms: float
    p95_ms: float
    p99_ms: float
    parts_p95_ms: list[float]

    @property
    def per_s(self) -> float:
        return self.answered / self.seconds


def fetch(url: str, body: Any = None) -> bytes:
    """Ignores any proxy that the environment names."""
    import urllib.request  # every command imports this module

    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Authorization": f"Bearer {TOKEN}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return bytes(response.read())


def memory(url: str) -> dict[str, int]:
    """The bytes that a server holds, by its own metrics."""
    text = fetch(f"{url}/metrics").decode()
    gauges = {"host": "process_resident_memory", "device pool": "gogpu_device_pool", "GPU": "gogpu_gpu_memory_used"}
    found = {name: re.search(rf"^{gauge}_bytes\S* (.*)$", text, re.MULTILINE) for name, gauge in gauges.items()}
    return {name: int(float(match[1])) for name, match in found.items() if match}


class Clients:
    """Sends the bodies in turn, and expects so many results for each."""

    def __init__(self, bodies: Sequence[Any], results: int) -> None:
        self._results = results
        self._child = subprocess.Popen(
            [sys.executable, "-c", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
            text=True,
        )
        self._tell(sys.path)
        self._tell([json.dumps(body) for body in bodies])

    def _tell(self, message: Any) -> None:
        print(json.dumps(message), file=self._child.stdin, flush=True)

    def run(self, url: str, requests: int, rate: float = 0, connections: int = 1) -> Run:
        """At a rate of 0, each connection sends a request when its last is answered."""
        self._tell([url.removeprefix("http://"), TOKEN, connections, requests, rate, self._results])
        assert self._child.stdout is not None
        if not (line := self._child.stdout.readline()):
            raise Error(f"the process that sends the load ended with status {self._child.wait()}")
        return Run(**json.loads(line))

    def close(self) -> None:
        with self._child:
            self._child.kill()


def obey() -> None:
    """The child's side. It ends when its input does."""
    bodies = json.loads(input())
    try:
        for line in sys.stdin:
            print(json.dumps(core.load_result(core.load_run(bodies, *json.loads(line)))), flush=True)
    except KeyboardInterrupt:
        pass
