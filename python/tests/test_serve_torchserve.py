"""A model archive from the real archiver, in a real TorchServe."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving import build, call, ids, until

from gogpu import recommend

pytest.importorskip("model_archiver")


@pytest.fixture(scope="module")
def rec():
    return build("cpu")


def test_an_archive_holds_the_catalogue_and_spares_other_files(rec, tmp_path, monkeypatch):
    rec.save(tmp_path / "films")
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # where the archiver would clear a folder of the model's name
    path = recommend.archive(tmp_path / "films", tmp_path / "a, [store]" / "films.mar")
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("MAR-INF/MANIFEST.json"))["model"]["modelName"] == "films"
        archive.extractall(tmp_path / "opened")
    for folder in ("opened/catalog", "films"):
        assert ids(recommend.load(tmp_path / folder, device="cpu").recommend("a")) == ids(rec.recommend("a"))
    assert os.listdir(path.parent) == ["films.mar"]
    with pytest.raises(ValueError, match=r"ends in \.mar"):
        recommend.archive(rec, tmp_path / "films.zip")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def torchserve(work):
    inference, management, metrics, grpc_inference, grpc_management, worker = free_ports(6)
    model = {"marName": "films.mar", "minWorkers": 1, "maxWorkers": 1, "batchSize": 4, "maxBatchDelay": 200}
    settings = {
        "inference_address": f"http://127.0.0.1:{inference}",
        "management_address": f"http://127.0.0.1:{management}",
        "metrics_address": f"http://127.0.0.1:{metrics}",
        "grpc_inference_address": "127.0.0.1",
        "grpc_inference_port": grpc_inference,
        "grpc_management_address": "127.0.0.1",
        "grpc_management_port": grpc_management,
        "initial_worker_port": worker,
        "disable_system_metrics": "true",
        "number_of_gpu": 0,
        "models": json.dumps({"films": {"1": model | {"defaultVersion": True}}}),
    }
    (work / "config.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    options = ["--foreground", "--ncs", "--disable-token-auth", "--ts-config", "config.properties"]
    command = [sys.executable, "-c", "from ts.model_server import start; start()", "--start", *options]
    log = work / "log"
    with log.open("w") as output:
        # Its record of the running server goes in TMPDIR, and its workers' sockets in TEMP.
        child = subprocess.Popen(
            [*command, "--model-store", "store", "--models", "films=films.mar"],
            cwd=work,
            env=os.environ | {"TMPDIR": str(work), "TEMP": str(work), "GOGPU_DEVICE": "cpu"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        signs = [f"Inference API bind to: {settings['inference_address']}", "-> WORKER_MODEL_LOADED"]
        until(lambda: all(sign in log.read_text() for sign in signs) or child.poll() is not None)
        assert child.poll() is None
        yield settings["inference_address"]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        print(log.read_text())


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_torchserve_answers_as_the_recommender_does(rec):
    pytest.importorskip("ts")
    as_json, as_form = ({"Content-Type": f"application/{kind}"} for kind in ("json", "x-www-form-urlencoded"))
    requests = [
        ({"text": "größer 玩具", "k": 3}, as_json),
        ({"liked": [4], "where": {"genre": "A"}}, {}),
        ({"text": "a", "k": 0}, as_json),
        (b"{\xff", as_json),
        ({"text": "toys", "k": 2}, as_form),  # as from curl -d
    ]
    with tempfile.TemporaryDirectory() as work:  # a socket's path must be short
        recommend.archive(rec, Path(work, "store", "films.mar"))
        with torchserve(Path(work)) as url, ThreadPoolExecutor(len(requests)) as threads:
            answers = list(threads.map(lambda each: call(url, "/predictions/films", each[0], **each[1]), requests))
    assert [status for status, _ in answers] == [200, 200, 400, 400, 400], answers
    for place in (0, 1):
        assert ids(answers[place][1]) == ids(rec.recommend(**requests[place][0]))
    assert "expected k" in str(answers[2][1])
    assert "Content-Type" in str(answers[4][1])
