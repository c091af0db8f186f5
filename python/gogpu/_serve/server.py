"""Starts and stops the server, which runs in Go's threads."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gogpu._arguments import PathLike, count, flag, is_path, to_hex
from gogpu._native import core
from gogpu._recommend.recommender import Recommender
from gogpu._recommend.tables import to_json
from gogpu._search.arguments import device_list
from gogpu._serve.report import ABReport

if TYPE_CHECKING:
    from gogpu._core import Handle

_OP = "serve"


class Server:
    """What `serve` returns. It runs until it is closed or collected. `url` says where."""

    def __init__(self, handle: Handle, catalog: object) -> None:
        self._handle = handle
        self._catalog = catalog  # a recommender must outlive its server
        self._closed = False
        self.url = f"http://{core.server_address(handle)}"

    def ab_report(self) -> ABReport:
        """Compares the latencies of an A/B test's configurations, so far. It still works after `close`."""
        return ABReport.of(core.server_report(self._handle))

    def wait(self) -> None:
        """Blocks while the server runs. Ctrl-C ends the wait, and not the server."""
        core.server_wait(self._handle, False)

    def close(self) -> None:
        """Closes the port, and returns once the requests that were accepted are answered."""
        self._closed = True
        core.server_wait(self._handle, True)
        self._catalog = None

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gogpu.recommend.Server {'closed' if self._closed else f'at {self.url}'}>"


def _token(token: str | None) -> str:
    if token is None:
        return os.environ.get("GOGPU_TOKEN", "").strip()
    if not isinstance(token, str):
        raise TypeError(f"{_OP}: expected token to be a str, got {type(token).__name__}")
    if not token.strip():  # most likely a variable that was never set, which must not leave the server open
        raise ValueError(f"{_OP}: the token is empty")
    return token.strip()


def _test(ab: Any) -> list[str]:
    """A file's path, or its contents."""
    if ab is None:
        return ["", ""]
    if is_path(ab):
        return [to_hex(_OP, os.path.expanduser(ab)), ""]
    if not isinstance(ab, Mapping):
        raise TypeError(f"{_OP}: expected ab to be a path or a dict, got {type(ab).__name__}")
    return ["", to_json(_OP, ab)]


def serve(
    catalog: PathLike | Recommender,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    anonymous: bool = False,
    devices: Any = None,
    ab: PathLike | Mapping[str, Any] | None = None,
    queue: int = 1024,
    max_batch: int = 256,
    max_body: int = 1 << 20,
    timeout: float = 10.0,
) -> Server:
    """Serves a recommender, or the folder of one, over HTTP. It returns once the server answers.

    Port 0 takes a free one. The token defaults to GOGPU_TOKEN, and a host beyond loopback needs one, or `anonymous`.
    `devices` defaults to every GPU for a folder. `ab` is an A/B test's file, or its contents. `queue` is the most
    requests that are accepted at once, `max_body` is in bytes, and `timeout` is each request's deadline in seconds.
    """
    if not isinstance(catalog, Recommender) and not is_path(catalog):
        raise TypeError(f"{_OP}: expected a Recommender or its folder, got {type(catalog).__name__}")
    if not isinstance(host, str):
        raise TypeError(f"{_OP}: expected host to be a str, got {host!r}")
    if not isinstance(timeout, numbers.Real):
        raise TypeError(f"{_OP}: expected timeout to be a number of seconds, got {timeout!r}")
    if not math.isfinite(timeout):
        raise ValueError(f"{_OP}: expected timeout to be finite, got {timeout}")
    limits = [
        0 if port == 0 else count(_OP, "port", port, 65535),
        *(count(_OP, *each) for each in {"queue": queue, "max_batch": max_batch, "max_body": max_body}.items()),
    ]
    access = [host, _token(token)]
    rest = device_list(_OP, devices), access, flag(_OP, "anonymous", anonymous), _test(ab), limits, float(timeout)
    if isinstance(catalog, Recommender):
        return Server(core.serve_live(catalog._handle, *rest), catalog)
    return Server(core.serve_folder(to_hex(_OP, os.path.expanduser(catalog)), *rest), None)
