"""Embeds the lines of a file: torchrun --standalone --nproc-per-node gpu -m gogpu.examples.embed texts.txt out.npy"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import gogpu.distributed


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Embeds each line of a file, in as many processes as torchrun starts.")
    parser.add_argument("texts", type=Path, help="a UTF-8 file")
    parser.add_argument("out", type=Path, help="the .npy file to write, with a row for each line")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="default: %(default)s")
    options = parser.parse_args(argv)
    try:
        with options.texts.open(encoding="utf-8-sig") as file:
            texts = [line.removesuffix("\n") for line in file]
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {options.texts}: {error}")
    if options.out.is_dir() or not os.access(options.out.parent, os.W_OK):  # better now than after the work
        parser.error(f"cannot write {options.out}")

    with gogpu.distributed.process_group() as device:
        encoder = gogpu.Encoder(options.model, devices=device)
        start = time.perf_counter()
        vectors = gogpu.distributed.encode(encoder, texts).cpu().numpy()
        seconds = time.perf_counter() - start
    if os.environ.get("RANK", "0") == "0":
        draft = options.out.with_name(f".{options.out.name}.part")
        with draft.open("wb") as out:
            np.save(out, vectors)
        draft.replace(options.out)
        print(f"{len(texts):,} texts in {seconds:.2f} s; rank 0 of {os.environ.get('WORLD_SIZE', 1)} used {device}")


if __name__ == "__main__":
    main()
