"""What the tests of several devices share."""

import contextlib

import pytest

from gogpu._native import core

# Devices, and GOGPU_EXCHANGE.
TEAMS = {
    "cpus": (["cpu"] * 3, ""),
    "one-gpu": (["cuda:0"] * 2, ""),
    "peer": (["cuda:0"] * 3, "peer"),
    "staged": (["cuda:0"] * 2, "staged"),
    "mixed": (["cpu", "cuda:0"], ""),
}
PARAMS = [pytest.param(name, marks=() if name == "cpus" else pytest.mark.gpu) for name in TEAMS]


@contextlib.contextmanager
def exchanging(setting):
    before = core.set_exchange(setting)
    try:
        yield
    finally:
        core.set_exchange(before)
