"""Filter a folder of images on every GPU, and write the results to another."""

from __future__ import annotations

import argparse
import re
import sys

from gogpu import images
from gogpu._cli.output import print_json, progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse would take the filter -1,0,1 for an option.
    parser._negative_number_matcher = re.compile(r"-[\d.]")
    parser.epilog = "The exit status is 1 if any image failed. Example: gogpu convolve photos/ out/ --filter sharpen"
    parser.add_argument("sources", nargs="+", metavar="INPUT", help="folders, or JPEG, PNG, TIFF, WebP and BMP files")
    parser.add_argument("out_dir", metavar="OUT", help="the folder for the results, which keep their subfolders")

    add = parser.add_argument_group("the filter").add_argument
    add(
        "-f",
        "--filter",
        required=True,
        help="box, gaussian, sharpen, sobel, sobel-y, laplacian, he-normal, a text or .npy file, "
        "or a matrix such as '1 2 1; 2 4 2; 1 2 1'",
    )
    add("--size", type=int, metavar="N", help="its width and height, up to 31 (default: 3, and 5 for gaussian)")
    add("--sigma", type=float, help="gaussian's standard deviation, in pixels")
    add("--amount", type=float, help="sharpen's strength (default: 1)")
    add("--seed", type=int, help="he-normal's seed (default: 0)")
    add("--normalize", action="store_true", help="divide the weights by their sum")
    borders = ["reflect", "replicate", "circular", "zero"]
    add("--border", choices=borders, default="reflect", help="what lies beyond the edges (default: %(default)s)")

    add = parser.add_argument_group("the outputs").add_argument
    add("--quality", type=int, default=95, metavar="N", help="of JPEGs, from 1 to 100 (default: %(default)s)")
    add("--resume", action="store_true", help="keep what an earlier run finished, and do the rest")
    add("--overwrite", action="store_true", help="also replace files that gogpu did not write, though never inputs")
    add("--json", action="store_true", help="print the report as JSON")

    add = parser.add_argument_group("the pipeline").add_argument
    add("--devices", metavar="LIST", help="such as 0,1 or cpu (default: every GPU, else the CPU)")
    add("--streams", type=int, default=2, metavar="N", help="on each GPU (default: %(default)s)")
    add("--strict", action="store_true", help="look for damage all through JPEGs that a GPU decodes, which is slower")
    add("--max-pixels", type=int, metavar="N", help="the largest image to accept (default: 268,435,456)")
    add("--memory", type=int, metavar="MIB", help="the budget for images in flight, in MiB")


def _start(args: argparse.Namespace) -> images.Job:
    parameters = {name: getattr(args, name) for name in ("size", "sigma", "amount", "seed", "normalize")}
    options = ("out_dir", "streams", "border", "quality", "resume", "overwrite", "strict", "max_pixels")
    return images.convolve(
        args.sources if len(args.sources) > 1 else args.sources[0],
        images.make_filter(args.filter, **parameters),
        devices=None if args.devices is None else args.devices.replace(",", " ").split(),
        pixels=False,
        memory=args.memory and args.memory << 20,
        **{name: getattr(args, name) for name in options},
    )


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    with _start(args) as job:
        try:
            for item in job:
                if item.error:
                    tqdm.write(f"gogpu: {item.error}", file=sys.stderr)
        except KeyboardInterrupt:
            job.close()
            done = job.report.images + job.report.skipped
            progress(f"gogpu: stopped after {done:,} of {len(job):,} images; add --resume to go on")
            raise
    report = job.report
    if args.json:
        print_json(report)
    else:
        print(report)
    return 0 if report.ok else 1
