import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from pictures import encoded, noise, png
from PIL import Image
from support import assert_refused

import gogpu
from gogpu._cli import bench, bench_tables, demo
from gogpu._cli.photo import read_photo
from gogpu._workloads import all_workloads
from gogpu._workloads.areas import conv2d as conv2d_area
from gogpu._workloads.areas import conv2d_cpu
from gogpu._workloads.areas import images as images_area
from gogpu._workloads.context import Context
from gogpu._workloads.photos import photos
from gogpu._workloads.runner import measure
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult

COMMAND = [sys.executable, "-m", "gogpu"]
RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
GREY = RGB[..., 0]
WORKLOAD = {each.name: each for each in all_workloads()}


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "photo.png")
    return "photo.png"


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def run_in(monkeypatch, *workloads):
    monkeypatch.setattr(bench, "all_workloads", lambda: list(workloads))


def taking(ours_ms, peer_ms):
    return lambda context: Times(ours_ms, peer_ms, {}, "given", 1, 40_000_000)


def test_version(cli):
    assert cli("--version") == (0, f"gogpu {gogpu.__version__}\n", "")


@pytest.mark.parametrize("command", [[], ["demo"], ["info"], ["bench"], ["convolve"]])
def test_help(cli, command):
    status, out, _ = cli(*command, "--help")
    assert status == 0
    assert out.startswith("usage: gogpu")


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["dance"], "invalid choice"),
        (["info", "--jason"], "--jason"),
        (["bench", "--only"], "--only"),
        (["bench", "--only", "cpu", "nothing"], "'nothing'"),
        (["bench", "--json", "--markdown"], "not allowed"),
        (["bench", "--against", "--threshold", "10"], "such as 10%"),
        (["bench", "--against", "--threshold", "nan%"], "such as 10%"),
        (["bench", "--threshold", "10%"], "needs --against"),
        (["bench", "--save", "suite.py"], "put the suite first"),
        (["bench", "--save", "."], "folder"),
        (["bench", "--against", ""], "empty"),
        (["bench", "suite.py"], "does not exist"),
        (["bench", "."], "not a file"),
        (["bench", "suite.py", "--quick"], "own sizes"),
    ],
)
def test_bad_arguments(cli, argv, words):
    assert_refused(cli(*argv), words)


def test_a_closed_pipe_is_quiet():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*COMMAND, "bench", "--list"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_terminal():
    done = subprocess.run([*COMMAND, "bench", "--list"], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0


def test_ctrl_c_while_saving_keeps_the_old_picture(cli, photo, tmp_path, monkeypatch):
    def interrupted(self, path, *args, **options):
        path.write_bytes(b"half")
        signal.default_int_handler(signal.SIGINT, None)

    (tmp_path / "out.png").write_bytes(b"old")
    monkeypatch.setattr(Image.Image, "save", interrupted)
    assert cli("demo", photo, "-o", "out.png") == (130, "", "")
    assert (tmp_path / "out.png").read_bytes() == b"old"
    assert sorted(os.listdir()) == ["out.png", photo]


def test_info_gives_a_reason_for_all_that_is_missing(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    status, out, _ = cli("info", "--json")
    info = strict_json(out)
    assert (status, info["version"], len(info["devices"])) == (0, gogpu.__version__, len(gogpu.devices()))
    assert list(info["libraries"]) == ["driver", "nvml", "nvrtc", "headers", "torch", "cupy", "cupti", "nvjpeg"]
    assert all(each["found"] or each["problem"] for each in info["libraries"].values())
    assert "cupy is not installed" in cli("info")[1]


def test_info_explains_a_bad_default_device():
    env = os.environ | {"GOGPU_DEVICE": "toaster"}
    done = subprocess.run([*COMMAND, "info", "--json"], env=env, capture_output=True, check=True)
    assert "toaster" in strict_json(done.stdout)["default_device_problem"]


@pytest.mark.gpu
def test_info_shows_live_status(cli):
    assert strict_json(cli("info", "--json")[1])["devices"][0]["status"]["memory_total"] > 0
    assert gogpu.devices()[0].name in cli("info")[1]


def test_bench_lists_by_prefix(cli):
    listed = strict_json(cli("bench", "--list", "--json", "--only", "upload", "launch")[1])["workloads"]
    launches = ["kernel", "conv2d", "layer_norm", "matmul"]
    assert [each["name"] for each in listed] == [*(f"launch.{op}" for op in launches), "upload"]
    assert len(WORKLOAD) == len(all_workloads())


def test_the_slowest_workloads_run_only_by_name(cli, monkeypatch):
    run_in(monkeypatch, *(Workload(f"a.{n}.b", "g", "p", taking(1, 1), on_request=n == 100) for n in (1, 100)))
    for only, count in [((), 1), (("--only", "a.1"), 1), (("--only", "a.1.", "a.100"), 2), (("--list",), 2)]:
        assert len(strict_json(cli("bench", "--json", *only)[1])["workloads"]) == count


def test_quick_bench_is_not_judged(cli):
    status, out, err = cli("bench", "--quick", "--json", "--only", "cpu.conv2d")
    (row,) = strict_json(out)["workloads"]
    assert (status, row["status"], row["must_met"], row["aim_met"]) == (0, "right", None, None)
    assert row["speedup"] == row["times"]["peer_ms"] / row["times"]["ours_ms"]
    assert row["name"] in err


def test_bench_as_markdown(cli):
    out = cli("bench", "--quick", "--markdown", "--only", "cpu.conv2d")[1]
    assert "NVRTC" in out.splitlines()[0]
    assert "| workload | gogpu | peer | its time | ratio | must reach | aim |\n| --- |" in out


def test_a_missing_peer_skips(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.ndimage", None)
    status, out, _ = cli("bench", "--only", "cpu.conv2d")
    assert status == 0
    assert "skipped: scipy is not installed" in out


def test_gpu_workloads_skip_without_a_gpu():
    rows = [measure(each, Context(True, None)) for name, each in WORKLOAD.items() if not name.startswith("cpu")]
    assert all(row.status == "skipped" and row.reason for row in rows)


def test_a_wrong_result_fails_and_is_not_timed(cli, monkeypatch):
    monkeypatch.setattr(conv2d_cpu, "conv2d", lambda x, weight, device: x)
    status, out, _ = cli("bench", "--quick", "--json", "--only", "cpu.conv2d")
    (row,) = strict_json(out)["workloads"]
    assert (status, row["status"], row["times"]) == (3, "wrong", None)


def test_a_failure_does_not_stop_the_rest(cli, monkeypatch):
    run_in(monkeypatch, Workload("a", "g", "p", lambda context: 1 / 0), Workload("b", "g", "p", taking(1, 1)))
    status, out, _ = cli("bench", "--json")
    assert (status, [row["status"] for row in strict_json(out)["workloads"]]) == (1, ["failed", "right"])


@pytest.mark.parametrize(
    ("met", "missed"),
    [
        (Goal("time", 0.6), Goal("time", 0.4)),
        (Goal("speed", 1.9), Goal("speed", 2.1)),
        (Goal("gb_per_s", 39), Goal("gb_per_s", 41)),
    ],
)
def test_a_missed_target_is_shown_but_does_not_fail(cli, monkeypatch, met, missed):
    run_in(monkeypatch, Workload("a", "g", "p", taking(1, 2), missed, met))
    status, out, _ = cli("bench")
    assert status == 0
    assert "MISSED" in out
    assert "0 of 1 targets, and 1 of 1 aims" in out


@pytest.mark.parametrize(
    "name", [name for name in WORKLOAD if not name.startswith(("launch.kernel", "images", "scaling", "serve"))]
)
def test_workloads_are_right_on_the_cpu(name):
    row = measure(WORKLOAD[name], Context(True, "cpu"))
    if row.status == "skipped" and row.reason.startswith("torch_geometric"):  # a peer that tests do without
        pytest.skip(row.reason)
    assert row.status == "right", row.reason
    assert row.times.timing.median_ms == pytest.approx(row.times.ours_ms)
    assert name in bench_tables.render(bench_tables.results([row]), markdown=False)


@pytest.mark.parametrize("encode", [False, True])
def test_the_image_workloads_notice_a_missing_filter_or_image(device, encode):
    """Their peers need a GPU, or are not among the tests' dependencies."""
    files = photos(3, 96, 128)
    results = list(images_area.ours([device], files, 2, encode))
    images_area.check("gogpu", lambda: results, files, 1)
    for wrong in (files, results[:2], results[::-1]):
        with pytest.raises(WrongResult):
            images_area.check("gogpu", wrong.copy, files, 1)


@pytest.mark.parametrize("name", ["conv2d.float32.3x3.gpu-weights", "conv2d.uint8.3x3.shared"])
def test_one_wrong_pixel_is_found(monkeypatch, name):
    def faulty(*args, **options):
        out = gogpu.conv2d(*args, **options)
        out[-1, -1, -1, -1] += 1
        return out

    monkeypatch.setattr(conv2d_area, "conv2d", faulty)
    row = measure(WORKLOAD[name], Context(True, "cpu"))
    assert row.status == "wrong"
    assert row.reason.startswith("1 of")


@pytest.mark.gpu
def test_workloads_are_right_on_the_gpu(cli):
    status, out, err = cli("bench", "--quick", "--json", "--only", "launch", "upload", "conv2d.float32.3", "conv2d.u")
    assert (status, {row["status"] for row in strict_json(out)["workloads"]}) == (0, {"right"}), err


def test_demo_with_no_arguments(cli):
    status, out, _ = cli("demo")
    assert status == 0
    assert "F.conv2d" in out
    assert "GB/s" in out
    assert read_photo("gogpu-demo.png").shape > (2 * 600, 2 * 512)


def test_demo_without_torch(photo, tmp_path):
    code = f"import sys; sys.modules['torch'] = None; import gogpu._cli as c; c.main(['demo', '{photo}', '--json'])"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
    result = strict_json(done.stdout)
    assert (result["baseline"], result["comparison"]["ok"]) == ("NumPy", True)


@pytest.mark.parametrize(("side", "name"), [(1, "a b 'é' $1 %s.JPG"), (3, os.fsdecode(b"caf\xe9.jpg"))])
def test_demo_on_tiny_photos_with_odd_names(cli, side, name):
    Image.fromarray(RGB[:side, :side]).save(name, "PNG")
    status, out, _ = cli("demo", name, "-o", "out.JPG")
    assert status == 0
    assert f"({side}×{side})" in out
    with Image.open("out.JPG") as saved:
        assert saved.format == "JPEG"


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.fromarray(RGB), "png.jpg", RGB),
        (Image.fromarray(GREY), "grey.png", GREY[..., None]),
        (Image.fromarray(GREY > 127), "bits.png", (GREY > 127)[..., None] * 255),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "deep.png", GREY[..., None]),
        (Image.fromarray(GREY / np.float32(255)), "float.tif", GREY[..., None]),
        (Image.fromarray(GREY), "grey.gif", GREY[..., None]),
        (Image.fromarray(RGB), "plain.ppm", RGB),
        (Image.fromarray(RGB).convert("CMYK"), "cmyk.tif", RGB),
        (Image.new("RGB", (4, 4), (9, 99, 199)).quantize(), "palette.png", (9, 99, 199)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "clear.png", 255),
        (Image.new("LA", (4, 4), (0, 51)), "faint.png", 204),
    ],
)
def test_photos_keep_their_colours(tmp_path, image, name, expected):
    image.save(tmp_path / name, "PNG" if name == "png.jpg" else None)
    pixels = read_photo(tmp_path / name)
    assert (pixels.shape, pixels.dtype) == ((image.height, image.width, 3), np.uint8)
    assert (pixels == expected).all()


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_photos_are_upright(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / "plain.jpg")
    Image.fromarray(RGB).save(tmp_path / "turned.jpg", exif=exif)
    assert np.array_equal(read_photo(tmp_path / "turned.jpg"), np.rot90(read_photo(tmp_path / "plain.jpg"), turns))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(b"name,price\n", "not an image", id="text"),
        pytest.param(encoded(noise(96, 160), "JPEG")[:2000], "damaged", id="truncated JPEG"),
        pytest.param(png(RGB)[:500], "damaged", id="truncated PNG"),
        pytest.param(png(RGB, size=(10_000, 10_000)), "64,000,000 pixels", id="large"),
        pytest.param(png(RGB, size=(1_000_000, 1_000_000)), "64,000,000 pixels", id="huge"),
    ],
)
def test_unreadable_photos(cli, tmp_path, content, words):
    (tmp_path / "bad.jpg").write_bytes(content)
    assert_refused(cli("demo", "bad.jpg"), words)
    assert os.listdir() == ["bad.jpg"]


def test_the_limit_on_a_photo_can_be_raised(cli, photo, monkeypatch):
    pixels = RGB.size // 3
    assert_refused(cli("demo", photo, "--max-pixels", str(pixels - 1)), "--max-pixels")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1)
    assert np.array_equal(read_photo(photo, pixels), RGB)
    assert Image.MAX_IMAGE_PIXELS == 1


@pytest.mark.parametrize(("path", "words"), [("no\nsuch.jpg", "No such file"), (".", "folder")])
def test_paths_that_are_not_photos(cli, path, words):
    assert_refused(cli("demo", path), words)


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ("photo.png", "the photo itself"),
        ("link.png", "the photo itself"),
        ("missing/out.png", "No such file"),
        ("photo.png/out.png", "Not a directory"),
        ("folder", "is a folder"),
        ("out.txt", ".png"),
        ("x" * 300 + ".png", "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_outputs_are_refused_before_the_work(cli, photo, monkeypatch, out, words):
    os.symlink(photo, "link.png")
    os.mkdir("folder")
    monkeypatch.delattr(demo, "conv2d")
    assert_refused(cli("demo", photo, "-o", out), words)
    assert sorted(os.listdir()) == ["folder", "link.png", photo]
    assert np.array_equal(read_photo(photo), RGB)
