"""Recommend items from a catalogue, for a text, for liked items or for a user."""

from __future__ import annotations

import argparse
import json
from typing import Any

from gogpu import recommend
from gogpu._cli.index import in_flags, names, read_array
from gogpu._cli.output import CommandError, print_json


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        example = """'{"genres": "Comedy", "year": {"$gte": 1990}}'"""
        raise argparse.ArgumentTypeError(f"expected JSON in single quotes, such as {example}, got {text!r}") from None


def _weights(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(weight) for name, weight in (pair.split("=") for pair in names(text))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected such as graph=0.2,popularity=0.1, got {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Example: gogpu recommend catalog/ "toys that come alive"'
    parser.add_argument("folder", metavar="FOLDER", help="a catalogue that `gogpu index` wrote")
    # With "?", a text that followed an option would be refused.
    parser.add_argument(
        "text", metavar="[TEXT]", help="what to look for; optional with --liked or --user"
    ).required = False
    parser.add_argument("--liked", metavar="ID", nargs="+", action="extend", help="items to find more like")
    parser.add_argument("--user", metavar="ID", help="a user of the catalogue's interactions")
    parser.add_argument("--vector", metavar="FILE", help="a .npy file of one vector, in place of a text")
    parser.add_argument("--explain", metavar="ID", nargs=2, help="show a path between two items instead")
    parser.add_argument("-k", "--k", type=int, default=10, metavar="N", help="how many (default: %(default)s)")
    parser.add_argument("--fields", metavar="NAMES", type=names, help="the columns to show, such as title,year")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: the first GPU, else the CPU)")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")

    add = parser.add_argument_group("the constraints").add_argument
    add("--where", type=_json, metavar="JSON", help="""such as '{"genres": "Comedy", "year": {"$gte": 1990}}'""")
    add("--exclude", metavar="ID", nargs="+", action="extend", help="items to leave out")
    add("--max-per-category", type=int, metavar="N", help="the most results in any one category")

    add = parser.add_argument_group("the ranking").add_argument
    add("--diversity", type=float, default=0.3, metavar="X", help="from 0 to 1 (default: %(default)s)")
    add("--weights", type=_weights, metavar="LIST", help="of a score's parts, such as graph=0.2,popularity=0.1")
    add("--candidates", type=int, metavar="N", help="the nearest items that are ranked (default: 4k, at least 50)")


def run(args: argparse.Namespace) -> int:
    request = {name: value for name, value in vars(args).items() if name not in ("command", "folder", "device", "json")}
    ends, asked = request.pop("explain"), any(request[name] is not None for name in ("text", "vector", "liked", "user"))
    if asked == bool(ends):
        raise CommandError("expected a text, --liked, --user or --vector, or else --explain")
    if args.vector is not None:
        request["vector"] = read_array(args.vector).reshape(-1)
    with in_flags(), recommend.load(args.folder, device=args.device) as rec:
        results = rec.explain(*ends) if ends else rec.recommend(**request)
    if args.json:
        print_json(results)
    else:
        print(results)
    return 0
