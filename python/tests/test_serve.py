"""The server over a real recommender. Go's tests cover the queue, the guards and the faults, with a fake."""

import contextlib
import gc
import hashlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from scipy import stats
from serving import ask, build, call, connect, ids, items, metric, until
from support import assert_refused, label, only, run
from text_models import tiny_model

from gogpu import Error, recommend
from gogpu._workloads import models
from gogpu._workloads.areas import serve as area
from gogpu._workloads.context import Context
from gogpu._workloads.runner import measure


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("GOGPU_TOKEN", raising=False)


@pytest.fixture(scope="module")
def rec():
    return build("cpu")


@pytest.fixture(scope="module")
def folder(rec, tmp_path_factory):
    rec.save(path := tmp_path_factory.mktemp("served") / "catalog")
    return path


def is_free(url):
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", urlsplit(url).port))
        return True
    return False


def test_a_pool_gives_each_of_many_clients_its_own_answer(folder, device):
    requests = [{"text": text, "k": 1 + i % 7} for i, text in enumerate(models.texts(tiny_model(), 60, 5))]
    requests += [{"liked": [i], "where": {"genre": "B"}, "diversity": 0.5} for i in range(1, 30)]
    requests += [{"user": "ann"}, {"text": "a " * 1000}, {"vector": np.linspace(-1, 1, 128).tolist()}]
    direct = recommend.load(folder, device=device)
    with recommend.serve(folder, devices=[device, device]) as server, ThreadPoolExecutor(16) as threads:
        bad = [threads.submit(call, server.url, "/recommend", {"liked": [-i]}) for i in range(1, 9)]
        answers = list(threads.map(lambda request: ask(server, **request), requests))
        assert {each.result()[0] for each in bad} == {404}
        health = {"status": "ok", "devices": [{"device": label(device), "status": "ok"}] * 2}
        assert call(server.url, "/healthz") == (200, health)
        assert metric(server.url, f'gogpu_batch_size_sum{{device="{label(device)}"}}') == len(requests)
        if device == "cuda":
            assert metric(server.url, 'gogpu_gpu_memory_total_bytes{device="cuda:0"}') > 1e9
    same = 0
    for request, answer in zip(requests, answers, strict=True):
        expected = direct.recommend(**request)
        assert answer["results"][0]["score"] == pytest.approx(expected[0].score, abs=2e-3)
        assert len(answer["results"]) == len(expected)
        same += ids(answer) == ids(expected)
    # A GPU's sums depend a little on the batch, which can turn a near tie.
    assert same >= len(requests) * (1 if device == "cpu" else 0.6)


def test_an_answer_holds_the_items_and_the_times(rec):
    with recommend.serve(rec) as server:
        answer = ask(server, text=items()[5]["title"], k=1, fields=["year"])
    [best] = answer["results"]
    assert (best["id"], best["fields"]) == (5, {"year": 1965})
    assert sum(best["parts"].values()) == pytest.approx(best["score"], abs=1e-6)
    *stages, total = answer["times_ms"].values()
    assert list(answer["times_ms"]) == ["prepare", "queue", "encode", "search", "rank", "total"]
    assert 0 < sum(stages) <= total


def test_bad_requests_get_their_cause(rec):
    cases = [
        ({}, 400, "expected text"),
        ({"text": " "}, 400, "empty"),
        ({"text": "a", "k": 0}, 400, "expected k"),
        ({"text": "a", "where": {"colour": 1}}, 400, "colour"),
        ({"vector": [1, 2]}, 400, "128 numbers"),
        ({"query": "a"}, 400, "expected text, vector"),
        ({"user": "nobody"}, 404, "nobody"),
        (b"text=toys", 400, "JSON"),
        (b" " * (20 << 20), 413, "at most 1.00 MiB"),
    ]
    with recommend.serve(rec) as server:
        for body, status, words in cases:
            got, answer = call(server.url, "/recommend", body)
            assert (got, words in answer["error"]) == (status, True), answer


def test_a_server_stops_when_closed_or_collected_and_leaves_the_recommender(rec):
    closed, dropped = recommend.serve(rec), recommend.serve(build("cpu"))
    gc.collect()
    assert len(ask(dropped, text="a")["results"]) == 10
    assert dropped.url in repr(dropped)
    urls = closed.url, dropped.url
    closed.close()
    closed.close()
    del dropped
    until(lambda: all(map(is_free, urls)))
    assert len(rec.recommend("a")) == 10


def test_a_closed_recommender_shows_in_health_and_is_not_served_again():
    rec = build("cpu")
    with recommend.serve(rec) as server:
        rec.close()
        status, health = call(server.url, "/healthz")
        assert (status, health["devices"][0]["error"]) == (503, "the recommender is closed")
    with pytest.raises(Error, match="closed"):
        recommend.serve(rec)


def test_bad_options_are_refused(rec, tmp_path):
    cases = [
        ({"port": 70000}, "port"),
        ({"queue": 0}, "queue"),
        ({"max_batch": 10**6}, "max_batch"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"token": ""}, "empty"),
        ({"token": "two words"}, "without spaces"),
        ({"host": "192.0.2.1"}, "needs a token"),
        ({"host": None}, "host to be a str"),
        ({"anonymous": "no"}, "anonymous to be True or False"),
        ({"ab": tmp_path / "none.json"}, "none.json"),
        ({"ab": a_test(weights={"fame": 1})}, '"trial".*fame'),
        ({"ab": a_test(catalog=tmp_path / "gone")}, '"trial".*gone'),
    ]
    for options, words in cases:
        with pytest.raises((TypeError, ValueError, Error), match=words):
            recommend.serve(rec, **options)
    with recommend.serve(rec) as server, pytest.raises(ValueError, match="no A/B test"):
        server.ab_report()


def test_the_token_comes_from_the_environment(rec, monkeypatch):
    monkeypatch.setenv("GOGPU_TOKEN", "s3cret")
    with recommend.serve(rec) as server:
        assert call(server.url, "/recommend", {"text": "a"})[0] == 401
        assert call(server.url, "/recommend", {"text": "a"}, Authorization="Bearer s3cret")[0] == 200


def a_test(**trial):
    both = [{"name": "control", "weight": 3}, {"name": "trial", "weight": 2, **trial}]
    return {"version": 1, "name": "spring", "configurations": both}


def assigned(user):
    """The rule as the manual gives it."""
    point = int.from_bytes(hashlib.sha256(f"spring:{user}".encode()).digest()[:4], "big") / 2**32
    return "control" if point * 5 < 3 else "trial"


def test_the_report_agrees_with_scipy(rec):
    samples = {"control": [], "trial": []}
    with recommend.serve(rec, ab=a_test(k=np.int64(40))) as server:
        for user in range(80):
            answer = ask(server, text="a", user=user if user % 2 else str(user))
            name = assigned(user)
            assert (answer["configuration"], len(answer["results"])) == (name, 40 if name == "trial" else 10)
            samples[name].append(
                [answer["times_ms"]["total"], answer["times_ms"]["total"] - answer["times_ms"]["queue"]]
            )
        assert call(server.url, "/ab") == (200, server.ab_report().to_dict())
    report = server.ab_report()
    control, trial = report.configurations
    assert (control["requests"], trial["requests"], control["total"]["welch"]) == (*map(len, samples.values()), None)
    for column, measure_name in enumerate(["total", "work"]):
        ours, baseline = (np.array(samples[name])[:, column] for name in ("trial", "control"))
        expected, got = stats.ttest_ind(ours, baseline, equal_var=False), trial[measure_name]
        figures = [expected.statistic, expected.df, expected.pvalue, *expected.confidence_interval()]
        assert [got["welch"][key] for key in ("t", "df", "p", "low_ms", "high_ms")] == pytest.approx(figures, rel=1e-6)
        assert got["p95_ms"] == pytest.approx(np.quantile(ours, 0.95, method="inverted_cdf"), rel=0.0051)
    assert re.search(r"trial +40.0%.* ms \(", str(report))


def test_a_catalogue_that_cannot_answer_falls_back(rec, tmp_path):
    build("cpu", encoder=None, vectors=rec.vectors()[::-1].copy()).save(tmp_path / "no text")
    (tmp_path / "ab.json").write_text(json.dumps(a_test(catalog="no text")), encoding="utf-16")
    user = next(user for user in range(100) if assigned(user) == "trial")
    with recommend.serve(rec, ab=tmp_path / "ab.json") as server:
        by_text, by_item = ask(server, text="a", user=user), ask(server, liked=[4], user=user)
        assert metric(server.url, 'gogpu_fallbacks_total{configuration="trial"}') == 1
    assert (by_text["fallback"], ids(by_text)) == (True, ids(rec.recommend("a")))
    assert (by_item["fallback"], ids(by_item) == ids(rec.recommend(liked=[4]))) == (False, False)


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_the_command_finishes_an_accepted_request_after_a_signal(folder, tmp_path, sign):
    (tmp_path / "token").write_text("s3cret\r\n", encoding="utf-8-sig")
    (tmp_path / "ab.json").write_text(json.dumps(a_test()))
    options = ["--port", "0", "--token-file", "token", "--ab", "ab.json", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "gogpu", "serve", folder, *options],
        cwd=tmp_path,
        env=os.environ | only("cpu") | {"GOGPU_LOG": "debug"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            log = ""
            while not (found := re.search(r"http://\S+", log)):
                line = child.stderr.readline()
                assert line, log
                log += line
            assert call(found[0], "/metrics")[0] == 401
            connection, body = connect(found[0]), b'{"user": "ann"}'
            headers = {"Authorization": "Bearer s3cret", "Expect": "100-continue", "Content-Length": str(len(body))}
            connection.request("POST", "/recommend", headers=headers)
            assert b"100" in connection.sock.recv(100, socket.MSG_PEEK)
            child.send_signal(sign)
            until(lambda: is_free(found[0]))
            connection.send(body)
            assert len(json.load(connection.getresponse())["results"]) == 10
            connection.close()
            out, err = child.communicate(timeout=120)
        finally:
            child.kill()
    assert (child.returncode, sum(each["requests"] for each in json.loads(out)["configurations"])) == (0, 1)
    assert "s3cret" not in log + err


def test_the_command_refuses_in_one_line(cli, folder):
    Path("empty").write_text("\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(cli("serve", str(folder), "--port", str(taken.getsockname()[1])), "already in use")
    assert_refused(cli("serve", "nowhere", "--port", "0"), "nowhere")
    assert_refused(cli("serve", str(folder), "--port", "0", "--token-file", "empty"), "token is empty")
    assert_refused(cli("serve", str(folder), "--port", "0", "--token-file", "gone"), "cannot read a token")


def test_memory_levels_off_under_load(folder, device):
    run(
        f"""
        from gogpu import recommend
        from gogpu._workloads.clients import TOKEN, Clients, memory

        clients = Clients([{{"text": str(i), "user": i, "where": {{"year": {{"$lt": 2000 + i}}}}}} for i in range(500)]
                          + [{{"liked": [1 + i % 59], "user": i}} for i in range(2000)], 10)
        with recommend.serve({str(folder)!r}, token=TOKEN, ab={a_test()!r}) as server:
            held = []
            for _ in range(5):
                assert not clients.run(server.url, 2500, connections=16).failed
                held.append(memory(server.url))
        clients.close()
        # A new thread or size of batch adds to one round. A leak adds to all: 5 MB, if each answer were kept.
        for name in ("host", "device pool"):
            assert min(after[name] - before[name] for before, after in zip(held, held[1:])) < 1 << 20, held
        """,
        **only(device),
    )


def test_a_process_may_end_while_it_serves(folder, device):
    done = run(
        f"""
        import contextlib, threading, gogpu
        from serving import ask

        def keep_asking():
            with contextlib.suppress(Exception):
                while True:
                    ask(server, text="a")

        server = gogpu.recommend.serve({str(folder)!r})
        threading.Thread(target=keep_asking, daemon=True).start()
        ask(server, text="a")
        """,
        **only(device),
    )
    assert "panic" not in done.stderr


@pytest.mark.gpu
def test_a_lost_gpu_shows_in_health_and_the_process_lives(folder):
    run(
        f"""
        import contextlib, gogpu
        from serving import ask, call

        with gogpu.recommend.serve({str(folder)!r}, devices=[0]) as server:
            ask(server, text="a")
            with contextlib.suppress(gogpu.CudaError):
                gogpu.Kernel('extern "C" __global__ void stop() {{ __trap(); }}')(grid=1, block=1)
                gogpu.synchronize()
            assert call(server.url, "/recommend", dict(text="a"))[0] == 503
            status, health = call(server.url, "/healthz")
            assert (status, health["devices"][0]["status"]) == (503, "failed"), health
        """
    )


def test_the_workloads_need_no_graph_for_the_default_ranking(rec):
    assert (rec.info.weights["graph"], rec.info.weights["landmark"]) == (0, 0)


def test_the_workloads_run_and_notice_a_leak_and_a_wrong_answer(device, monkeypatch):
    context = Context(True, label(device))
    rows = [measure(workload, context) for workload in area.workloads()]
    assert [(row.status, row.reason) for row in rows] == [("right", None)] * 3
    assert "after it: host" in rows[2].times.notes[-1]
    held = itertools.count(step=1 << 30)
    monkeypatch.setattr(area, "memory", lambda _: {"host": next(held)})
    assert "host memory grew by 1024 MiB" in measure(rows[2].workload, context).reason
    fetch = area.fetch
    monkeypatch.setattr(area, "fetch", lambda url, body: fetch(url, body | {"text": "another"}))
    assert measure(rows[0].workload, Context(True, label(device))).status == "wrong"
