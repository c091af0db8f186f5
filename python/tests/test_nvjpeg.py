"""JPEGs on the GPU, against Pillow."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from support import run

import gogpu
from gogpu._native import core
from gogpu._workloads.photos import photos

pytestmark = pytest.mark.gpu

SAME = [[1.0]]
RIGHT_NEIGHBOUR = [[0, 0, 1.0]]
ROUNDING = 3  # between inverse DCTs, once the colours are converted


@pytest.fixture(scope="module")
def scene():
    try:
        core.find_nvjpeg()
    except gogpu.Error as error:
        pytest.skip(str(error))
    pixels = np.array(Image.open(io.BytesIO(photos(1, 601, 803)[0])))
    pixels[5:99, 3:70] = 255, 0, 0  # an edge that shows how chroma is interpolated
    return Image.fromarray(pixels)


def jpeg(image, **options):
    file = io.BytesIO()
    image.save(file, "JPEG", **{"quality": 90, **options})
    return file.getvalue()


def pillow(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    return np.atleast_3d(image if image.mode == "L" else image.convert("RGB")).astype(np.int16)


def finish(files, weight=SAME, devices="cuda", **options):
    job = gogpu.images.convolve(files, weight, devices=devices, border="circular", **options)
    return list(job), job.report


def decoders(report):
    return {name: count for worker in report.devices for name, count in worker.decoders.items()}


def assert_near(item, expected, tolerance=ROUNDING):
    assert item.error is None
    assert item.image.shape == expected.shape, item
    assert np.abs(item.image - expected).max() <= tolerance, item


@pytest.mark.parametrize("streams", [1, 2])
def test_variants_share_a_run_and_match_pillow(scene, streams):
    sizes = [(1, 1), (17, 13), (3, 200), (802, 600), scene.size]
    images = [scene.crop((0, 0, *size)).convert(mode) for size in sizes for mode in ("RGB", "L")]
    images.append(scene.resize((20_000, 24)))  # too wide for the engines
    variants = [{"subsampling": each} for each in (0, 1, 2)] + [{"progressive": True}, {"optimize": True}]
    files = [jpeg(image, **options) for image in images for options in [*variants, {"restart_marker_blocks": 7}]]
    files.append(files[-7] + b"a phone's video \xff\xd8\xff\xe0")
    items, report = finish(files, streams=streams)
    errors = [np.abs(item.image - pillow(file)).max() for item, file in zip(items, files, strict=True)]
    assert [item for item in items if errors[item.index] > ROUNDING] == []
    assert "go" not in decoders(report), report


def test_chroma_halved_only_downwards(scene):
    """Pillow cannot write 4:4:0, but a square 4:2:2 file has as many units when it is labelled so."""
    square = scene.crop((0, 0, 320, 320))
    file = jpeg(square, subsampling=1).replace(b"\x03\x01\x21\x00", b"\x03\x01\x12\x00", 1)
    assert Image.open(io.BytesIO(file)).layer[0][1:3] == (1, 2)
    (item,), report = finish([file])
    assert_near(item, pillow(file))
    assert "go" not in decoders(report), report


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_images_are_upright_before_they_are_filtered(scene, mode):
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        files += [jpeg(scene.convert(mode), exif=exif, progressive=progressive) for progressive in (False, True)]
    items, report = finish(files, RIGHT_NEIGHBOUR)
    for item, file in zip(items, files, strict=True):
        assert_near(item, np.roll(pillow(file), -1, axis=1))
    assert "go" not in decoders(report), report


def test_colours_that_nvjpeg_would_get_wrong_go_to_go(scene):
    files = [jpeg(scene.convert("CMYK")), jpeg(scene, keep_rgb=True, subsampling=0)]
    items, report = finish(files)
    for item, file in zip(items, files, strict=True):
        assert_near(item, pillow(file))
    assert decoders(report) == {"go": 2}


@pytest.mark.parametrize("progressive", [False, True])
def test_damaged_files_fail_alone(scene, progressive):
    good = jpeg(scene, progressive=progressive)
    table, half = good.index(b"\xff\xc4"), good[: len(good) // 2]
    damaged = [half, good[: table + 5] + b"\x09" * 4 + good[table + 9 :]]
    if not progressive:
        damaged += [half + b"\xff\xd9", half + good, half + b"\xff\xc4" + good[len(half) :]]
    items, _ = finish([file for bad in damaged for file in (good, bad, good)])
    for item in items:
        if item.index % 3 == 1:
            assert "JPEG" in (item.error or ""), item
        else:
            assert_near(item, pillow(good))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"mode": "L"}])
def test_strictly_a_damaged_file_shows_nothing_of_an_earlier_one(scene, options):
    mode, rng = options.get("mode", "RGB"), np.random.default_rng(0)
    good, damaged = jpeg(scene.convert(mode), **options), []
    for at in rng.integers(1000, len(good) - 100, 12):
        damaged += [good[:at] + b"\xff\xd9", good[:at] + rng.bytes(3) + good[at + 3 :], good[:at] + good[at + 50 :]]

    def after(colour, devices="cuda"):
        earlier = jpeg(Image.new("RGB", scene.size, colour).convert(mode), **options)
        finish([earlier] * 2 * len(damaged), devices=devices)
        return finish([file for bad in damaged for file in (earlier, bad)], devices=devices, strict=True)[0][1::2]

    for a, b, on_cpu in zip(after("white"), after("blue"), after("white", "cpu"), strict=True):
        assert a.error == b.error == on_cpu.error
        if not a.error:
            assert_near(a, b.image.astype(np.int16), 0)


def test_a_file_gives_the_same_pixels_in_any_run(scene):
    files = [jpeg(scene.rotate(angle), progressive=angle % 2) for angle in range(40)]
    (first, report), (second, _) = finish(files), finish(files[::-1], streams=1, devices=[0, 0], memory=20 << 20)
    for a, b, file in zip(first, second[::-1], files, strict=True):
        assert_near(a, pillow(file))
        assert_near(b, a.image.astype(np.int16), 0)
    has_engines = any(model in report.devices[0].name for model in ("A100", "H100", "H200"))
    halves = {"nvjpeg-hardware": 20, "nvjpeg-cuda": 20}
    assert decoders(report) == halves or not has_engines, report


@pytest.mark.parametrize("quality", [40, 95])
def test_encoding_is_as_good_as_pillows(scene, quality):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    files = [jpeg(scene, icc_profile=profile), jpeg(scene.convert("L")), jpeg(scene.crop((90, 0, 123, 13)))] * 7
    items, report = finish(files, RIGHT_NEIGHBOUR, encode=True, quality=quality)
    for item in items:
        theirs = jpeg(Image.fromarray(item.image.squeeze()), quality=quality)
        assert pillow(item.data).shape == item.image.shape
        errors = [np.abs(pillow(file) - item.image).mean() for file in (item.data, theirs)]
        assert errors[0] <= 1.1 * errors[1] + 0.25, item
        assert Image.open(io.BytesIO(item.data)).info.get("icc_profile") == (None if item.index % 3 else profile)
    assert {row.name: row.calls for row in report.kernels}["nvJPEG encode"] == len(files)
    assert not report.notes


def test_a_hundred_megapixels_among_thumbnails(scene):
    small, huge = jpeg(scene.resize((40, 30))), jpeg(scene.resize((12_000, 8_400), Image.Resampling.NEAREST))
    items, report = finish([small] * 9 + [huge] + [small] * 9, encode=True)
    with pytest.warns(Image.DecompressionBombWarning):
        assert_near(items.pop(9), pillow(huge))
    for item in items:
        assert_near(item, pillow(small))
    assert "go" not in decoders(report), report


def test_without_nvjpeg_go_does_the_work_and_says_so():
    code = """
        import gogpu
        from gogpu._workloads.photos import photos
        report = gogpu.images.convolve(photos(9, 32, 32), [[1.0]], devices="cuda", encode=True).wait()
        assert report.ok and report.devices[0].decoders == {"go": 9}, report
        assert "pip install" in report.notes[0] and "/nowhere.so" in report.notes[0], report.notes
    """
    run(code, GOGPU_NVJPEG="/nowhere.so")
