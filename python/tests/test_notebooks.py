"""The labs run without a GPU, and their saved outputs are those of a clean run on one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gogpu

FOLDER = Path(__file__).parents[2] / "notebooks"
LABS = sorted(FOLDER.glob("*.ipynb"))
PASSED_OVER = "This cell needs a GPU"
each_lab = pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.stem)


def run(*arguments):
    pytest.importorskip("nbclient")
    command = [sys.executable, FOLDER / "run.py", *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)


def cells(path, kind="code"):
    return [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == kind]


def source(path, kind="code"):
    return "\n".join("".join(cell["source"]) for cell in cells(path, kind))


def outputs(path):
    return [output for cell in cells(path) for output in cell["outputs"]]


def shown(path):
    return "\n".join("".join(each.get("text") or each.get("data", {}).get("text/plain", "")) for each in outputs(path))


def write_lab(path, *sources):
    nbformat = pytest.importorskip("nbformat")
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text) for text in sources]), path)
    return path


@each_lab
def test_lab_runs_without_a_gpu(lab, tmp_path):
    done = run(lab, "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "No GPU" in shown(tmp_path / lab.name)
    assert (PASSED_OVER in shown(tmp_path / lab.name)) == ("if on_gpu():" in source(lab))


@each_lab
def test_saved_outputs_are_of_one_clean_run_on_a_gpu(lab):
    assert [cell["execution_count"] for cell in cells(lab)] == list(range(1, len(cells(lab)) + 1))
    assert [each for each in outputs(lab) if each["output_type"] == "error" or each.get("name") == "stderr"] == []
    assert re.search(r"^Running on (NVIDIA|Tesla|Quadro) ", shown(lab), re.MULTILINE)
    assert PASSED_OVER not in shown(lab)
    assert any("image/png" in each.get("data", {}) for each in outputs(lab))
    assert re.findall(r"(?<![\w.])/(?:tmp|home|root|opt|usr|work)/\S*|GPU-[0-9a-f]{8}-", shown(lab)) == []
    assert lab.stat().st_size < 256 * 1024


@each_lab
def test_lab_uses_only_the_public_api(lab):
    code = source(lab)
    assert set(re.findall(r"\bgogpu\.(\w+)", code)) <= {*gogpu.__all__, "torch", "__version__"}
    assert re.findall(r"from gogpu\b.*|[\w)\]]\._[a-z]\w*", code) == []
    assert "gogpu.compare(" in code


@each_lab
def test_lab_is_listed_and_its_links_lead_to_files(lab):
    assert f"({lab.name})" in (FOLDER / "README.md").read_text(encoding="utf-8")
    links = re.findall(r"\]\(([^):#\s]+)[)#]", source(lab, "markdown"))
    assert [link for link in links if not (FOLDER / link).exists()] == []


def test_runner_keeps_saved_outputs_when_there_is_no_gpu(tmp_path):
    lab = write_lab(tmp_path / "lab.ipynb", "1")
    before = lab.read_bytes()
    done = run(lab)
    assert done.returncode == 2
    assert "no GPU" in done.stderr
    assert lab.read_bytes() == before


def test_runner_saves_a_failed_lab_only_when_told_to_keep_going(tmp_path):
    lab, out = write_lab(tmp_path / "lab.ipynb", "1 / 0", "print('after')"), tmp_path / "out"
    done = run(lab, "--out", out)
    assert (done.returncode, out.exists()) == (1, False)
    assert "ZeroDivisionError" in done.stdout
    assert run(lab, "--out", out, "--keep-going").returncode == 1
    assert "after" in shown(out / lab.name)
