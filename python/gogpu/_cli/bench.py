"""Check and time the standard workloads, or your own, and find regressions."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import math
import os
from collections.abc import Iterable

from gogpu._cli import bench_tables
from gogpu._cli.gate import EXIT_STATUS, Gate
from gogpu._cli.output import CommandError, one_line, print_json, progress
from gogpu._cli.suite import Suite
from gogpu._errors import NoDeviceError
from gogpu._lab.baselines import Baselines
from gogpu._workloads import all_workloads
from gogpu._workloads.context import Context
from gogpu._workloads.runner import Row, measure
from gogpu._workloads.workload import Workload

_DEFAULT_FILE = "gogpu-baselines.json"
_EPILOG = """Exit statuses, of which the first that applies is given: 3 a wrong result, 1 an error, 4 a regression,
5 no GPU, 6 a missing baseline, 7 too noisy to tell, 0 a pass. A missed target does not change it."""


def _fraction(text: str) -> float:
    percent = text.strip().endswith("%")
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    # A bare 10, meant as a percentage, would let a tenfold slowdown pass.
    if not 0 < value < (math.inf if percent else 1):
        raise argparse.ArgumentTypeError(f"expected a percentage such as 10%, or a fraction below 1, got {text!r}")
    return value / 100 if percent else value


def _file(text: str) -> str:
    """A suite may change the working folder."""
    return text and os.path.join(os.getcwd(), os.path.expanduser(text))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument(
        "suite", nargs="?", metavar="SUITE.py", help="your own workloads: bench_* functions that return gogpu.compare()"
    )
    parser.add_argument(
        "--only", nargs="+", action="extend", metavar="NAME", help="the workloads to run, by name or by its start"
    )
    parser.add_argument("--list", action="store_true", help="name the workloads without running them")
    parser.add_argument("--quick", action="store_true", help="use small sizes, and do not judge targets")
    for flag, purpose in (("--save", "record the timings of right results in"), ("--against", "judge timings against")):
        text = f"{purpose} a file of baselines (default: {_DEFAULT_FILE})"
        parser.add_argument(flag, nargs="?", const=_DEFAULT_FILE, type=_file, metavar="FILE", help=text)
    parser.add_argument("--threshold", type=_fraction, help="the slowdown that --against allows (default: 10%%)")
    parser.add_argument("--require-gpu", action="store_true", help="stop if there is no GPU, instead of using the CPU")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown tables")


def _chosen(workloads: list[Workload], prefixes: list[str] | None) -> list[Workload]:
    for prefix in prefixes or ():
        if not any(each.name.startswith(prefix) for each in workloads):
            raise CommandError(f"no workload's name starts with {prefix!r}; --list shows them")
    return [each for each in workloads if not prefixes or each.name.startswith(tuple(prefixes))]


def _named(workload: Workload, prefixes: Iterable[str]) -> bool:
    return any(name.startswith(workload.name.rpartition(".")[0]) for name in prefixes)


def _list(workloads: list[Workload], args: argparse.Namespace) -> None:
    if args.json:
        print_json({"workloads": [each.describe() for each in workloads]})
    else:
        print(bench_tables.render(bench_tables.listing(workloads), args.markdown))


def _check_options(args: argparse.Namespace) -> None:
    if args.threshold is not None and args.against is None:
        raise CommandError("--threshold needs --against")
    if args.quick and args.suite is not None:
        raise CommandError("--quick is for the standard workloads: a suite chooses its own sizes")
    if args.suite is None and (paths := [name for name in args.only or () if name.endswith(".py")]):
        raise CommandError(f"--only takes names of workloads, so put the suite first: gogpu bench {paths[0]} --only …")
    for flag, path in (("--save", args.save), ("--against", args.against)):
        if path is not None and path.endswith(".py"):
            raise CommandError(f"{flag} takes a file of baselines, so put the suite first: gogpu bench {path} {flag}")


def _gate(args: argparse.Namespace) -> Gate:
    """Opens the files, so that one which cannot be used is refused before the work."""
    save, against = (None if path is None else Baselines(path) for path in (args.save, args.against))
    return Gate(save, against, args.threshold or 0.1, strict=bool(save or against or args.suite or args.require_gpu))


def _run(args: argparse.Namespace) -> int:
    _check_options(args)
    # The suite loads before the core does, since it may set GOGPU_DEVICE or CUDA_VISIBLE_DEVICES.
    suite = None if args.suite is None else Suite(args.suite)
    workloads = _chosen(suite.workloads(), suite.names(args.only)) if suite else _chosen(all_workloads(), args.only)
    if args.list:
        _list(workloads, args)
        return 0
    workloads = [each for each in workloads if not each.on_request or _named(each, args.only or ())]
    gate = _gate(args)
    context, rows = Context.on_default_device(args.quick), []
    if args.require_gpu:
        context.require_gpu()

    def rows_of(workload: Workload) -> list[Row]:
        return suite.measure(workload) if suite else [measure(workload, context)]

    for number, workload in enumerate(workloads, 1):
        for row in gate.run(functools.partial(rows_of, workload)):
            rows.append(row)
            progress(f"[{number}/{len(workloads)}] {row.workload.name}: {bench_tables.brief(row)}")
    outcome, machine = gate.outcome(rows), context.machine()
    if args.json:
        head = {"ok": outcome == "passed", "outcome": outcome, "quick": args.quick}
        print_json(head | {"machine": dataclasses.asdict(machine), "workloads": [row.to_dict() for row in rows]})
    else:
        tables = bench_tables.render(bench_tables.results(rows), args.markdown)
        print(bench_tables.heading(machine), tables, bench_tables.summary(rows, args.quick), sep="\n\n")
        if gate.strict:
            print(bench_tables.verdict(rows, outcome, gate))
    return EXIT_STATUS[outcome]


def run(args: argparse.Namespace) -> int:
    try:
        return _run(args)
    except NoDeviceError as error:
        progress(f"gogpu: {one_line(str(error))}")
        return EXIT_STATUS["no GPU"]
