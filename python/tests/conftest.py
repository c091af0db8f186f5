import functools
import os
import shutil
import sys
import tempfile

import pytest
import several

import gogpu
from gogpu._cli import main

pytest.register_assert_rewrite("support")


def pytest_configure(config):
    if "GOGPU_CACHE_DIR" not in os.environ:
        folder = os.environ["GOGPU_CACHE_DIR"] = tempfile.mkdtemp(prefix="gogpu-tests-")
        config.add_cleanup(functools.partial(shutil.rmtree, folder, ignore_errors=True))
    # Slow tests are neighbours, and xdist would otherwise give a whole run of them to one worker.
    if getattr(config.option, "maxschedchunk", 0) is None:
        config.option.maxschedchunk = 1


def pytest_collection_modifyitems(items):
    # The slowest start first, so that parallel workers finish together.
    items.sort(key=lambda item: item.path.name != "test_process.py")


def lacks_gpu(item):
    return item.get_closest_marker("gpu") is not None and not gogpu.devices()


def pytest_runtest_setup(item):
    if lacks_gpu(item) and os.environ.get("GOGPU_REQUIRE_GPU") != "1":
        pytest.skip("needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    if lacks_gpu(item):
        pytest.fail("GOGPU_REQUIRE_GPU=1, but there is no GPU", pytrace=False)


@pytest.fixture(autouse=True)
def spare_memory_goes_back(request):
    """Parallel workers share a GPU, and would fill it if each kept what its largest test took."""
    yield
    if request.node.get_closest_marker("gpu") and gogpu.devices():
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized() and torch.cuda.memory_reserved() > 1 << 30:
            torch.cuda.empty_cache()
        if gogpu.memory_stats("cuda").cached > 1 << 30:
            gogpu.empty_cache()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    return lambda *argv: (main(argv), *capsys.readouterr())


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(params=several.PARAMS)
def devices(request):
    """Several devices, with each way of copying between them."""
    names, setting = several.TEAMS[request.param]
    with several.exchanging(setting):
        yield names
