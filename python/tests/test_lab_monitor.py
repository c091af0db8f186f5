import copy
import csv
import json
import pickle
import threading
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from support import blocked, late_fill, rounds, run

import gogpu

LOG = (Path(__file__).parent / "fixtures" / "accuracy-log-v1.csv").read_text()
X = np.linspace(1, 2, 100, dtype=np.float32)


def double(x):
    return x * 2


def add(x):
    return x + x


@pytest.fixture
def monitor():
    with gogpu.AccuracyMonitor(every=1) as monitor:
        yield monitor


def statuses(monitor):
    monitor.wait()
    return [record.status for record in monitor.history]


class Held:
    """A reference that waits to be let go."""

    def __init__(self, fn):
        self.fn, self.go, self.threads = fn, threading.Event(), set()

    def __call__(self, *args, **kwargs):
        self.threads.add(threading.current_thread())
        assert self.go.wait(60)
        return self.fn(*args, **kwargs)


def rows(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_every_nth_call_is_checked_and_alerts():
    alerts = []
    with gogpu.AccuracyMonitor(10, on_alert=alerts.append) as monitor:
        watched = monitor.watch(lambda x, i: x * 2 + (i == 20), lambda x, i: x + x, name="f")
        for i in range(1, 36):
            watched(X, i)
    assert [(each.call, each.ok) for each in monitor.history] == [(10, True), (20, False), (30, True)]
    assert alerts == [monitor.history[1]]
    assert (alerts[0].max_abs, alerts[0].mismatches, alerts[0].shapes) == (pytest.approx(1), 100, "float32[100]")
    trend = monitor.trend()
    assert (trend.ok, bool(trend), trend.calls, trend.checked, trend["f"].wrong) == (False, False, 35, 3, 1)
    assert "call 20 was wrong" in str(trend)
    assert "call 20: wrong" in str(alerts[0])
    assert json.loads(json.dumps(trend.to_dict(), allow_nan=False))["functions"]["f"]["wrong"] == 1


def test_nothing_checked_is_not_ok(monitor):
    assert not monitor.trend()
    monitor.watch(double, add)
    assert "nothing was checked" in str(monitor.trend())


@pytest.mark.parametrize("kind", [np.array, torch.tensor, lambda x: gogpu.asarray(x.copy(), "cpu")])
def test_the_caller_goes_on_and_may_reuse_everything(monitor, kind):
    x, out, scales = kind(X), kind(X), [2]
    reference = Held(lambda x, scales: np.asarray(x) * scales[0])
    watched = monitor.watch(lambda x, scales: gogpu.copy(np.asarray(x) * scales[0], out=out), reference)
    assert watched(x, scales=scales) is out
    np.asarray(x)[:], np.asarray(out)[:], scales[0] = 0, 7, 5
    assert (monitor.wait(0.01), monitor.trend(timeout=0).pending) == (False, 1)
    reference.go.set()
    assert statuses(monitor) == ["right"]
    assert threading.current_thread() not in reference.threads


@pytest.mark.parametrize(("limit", "checked"), [({"max_pending": 3}, 3), ({"max_bytes": 1}, 1)])
def test_a_full_queue_drops_and_recovers(limit, checked):
    monitor, reference = gogpu.AccuracyMonitor(1, **limit), Held(add)
    watched = monitor.watch(double, reference)
    for _ in range(10):
        watched(X)
    reference.go.set()
    trend = monitor.trend(timeout=None)
    assert (trend.checked, trend.dropped, trend.pending) == (checked, 10 - checked, 0)
    watched(X)
    assert monitor.close()
    watched(X)
    assert monitor.trend().checked == checked + 1
    with pytest.raises(ValueError, match="closed"):
        monitor.watch(double, add)


@pytest.mark.parametrize(
    ("fn", "reference", "status"),
    [
        (lambda x: (x, {"a": x.sum(), "b": None}), lambda x: [x, {"a": x.sum()}], "right"),
        (lambda x: (x, x), lambda x: (x, -x), "wrong"),
        (lambda x: (x, x), lambda x: x, "wrong"),
        (lambda x: x[1:], lambda x: x, "wrong"),
        (lambda x: x * np.nan, lambda x: x, "wrong"),
        (lambda x: x.astype(np.float16), lambda x: x, "wrong"),
        (lambda x: x / 3, lambda x: x.astype(np.float64) / 3, "right"),
        (lambda x: x[:0], lambda x: x[:0], "right"),
        (lambda x: None, lambda x: x, "failed"),
        (lambda x: object(), lambda x: x, "failed"),
    ],
)
def test_kinds_of_result(monitor, fn, reference, status):
    monitor.watch(fn, reference)(X)
    assert statuses(monitor) == [status]


def test_honest_cancellation_is_no_alarm(monitor):
    random = np.random.default_rng(0)
    watched = monitor.watch(lambda x: x.sum(), lambda x: x.astype(np.float64).sum())
    for _ in range(20):
        x = random.standard_normal(1000, np.float32)
        watched(x - x.mean() + np.float32(1e-5))
    assert statuses(monitor) == ["right"] * 20


def test_written_arguments(monitor, device):
    def scale(x, out, by=2):
        out += x * by

    x, out = torch.tensor(X, device=device), torch.ones(100, device=device)
    with torch.inference_mode():
        monitor.watch(scale, lambda x, out: out + x + x, inplace=1)(x, out)
        monitor.watch(scale, scale, inplace="out")(x, by=3, out=out)
        monitor.watch(scale, lambda x, out: scale(x, out, 3), inplace=[1])(x, out)
    assert statuses(monitor) == ["right", "right", "wrong"]
    assert list(monitor.trend().functions) == ["scale", "scale #2", "scale #3"]
    torch.testing.assert_close(out, 1 + 7 * x)


def test_a_module_takes_the_original_s_place(monitor, device):
    layer, x = torch.nn.Linear(8, 4).to(device), torch.rand(5, 8, device=device)
    model = torch.nn.Sequential(monitor.watch(layer, lambda x: x @ layer.weight.T + layer.bias))
    model(x).sum().backward()
    assert statuses(monitor) == ["right"]
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
    assert layer.weight.grad is not None
    model.eval()
    assert not layer.training
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin[0].weight is not layer.weight
        assert torch.equal(twin(x), layer(x))
    assert monitor.trend().calls == 1


def test_a_traced_module_can_be_watched_and_copied(monitor):
    watched = monitor.watch(torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.ReLU())), torch.relu)
    assert watched(-torch.ones(1)) == copy.deepcopy(watched)(-torch.ones(1)) == 0
    assert statuses(monitor) == ["right"]


def test_the_reference_runs_under_the_caller_s_autocast(monitor):
    weight = torch.rand(8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        monitor.watch(lambda x: x @ weight, lambda x: x.mm(weight))(torch.rand(4, 8).bfloat16())
    assert statuses(monitor) == ["right"]


def test_a_training_step_is_no_alarm(monitor):
    layer = torch.nn.Linear(8, 4)
    reference = Held(layer)
    monitor.watch(layer, reference)(torch.rand(5, 8)).sum().backward()
    torch.optim.SGD(layer.parameters(), 1).step()
    reference.go.set()
    trend = monitor.trend(timeout=None)
    assert (trend.wrong, trend.skipped) == (0, 1)


def test_threads_share_the_count():
    monitor = gogpu.AccuracyMonitor(10, history=25)
    watched = monitor.watch(double, add)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(watched, (X + i for i in range(1000))))
    trend = monitor.trend(timeout=None)
    assert (trend.ok, trend.calls, trend.checked, len(monitor.history)) == (True, 1000, 100, 25)


def test_failures_are_reported_and_break_nothing(tmp_path, caplog):
    def reference(x):
        raise SystemExit("gone") if x[0] == 1 else ZeroDivisionError("zero")

    def alert(record):
        monitor.wait()
        raise KeyError("pager")

    monitor = gogpu.AccuracyMonitor(1, log=tmp_path / "log.csv", on_alert=alert)
    (tmp_path / "log.csv").write_text("another's\n")
    broken, wrong = monitor.watch(double, reference), monitor.watch(np.negative, add)
    assert [fn(x)[0] for fn, x in ((broken, X), (broken, X + 1), (wrong, X))] == [2, 4, -1]
    assert statuses(monitor) == ["failed", "failed", "wrong"]
    assert all(words in str(monitor.trend()) for words in ("zero", "pager", "not an accuracy log"))
    assert all(words in caplog.text for words in ("gone", "pager", "not an accuracy log"))
    assert (tmp_path / "log.csv").read_text() == "another's\n"


def test_the_function_s_own_error_comes_through(monitor):
    with pytest.raises(ZeroDivisionError):
        monitor.watch(lambda x: 1 / 0, add)(X)
    assert (monitor.trend().pending, monitor.history) == (0, [])


@pytest.mark.parametrize(("errors", "direction"), [(range(1, 21), "rising"), (range(20, 0, -1), "falling")])
def test_drift_shows_before_it_fails(monitor, errors, direction):
    steady = monitor.watch(double, add)
    drifting = monitor.watch(lambda x, e: x + e / 100, lambda x, e: x, name=r"_$\bad$", rtol=0, atol=1)
    for error in errors:
        steady(X), drifting(X, error)
    trend = monitor.trend(timeout=None)
    assert (trend.ok, trend.direction, trend["double"].direction) == (True, direction, "steady")
    assert (trend.early_error, trend.recent_error) == pytest.approx((errors[2] / 100, errors[-3] / 100), rel=1e-4)
    ax = trend.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.lines[1].get_ydata() == pytest.approx([error / 100 for error in errors], rel=1e-4)


@pytest.mark.parametrize("before", ["", LOG, "\ufeff" + LOG.replace("\n", "\r\n"), LOG.rstrip()])
def test_the_log_appends_and_holds_no_formula(tmp_path, before):
    (path := tmp_path / "log.csv").write_text(before, encoding="utf-8", newline="")
    with gogpu.AccuracyMonitor(1, log=path) as monitor:
        for name in ("=1+1", "\t@x", 'é,"\n;-1'):
            monitor.watch(double, lambda x: x * 2 + 1, name=name)(X)
    logged = rows(path)
    assert [row["name"] for row in logged] == ["blur"] * bool(before) + ["'=1+1", "'@x", "é,\" ;'-1"]
    assert (logged[-1]["status"], float(logged[-1]["max_abs"])) == ("wrong", monitor.history[-1].max_abs)


def test_the_log_can_be_rotated(tmp_path):
    with gogpu.AccuracyMonitor(1, log=tmp_path / "log.csv") as monitor:
        (tmp_path / "log.csv").unlink()
        monitor.watch(double, add)(X)
    assert [row["call"] for row in rows(tmp_path / "log.csv")] == ["1"]


@pytest.mark.parametrize(
    ("content", "words"), [(LOG.replace("\n1,", "\n2,"), "version 2.*newer"), ("a,b\n", "not an"), ("\0\0", "not an")]
)
def test_other_logs_are_refused_and_kept(tmp_path, content, words):
    (tmp_path / "log.csv").write_text(content)
    with pytest.raises(ValueError, match=f"log.csv.*{words}"):
        gogpu.AccuracyMonitor(log=tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text() == content


def test_bad_arguments(monitor, tmp_path):
    for options in ({"every": 0}, {"history": -1}, {"max_pending": 0}, {"log": tmp_path}):
        with pytest.raises(ValueError, match=r"1 or more|folder"):
            gogpu.AccuracyMonitor(**options)
    for options in ({"every": 1.5}, {"on_alert": "me"}):
        with pytest.raises(TypeError, match=next(iter(options))):
            gogpu.AccuracyMonitor(**options)
    with pytest.raises(TypeError, match="reference"):
        monitor.watch(double, X)


def test_exit_finishes_quick_checks_and_leaves_endless_ones(tmp_path):
    run(f"""
        import threading, numpy as np, torch, gogpu
        def busy(x):
            while True:
                torch.ones(300, 300) @ torch.ones(300, 300)
        quick = gogpu.AccuracyMonitor(1, log={str(tmp_path / "log.csv")!r})
        watched = quick.watch(np.abs, np.abs)
        watched(np.ones(3)), quick.wait(), watched(np.ones(3))
        for reference in (busy, lambda x: threading.Event().wait()):
            gogpu.AccuracyMonitor(1).watch(np.abs, reference)(np.ones(3))
    """)
    assert len(rows(tmp_path / "log.csv")) == 2


def test_forks():
    run("""
        import os, sys, numpy as np, gogpu
        monitor = gogpu.AccuracyMonitor(1)
        watched = monitor.watch(np.negative, lambda x: -x)

        def in_child(test):
            if not (pid := os.fork()):
                os._exit(int(not (watched(np.ones(3))[0] == -1 and test(monitor.trend(timeout=None)))))
            assert os.waitpid(pid, 0)[1] == 0

        in_child(lambda trend: trend.ok)
        watched(np.ones(3))
        in_child(lambda trend: trend.calls == 1 and trend.pending == 0)
        monitor.wait()
        in_child(lambda trend: "ForkError" in trend.problems[0])
        assert monitor.trend().ok
    """)


def test_compiling_goes_through_it(monitor):
    watched = monitor.watch(double, add)
    compiled = torch.compile(lambda x: watched(x) + 1, backend="eager", fullgraph=True)
    assert monitor.watch(compiled, lambda x: x + x + 1)(torch.ones(2)).tolist() == [3, 3]
    assert statuses(monitor) == ["right"]


@pytest.mark.gpu
def test_the_caller_does_not_wait_for_the_gpu(monitor):
    x, watched = torch.rand(1000, device="cuda"), monitor.watch(double, add)
    for _ in range(2):
        watched(x), x.zero_().add_(1), monitor.wait()
    with blocked():
        watched(x), x.zero_()
    assert statuses(monitor) == ["right"] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["torch", "gogpu", "cupy"])
def test_copies_are_in_the_order_of_the_caller_s_stream(monitor, kind):
    library = pytest.importorskip(kind)
    x = library.zeros(
        1000, dtype=getattr(library, "float32", "float32"), **{"device": "cuda"} if kind != "cupy" else {}
    )
    stream, seen = library.cuda.Stream(non_blocking=True) if kind == "cupy" else gogpu.Stream(), []

    def reference(x, value):
        seen.append(float(gogpu.copy(x, out=np.empty(1000, np.float32)).mean()))
        return np.full(1000, -value, np.float32)

    watched = monitor.watch(lambda x, value: late_fill(x, -value, stream), reference, inplace=0)
    for value in rounds():
        with stream:
            late_fill(x, value, stream)
            watched(x, value)
            late_fill(x, 9, stream)
    assert (statuses(monitor), seen) == (["right"] * 2, [1, 2])


@pytest.mark.gpu
def test_graph_capture_is_skipped_and_survives_a_running_check():
    run("""
        import threading, torch, gogpu
        monitor, go = gogpu.AccuracyMonitor(1), threading.Event()
        def reference(x):
            go.wait()
            return x + x + torch.zeros(1 << 24, device="cuda").sum().item()
        x, watched = torch.ones(1000, device="cuda"), monitor.watch(lambda x: x * 2, reference)
        watched(x)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = watched(x)
            go.set()
            monitor.wait()
        x.fill_(4), graph.replay()
        trend = monitor.trend()
        assert (y[0].item(), trend.ok, trend.checked, trend.skipped) == (8, True, 1, 1), trend
    """)


@pytest.mark.parametrize("back_to_eval", [False, True])
def test_training_after_a_checked_call_is_no_alarm(monitor, back_to_eval):
    model, x, go = torch.nn.BatchNorm1d(4).eval(), torch.arange(12.0).reshape(3, 4), threading.Event()
    monitor.watch(double, lambda x: go.wait() and add(x))(X)  # holds the queue
    monitor.watch(model, model, name="model")(x)
    model.train()
    if back_to_eval:
        model(x)
        model.eval()
    go.set()
    trend = monitor.trend(timeout=None)
    assert trend.ok
    assert trend["model"].skipped == 1


def test_statistics_that_each_call_updates_excuse_nothing(monitor):
    monitor.watch(torch.nn.BatchNorm1d(4), torch.nn.BatchNorm1d(4, eps=1))(torch.arange(12.0).reshape(3, 4))
    assert statuses(monitor) == ["wrong"]


class Batch(UserDict):
    indices = property(lambda self: self["indices"])


class Namespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@pytest.mark.parametrize("wrap", [lambda x: Batch(indices=x), lambda x: Namespace(indices=x), lambda x: x.topk(3)])
def test_the_reference_gets_the_callers_kind_of_container(monitor, wrap):
    batch, go = wrap(torch.arange(5.0)), threading.Event()
    indices = batch.indices
    monitor.watch(lambda b: double(b.indices), lambda b: go.wait() and add(b.indices))(batch)
    indices.zero_()
    go.set()
    assert statuses(monitor) == ["right"]
    assert batch.indices is indices


def test_each_watch_has_a_name_in_the_trend_and_beside_its_plot(monitor):
    for name in ("f #3", "f", "f"):
        monitor.watch(double, add, name=name)(X)
    trend = monitor.trend(timeout=None)
    assert "f" in trend
    assert "g" not in trend
    assert [trend[name].checked for name in trend] == [1, 1, 1]
    ax = trend.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1


def test_a_python_float_is_as_precise_as_its_inputs(monitor):
    x = torch.rand(1000, generator=torch.Generator().manual_seed(0))
    monitor.watch(lambda x: x.sum().item(), lambda x: x.double().sum().item())(x)
    monitor.watch(lambda x: (x.sum() * 1.001).item(), lambda x: x.double().sum().item())(x)
    monitor.watch(lambda x: x.float().sum().item(), lambda x: x.sum().item())(x.double())
    assert statuses(monitor) == ["right", "wrong", "wrong"]


def test_written_arrays_count_beside_a_result(monitor, device):
    def step(rate):
        def update(x, *, total, scratch):
            total += rate * x
            scratch += rate != 1
            return x.sum()

        return update

    for rate in (1, 1.00000001, 2):  # the second also writes where the reference does not
        x, total, scratch = torch.ones(3, 8, device=device)
        monitor.watch(step(rate), step(1), inplace=["total", "scratch"])(x, total=total, scratch=scratch)
    assert statuses(monitor) == ["right", "right", "wrong"]
    assert monitor.history[2].problem.startswith("in an argument that it writes, 8 of 8 elements differ")
