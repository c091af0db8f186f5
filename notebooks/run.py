"""Runs the labs from top to bottom, and saves each with its new outputs."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

import gogpu

CELL_SECONDS = 600


def execute(path: Path, keep_going: bool) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    # A lab runs in an empty folder, so that it can neither depend on its neighbours nor litter them.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as sockets:
        # With no folders to search, the kernel is this interpreter, whatever else is registered as python3.
        specs = KernelSpecManager(kernel_dirs=[])
        manager = AsyncKernelManager(kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/kernel")
        client = NotebookClient(
            notebook, manager, timeout=CELL_SECONDS, allow_errors=keep_going, record_timing=False, coalesce_streams=True
        )
        client.execute(cwd=folder, cleanup_kc=True)
    return notebook


def save(notebook: nbformat.NotebookNode, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.part")
    nbformat.write(notebook, partial)
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labs", nargs="*", type=Path, help="the notebooks to run (default: all)")
    parser.add_argument("--out", type=Path, help="save copies in this folder, and leave the originals alone")
    parser.add_argument("--keep-going", action="store_true", help="run past a cell that fails, and save its error")
    options = parser.parse_args()
    labs = options.labs or sorted(Path(__file__).parent.glob("*.ipynb"))
    for lab in labs:
        if lab.suffix != ".ipynb" or not lab.is_file():
            parser.error(f"expected a notebook, got {lab}")
    if not options.out and not gogpu.devices():
        parser.error("there is no GPU, so this would replace the saved outputs with lesser ones: give --out FOLDER")

    failed = False
    for lab in labs:
        start = time.monotonic()
        try:
            notebook = execute(lab, options.keep_going)
        except (CellExecutionError, CellTimeoutError, DeadKernelError, ValueError) as error:
            errors = [f"not saved: {error}"]
        else:
            save(notebook, options.out / lab.name if options.out else lab)
            outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
            errors = [f"{each.ename}: {each.evalue}" for each in outputs if each.output_type == "error"]
        print(f"{lab.name}: {'FAILED' if errors else 'ran'} in {time.monotonic() - start:.0f} s", *errors, sep="\n  ")
        failed |= bool(errors)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
