import functools
import itertools
import json
import os
import pickle
import runpy
import signal
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from support import run

import gogpu
from gogpu._lab import contexts, winners
from gogpu._lab.identity import Identity
from gogpu._native import core

X = np.linspace(1, 2, 100, dtype=np.float32)
FIXTURE = Path(__file__).parent / "fixtures" / "tuning-1.json"
SCALE = """
__global__ void scale(const float* x, float* y, int n) {
  static_assert(ITEMS != 3, "three will not do");
  int i = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS;
  for (int j = 0; j < min(ITEMS, 4); j++) if (i + j < n) y[i + j] = 2 * x[i + j];
}"""


def tune(*args, **options):
    return gogpu.tune(*args, **{"seconds": 0.005, "progress": False, **options})


def double(x, *_):
    return x * 2


def statuses(result):
    return [trial.status for trial in result.trials]


def defined(code, name="make"):
    """As a notebook's cell would define it."""
    namespace = {"__name__": "__main__"}
    exec(code, namespace)
    return namespace[name]


@pytest.fixture
def fresh():
    """A `make` that no other test's search can be remembered for."""
    salt = uuid.uuid4().hex
    return lambda n: lambda x, *_: salt and x * 2


@pytest.fixture
def entry(fresh, monkeypatch):
    """The file that remembers a search of `fresh`."""
    keys, save = [], winners.save
    monkeypatch.setattr(winners, "save", lambda key, record: (keys.append(key), save(key, record)))
    tune(fresh, {"n": [1, 2]}, double, (X,))
    (key,) = keys
    return Path(core.tuning_dir(), f"{key}.json")


def test_the_fastest_right_one_wins_and_the_rest_have_reasons():
    def make(kind):
        if kind == "broken":
            gogpu.Kernel(SCALE, defines={"ITEMS": 3})
        return {
            "slow": lambda x: time.sleep(0.05) or x * 2,
            "wrong": lambda x: x,
            "raises": lambda x: x.reshape(7),
            "greedy": lambda x: np.empty(1 << 60, np.uint8),
            "nothing": None,
            "fast": double,
        }[kind]

    r = tune(
        make, {"kind": ["slow", "wrong", "broken", "raises", "greedy", "nothing", "fast"]}, double, (X,), force=True
    )
    assert r.ok
    assert (r.best, r.config) == (double, {"kind": "fast"})
    assert statuses(r) == ["right", "wrong", "did not compile", "failed", "out of memory", "failed", "right"]
    assert [trial.median_ms is not None for trial in r.trials] == [trial.ok for trial in r.trials]
    assert r.timing.median_ms == r.trials[-1].median_ms
    for words in (
        "100 of 100 elements differ",
        "kernel.cu(3): error",
        "three will not do",
        "cannot reshape",
        "NoneType",
    ):
        assert words in str(r)
    assert json.loads(json.dumps(r.to_dict()))["config"] == {"kind": "fast"}
    ax = r.plot(Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["kind=fast", "kind=slow"]
    assert ax.patches[0].get_width() == r.timing.median_ms


def test_a_lucky_first_time_does_not_win_and_finalists_take_turns():
    made, calls = [], []

    def make(name):
        made.append(name)
        pause = 0.01 if name == "steady" else 0 if made.count(name) == 1 else 0.1
        return lambda x: calls.append(name) or time.sleep(pause) or x * 2

    r = tune(make, {"name": ["lucky", "steady"]}, double, (X,), remember=False)
    assert r.config == {"name": "steady"}
    assert sorted(calls[-6:-4]) == sorted(calls[-4:-2]) == sorted(calls[-2:]) == ["lucky", "steady"]


@pytest.mark.parametrize("later", [lambda x: x, lambda x: 1 / 0])
def test_finalists_that_go_wrong_give_way(later):
    made = []

    def make(n):
        made.append(n)
        return (lambda x: time.sleep(0.03) or x * 2) if n == 3 else double if made.count(n) == 1 else later

    r = tune(make, {"n": range(4)}, double, (X,), remember=False)
    assert r.config == {"n": 3}
    assert [trial.ok for trial in r.trials] == [False, False, False, True]


def test_none_right_is_a_clear_outcome():
    r = tune(lambda n: lambda x: x * n, {"n": range(3, 16)}, double, (X,))
    assert not r
    assert (r.best, r.config, r.timing) == (None, None, None)
    assert str(r).startswith("no configuration is right, of 13")
    assert "13 wrong" in str(r)
    with pytest.raises(ValueError, match="no configuration"):
        r.plot()


def test_spaces_and_settings_of_any_kind():
    def make(block, dtype):
        return lambda x: np.multiply(x, 2, out=x)

    x, reference = X.copy(), make(0, 0)
    r = tune(make, {"block": [(8, 8), "<b>$"], "dtype": [np.float32, torch.half]}, reference, (x,), inplace=0)
    assert [list(trial["config"].values()) for trial in json.loads(json.dumps(r.to_dict()))["trials"]] == [
        [block, dtype] for block in ([8, 8], "<b>$") for dtype in ("float32", "torch.float16")
    ]
    assert "<b>" not in r._repr_html_()
    np.testing.assert_array_equal(x, X)
    configs = [{"block": 1, "dtype": None}]
    assert tune(make, configs, reference, lambda seed: (X + seed,), inplace=0).config == configs[0]


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"space": {}}, TypeError, "space such as"),
        ({"space": {"n": []}}, ValueError, "values for n, got none"),
        ({"space": {"n": 128}}, TypeError, "list of values for n"),
        ({"space": {"n": "abc"}}, TypeError, "list of values for n"),
        ({"space": {"n": itertools.count()}}, ValueError, "2,000"),
        ({"space": dict.fromkeys("abcdef", range(100))}, ValueError, "1,000,000,000,000 configurations"),
        ({"space": {"m": [1]}}, TypeError, "cannot be called with m"),
        ({"make": None}, TypeError, "make"),
        ({"args": X}, TypeError, "tuple"),
        ({"reference": lambda x: 1 / 0}, ZeroDivisionError, "zero"),
        ({"inplace": 4}, ValueError, "inplace"),
        ({"timeout": 5}, ValueError, "isolate=True"),
        ({"timeout": 0, "isolate": True}, ValueError, "timeout"),
        ({"seconds": 0}, ValueError, "seconds"),
    ],
)
def test_bad_input(fresh, changes, error, words):
    with pytest.raises(error, match=words):
        tune(**{"make": fresh, "space": {"n": [1]}, "reference": double, "args": (X,), **changes})


def test_progress_goes_to_stderr_unless_quiet(fresh, capsys):
    tune(fresh, {"n": [1, 2]}, double, (X,), remember=False)
    assert capsys.readouterr() == ("", "")
    tune(fresh, {"n": [1, 2]}, double, (X,), remember=False, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "1/2" in err
    assert "n=2" in err


def test_ctrl_c_ends_the_search_and_nothing_is_remembered(tmp_path):
    marker = str(tmp_path / "interrupted")

    def make(n):
        if n == 2 and not os.path.exists(marker):
            Path(marker).touch()
            return lambda x: signal.raise_signal(signal.SIGINT)
        return double

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tune(make, {"n": [1, 2]}, double, (X,))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not tune(make, {"n": [1, 2]}, double, (X,)).remembered


def test_a_lost_context_stops_the_search(monkeypatch):
    monkeypatch.setattr(contexts, "synchronize", lambda: "an illegal memory access")
    with pytest.raises(gogpu.CudaError, match=r"n=0 left CUDA unusable.*isolate=True"):
        tune(lambda n: lambda x: x * (2 // n), {"n": [1, 0, 2]}, double, (X,))


def test_isolation_survives_a_crash_and_a_hang():
    def make(kind):
        return {
            "crash": lambda x: os.abort(),
            "hang": lambda x: time.sleep(1000),
            "raises": lambda x: {}["key"],
            "wrong": lambda x: x,
            "good": lambda x: x + x,
        }[kind]

    call = functools.partial(tune, make, {"kind": ["good", "wrong", "raises", "crash", "hang"]}, lambda x: x * 2, (X,))
    r = call(isolate=True, timeout=4, force=True)
    assert statuses(r) == ["right", "wrong", "failed", "failed", "failed"]
    for trial, words in zip(r.trials[2:], ["KeyError", "SIGABRT", "did not finish"], strict=True):
        assert words in trial.reason
    np.testing.assert_array_equal(r.best(X), X * 2)
    assert call(isolate=True).remembered


def test_a_winner_is_remembered_until_forced(fresh):
    made = []

    def make(n):
        made.append(n)
        return fresh(n)

    call = functools.partial(tune, make, {"n": [1, 2, 3]}, double)
    first = call((X,))
    for _ in range(2):
        before, again = len(made), call((X + 1,))
        assert made[before:] == [first.config["n"]]
        assert (again.remembered, again.config, again.trials) == (True, first.config, first.trials)
    assert not first.remembered
    assert not call((X,), force=True).remembered
    assert not call((X,), remember=False).remembered


def test_other_arguments_or_hardware_search_again(fresh, monkeypatch):
    square = np.ones((10, 10), np.float32)
    usual = {"make": fresh, "space": {"n": [1]}, "reference": double, "args": (square, 3)}
    tune(**usual)
    for changes in [
        {"args": (square.astype(np.float64), 3)},
        {"args": (square[:5], 3)},
        {"args": (square.T, 3)},
        {"args": (square, 4)},
        {"args": (square, 3.0)},
        {"args": (square, np.array(3))},
        {"args": (square, np.array(4))},
        {"space": {"n": [1, 2]}},
        {"rtol": 0.1},
        {"cache": "warm"},
    ]:
        assert not tune(**usual | changes).remembered, changes
    assert tune(**usual).remembered
    monkeypatch.setattr(core, "device_model", lambda index: "another model")
    assert not tune(**usual).remembered


def test_a_remembered_winner_is_checked_again():
    def make(factor):
        return lambda x: x * factor

    assert tune(make, {"factor": [2, 3]}, double, (X,), force=True).config == {"factor": 2}
    r = tune(make, {"factor": [2, 3]}, lambda x: x * 3, (X,))
    assert (r.remembered, r.config) == (False, {"factor": 3})
    assert "the remembered factor=2 fails" in str(r)


@pytest.mark.parametrize("edited", ["source", "header"])
def test_an_edited_file_searches_again(tmp_path, edited):
    (tmp_path / "source").write_text('#include "header"\n__global__ void k(int* x) { *x = N; }\n')
    (tmp_path / "header").write_text("// nothing yet\n")
    folder = str(tmp_path)

    def make(n):
        kernel = gogpu.Kernel(Path(folder, "source").read_text(), defines={"N": n}, include_dirs=folder)
        return lambda x: kernel and x * 2

    call = functools.partial(tune, make, {"n": [1]}, double, (X,))
    assert [call().remembered, call().remembered] == [False, True]
    with open(tmp_path / edited, "a") as file:
        file.write("#if N == 2\n#endif\n")
    assert [call().remembered, call().remembered] == [False, True]


def test_a_new_process_finds_the_winner_until_a_helper_changes(tmp_path):
    script = """
        import sys; sys.path.insert(0, {folder!r}); sys.dont_write_bytecode = True
        {padding}
        import dataclasses, functools, threading, gogpu, helpers, numpy as np

        @dataclasses.dataclass
        class Settings:
            names: frozenset = frozenset({{"a", "b", "c", "d"}})

        settings, lock, x = Settings(), threading.Lock(), np.random.rand(1000)

        @functools.cache
        def build(n):
            return gogpu.Kernel("__global__ void k(int* x) {{ *x = N; }}", defines={{"N": n}})

        def make(n, mode):
            kernel = build(n)
            return lambda y: kernel and settings and lock and x.size and mode in {{"p", "q"}} and helpers.double(y)

        r = gogpu.tune(make, {{"n": [1], "mode": {{"p", "q"}}}}, lambda y: y * 2, (x,), seconds=0.005)
        print(r.remembered, r.config)
    """

    def search(seed):
        code = script.format(folder=str(tmp_path), padding="\n" * seed)
        return run(code, GOGPU_CACHE_DIR=tmp_path, PYTHONHASHSEED=seed).stdout.split(" ", 1)

    (tmp_path / "helpers.py").write_text("def double(x): return x * 2")
    remembered, config = search(1)
    assert remembered == "False"
    assert search(2) == ["True", config]
    (tmp_path / "helpers.py").write_text("def double(x): return x + x")
    assert search(3)[0] == "False"


@pytest.mark.parametrize(
    "code",
    [
        "def make(): return lambda x: x * ?",
        "def make(n=?): pass",
        "def make(*, n=?): pass",
        "N = ?\ndef make(): return lambda: N",
        "def helper(): return helper() + ?\ndef make(): return helper",
        "make = (lambda n: lambda: n)(?)",
        "import functools\nmake = functools.partial(lambda n: n, n=?)",
        "import functools\n@functools.cache\ndef make(): return ?",
        "class A:\n  def f(self): return ?\nclass B(A): pass\nmake = B",
        "class A:\n  @property\n  def f(self): return ?\nmake = A()",
        "class A:\n  __slots__ = 'n'\n  def f(self): pass\na = A(); a.n = ?; make = a.f",
        "import collections\nd = collections.OrderedDict(a=[{?}]); d['me'] = d; make = lambda: d",
        "import types\nm = types.ModuleType('mine'); m.n = ?; make = lambda: m.n",
        "import numpy as np\nt = np.float32([?]); make = lambda: t",
        "import numpy as np\nt = np.full(1000, ?); make = lambda: t",
        "import numpy as np\nt = np.random.rand(1000, ?); make = lambda: t",
        "import torch\nm = torch.nn.Softmax(?); make = lambda: m",
        "import torch\n@torch.no_grad()\ndef make(): return ?",
        "import gogpu\nk = gogpu.Kernel('__global__ void k() {} // ?'); make = lambda: k",
        "import gogpu\nk = gogpu.Kernel('__global__ void k() {}', defines={'N': ?}); make = lambda: k",
    ],
)
def test_identity_follows_meaning_and_not_position(code):
    def digest(text, value):
        return Identity(defined(text.replace("?", value))).digest

    assert digest(code, "1") == digest("unrelated = 3\n\n" + code, "1") != digest(code, "2")


def test_identity_reads_triton_kernels(tmp_path):
    pytest.importorskip("triton")

    def digest(name, value):
        path = tmp_path / f"{name}.py"
        path.write_text(
            f"import triton\n@triton.jit\ndef inner(x):\n    return x * {value}\n"
            "@triton.jit\ndef outer(x):\n    inner(x)\nmake = lambda: outer[(1,)]\n"
        )
        return Identity(runpy.run_path(str(path))["make"]).digest

    assert digest("a", 1) == digest("b", 1) != digest("c", 2)


@pytest.mark.gpu
def test_identity_reads_cupy_kernels(cupy):
    def digests(n):
        source = f'extern "C" __global__ void k(int* x) {{ *x = {n}; }}'
        kernels = cupy.RawKernel(source, "k"), cupy.ElementwiseKernel("T x", "T y", f"y = x * {n}", "times")
        return [Identity(kernel).digest for kernel in kernels]

    assert digests(1) == digests(1)
    assert set(digests(1)).isdisjoint(digests(2))


def test_a_make_that_reaches_too_much_is_searched_and_not_remembered():
    table = list(range(300_000))
    r = tune(lambda n: table and double, {"n": [1]}, double, (X,))
    assert r.ok
    assert "not remembered" in str(r)


def test_a_damaged_entry_only_costs_a_search(fresh, entry):
    text = entry.read_text()
    good = json.loads(text)
    changes = [{"winner": 2}, {"winner": -1}, {"winner": "0"}, {"format": None}, {"outcomes": good["outcomes"][:1]}]
    changes.append({"outcomes": [{"status": "right", "median_ms": "fast"}] * 2})
    for damaged in ["", text[:50], "[]", "\0\xff", "[" * 100_000, *(json.dumps(good | change) for change in changes)]:
        entry.write_text(damaged, "latin-1")
        r = tune(fresh, {"n": [1, 2]}, double, (X,))
        assert (r.ok, r.remembered) == (True, False), damaged[:200]
    assert tune(fresh, {"n": [1, 2]}, double, (X,)).remembered


def test_an_entry_that_cannot_be_written_only_costs_a_note(fresh, entry):
    entry.unlink()
    entry.mkdir()  # root could write to a read-only file
    r = tune(fresh, {"n": [1, 2]}, double, (X,))
    assert r.ok
    assert "not remembered" in str(r)


def test_format_1_is_read_and_a_newer_one_is_left_alone(fresh, entry):
    now = json.loads(entry.read_text())
    stored = json.loads(FIXTURE.read_text()) | {"sources": now["sources"]}
    entry.write_text(json.dumps(stored))
    r = tune(fresh, {"n": [1, 2]}, double, (X,))
    assert (r.remembered, r.config, statuses(r)) == (True, {"n": 2}, ["wrong", "right"])
    entry.write_text('{"format": 2}')
    r = tune(fresh, {"n": [1, 2]}, double, (X,))
    assert (r.ok, r.remembered) == (True, False)
    assert "newer gogpu, in format 2" in str(r)
    assert entry.read_text() == '{"format": 2}'


def test_the_oldest_entries_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(core, "tuning_dir", lambda: str(tmp_path))
    monkeypatch.setattr(winners, "MOST_FILES", 2)
    for second, key in enumerate("cab"):
        winners.save(key, winners.Record(0, "", []))
        os.utime(tmp_path / f"{key}.json", (second, second))
    assert sorted(os.listdir(tmp_path)) == ["a.json", "b.json"]


@pytest.mark.gpu
def test_defines_and_launch_shapes_on_a_gpu():
    def make(items, block):
        kernel = gogpu.Kernel(SCALE, defines={"ITEMS": items})
        return lambda x, y: kernel(x, y, x.numel(), threads=-(-x.numel() // items), block=block)

    x = torch.rand(100_003, device="cuda")
    space = {"items": [4, 3, 8], "block": [128, 2048]}
    call = functools.partial(tune, make, space, lambda x, y: y.copy_(x * 2), (x, torch.zeros_like(x)), inplace=1)
    r = call(force=True)
    assert statuses(r) == ["right", "failed", "did not compile", "did not compile", "wrong", "failed"]
    assert r.timing.model == gogpu.devices()[0].name
    y = torch.zeros_like(x)
    r.best(x, y)
    assert torch.equal(y, x * 2)
    assert call().remembered


@pytest.mark.gpu
def test_an_illegal_address_needs_isolation():
    run("""
        import gogpu, numpy as np

        def make(offset):
            kernel = gogpu.Kernel("__global__ void k(float* y, long long offset) { y[offset + threadIdx.x] = 1; }")
            return lambda y: kernel(y, offset, grid=1, block=32)

        def fill(y):
            gogpu.copy(np.ones(32, np.float32), out=y)

        arguments = make, {"offset": [1 << 40, 0]}, fill, (gogpu.zeros(32, "float32"),)
        r = gogpu.tune(*arguments, inplace=0, isolate=True, remember=False, seconds=0.005)
        assert r.config == {"offset": 0} and "illegal" in r.trials[0].reason, r
        try:
            r = gogpu.tune(*arguments, inplace=0, remember=False)
        except gogpu.CudaError as error:
            assert "isolate=True" in str(error), error
        else:
            raise AssertionError(r)
    """)


TRITON = """
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def lanes(N: tl.constexpr):
    return tl.arange(0, N)

@triton.jit
def kernel(N: tl.constexpr):
    tl.static_assert(N != 1, "one is too few")
    if N == 3:
        tl.arange(0, 3)
    lanes(N)

def make(n):
    source = triton.compiler.ASTSource(kernel, {"N": "constexpr"}, {"N": n})
    triton.compile(source, target=GPUTarget("cuda", 80, 32))
"""


@pytest.mark.filterwarnings("ignore:TRITON_")
@pytest.mark.parametrize("isolate", [False, True])
def test_a_triton_compile_error_shows_its_cause(isolate, tmp_path):
    pytest.importorskip("triton")
    (path := tmp_path / "kernels.py").write_text(TRITON)
    r = tune(runpy.run_path(str(path))["make"], {"n": [1, 3, 5]}, double, (X,), isolate=isolate, remember=False)
    assert statuses(r) == ["did not compile"] * 3
    asserted, direct, nested = str(r).splitlines()[1:]
    assert "one is too few, in `tl.static_assert(" in asserted
    assert "power of 2" in direct
    assert "`tl.arange(0, 3)`" in direct
    assert "power of 2" in nested
    assert "`return tl.arange(0, N)`" in nested


def test_the_result_pickles_though_best_is_a_closure():
    r = tune(lambda k: lambda x: x * k, {"k": [2, 3]}, double, (X,), remember=False)
    twin = pickle.loads(pickle.dumps(r))
    assert twin.to_dict() == r.to_dict()
    assert np.array_equal(twin.best(X), 2 * X)

    lock = threading.Lock()
    r = tune(lambda k: lambda x: lock and x * k, {"k": [2]}, double, (X,), remember=False)
    twin = pickle.loads(pickle.dumps(r))
    assert (twin.best, twin.config) == (None, {"k": 2})
    assert "`lock`" in twin.notes[-1]
