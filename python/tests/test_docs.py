"""The manual: its examples run, its links lead somewhere, and it names what is public."""

import inspect
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from text_models import real_model

import gogpu
from gogpu._cli import _parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
needs_sources = pytest.mark.skipif(not (ROOT / "Makefile").exists(), reason="needs the sources")


@pytest.fixture(autouse=True)
def _models_by_name(monkeypatch):
    """A page that needs a public model skips where there is none."""
    monkeypatch.setattr("gogpu._encoder.hub._fetch", lambda name, _: real_model(name))


def read(path):
    return path.read_text(encoding="utf-8")


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def commands(page, program):
    lines = [shlex.split(line, comments=True) for block in examples(page, "sh") for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] == [program]]


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


def test_no_example_is_in_a_language_that_nothing_runs():
    # test_magics.py runs the ipython ones, and text is output.
    languages = {name for page in PAGES for name in re.findall(r"^ *```(.*)$", read(page), re.MULTILINE)[::2]}
    assert languages - {"text"} == {"python", "ipython", "sh"}
    assert [page.name for page in PAGES if examples(page, "ipython")] == ["notebooks.md"]


@pages_with(lambda page: page.name != "clusters.md" and examples(page))  # test_ray.py runs that one
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert "gogpu" in namespace


def statuses(words):
    if "--require-gpu" in words and not gogpu.devices():
        return {5}
    return {0, 4, 7} if "--against" in words else {0}  # a busy machine may be slow or noisy


@pages_with(lambda page: commands(page, "gogpu"))
def test_commands_run_in_order(page, cli, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())  # so that sys.path is restored after a suite has added its folder
    Path("photos").mkdir()
    for name in ("a.jpg", "b.png", "photos/c.jpg", "photos/d.png"):
        Image.effect_noise((64, 48), 40).convert("RGB").save(name)
    Path("my_suite.py").write_text("".join(text for text in examples(page) if "def bench_" in text), encoding="utf-8")
    for words in commands(page, "gogpu"):
        if words[0] == "serve" or "--ray" in words:  # these need more set-up, and their own tests run them
            _parser().parse_args(words)
            continue
        status, out, err = cli(*words)
        assert status in statuses(words), (words, out, err)


def test_commands_in_the_text_have_real_options_and_workloads(cli):
    found = [shlex.split(text) for page in PAGES for text in re.findall(r"`gogpu (\w+ [^`]*)`", prose(page))]
    assert found
    for words in found:
        if getattr(_parser().parse_args(words), "only", None):
            assert cli(*words, "--list")[0] == 0, words


@needs_sources
def test_make_knows_the_targets():
    targets = {name for page in PAGES for name in re.findall(r"(?:^|`)make ([\w-]+)", read(page), re.MULTILINE)}
    assert {"demo", "test", "wheel"} <= targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def headings(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_to_files_and_headings():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page))]
    assert links
    broken = []
    for page, name, heading in links:
        target = page.parent / name if name else page
        if not target.exists() or (heading and heading not in headings(target)):
            broken.append((page.name, name, heading))
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(PAGES[0])] == []


def test_the_index_lists_every_op():
    public = {name: getattr(gogpu, name) for name in gogpu.__all__}
    functions = {name: inspect.signature(each).parameters for name, each in public.items() if inspect.isfunction(each)}
    ops = {name for name, parameters in functions.items() if {"variant", "out"} <= set(parameters)}
    assert "conv2d" in ops
    assert ops <= set(re.findall(r"`(\w+)`", prose(ROOT / "docs" / "ops.md")))


@needs_sources
def test_every_setting_is_described():
    sources = [*(ROOT / "gogpu").rglob("*.go"), *(ROOT / "pybind").glob("*.go"), *(ROOT / "python").rglob("*.py")]
    settings = {name for path in sources for name in re.findall(r'"(GOGPU_[A-Z_]+[A-Z])"', read(path))}
    assert settings == set(re.findall(r"`(GOGPU_\w+)`", read(ROOT / "docs" / "install.md")))
