"""Build a catalogue for `recommend` and `serve` from a table of items."""

from __future__ import annotations

import argparse
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gogpu import recommend
from gogpu._arguments import shown, to_hex
from gogpu._cli.output import CommandError, print_json
from gogpu._native import core


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An old catalogue stays whole until the new one is. Example: gogpu index movies.csv catalog/"
    parser.add_argument("catalog", metavar="TABLE", help="a CSV, TSV or JSON Lines file, with a row for each item")
    parser.add_argument("folder", metavar="FOLDER", help="a new or empty folder, or a catalogue to replace")
    parser.add_argument("--encoding", help="of the tables, such as cp1251 (default: UTF-8, UTF-16 or Windows-1252)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: the first GPU, else the CPU)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")

    add = parser.add_argument_group("the columns, which by default are guessed; give '' for none").add_argument
    add("--id-column", metavar="NAME", help="without one, the items are numbered from 0")
    add("--text-columns", metavar="NAMES", type=names, help="those to embed, such as title,plot")
    add("--category-column", metavar="NAME", help="its cells may be like 'Adventure|Comedy' or 'Toys > Robots'")
    add("--category-separator", metavar="TEXT", default="|", help="between an item's categories (default: |)")
    add("--popularity-column", metavar="NAME", help="counts, such as of sales (default: from the interactions)")

    add = parser.add_argument_group("the users").add_argument
    add("--interactions", metavar="TABLE", help="a row for each item that a user chose or rated")
    add("--user-column", metavar="NAME")
    add("--item-column", metavar="NAME")
    add("--rating-column", metavar="NAME", help="a rating below the user's own mean is not a like")

    add = parser.add_argument_group("the vectors").add_argument
    add("--encoder", metavar="MODEL", help="a hub name or a folder (default: all-MiniLM-L6-v2, or none with --vectors)")
    add("--vectors", metavar="FILE", help="your own, as a .npy file with a row for each item")
    add("--kind", default="flat", help="of the index: flat, ivf_flat, ivf_pq or graph (default: %(default)s)")
    add("--dtype", choices=["float16", "bfloat16", "float32"], default="float16", help="(default: %(default)s)")
    add("--neighbors", type=int, default=16, metavar="N", help="of each item in the graph, or 0 (default: %(default)s)")
    add("--refine", action="store_true", help="move them a little towards their neighbours")
    add("--graphsage", action="store_true", help="train them on the interactions (needs torch)")


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name.strip()]


def read_array(path: str) -> Any:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        array = None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
        raise CommandError(f"{shown(path)} is not a whole .npy file of numbers")
    return array


@contextlib.contextmanager
def in_flags() -> Iterator[None]:
    """Rewords errors for a command line. What is in quotes is the user's own."""
    try:
        yield
    except ValueError as error:
        keywords = r'"(?:\\.|[^"\\])*"|\b((?:id|text|category|popularity|user|item|rating|max_per)_[a-z]+)\b'
        message = re.sub(r"^recommend(\.\w+)?: ", "", str(error))
        raise CommandError(
            re.sub(keywords, lambda m: f"--{m[1].replace('_', '-')}" if m[1] else m[0], message)
        ) from None


def run(args: argparse.Namespace) -> int:
    options = {name: value for name, value in vars(args).items() if name not in ("command", "folder", "json")}
    core.recommend_check_folder(to_hex("index", args.folder))
    if args.vectors is not None:
        options["vectors"] = read_array(args.vectors)
    with in_flags(), recommend.build(**options) as rec:
        rec.save(args.folder)
    if args.json:
        print_json(rec.info)
    else:
        print(f"{rec.info}\nSaved in {shown(args.folder)}")
    return 0
