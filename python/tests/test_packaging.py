"""Each way of installing gives a package that works away from the checkout.

The builds share Go's cache, so each costs little more than a link.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.skipif(not shutil.which("go"), reason="needs Go")]

ROOT = Path(__file__).resolve().parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
STALE = b"left by an earlier build"

USE = """
import sys, numpy as np, gogpu
assert gogpu.__file__.startswith(sys.argv[1]), gogpu.__file__
sums = gogpu.conv2d(np.ones((3, 3), np.float32), np.ones((3, 3), np.float32))
assert np.asarray(sums).tolist() == [[4, 6, 4], [6, 9, 6], [4, 6, 4]]
assert gogpu.Kernel("__global__ void fill(float* x) { *x = 1; }").ptx
assert sys.modules["gogpu._core"].__file__.startswith(sys.argv[1])
"""


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_installs_and_works(folder, *requirement):
    site = str(folder / "site")
    run(*PIP, "install", "--no-deps", "--target", site, *requirement, cwd=folder)
    run(sys.executable, "-c", USE, site, cwd=folder, PYTHONPATH=site)
    assert "demo" in run(f"{site}/bin/gogpu", "--help", cwd=folder, PYTHONPATH=site)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the sources, with what earlier builds leave behind."""
    copy = tmp_path_factory.mktemp("checkout")
    generated = shutil.ignore_patterns("__pycache__", "*.egg-info", "_core.*")
    for name in ("gogpu", "kernels", "pybind", "python"):
        shutil.copytree(ROOT / name, copy / name, ignore=generated)
    for path in ROOT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, copy)
    library = f"build/lib.linux-{os.uname().machine}-{sys.implementation.cache_tag}/gogpu"
    for name in ("python/gogpu/_core.abi3.so", "python/gogpu/_core.pyi", f"{library}/gone.py", "build/_module/gone.c"):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(STALE)
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ".", cwd=checkout)
    [path] = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_one_wheel_serves_every_python_from_3_10(wheel):
    assert "-cp310-abi3-" in wheel.name


def test_wheel_holds_the_package_and_nothing_else(checkout, files):
    modules = {str(path.relative_to(checkout / "python")) for path in (checkout / "python/gogpu").rglob("*.py")}
    packed = {name for name in files if ".dist-info/" not in name}
    assert packed == modules | {
        "gogpu/py.typed",
        "gogpu/_recommend/films.csv",
        "gogpu/_core.pyi",
        "gogpu/_core.abi3.so",
    }


def test_wheel_takes_nothing_from_an_earlier_build(files):
    assert [name for name, data in files.items() if data == STALE] == []


def test_wheel_brings_nvrtc_but_not_torch(files):
    [metadata] = [data.decode() for name, data in files.items() if name.endswith("/METADATA")]
    always = set(re.findall(r"^Requires-Dist: ([\w-]+)[^;\n]*$", metadata, re.MULTILINE))
    assert {"nvidia-cuda-nvrtc-cu12", "nvidia-cuda-runtime-cu12"} <= always
    assert "torch" not in always


def test_core_needs_only_libc(files, tmp_path):
    (tmp_path / "core.so").write_bytes(files["gogpu/_core.abi3.so"])
    needed = set(re.findall(r"\(NEEDED\).*\[([\w-]+)\.so", run("readelf", "--dynamic", "core.so", cwd=tmp_path)))
    # Before glibc 2.34 its parts were separate files.
    parts = {"libdl", "libpthread", "libresolv", "librt", "ld-linux-x86-64", "ld-linux-aarch64"}
    assert needed - parts == {"libc"}


def test_installs_from_the_wheel(wheel, tmp_path):
    assert_installs_and_works(tmp_path, wheel)


def test_installs_from_an_sdist(checkout, tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, checkout, cwd=tmp_path)
    [sdist] = tmp_path.glob("*.tar.gz")
    assert_installs_and_works(tmp_path, "--no-build-isolation", sdist)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_installs_from_a_git_url(checkout, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        run(*git, *words, cwd=checkout)
    # This build alone is isolated, which shows that build-system.requires is enough.
    assert_installs_and_works(tmp_path, f"git+{checkout.as_uri()}")


def test_missing_go_gives_a_one_line_remedy(checkout, tmp_path):
    command = [sys.executable, "setup.py", "--quiet", "build_ext"]
    variables = os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"gogpu needs Go 1\.\d+ or later to build: install it from \S+ .*\n", done.stderr)
