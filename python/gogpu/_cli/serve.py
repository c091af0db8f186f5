"""Answer requests for recommendations over HTTP."""

from __future__ import annotations

import argparse
import inspect
import signal
from pathlib import Path

from gogpu import recommend
from gogpu._arguments import shown
from gogpu._cli.output import CommandError, print_json, progress

_OPTIONS = ("host", "port", "anonymous", "ab", "queue", "max_batch", "max_body", "timeout")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Ctrl-C or SIGTERM stops it once the requests that it has accepted are answered."
    parameters = inspect.signature(recommend.serve).parameters
    parser.set_defaults(**{name: parameters[name].default for name in _OPTIONS})
    parser.add_argument("catalog", metavar="CATALOG", help="a folder that `gogpu index` wrote")
    parser.add_argument("--devices", metavar="LIST", help="such as 0,1 or cpu (default: every GPU, else the CPU)")
    parser.add_argument("--ab", metavar="FILE", help="run the A/B test in this JSON file, and report on it at the end")
    parser.add_argument("--json", action="store_true", help="print that report as JSON")

    group = parser.add_argument_group("access")
    group.add_argument("--host", help="the address to listen on (default: %(default)s)")
    group.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--token-file", metavar="FILE", help="require the bearer token in this file (default: GOGPU_TOKEN, if set)")
    add("--token", help="require this one, which other users of the machine can see")
    add("--anonymous", action="store_true", help="without a token, still answer other machines and host names")

    add = parser.add_argument_group("limits").add_argument
    add("--queue", type=int, metavar="N", help="requests accepted at once; more get 429 (default: %(default)s)")
    add("--max-batch", type=int, metavar="N", help="requests in a batch (default: %(default)s)")
    add("--max-body", type=int, metavar="BYTES", help="a request's size (default: %(default)s)")
    add("--timeout", type=float, metavar="SECONDS", help="a request's deadline (default: %(default)s)")


def _token(args: argparse.Namespace) -> str | None:
    if args.token_file is None:
        return None if args.token is None else str(args.token)
    try:
        with Path(args.token_file).open("rb") as file:
            raw = file.read(1 << 14)
    except OSError as error:
        raise CommandError(f"cannot read a token from {shown(args.token_file)}: {error.strerror}") from None
    return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")


def _serve(args: argparse.Namespace) -> None:
    devices = None if args.devices is None else args.devices.replace(",", " ").split()
    options = {name: getattr(args, name) for name in _OPTIONS}
    server = recommend.serve(args.catalog, token=_token(args), devices=devices, **options)
    try:
        progress(f"Serving {shown(args.catalog)} at {server.url}")
        server.wait()
    except KeyboardInterrupt:
        server.close()  # a second signal interrupts this too
    if args.ab is not None:
        (print_json if args.json else print)(server.ab_report())


def run(args: argparse.Namespace) -> int:
    # A shell starts background jobs with SIGINT ignored, so it is set too.
    before = {each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        _serve(args)
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return 0
