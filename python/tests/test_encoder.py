"""gogpu.Encoder, as its callers see it."""

import contextlib
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import INTERRUPT, assert_same, label, late_fill, only, rounds, run
from text_models import MINILM, SENTENCES, assert_alike, real_model, reference, tiny_model

import gogpu
from gogpu._native import core
from gogpu._workloads import models


@pytest.fixture
def encoder(device):
    with gogpu.Encoder(tiny_model(), devices=device) as opened:
        yield opened


def many(device, seed=0):
    """Texts for several batches."""
    return models.texts(tiny_model(), 3000 if device == "cpu" else 30_000, seed)


def test_the_default_model_agrees_with_sentence_transformers(device):
    folder = real_model(MINILM)
    texts = [*SENTENCES, "thank", "thanks", "okay", "great", "please", "no", "!"]  # on which fp8 does worst
    expected = reference(folder).encode(texts)
    for dtype, least in (
        {"float16": 0.999, "bfloat16": 0.999, "fp8": 0.99}.items() if device == "cuda" else [(None, 0.99999)]
    ):
        with gogpu.Encoder(folder, dtype=dtype, devices=device) as encoder:
            assert (encoder.dim, encoder.max_tokens, encoder.dtype) == (384, 256, dtype or "float32")
            assert_alike(encoder.encode(texts), expected, least)


def test_each_text_is_encoded_as_if_alone(encoder):
    texts = ["hi", "word " * 1000, ""]
    rows = encoder.encode(texts)
    assert (type(rows), rows.shape, rows.dtype) == (np.ndarray, (3, 128), np.float32)
    assert_alike(rows, np.stack([encoder.encode(text) for text in texts]))
    assert_alike(rows, reference(tiny_model()).encode(texts), 0.9999)


def test_batches_keep_their_order(encoder, device):
    texts = many(device)
    rows = encoder.encode(texts)
    assert_alike(rows[::-7], encoder.encode(texts[::-7]))
    if device == "cpu":
        assert_same(rows[::-7], encoder.encode(texts[::-7]))
    assert_alike(encoder.encode([""] * len(texts)), np.tile(encoder.encode(""), (len(texts), 1)))


def test_any_sequence_of_strings(encoder):
    texts = ["toys", "that come", "alive"]
    expected = encoder.encode(texts)
    for given in (tuple(texts), iter(texts), np.array(texts), np.array(texts, object), dict(enumerate(texts)).values()):
        assert_same(encoder.encode(given), expected)
    assert encoder.encode([]).shape == (0, 128)
    assert encoder.tokenize([]) == []


def test_surrogates_and_nuls():
    encoder = gogpu.Encoder(tiny_model(), devices="cpu")
    assert encoder.tokenize(["a\ud800b", "a\0b", "a \ud83d\ude00"]) == encoder.tokenize(["ab", "ab", "a 😀"])
    assert encoder.tokenize("b", prompt="a\udc00") == encoder.tokenize("ab")


def test_only_the_first_mebibyte_is_read():
    encoder = gogpu.Encoder(tiny_model(), devices="cpu")
    assert encoder.tokenize([blank + "a b" for blank in (" " * (2**20 - 2), "\xa0" * (2**19 - 1))]) == encoder.tokenize(
        ["a"] * 2
    )


def test_results_on_the_device(encoder, device):
    texts = many(device)
    expected = encoder.encode(texts)
    rows = encoder.encode(texts, device=device)
    assert (type(rows), rows.device) == (gogpu.Array, label(device))
    assert_alike(rows.numpy(), expected)
    assert_alike(encoder.encode(texts[0], device=device).numpy(), expected[0])
    for wide in (np.full((9, 256), np.nan, np.float32), gogpu.asarray(np.full((9, 256), np.nan, np.float32), device)):
        out = wide[:, ::2]
        assert encoder.encode(texts[:9], out=out) is out
        assert_alike(gogpu.asarray(out).numpy(), expected[:9])
        assert np.isnan(gogpu.asarray(wide[:, 1::2]).numpy()).all()


@pytest.mark.gpu
def test_a_torch_result_follows_its_stream():
    torch = pytest.importorskip("torch")
    encoder, texts = gogpu.Encoder(tiny_model(), devices="cuda"), many("cuda")
    expected, side = encoder.encode(texts), torch.cuda.Stream()
    for value in rounds():
        with torch.cuda.stream(side):
            out = torch.empty(len(texts), 128, device="cuda")
            late_fill(out, value)
            assert_alike(encoder.encode(texts, out=out).cpu().numpy(), expected)
            assert out._version > 0


def test_token_ids(encoder, device):
    texts = models.texts(tiny_model(), 5, shortest=6, longest=6)
    ids = encoder.tokenize(texts)
    assert ids[0] == encoder.tokenize(texts[0])
    for given in (ids, np.array(ids), np.asfortranarray(ids, np.int32), gogpu.asarray(np.array(ids), device)):
        assert_same(encoder.encode_tokens(given), encoder.encode(texts))
    assert_same(encoder.encode_tokens(encoder.tokenize(SENTENCES)), encoder.encode(SENTENCES))
    assert encoder.encode_tokens([]).shape == (0, 128)


def test_max_tokens():
    short, whole = (gogpu.Encoder(tiny_model(), devices="cpu", max_tokens=limit) for limit in (4, None))
    assert (short.max_tokens, whole.max_tokens) == (4, 64)
    assert_same(short.encode("a b c d"), whole.encode("a b"))


@pytest.mark.parametrize(
    "devices", [["cpu"] * 3, *(pytest.param(d, marks=pytest.mark.gpu) for d in ([0, 0], ["cpu", 0]))], ids=str
)
def test_several_devices_share_the_batches(devices):
    texts, home = many(devices[-1]), devices[-1]
    expected = gogpu.Encoder(tiny_model(), devices=home).encode(texts)
    with gogpu.Encoder(tiny_model(), devices=devices) as encoder:
        assert encoder.devices == [label(device) for device in devices]
        assert_alike(encoder.encode(texts), expected, 0.9999)
        assert_alike(encoder.encode(texts, device=home).numpy(), expected, 0.9999)
        counts = core.encoder_info(encoder._handle)["counts"]
    assert sum(counts) == 2 * len(texts)
    assert sum(count > 0 for count in counts) > 1


def test_threads(encoder, device):
    inputs = [many(device, seed)[: 10**seed] for seed in (0, 1, 2, 3, 4, 2, 1, 0)]
    with ThreadPoolExecutor(4) as pool:
        for texts, rows in zip(inputs, pool.map(encoder.encode, inputs), strict=True):
            assert_alike(rows, encoder.encode(texts))


def test_closing_frees_the_memory(device):
    before = gogpu.memory_stats(device).in_use
    with gogpu.Encoder(tiny_model(), devices=device) as encoder:
        encoder.encode(SENTENCES)
        assert gogpu.memory_stats(device).in_use > before
    assert gogpu.memory_stats(device).in_use <= before
    encoder.close()
    with pytest.raises(ValueError, match="has been closed"):
        encoder.encode("a")


def test_the_hosts_memory_holds_one_copy_of_the_weights_until_closing():
    folder = tiny_model(hidden=256, intermediate=4096, layers=8)  # 75 MB
    script = f"""
        import gogpu, os
        def copies():
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            return resident / {(folder / "model.safetensors").stat().st_size}
        gogpu.Encoder({str(tiny_model())!r}).close()
        before = copies()
        with gogpu.Encoder({str(folder)!r}) as encoder:
            assert copies() - before < 1.5, copies() - before
        assert copies() - before < 0.5, copies() - before
        """
    run(script, **only("cpu"))


def test_pickling(device, monkeypatch, tmp_path):
    monkeypatch.chdir(tiny_model().parent)
    encoder = gogpu.Encoder(tiny_model().name, devices=device, dtype="bfloat16", max_tokens=9)
    monkeypatch.chdir(tmp_path)
    data = pickle.dumps(encoder)
    assert len(data) < 1000
    assert repr(pickle.loads(data)) == repr(encoder)
    assert_same(pickle.loads(data).encode(SENTENCES), encoder.encode(SENTENCES))
    with pytest.raises(ValueError, match="newer version of gogpu"):
        gogpu.Encoder.__new__(gogpu.Encoder).__setstate__(encoder.__getstate__() | {"version": 2})


def test_a_pickle_of_version_1(monkeypatch, tmp_path):
    shutil.copytree(tiny_model(), tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    state = "(Vversion\nI1\nVmodel\nVmodel\nVdtype\nNVdevices\n(Vcpu\nlVrevision\nNVmax_tokens\nI9\nd"
    assert pickle.loads(f"cgogpu\nEncoder\n)\x81{state}b.".encode("latin-1")).max_tokens == 9


def test_progress(capsys, monkeypatch):
    encoder = gogpu.Encoder(tiny_model(), devices="cpu")
    encoder.encode(SENTENCES)
    assert capsys.readouterr() == ("", "")
    encoder.encode(SENTENCES, progress=True)
    assert f"/{len(SENTENCES)} " in capsys.readouterr().err
    readers = []
    monkeypatch.setattr("gogpu._encoder.encoder.watching", lambda read, _: contextlib.nullcontext(readers.append(read)))
    encoder.encode(many("cpu"))
    assert readers[0]() == ("encoding", 3000, 3000)


def test_ctrl_c_and_no_torch(device):
    run(
        INTERRUPT
        + f"""
        encoder = gogpu.Encoder({str(tiny_model(layers=24))!r})
        before, texts = encoder.encode("a"), ["a " * 64] * 400_000
        interrupt(lambda: encoder.encode(texts, progress=True))
        interrupt(lambda: encoder.encode(texts, device={device!r}))
        assert (encoder.encode("a") == before).all()
        assert not {{"torch", "huggingface_hub", "tokenizers"}} & set(sys.modules)
        """,
        **only(device),
    )


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda e: e.encode(["a", None]), TypeError, "text 1 is None"),
        (lambda e: e.encode(["a", "b", float("nan")]), TypeError, "text 2 is nan"),
        (lambda e: e.encode([["a", "b"]]), TypeError, "text 0 is list"),
        (lambda e: e.encode(b"a"), TypeError, "sequence of strings, got bytes"),
        (lambda e: e.encode({"a"}), TypeError, "got set"),
        (lambda e: e.encode(np.array([["a"]])), TypeError, "got ndarray with 2 axes"),
        (lambda e: e.tokenize(3), TypeError, "got int"),
        (lambda e: e.encode("a", role="title"), ValueError, "role to be"),
        (lambda e: e.encode("a", prompt=1), TypeError, "prompt to be a string"),
        (lambda e: e.encode(["a"], out=np.zeros((2, 128), np.float32)), ValueError, r"\(1, 128\)"),
        (lambda e: e.encode(["a"], out=np.zeros((1, 128))), TypeError, "float32"),
        (lambda e: e.encode(["a"], out=np.broadcast_to(np.float32(0), (1, 128))), ValueError, "read-only"),
        (lambda e: e.encode("a", out=np.zeros(3, np.float32)), ValueError, r"shape \(128,\), got \(3,\)"),
        (lambda e: e.encode("a", out=np.zeros(128, np.float32), device="cpu"), ValueError, "device or out"),
        (lambda e: e.encode_tokens([[1], [1000]]), ValueError, "from 0 to 999, got 1000 in text 1"),
        (lambda e: e.encode_tokens([[-1]]), ValueError, "encode_tokens: .* got -1 in text 0"),
        (lambda e: e.encode_tokens([[2**32]]), ValueError, "4294967296 is not a token id"),
        (lambda e: e.encode_tokens([[1], []]), ValueError, "from 1 to 64 token ids in each text, got 0 in text 1"),
        (lambda e: e.encode_tokens([[1] * 65]), ValueError, "got 65 in text 0"),
        (lambda e: e.encode_tokens([1, 2]), TypeError, "list of token ids for each text"),
        (lambda e: e.encode_tokens([[1.0]]), TypeError, "integer token ids"),
        (lambda e: gogpu.Encoder(e.folder, dtype="int8"), ValueError, 'dtype to be "float16"'),
        (lambda e: gogpu.Encoder(e.folder, max_tokens=65), ValueError, "max_tokens to be from 3 to 64, got 65"),
        (lambda e: gogpu.Encoder(e.folder, devices=[]), ValueError, "empty list"),
        (lambda e: gogpu.Encoder(e.folder, revision="main"), ValueError, "is a path"),
        (lambda e: gogpu.Encoder(revision=3), TypeError, "revision to be a string, got int"),
        (lambda e: gogpu.Encoder(e.folder / "config.json"), ValueError, "expected a folder, got a file"),
        (lambda e: gogpu.Encoder("./missing"), FileNotFoundError, "no folder ./missing"),
        (lambda e: gogpu.Encoder(""), ValueError, "expected a path"),
        (lambda e: gogpu.Encoder(None), TypeError, "got NoneType"),
    ],
)
def test_refusals(call, kind, words):
    with pytest.raises(kind, match=words):
        call(gogpu.Encoder(tiny_model(), devices="cpu"))


def test_a_name_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="pip install huggingface_hub"):
        gogpu.Encoder()
