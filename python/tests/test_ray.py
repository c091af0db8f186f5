"""gogpu.ray, on a real cluster. Ray changes the process that joins it, so each test's body runs in a fresh one."""

import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import ray_cluster
from PIL import Image
from support import assert_refused, assert_same, only, run
from text_models import assert_alike, tiny_model

import gogpu
from gogpu._workloads.models import texts

pytestmark = pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="needs Ray")
FIXTURE = Path(__file__).parent / "fixtures" / "ray-shards-v1"


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def cluster(request):
    """Its device, its address, and the variables for a driver."""
    device = request.param
    command = [sys.executable, ray_cluster.__file__, str(int(device == "cuda"))]
    with ray_cluster.settings() as settings:
        env, pipe = os.environ | settings | only(device), subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as server:
            yield device, server.stdout.readline().strip(), env


def on_cluster(body):
    def test(cluster, tmp_path):
        device, address, env = cluster
        code = f"""
            import ray, test_ray, pathlib
            ray.init({address!r})
            test_ray.{body.__name__}.body({device!r}, pathlib.Path({str(tmp_path)!r}))
        """
        run(code, timeout=600, **env)

    test.body = body
    return test


def photos(folder, count):
    (folder / "deep").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for i in range(count):
        name = [f"{i}.jpg", f"deep/{i}.png", f"{i}.webp", f"{i}.bmp"][i % 4]
        Image.fromarray(rng.integers(256, size=(65 + i % 7, 97, 3), dtype=np.uint8)).save(folder / name)
    (folder / "empty.jpg").touch()
    (folder / "half.jpg").write_bytes((folder / "0.jpg").read_bytes()[:1500])
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def writes(folder):
    """How often the journal says that each output was written."""
    return Counter(line.split()[0] for line in (folder / ".gogpu-journal").read_text().splitlines()[1:])


def assert_as_local(source, out, device, weight="sharpen", **options):
    local = gogpu.images.convolve(source, weight, out_dir=out.with_name("local"), devices=device, **options).wait()
    assert contents(out) == contents(out.with_name("local"))
    assert list(writes(out).values()) == [1] * local.images
    return local


def process_of(actor):
    import ray

    return ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))


def test_the_command_writes_what_a_local_run_would(cluster, tmp_path):
    (device, address, env), source, out = cluster, photos(tmp_path / "in", 21), tmp_path / "out"

    def convolve(*more):
        words = ["-m", "gogpu", "convolve", source, out, "-f", "sharpen", "--ray", address, "--json", *more]
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True, env=env, timeout=300)
        assert done.returncode == 1, done.stderr
        assert "empty.jpg" in done.stderr
        return json.loads(done.stdout)

    report = convolve()
    local = assert_as_local(source, out, device, border="reflect")
    assert report["failures"] == local.to_dict()["failures"]
    assert (report["images"], report["failed"], sum(report["devices"].values())) == (21, 2, 21)
    assert all(("GPU" in place) == (device == "cuda") for place in report["devices"])
    (out / "0.jpg").unlink()
    report = convolve("--resume", "--workers", "1")
    assert (report["images"], report["skipped"]) == (1, 20)


@on_cluster
def test_no_image_is_lost_or_written_twice_when_workers_die(device, tmp_path):
    from gogpu._ray import relay

    source, out = photos(tmp_path / "in", 120), tmp_path / "out"
    send, signalled = relay.Relay._send, []

    def killing(self, post, batch):
        """One worker dies, and once that is known, one hangs. Each then gets a batch that it cannot have done."""
        dies = not signalled and self.done_at
        hangs = len(signalled) == len(self.lost) == 1
        while hangs and post.waiting:  # an earlier answer would start its clock again
            self._receive(post)
        if dies or hangs:
            signalled.append(process_of(post.actor))
            os.kill(signalled[-1], signal.SIGSTOP if hangs else signal.SIGKILL)
        send(self, post, batch)
        if hangs:
            post.since -= self.timeout  # its time alone runs out, however slow the others are

    relay.Relay._send = killing
    try:
        report = gogpu.ray.convolve(source, "sharpen", out_dir=out, workers=2)
    finally:
        subprocess.run(["kill", "-CONT", *map(str, signalled)], capture_output=True)
    assert len(report.lost_workers) == 2
    assert "no answer in 300 s" in str(report)
    assert (report.images, report.failed) == (120, 2)
    assert_as_local(source, out, device)


@on_cluster
def test_an_image_that_ends_its_workers_fails_alone(device, tmp_path):
    from gogpu._ray import convolve

    class Brittle(convolve._Filterer):
        def run(self, packed):
            if 3 in packed[1]:
                os._exit(1)
            return super().run(packed)

    class Stillborn(convolve._Filterer):
        def place(self):
            raise RuntimeError("no driver here")

    source, convolve._Filterer = photos(tmp_path / "in", 6), Brittle
    report = gogpu.ray.convolve(source, "box", out_dir=tmp_path / "out", workers=1)
    assert (report.images, report.failed, report.ok) == (5, 3, False)
    assert (report.failures[0].index, report.failures[0].error[:19]) == (3, "3 workers were lost")

    # Among images that are done already it is alone from the start, however long its batch.
    many = sorted(photos(tmp_path / "many", 260).glob("deep/*.png"))
    gogpu.images.convolve(many, "box", out_dir=tmp_path / "rest", devices=device).wait()
    (tmp_path / "rest" / many[3].name).unlink()
    report = gogpu.ray.convolve(many, "box", out_dir=tmp_path / "rest", workers=1, resume=True)
    assert (report.skipped, report.failed, len(report.lost_workers)) == (64, 1, 3)

    convolve._Filterer = Stillborn
    with pytest.raises(gogpu.Error, match=r"every worker failed.*no driver here"):
        gogpu.ray.convolve(source, "box", out_dir=tmp_path / "out", workers=1)
    with pytest.raises(ValueError, match="border"):
        gogpu.ray.convolve(source, "box", out_dir=tmp_path / "out", border="mirror")
    assert gogpu.ray.convolve([], "box", out_dir=tmp_path / "out").ok


def lose_a_machine(tmp_path):
    import ray

    cluster, nodes = ray_cluster.start(0)
    try:
        ray.init(cluster.address)
        vectors = np.random.default_rng(0).standard_normal((200, 8), np.float32)
        index = gogpu.ray.Index(8, shards=4)
        index.add(vectors)
        index.save(tmp_path / "index")
        expected = index.search(vectors, 5)
        homes = [
            slot.actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id())
            for slot in index._shards.slots
        ]
        doomed = next(node for node in nodes if node.node_id in ray.get(homes))

        def remove_soon():
            while not (tmp_path / "out" / ".gogpu-journal").exists():
                time.sleep(0.002)
            cluster.remove_node(doomed, allow_graceful=False)

        source, remover = photos(tmp_path / "in", 400), threading.Thread(target=remove_soon, daemon=True)
        remover.start()
        assert gogpu.ray.convolve(source, "sharpen", out_dir=tmp_path / "out").images == 400
        remover.join()
        assert_as_local(source, tmp_path / "out", "cpu")
        while not index.restored:  # its actors outlive it by a moment
            for found, before in zip(index.search(vectors, 5), expected, strict=True):
                assert_same(found, before)
    finally:
        ray.shutdown()
        cluster.shutdown()


def test_a_whole_machine_is_lost(tmp_path):
    code = f"import test_ray, pathlib; test_ray.lose_a_machine(pathlib.Path({str(tmp_path)!r}))"
    with ray_cluster.settings() as settings:
        run(code, timeout=600, **settings, **only("cpu"))


@on_cluster
def test_embedding_a_dataset_although_a_worker_dies(device, tmp_path):
    import ray.data

    from gogpu._ray import embed

    class Mortal(embed._Embedder):
        def __call__(self, batch):
            done = super().__call__(batch)
            if 200 in done["number"].to_pylist() and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return done

    lines, embed._Embedder = [*texts(tiny_model(), 300), ""], Mortal
    # NumPy would round these ids, and turn the missing ones into NaN.
    items = [{"number": i, "line": line, "id": 2**60 + i if i % 5 else None} for i, line in enumerate(lines)]
    rows = ray.data.from_items(items, override_num_blocks=4)
    found = gogpu.ray.embed(rows, "line", model=tiny_model(), workers=2, batch_size=32).take_all()
    assert (tmp_path / "died").exists()
    found.sort(key=lambda row: row["number"])
    vectors = np.stack([row.pop("embedding") for row in found])
    assert found == items
    assert vectors.dtype == np.float32
    assert_alike(vectors, gogpu.Encoder(tiny_model(), devices=device).encode(lines))
    with pytest.raises(Exception, match="no column 'text'"):
        gogpu.ray.embed(rows, model=tiny_model(), workers=1).take_all()
    with pytest.raises(TypeError, match="Dataset, got list"):
        gogpu.ray.embed(lines)


def assert_agree(index, local, queries, k=10, **options):
    assert len(index) == len(local)
    for found, expected in zip(index.search(queries, k, **options), local.search(queries, k, **options), strict=True):
        assert_same(found, expected)


@on_cluster
def test_shards_answer_as_one_index(device, tmp_path):
    rng = np.random.default_rng(0)
    vectors = rng.integers(-2, 3, (3001, 7)).astype(np.float32)  # with many ties
    for metric, shards in [("l2", 3), ("cosine", 2)]:
        local = gogpu.search.Index(7, metric=metric, dtype="float16", devices=device)
        with gogpu.ray.Index(7, metric=metric, dtype=np.float16, shards=shards) as index:
            assert_agree(index, local, vectors[:2])
            for each in (index, local):
                each.add(vectors[:2000], range(0, 6000, 3))
                each.add(vectors[2000:])
                assert each.remove([3, 6, 7, -1, 2**62]) == 2
            bad = vectors[:50].copy()
            bad[41, 2] = np.nan
            for words, arguments in [("row 41 ", (bad,)), ("id 9 of row 2 ", (vectors[:4], [1, 2, 9, 4]))]:
                with pytest.raises(ValueError, match=words):
                    index.add(*arguments)
            with pytest.raises(ValueError, match="row 41 "):
                index.search(bad, 3)
            assert_agree(index, local, vectors[:3000], 50)
            assert_agree(index, local, vectors[5], allow={0, 3, 9, 6500})
        with pytest.raises(ValueError, match="closed"):
            len(index)
    with pytest.raises(ValueError, match="metric"):
        gogpu.ray.Index(7, metric="dot")


@on_cluster
def test_a_lost_shard_is_restored_or_reported(device, tmp_path):
    vectors = np.random.default_rng(0).standard_normal((500, 8), np.float32)
    index, local = gogpu.ray.Index(8, shards=2), gogpu.search.Index(8, devices=device)

    def kill(index):
        os.kill(process_of(index._shards.slots[1].actor), signal.SIGKILL)

    for part in (vectors[:200], vectors[200:400]):  # the shard is first empty, and then in its file
        kill(index)
        index.add(part)
        local.add(part)
        index.save(tmp_path)
    assert index.remove(range(1000, 1020)) == 0  # which changes nothing
    kill(index)
    assert_agree(index, local, vectors)
    assert index.restored == 3
    assert len(list(tmp_path.iterdir())) == 3

    index.add(vectors[400:])
    kill(index)
    for call in (lambda: index.search(vectors, 3), lambda: index.save(tmp_path), lambda: index.add(vectors)):
        with pytest.raises(gogpu.ray.ShardLostError, match=r"shard 1 of 2 was lost.*load the last save"):
            call()
    index.close()

    index = gogpu.ray.load(tmp_path)
    assert_agree(index, local, vectors)
    file = next(tmp_path.glob("shard-1-*"))
    file.write_bytes(file.read_bytes()[:-9])
    kill(index)
    with pytest.raises(gogpu.ray.ShardLostError, match=f"could not be restored.*{file.name}"):
        index.search(vectors, 3)


@on_cluster
def test_an_interrupted_call_leaves_no_trace(device, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    vectors = np.random.default_rng(0).standard_normal((700, 8), np.float32)
    with gogpu.ray.Index(8, shards=2, timeout=np.inf, kind="ivf_pq", lists=4, rescore="disk") as index:
        index.add(vectors)
        index.train()
        index.save(tmp_path)
        saved, expected, slow = contents(tmp_path), index.search(vectors, 3), process_of(index._shards.slots[1].actor)
        for call in (lambda: index.save(tmp_path), lambda: index.add(vectors)):
            os.kill(slow, signal.SIGSTOP)
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                with pytest.raises(KeyboardInterrupt):
                    call()
            finally:
                os.kill(slow, signal.SIGCONT)
            assert len(index) == 700
            assert contents(tmp_path) == saved
        os.kill(slow, signal.SIGKILL)
        index.save(tmp_path)  # which deletes the file that the restored shard reads its vectors from
        assert len(contents(tmp_path)) == 3
        for found, before in zip(index.search(vectors, 3), expected, strict=True):
            assert_same(found, before)


def test_a_share_of_a_gpu_leaves_the_rest_free():
    run("""
        import ray
        from gogpu._ray.cluster import Crew, crew
        ray.is_initialized, ray.cluster_resources = lambda: True, lambda: {"GPU": 2.0}
        for asked, given in [((None, None), (2, 1)), ((None, 0.5), (2, 0.5)), ((5, None), (5, 0.3333))]:
            assert crew("op", "workers", *asked) == Crew(*given), asked
    """)


@on_cluster
def test_the_first_format_opens(device, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "index")
    with gogpu.ray.load(folder) as index:
        assert index.search([[6, 7, 8]], 2)[1].tolist() == [[20, 10]]
        assert index.remove(range(0, 80, 10)) == 8  # each is looked for in one shard only
        index.add([1, 2, 3])
        assert index.search([0, 0, 0], 2)[1].tolist() == [71, -1]
    text = (folder / "shards.json").read_text()
    for old, new, words in [
        ('"version": 1', '"version": 2', "newer"),
        ("shard-0", "../0", "damaged"),
        ("}", "", "damaged"),
    ]:
        (folder / "shards.json").write_text(text.replace(old, new))
        with pytest.raises(ValueError, match=words):
            gogpu.ray.load(folder)


@on_cluster
def run_the_manual(device, tmp_path):
    from test_docs import ROOT, examples

    os.chdir(tmp_path)
    exec("".join(examples(ROOT / "docs" / "clusters.md")), {})


def test_the_manuals_examples_run(cluster, tmp_path):
    try:
        gogpu.Encoder(devices="cpu")
    except (ImportError, gogpu.Error) as error:
        pytest.skip(str(error))
    run_the_manual(cluster, tmp_path)


def test_the_command_refuses_at_once_what_cannot_work(tmp_path):
    def convolve(*more):
        words = [sys.executable, "-m", "gogpu", "convolve", tmp_path, tmp_path / "out", "-f", "box", *more]
        done = subprocess.run(words, capture_output=True, text=True, timeout=60)
        return done.returncode, done.stdout, done.stderr

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert_refused(convolve("--ray", f"127.0.0.1:{deaf.getsockname()[1]}"), "Connection refused")
    assert_refused(convolve("--ray", "nowhere"), "HOST:PORT")
    assert_refused(convolve("--ray", "auto", "--devices", "0"), "--workers")
    assert_refused(convolve("--workers", "2"), "needs --ray")
