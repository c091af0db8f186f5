"""Filter a photo, save the picture, and compare conv2d with torch."""

from __future__ import annotations

import argparse
from pathlib import Path

from gogpu._cli import picture
from gogpu._cli.demo_comparison import compare_on
from gogpu._cli.output import print_json, progress
from gogpu._cli.photo import MAX_PIXELS, Pixels, read_photo, sample_photo
from gogpu._devices import device_label
from gogpu._images.filters import make_filter
from gogpu._ops.conv2d import conv2d
from gogpu._placement import device_index


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "photo",
        nargs="?",
        type=Path,
        metavar="PHOTO",
        help="any picture that Pillow reads (default: matplotlib's sample photo)",
    )
    parser.add_argument(
        "-o", "--out", type=Path, default="gogpu-demo.png", help="where the picture goes (default: %(default)s)"
    )
    parser.add_argument(
        "--max-pixels", type=int, default=MAX_PIXELS, metavar="N", help=f"the largest photo (default: {MAX_PIXELS:,})"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def _panels(photo: Pixels) -> dict[str, Pixels]:
    filters = {
        "blur": make_filter("gaussian", size=15, sigma=3.5),
        "sharpen": make_filter("sharpen"),
        "edges": make_filter("-1 -1 -1; -1 8 -1; -1 -1 -1"),
    }
    filtered = {name: conv2d(photo, taps, border="replicate", channels_last=True) for name, taps in filters.items()}
    return {"original": photo, **filtered}


def run(args: argparse.Namespace) -> int:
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
    return 0 if outcome.comparison.ok else 1
