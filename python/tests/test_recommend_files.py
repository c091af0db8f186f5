"""A catalogue's folder, its encoder, and the commands."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from shop import ONLY_SEMANTIC, Shop
from support import INTERRUPT, assert_refused, label, only, public_data, run
from text_models import real_model, tiny_model

import gogpu
from gogpu.recommend import build, load

FIXTURE = Path(__file__).parent / "fixtures" / "catalog-v1"
EVERYTHING = {"graph": 0.3, "landmark": 0.1, "hierarchy": 0.2, "popularity": 0.1}
TOYS = "id,title,genres,year\n1,A robot wakes,Toys > Robots|Comedy,1995\n2,Dolls talk!,Toys,2001\n007,,,\n"


def small(count=5):
    return build({"id": list(range(count))}, vectors=np.eye(count), device="cpu")


def listing(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_saved_catalogue_answers_the_same_on_any_device(device, tmp_path):
    shop = Shop(300, 20, most_kinds=3)
    rec = shop.build(device=device, dtype="float16", interactions={"user": [1, 1, 2], "item": shop.ids[:3]})
    rec.save(tmp_path / "new" / "catalog")
    request = {"user": 1, "weights": EVERYTHING, "where": {"new": False}, "max_per_category": 3}
    for place in {device, "cpu"}:
        again = load(tmp_path / "new" / "catalog", device=place)
        assert again.info.to_dict() == rec.info.to_dict() | {"device": label(place)}
        np.testing.assert_array_equal(again.vectors(), rec.vectors())
        for found, expected in zip(again.recommend(**request), rec.recommend(**request), strict=True):
            assert (found.id, found.fields) == (expected.id, expected.fields)
            assert found.parts == pytest.approx(expected.parts, abs=1e-5)


def test_text_is_embedded_and_the_encoder_travels_with_the_folder(device, tmp_path):
    model = shutil.copytree(tiny_model(), tmp_path / "model")
    (table := tmp_path / "toys.csv").write_text(TOYS)
    encoder = gogpu.Encoder(model, devices=device)
    rec = build(table, encoder=encoder, dtype="float32")
    expected = encoder.encode(["A robot wakes. Toys > Robots, Comedy", "Dolls talk! Toys", "", "a doll"])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(rec.vectors(), expected[:3], atol=2e-3)
    encoder.close()
    shutil.rmtree(model)
    for _ in range(2):  # the second saving replaces the files that the first loading read
        rec.save(tmp_path / "catalog")
        rec = load(tmp_path / "catalog", device=device)
        rec.save(tmp_path / "catalog")
    assert (rec.info.encoder, rec.info.device) == ("model", label(device))
    for liked, query in [(None, expected[3]), ("1", expected[3] + expected[0])]:
        found = {item.id: item.score for item in rec.recommend("a doll", liked=liked, weights=ONLY_SEMANTIC)}
        assert found["2"] == pytest.approx(expected[1] @ query / np.linalg.norm(query), abs=2e-3)
    texts = ["hi", "word " * 1000, "\ud800 \0 日本語"]
    assert [each.ids for each in rec.recommend_many(texts)] == [rec.recommend(text).ids for text in texts]
    for text, words in [(" ", "the text is empty"), ("a" * 70_000, "at most 65536 bytes")]:
        with pytest.raises(ValueError, match=words):
            rec.recommend(text)


def test_own_vectors_may_have_an_encoder_of_their_size():
    dim = gogpu.Encoder(tiny_model(), devices="cpu").dim
    assert len(build(["a", "b"], vectors=np.eye(2, dim), encoder=tiny_model()).recommend("a")) == 2
    with pytest.raises(ValueError, match=f"vectors of {dim} numbers, as the encoder makes, got 3"):
        build(["a", "b"], vectors=np.eye(2, 3), encoder=tiny_model())
    with pytest.raises(ValueError, match="looks like text to embed"):
        build({"id": [1], "size": [2]}, encoder=tiny_model())


def test_version_1_still_opens(device):
    rec = load(FIXTURE, device=device)
    assert rec["007"] == {"title": "Kite", "category": ["Toys > Outdoor", "Sport"], "price": 9.5, "new": True}
    found = rec.recommend(user="ann", weights=EVERYTHING, diversity=0)
    assert found.ids == ["b", "c"]
    assert found[0].parts["semantic"] == pytest.approx(0.8, abs=1e-3)
    assert all(found[0].parts.values())


def test_any_damage_is_found(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "catalog")
    files = listing(folder)
    assert len(files) == 4
    for path, data in files.items():
        places = range(0, len(data) - 1, max(1, len(data) // 25))
        flipped = [data[:at] + bytes([data[at] ^ 0x04]) + data[at + 1 :] for at in places]
        for damaged in [*flipped, data[: len(data) // 2], b"", None]:
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"cannot load .*(damaged|not a catalogue|newer)"):
                load(folder, device="cpu")
        small().save(mended := shutil.copytree(folder, tmp_path / f"without {path.name}"))
        assert len(load(mended)) == 5
        path.write_bytes(data)


def test_a_newer_catalogue_is_neither_read_nor_replaced(tmp_path):
    small().save(tmp_path)
    manifest = tmp_path / "catalog.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    for call in (load, small().save):
        with pytest.raises(ValueError, match=r"version 2.*upgrade gogpu"):
            call(tmp_path)


def test_only_a_catalogue_is_replaced(tmp_path):
    for name in ("notes.txt", "catalog.json"):
        (folder := tmp_path / name[:3]).mkdir()
        (folder / name).write_text("{}")
        for target in (folder, folder / name, folder / name / "below"):
            with pytest.raises((ValueError, gogpu.Error), match=r"not a catalogue|got a file|not a directory"):
                small().save(target)
        assert listing(folder) == {folder / name: b"{}"}
    small(3).save(folder := tmp_path / "catalog")
    (folder / "mine.txt").write_text("kept")
    small(4).save(folder)
    assert (len(load(folder)), (folder / "mine.txt").read_text(), len(list(folder.iterdir()))) == (4, "kept", 3)


def test_a_reader_never_sees_a_mixture(tmp_path):
    versions, over = [small(3), small(4)], threading.Event()
    versions[0].save(tmp_path)

    def keep_saving(rec):
        while not over.wait(0.002):
            rec.save(tmp_path)

    for writer in (writers := [threading.Thread(target=keep_saving, args=[rec]) for rec in versions]):
        writer.start()
    try:
        sizes = []
        while len(sizes) < 40 or len(set(sizes)) < 2:
            sizes.append(len(rec := load(tmp_path, device="cpu")))
            np.testing.assert_array_equal(rec.vectors(), np.eye(len(rec)))
    finally:
        over.set()
        for writer in writers:
            writer.join()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_save_that_is_stopped_leaves_a_whole_catalogue(tmp_path, how):
    small().save(tmp_path)
    code = f"""if True:
        import signal, gogpu, numpy as np
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rec = gogpu.recommend.build(["a"] * 5000, vectors=np.ones((5000, 512)), neighbors=0, device="cpu")
        while True:
            rec.save({str(tmp_path)!r})
    """
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as child:
        while len(list(tmp_path.iterdir())) < 3 and child.poll() is None:
            time.sleep(0.001)
        child.send_signal(how)
    assert child.returncode == -how
    assert len(load(tmp_path, device="cpu")) in (5, 5000)
    small().save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_ctrl_c_stops_a_build_and_a_batch():
    code = f"""
        rec = gogpu.recommend.build(["a"] * 3000, vectors=np.ones((3000, 1024)), neighbors=0)
        interrupt(lambda: rec.recommend_many([{{"liked": 0, "k": 1000}}] * 3000))
        interrupt(lambda: gogpu.recommend.build(["a b " * 100] * 20_000, encoder={str(tiny_model())!r}, progress=True))
        assert len(rec.recommend(liked=0)) == 10
    """
    run(INTERRUPT + code, **only("cpu"))


def test_the_commands(cli, device):
    Path("toys.csv").write_text(TOYS)
    Path("seen.csv").write_text("user,id\nann,1\n")
    options = ["--encoder", str(tiny_model()), "--interactions", "seen.csv", "--device", device]
    status, out, err = cli("index", "toys.csv", "catalog/", *options)
    assert (status, err) == (0, "")
    assert f"3 items, on {label(device)}" in out
    assert json.loads(cli("index", "toys.csv", "catalog", *options, "--json")[1])["text_columns"] == ["title", "genres"]
    assert "A robot wakes" in cli("recommend", "catalog", "-k", "3", "a robot", "--device", device)[1]
    for words, ids in [
        (["a robot", "--where", '{"year": {"$gt": 2000}}', "--weights", "popularity=0.1"], ["2"]),
        (["--liked", "1", "007"], ["2"]),
        (["--user", "ann", "--exclude", "2", "--max-per-category", "1", "--fields", "year"], ["007"]),
    ]:
        found = json.loads(cli("recommend", "catalog", *words, "--json", "--device", device)[1])["results"]
        assert [item["id"] for item in found] == ids


def test_the_commands_refuse_in_one_line_and_lose_nothing(cli):
    Path("toys.csv").write_text(TOYS)
    Path("twice.csv").write_text(TOYS + "2,Again,,\n")
    np.save("three.npy", np.eye(3))
    np.save("one.npy", np.ones(3))
    assert cli("index", "toys.csv", "catalog", "--vectors", "three.npy")[0] == 0
    assert cli("recommend", "catalog", "--vector", "one.npy")[0] == 0
    before = listing(".")
    for words, message in [
        ("index twice.csv catalog", '"2" on line 3 and line 5'),
        ("index absent.csv catalog", "absent.csv"),
        ("index toys.csv .", "not a catalogue"),
        ("index toys.csv catalog --id-column code", '--id-column: there is no column "code"'),
        ("index toys.csv catalog --vectors toys.csv", "not a whole .npy file"),
        ("index toys.csv catalog --vectors one.npy", "a row for each item"),
        ("index toys.csv catalog --encoder ./absent", "no folder"),
        ("recommend catalog", "expected a text"),
        ("recommend catalog robots", "without an encoder"),
        ("recommend toys.csv robots", "gogpu index"),
        ("recommend . robots", "no catalog.json"),
        ("recommend catalog --liked 7", 'unknown item "7"'),
        ("recommend catalog --liked 1 -k 0", "k from 1"),
        ("recommend catalog --liked 1 --where year>3", "expected JSON"),
        ("recommend catalog --liked 1 --where 3", "expected an object"),
        ("recommend catalog --liked 1 --weights graph", "such as graph="),
        ("recommend catalog --liked 1 --diversity nan", "NaN"),
    ]:
        assert_refused(cli(*words.split()), message)
    assert listing(".") == before


@pytest.mark.gpu
def test_movielens():
    rec = build(public_data("movielens") / "movies.csv", encoder=real_model())
    assert (len(rec), rec.info.id_column, rec.info.text_columns) == (9742, "movieId", ["title", "genres"])
    assert any("Toy Story" in item.fields["title"] for item in rec.recommend("toys that come alive"))
    assert 3114 in rec.recommend(liked=[1]).ids  # its sequel
    assert len(rec.recommend("toys that come alive", max_per_category=1)) == 10
