"""Filter a photo, save the picture, and compare conv2d with torch."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from gogpu._cli import picture
from gogpu._cli.demo_comparison import compare_on
from gogpu._cli.output import CommandError, drafting, print_json, progress
from gogpu._cli.photo import MAX_PIXELS, Pixels, read_photo, sample_photo
from gogpu._devices import device_label
from gogpu._images.filters import make_filter
from gogpu._ops.conv2d import conv2d
from gogpu._placement import device_index
from gogpu._recommend.sample import sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "photo",
        nargs="?",
        type=Path,
        metavar="PHOTO",
        help="any picture that Pillow reads (default: matplotlib's sample photo)",
    )
    parser.add_argument("-o", "--out", type=Path, help="the file to write (default: gogpu-demo.png, or films.csv)")
    parser.add_argument(
        "--max-pixels", type=int, default=MAX_PIXELS, metavar="N", help=f"the largest photo (default: {MAX_PIXELS:,})"
    )
    parser.add_argument("--films", action="store_true", help="instead, write a table to try the recommender on")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _panels(photo: Pixels) -> dict[str, Pixels]:
    filters = {
        "blur": make_filter("gaussian", size=15, sigma=3.5),
        "sharpen": make_filter("sharpen"),
        "edges": make_filter("-1 -1 -1; -1 8 -1; -1 -1 -1"),
    }
    filtered = {name: conv2d(photo, taps, border="replicate", channels_last=True) for name, taps in filters.items()}
    return {"original": photo, **filtered}


def _write_films(target: Path, as_json: bool) -> None:
    films = sample().read_bytes()
    if not target.parent.is_dir():
        raise CommandError(f"there is no folder {target.parent} to write {target.name} in")
    if not target.exists():
        with drafting(target) as (draft, real):
            draft.write_bytes(films)
            draft.replace(real)
    elif not target.is_file() or target.read_bytes() != films:
        raise CommandError(f"there is another {target} already: move it, or give --out")
    steps = [
        f"gogpu index {shlex.quote(str(target))} catalog/",
        'gogpu recommend catalog/ "toys that come alive"',
        "gogpu serve catalog/",
    ]
    if as_json:
        print_json({"ok": True, "output": str(target), "next": steps})
    else:
        print(
            f"Wrote {target}: invented films, whose categories and moods are model-labelled. Now try:",
            *steps,
            sep="\n  ",
        )
        print("The first downloads a sentence model of 90 MB, and needs the extra `hub`.")


def run(args: argparse.Namespace) -> int:
    if args.films:
        if args.photo:
            raise CommandError(f"--films takes no photo, got {args.photo}: to name the table, give --out")
        _write_films(args.out or Path("films.csv"), args.json)
        return 0
    args.out = args.out or Path("gogpu-demo.png")
    source = args.photo or sample_photo()
    photo = read_photo(source, args.max_pixels)
    picture.check_writable(args.out, source)
    (height, width), device = photo.shape[:2], device_label(device_index(None))
    picture.save(picture.contact_sheet(_panels(photo)), args.out)
    say = progress if args.json else lambda text: print(text, flush=True)
    say(f"Filtered {source.name} ({width}×{height}) on {device}, and saved {args.out}")

    outcome = compare_on(photo, make_filter("sharpen"))
    if args.json:
        print_json(
            {
                "ok": outcome.comparison.ok,
                "photo": str(source),
                "width": width,
                "height": height,
                "output": str(args.out),
                "device": device,
                "baseline": outcome.baseline,
                "batch_shape": outcome.shape,
                "note": outcome.note,
                "comparison": outcome.comparison,
            }
        )
    else:
        shape = "×".join(map(str, outcome.shape))
        print(f"\ngogpu.conv2d against {outcome.baseline}: a 3×3 filter on {shape} float32, made from the photo")
        print(outcome.comparison, *([f"  - {outcome.note}"] if outcome.note else []), sep="\n")
        print("\nTo try the recommender, start with: gogpu demo --films")
    return 0 if outcome.comparison.ok else 1
