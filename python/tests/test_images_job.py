"""images.convolve and images.make_filter."""

import gc
import io
import itertools
import json
import os
import pickle
import sys
import threading
import traceback

import matplotlib
import numpy as np
import pytest
from pictures import by_pillow, contents, difference, encoded, fill, noise, picture, png, scene, tiff
from PIL import Image, ImageCms
from scipy import ndimage
from support import assert_same, label, public_data, run

import gogpu
from gogpu.images import convolve, make_filter, read

matplotlib.use("Agg")

# Sums of these sixteenths are exact in float32, so that lossless results have one right value.
WEIGHT = np.array([[1, -2, 0], [3, 9, 1], [0, 5, -1]], np.float32) / 16
JPEG = encoded(scene(), "JPEG", quality=95, subsampling=0)
MODES = {"zero": "constant", "replicate": "nearest", "reflect": "mirror", "circular": "wrap"}


def filtered(pixels, weight=WEIGHT, border="zero"):
    result = pixels.astype(np.float64)
    for c in range(1 if pixels.shape[2] < 3 else 3):
        taps = weight[c] if weight.ndim == 3 else weight
        result[..., c] = ndimage.correlate(result[..., c], taps, mode=MODES[border])
    return np.rint(result).clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)


def many(count):
    return [png(noise(5 + i % 7, 40 - i % 11, seed=i)) for i in range(count)]


def in_use(device):
    gc.collect()
    stats = gogpu.memory_stats(device)
    return stats.in_use, stats.pinned_in_use, stats.handles


def test_lossless_images_keep_their_kind(device, tmp_path):
    kinds = {f"{c}/{t.__name__}": noise(9 + c, 33, c, t) for c in range(1, 5) for t in (np.uint8, np.uint16)}
    files = {f"{name}.{write.__name__}": write(pixels) for name, pixels in kinds.items() for write in (png, tiff)}
    files |= {"grey.bmp": encoded(noise(channels=1), "BMP"), "rgb.BMP": encoded(noise(), "BMP")}
    files |= {"dot.png": png(noise(1, 1)), "palette.png": encoded(picture(noise()).quantize(9))}
    items = list(convolve(fill(tmp_path / "in", files), WEIGHT, out_dir=tmp_path / "out", devices=device))
    assert [item.path for item in items] == [tmp_path / "in" / name for name in sorted(files)]
    for item, name in zip(items, sorted(files), strict=True):
        expected = filtered(read(files[name]))
        assert (item.error, item.output) == (None, tmp_path / "out" / name)
        assert_same(item.image, expected, name)
        assert_same(read(item.output), expected, name)
        assert item.output.read_bytes()[:2] == files[name][:2]
        if expected.dtype == np.uint8 or expected.shape[2] == 1:  # all that Pillow reads in full
            assert_same(by_pillow(item.output), expected, name)
    assert contents(tmp_path / "in") == files


def test_jpegs_come_out_upright_and_in_the_right_colours(device, tmp_path):
    pixels = scene(90, 134)
    files = {f"turn{o}.jpg": encoded(pixels, "JPEG", quality=95, orientation=o) for o in range(1, 9)}
    files |= {
        "cmyk.jpg": encoded(picture(pixels).convert("CMYK"), "JPEG", quality=95),
        "grey.jpeg": encoded(pixels[..., :1], "JPEG", quality=95),
        "progressive.JPG": encoded(pixels, "JPEG", quality=95, progressive=True),
        "rgb.jpg": encoded(pixels, "JPEG", quality=95, keep_rgb=True),
    }
    job = convolve(fill(tmp_path / "in", files), WEIGHT, out_dir=tmp_path / "out", devices=device, border="reflect")
    for item in job:
        expected = filtered(by_pillow(item.path, "L" if "grey" in item.path.name else "RGB"), border="reflect")
        # A decoder may repeat chroma samples where Pillow interpolates. A wrong turn or colour is off by 30 or more.
        assert difference(item.image, expected).mean() < 2.5, item
        assert difference(by_pillow(item.output), item.image).mean() < 2.5, item
        assert item.output.read_bytes()[:2] == JPEG[:2]
    assert (job.report.images, sorted(contents(tmp_path / "out"))) == (len(files), sorted(files))


def test_other_formats_become_png_under_names_of_their_own(device, tmp_path):
    images = [noise(seed=seed, channels=4) | 1 for seed in range(4)]
    webp = [encoded(image, "WEBP", lossless=True) for image in images]
    files = {"a.png": png(images[0]), "a.webp": webp[1], "b.webp": webp[2], "png.jpg": png(images[3])}
    items = list(convolve(fill(tmp_path / "in", files), WEIGHT, out_dir=tmp_path / "out", devices=device))
    assert [item.output.name for item in items] == ["a.png", "a.webp.png", "b.png", "png.png"]
    for item, image in zip(items, images, strict=True):
        assert_same(by_pillow(item.output), filtered(image))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_the_colour_profile_is_kept(device, kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    [item] = convolve(encoded(scene(), kind, icc_profile=profile), WEIGHT, devices=device, pixels=False, encode=True)
    assert item.image is None
    assert Image.open(io.BytesIO(item.data)).info["icc_profile"] == profile


def test_quality(device):
    low, high = (next(convolve(JPEG, "box", devices=device, encode=True, quality=q)).data for q in (20, 100))
    assert len(low) < len(high) / 2


@pytest.mark.parametrize("border", MODES)
def test_borders_and_a_filter_for_each_colour(device, border):
    weight, pixels = np.stack([WEIGHT, WEIGHT.T, WEIGHT[::-1]]), noise(channels=4)
    colour, grey = convolve([png(pixels), png(pixels[..., :1])], weight, border=border, devices=device)
    assert_same(colour.image, filtered(pixels, weight, border))
    assert grey.error.startswith("image 1: ")


def test_bad_files_are_named_and_the_rest_finish(device, tmp_path):
    huge = png(noise(), size=(100_000, 100_000))
    bad = {"empty.jpg": b"", "half.jpg": JPEG[: len(JPEG) // 2], "huge.png": huge, "line\nbreak.png": b"text"}
    folder = fill(tmp_path / "in", {"a.jpg": JPEG, "good.jpg": JPEG, "z.jpg": JPEG, **bad})
    (folder / "link.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jpg")
    job = convolve(folder, WEIGHT, out_dir=tmp_path / "out", devices=device)
    failed = [item for item in job if item.error]
    causes = ["empty", "truncated", "max_pixels", "expected JPEG", "no such file", "file"]
    for item, name, cause in zip(failed, [*bad, "link.jpg", "pipe.jpg"], causes, strict=True):
        assert (item.path.name, item.image, item.output) == (name, None, None)
        assert repr(name)[1:-1] in item.error
        assert cause in item.error
    report = job.report
    assert (bool(report), report.images, report.failed, len(report.failures)) == (False, 3, 6, 6)
    assert sorted(contents(tmp_path / "out")) == ["a.jpg", "good.jpg", "z.jpg"]


def test_the_pixel_limit(device):
    results = [next(convolve(JPEG, WEIGHT, devices=device, max_pixels=45 * 67 - less)).error for less in (0, 1)]
    assert results[0] is None
    assert "limit is 3,014 pixels" in results[1]


def test_items_come_in_order_and_stay_the_callers(device):
    files, before = many(300), in_use(device)
    items = list(convolve(iter(files), WEIGHT, devices=[device, device], memory=1 << 16))
    convolve(files[::-1], -WEIGHT, devices=device).wait()
    for index, (item, file) in enumerate(zip(items, files, strict=True)):
        assert (item.index, item.path, item.image.flags.writeable) == (index, None, True)
        assert_same(item.image, filtered(read(file)))
    assert_same(pickle.loads(pickle.dumps(item)).image, item.image)
    del items, item
    assert in_use(device) == before


def test_sources_of_every_kind_in_one_run(device, tmp_path, monkeypatch):
    file, odd = png(noise()), os.fsdecode(b"caf\xe9.png")
    monkeypatch.chdir(fill(tmp_path, {"a/x.png": file, "b/x.png": file, f"b/{odd}": file}))
    sources = ["a/x.png", bytearray(file), tmp_path / "b", "a/x.png", np.frombuffer(file, np.uint8), "absent.png", b""]
    job = convolve(sources, WEIGHT, out_dir="out", devices=device, memory=1)
    os.chdir("/")
    names = [item.output and str(item.output.relative_to("out")) for item in job]
    assert names == ["a/x.png", "000001.png", f"b/{odd}", "b/x.png", "a/x-2.png", "000004.png", None, None]
    assert len(contents(tmp_path / "out")) == 6
    assert list(convolve([], WEIGHT, devices=device)) == []


@pytest.mark.parametrize("how", ["break", "raise", "close", "drop"])
def test_a_job_left_early_frees_everything(device, tmp_path, how):
    files, before = many(100) * 20, in_use(device)
    job = convolve(files, WEIGHT, out_dir=tmp_path, devices=device, memory=1 << 16)
    if how == "break":
        for _ in job:
            break
        del _
    elif how == "raise":
        with pytest.raises(ZeroDivisionError):
            [1 / 0 for _ in job]
    else:
        next(job)
    if how == "close":
        job.close()
    if how != "drop":
        assert in_use(device)[:2] == before[:2]
        assert (job.report.ok, "unfinished" in str(job.report)) == (False, True)
        with pytest.raises(ValueError, match="closed before its end"):
            next(job)
    del job
    assert in_use(device) == before
    assert convolve(files[:1], WEIGHT, out_dir=tmp_path, devices=device, resume=True).wait().skipped == 1


def test_a_kept_traceback_holds_no_image_wherever_the_job_was_interrupted():
    def interrupt(frame, event, _):
        # These are the moments at which Python runs a signal's handler. The collector's callbacks would swallow it.
        ours = frame.f_globals.get("__name__", "").startswith("gogpu")
        if ours and event in ("call", "c_return") and next(moments) == chosen:
            raise TimeoutError

    files, places = many(3), set()
    gc.collect()
    before = gogpu.memory_stats("cpu").in_use
    for chosen in itertools.count():  # noqa: B007
        moments = itertools.count()
        with convolve(files, WEIGHT, devices="cpu", encode=True) as job:
            try:
                sys.setprofile(interrupt)
                next(job)
                break
            except TimeoutError:
                kept = sys.exc_info()[2]
            finally:
                sys.setprofile(None)
        names = [frame.f_code.co_name for frame, _ in traceback.walk_tb(kept)]
        assert gogpu.memory_stats("cpu").in_use == before, names
        places.update(names)
    assert "as_numpy" in places


def test_a_job_that_is_never_read_warns(tmp_path):
    with pytest.warns(RuntimeWarning, match=r"call its wait\(\)"):
        convolve(JPEG, WEIGHT, out_dir=tmp_path, devices="cpu")


def test_threads_may_share_a_job(device):
    job, seen = convolve(many(200), WEIGHT, devices=device), []
    threads = [threading.Thread(target=lambda: seen.extend([item.index for item in job])) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(200))


def test_ctrl_c_then_a_fork_then_exit_with_a_job_running(device):
    done = run(f"""
        import os, signal, threading, time, gogpu, pictures
        files = [pictures.png(pictures.noise(600, 600))] * 20_000
        job = gogpu.images.convolve(files, "he-normal", devices={device!r})
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            job.wait()
        except KeyboardInterrupt:
            # Ctrl-C does not wait for a GPU that is still starting, so its memory may come back a little later.
            end = time.monotonic() + 60
            while (stats := gogpu.memory_stats({device!r})).in_use + stats.pinned_in_use and time.monotonic() < end:
                time.sleep(0.02)
            print(job.report.ok, stats.in_use, stats.pinned_in_use)
        items = iter(gogpu.images.convolve(files, "box", devices={device!r}))
        kept = next(items)
        if (child := os.fork()) == 0:
            del items, kept
            os._exit(0)
        print(os.waitpid(child, 0)[1], next(items).index)
    """, PYTHONWARNINGS="ignore::DeprecationWarning")  # fmt: skip
    assert (done.stdout, done.stderr) == ("False 0 0\n0 1\n", "")


def test_resuming_does_only_what_is_left(device, tmp_path):
    folder = fill(tmp_path / "in", {f"{i}.png": file for i, file in enumerate(many(4))})
    options = {"out_dir": folder / "out", "devices": device, "resume": True}
    assert convolve(folder, WEIGHT, **options).wait().images == 4
    fill(folder, {"1.png": png(noise()), "4.png": png(noise()), "out/2.png": b"damaged"})
    job = convolve(folder, WEIGHT, **options)
    for item, skipped in zip(job, [True, False, False, True, False], strict=True):
        assert (item.skipped, item.image is None) == (skipped, skipped)
        assert_same(read(item.output), filtered(read(item.path)))
    assert (job.report.ok, job.report.skipped) == (True, 2)
    for change in ({"weight": WEIGHT.T}, {"border": "reflect"}, {"quality": 50}):
        with pytest.raises(ValueError, match="cannot resume"):
            convolve(folder, **{"weight": WEIGHT, **options, **change})
    with pytest.raises(ValueError, match="border"):
        convolve(folder, WEIGHT, out_dir=folder / "out", border="mirror")
    assert convolve(folder, WEIGHT, **options).wait().skipped == 5


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("kind", ["JPEG", "BMP", "TIFF"])
def test_an_image_put_in_an_outputs_place_is_kept(tmp_path, kind, resume):
    name, options = f"a.{kind}", {"out_dir": tmp_path / "out", "devices": "cpu", "resume": resume}
    folder = fill(tmp_path / "in", {name: encoded(scene(), kind)})
    mine = {name: encoded(noise(45, 67), kind, compression="jpeg" if kind == "TIFF" else None)}
    assert convolve(folder, WEIGHT, **options).wait().ok
    written = contents(tmp_path / "out")
    fill(tmp_path / "out", mine)
    with pytest.raises(ValueError, match="edited or replaced"):
        convolve(folder, WEIGHT, **options)
    assert contents(tmp_path / "out") == mine
    assert convolve(folder, WEIGHT, **options, overwrite=True).wait().images == 1
    for length in (0, 40, len(written[name]) // 2):  # what a power cut leaves
        fill(tmp_path / "out", {name: written[name][:length]})
        assert convolve(folder, WEIGHT, **options).wait().images == 1
        assert contents(tmp_path / "out") == written


def test_resuming_keeps_the_result_of_another_input_of_the_same_name(tmp_path):
    fill(tmp_path, {"monday/a.png": png(noise()), "tuesday/a.png": png(noise(seed=1))})
    options = {"out_dir": tmp_path / "out", "devices": "cpu", "resume": True}
    assert convolve(tmp_path / "monday", WEIGHT, **options).wait().ok
    with pytest.raises(ValueError, match=r"result of another input, .*monday"):
        convolve(tmp_path / "tuesday", WEIGHT, **options)
    assert convolve((tmp_path / "monday").rename(tmp_path / "moved"), WEIGHT, **options).wait().ok
    assert_same(read(tmp_path / "out/a.png"), filtered(noise()))


def test_an_item_with_its_file_pickles():
    [item] = convolve(JPEG, WEIGHT, devices="cpu", encode=True)
    copy = pickle.loads(pickle.dumps(item))
    assert (copy.data, type(copy.data), copy.index) == (item.data, memoryview, 0)


def test_the_report(device, tmp_path, capsys):
    files = {"a.jpg": JPEG, "b.png": png(noise()), "<b>$x$.png": b"", "c.gif": b"", "d.GIF": b""}
    folder = fill(tmp_path / "in", files)
    report = convolve(folder, WEIGHT, out_dir=tmp_path / "out", devices=device, progress=True).wait()
    assert "convolve" in capsys.readouterr().err
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (data["ok"], data["total"], data["images"], data["failed"]) == (False, 3, 2, 1)
    assert data["bytes_written"] == sum(map(len, contents(tmp_path / "out").values()))
    assert data["megapixels"] == pytest.approx((45 * 67 + 13 * 19) / 1e6)
    assert data["failures"] == [{"index": 0, "path": str(folder / "<b>$x$.png"), "error": "the file is empty"}]
    assert [(each["device"], each["images"]) for each in data["devices"]] == [(label(device), 2)]
    assert data["bottleneck"] == max(data["stages"], key=lambda stage: stage["busy"])["name"]
    assert (bool(data["kernels"]), bool(data["transfers"])) == (True, device != "cpu")
    for words in ("2 of 3 images", "1 failed", "images/s", f"bottleneck   {report.bottleneck}", "2 .gif", "conv2d"):
        assert words in str(report)
    assert "&lt;b&gt;$x$.png" in report._repr_html_()
    assert pickle.loads(pickle.dumps(report)).to_dict() == data
    ax = report.plot()
    assert [text.get_text().split()[0] for text in ax.get_yticklabels()] == [stage.name for stage in report.stages]
    ax.figure.savefig(io.BytesIO())
    matplotlib.pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"sources": "absent"}, FileNotFoundError, "absent"),
        ({"sources": "notes"}, ValueError, r"found no images in notes\. .* 1 \.txt"),
        ({"sources": noise()}, TypeError, "gogpu.conv2d filters pixels"),
        ({"sources": io.BytesIO(JPEG)}, TypeError, "got BytesIO"),
        ({"sources": [JPEG, 3]}, TypeError, "got int"),
        ({"weight": "sharpn"}, ValueError, "sharpen"),
        ({"weight": [[1, np.nan]]}, ValueError, "finite"),
        ({"weight": np.ones((32, 1))}, ValueError, "31"),
        ({"weight": np.ones(3)}, ValueError, "shape"),
        ({"weight": [[1j]]}, TypeError, "real"),
        ({"weight": None}, TypeError, "weight"),
        ({"out_dir": "in"}, ValueError, "never overwritten"),
        ({"out_dir": ""}, ValueError, "expected a path"),
        ({"out_dir": "mine"}, ValueError, "overwrite=True"),
        ({"resume": True}, ValueError, "needs out_dir"),
        ({"devices": []}, ValueError, "at least one"),
        ({"devices": "cuda:99"}, (ValueError, gogpu.NoDeviceError), "99|GPU"),
        ({"streams": 0}, ValueError, "streams"),
        ({"quality": 101}, ValueError, "from 1 to 100"),
        ({"max_pixels": "9"}, TypeError, "max_pixels"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_bad_arguments_are_refused_at_once(tmp_path, monkeypatch, changes, error, words):
    files = {"in/a.jpg": JPEG, "mine/a.jpg": b"mine", "notes/a.txt": b""}
    monkeypatch.chdir(fill(tmp_path, files))
    with pytest.raises(error, match=words):
        convolve(**{"sources": "in", "weight": WEIGHT, **changes})
    assert contents(tmp_path) == files


def test_weights_of_every_kind(device, tmp_path):
    import torch

    np.savetxt(tmp_path / "w.txt", WEIGHT)
    parameter = torch.nn.Parameter(torch.tensor(WEIGHT, dtype=torch.bfloat16, device=device))
    for weight in (WEIGHT.tolist(), parameter, gogpu.asarray(WEIGHT, device), tmp_path / "w.txt", repr(WEIGHT)):
        assert_same(next(convolve(png(noise()), weight, devices=device)).image, filtered(noise()))


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "i1", ">i2", "<i8", "<u4", "?"])
def test_npy_files(tmp_path, dtype):
    values = np.arange(-9, 15).reshape(3, 2, 4).astype(dtype)
    cases = [(values, values), (values.T, values.T), (values[:, None], values), (values[0, 0], values[0, :1])]
    for saved, expected in cases:
        np.save(tmp_path / "w.npy", saved)
        assert_same(make_filter(tmp_path / "w.npy"), expected.astype(np.float32))


@pytest.mark.parametrize(
    ("saved", "words"),
    [(np.array([None]), "real numbers"), (np.ones((2, 2, 3, 3)), "shape"), (np.ones((0, 3)), "from 1×1")],
)
def test_bad_npy_files(tmp_path, saved, words):
    np.save(tmp_path / "w.npy", saved)
    with pytest.raises(ValueError, match=rf"w\.npy.*{words}"):
        make_filter(tmp_path / "w.npy")


def test_named_filters_match_scipy():
    x = np.random.default_rng(0).random((20, 23))
    for weight, expected in [
        (make_filter("box", size=5), ndimage.uniform_filter(x, 5)),
        (make_filter("gaussian", sigma=2), ndimage.gaussian_filter(x, 2, truncate=3)),
        (make_filter("gaussian"), ndimage.gaussian_filter(x, 1.1, radius=2)),
        (make_filter("sobel"), ndimage.sobel(x, 1)),
        (make_filter("sobel-y"), ndimage.sobel(x, 0)),
        (make_filter("laplacian"), ndimage.laplace(x)),
        (make_filter("sharpen", amount=2), x - 2 * ndimage.laplace(x)),
        (make_filter("2 2 2; 2 2 2; 2 2 2", normalize=True), ndimage.uniform_filter(x, 3)),
    ]:
        np.testing.assert_allclose(ndimage.correlate(x, weight), expected, atol=1e-6)


def test_public_files(device, tmp_path):
    for item in convolve([public_data("photos"), public_data("pngsuite")], WEIGHT, out_dir=tmp_path, devices=device):
        if item.path.suffix == ".png":
            assert_same(read(item.output), filtered(read(item.path)), item.path.name)
        else:
            assert difference(by_pillow(item.output), filtered(by_pillow(item.path))).mean() < 2.5
    assert len(contents(tmp_path)) >= 4
