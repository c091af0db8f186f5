"""Show the devices, how they are connected, and which libraries were found or why not."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Iterator
from dataclasses import asdict

from gogpu._cli import libraries, topology
from gogpu._cli.output import print_json
from gogpu._devices import Device, Status, devices
from gogpu._errors import Error
from gogpu._native import core
from gogpu._placement import device_index
from gogpu._report import Table
from gogpu._version import VERSION
from gogpu._view import device_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _default_device() -> tuple[str | None, str | None]:
    """Its name, or the problem: a bad GOGPU_DEVICE is one of the things that this command is run to find."""
    try:
        return device_name(device_index(None)), None
    except (Error, ValueError) as error:
        return None, str(error)


def _status(gpu: Device) -> tuple[Status | None, str | None]:
    try:
        return gpu.status(), None
    except Error as error:
        return None, str(error)


def _gpu_tables(gpus: list[Device]) -> Iterator[object]:
    for gpu in gpus:
        status, problem = _status(gpu)
        yield gpu
        yield status or f"{device_name(gpu.index)} has no live status: {problem}"


def run(args: argparse.Namespace) -> int:
    native, gpus, (default, default_problem) = core.find_libraries(), devices(), _default_device()
    found, wiring = libraries.survey(native), topology.survey()
    if args.json:
        live = [gpu.to_dict() | dict(zip(("status", "status_problem"), _status(gpu), strict=True)) for gpu in gpus]
        print_json(
            {
                "version": VERSION,
                "python": platform.python_version(),
                "cpu": native["cpu"],
                "threads": native["workers"],
                "default_device": default,
                "default_device_problem": default_problem,
                "kernel_cache": native["cache_dir"] or None,
                "devices": live,
                "topology": wiring,
                "libraries": {name.lower(): asdict(each) for name, each in found.items()},
            }
        )
        return 0
    basics = [
        ["Python", platform.python_version()],
        ["CPU", f"{native['cpu']}, {native['workers']} threads"],
        ["GPUs", str(len(gpus) or "none")],
        ["default device", default or f"none: {default_problem}"],
        ["kernel cache", native["cache_dir"] or "none"],
    ]
    tables = Table(f"gogpu {VERSION}", basics), Table("Libraries", [[name, str(each)] for name, each in found.items()])
    links = [topology.table(wiring).text()] if wiring else []
    print(*(table.text() for table in tables), *_gpu_tables(gpus), *links, sep="\n\n")
    return 0
