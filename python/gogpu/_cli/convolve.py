"""Filter a folder of images on every GPU, and write the results to another."""

from __future__ import annotations

import argparse
import re
import sys
from typing import Any

from gogpu import images
from gogpu._arguments import shown
from gogpu._cli.output import CommandError, print_json, progress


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

    add = parser.add_argument_group("several machines").add_argument
    add("--ray", metavar="ADDRESS", help="filter on a Ray cluster: auto or HOST:PORT")
    add("--workers", type=int, metavar="N", help="on it (default: one for each GPU, else for each machine)")


def _options(args: argparse.Namespace) -> dict[str, Any]:
    parameters = {name: getattr(args, name) for name in ("size", "sigma", "amount", "seed", "normalize")}
    plain = ("out_dir", "streams", "border", "quality", "resume", "overwrite", "strict", "max_pixels")
    return {
        "sources": args.sources if len(args.sources) > 1 else args.sources[0],
        "weight": images.make_filter(args.filter, **parameters),
        "memory": args.memory and args.memory << 20,
        **{name: getattr(args, name) for name in plain},
    }


def _here(args: argparse.Namespace) -> Any:
    from tqdm import tqdm

    if args.workers is not None:
        raise CommandError("--workers needs --ray")
    devices = None if args.devices is None else args.devices.replace(",", " ").split()
    with images.convolve(**_options(args), devices=devices, pixels=False) as job:
        try:
            for item in job:
                if item.error:
                    tqdm.write(f"gogpu: {item.error}", file=sys.stderr)
        except KeyboardInterrupt:
            job.close()
            done = job.report.images + job.report.skipped
            progress(f"gogpu: stopped after {done:,} of {len(job):,} images; add --resume to go on")
            raise
    return job.report


def _on_ray(args: argparse.Namespace) -> Any:
    if args.devices is not None:
        raise CommandError("Ray chooses the devices: use --workers, and not --devices")
    from gogpu._ray import cluster, convolve

    options = _options(args)
    with cluster.connected(args.ray):
        try:
            report = convolve.convolve(**options, workers=args.workers)
        except KeyboardInterrupt:
            progress("gogpu: stopped; add --resume to go on")
            raise
    for failure in report.failures:
        progress(f"gogpu: {shown(failure.path)}: {failure.error}")
    return report


def run(args: argparse.Namespace) -> int:
    report = _here(args) if args.ray is None else _on_ray(args)
    if args.json:
        print_json(report)
    else:
        print(report)
    return 0 if report.ok else 1
