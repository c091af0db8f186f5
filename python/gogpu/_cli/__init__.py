"""The `gogpu` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gogpu._cli import bench, convolve, demo, index, info, recommend, serve
from gogpu._cli.output import CommandError, one_line
from gogpu._errors import Error
from gogpu._version import VERSION

_COMMANDS = {
    "demo": demo,
    "info": info,
    "bench": bench,
    "convolve": convolve,
    "index": index,
    "recommend": recommend,
    "serve": serve,
}

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {one_line(message)} (see `{self.prog} --help`)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gogpu", description="A GPU kernel lab for PyTorch users.")
    parser.add_argument("--version", action="version", version=f"gogpu {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def _run(argv: Sequence[str] | None) -> int:
    parser = _parser()
    try:
        args = parser.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if args.command is None:
        parser.print_help()
        return 0
    return int(_COMMANDS[args.command].run(args))


def _discard_output() -> None:
    """Python flushes both streams as it exits, and would complain of the same failure again."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name, or µ, may not fit the terminal's encoding
    try:
        status = _run(argv)
        print(end="", flush=True)
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except (CommandError, Error, ImportError, OSError, ValueError, RuntimeError, MemoryError) as error:
        print(f"gogpu: {one_line(str(error)) or type(error).__name__}", file=sys.stderr)
        _discard_output()
        return 1
