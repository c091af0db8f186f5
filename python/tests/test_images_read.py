"""images.read, against Pillow and against files with known pixels."""

import gzip
import json
import os
import struct

import numpy as np
import pytest
from pictures import by_pillow, difference, encoded, noise, picture, png, scene, tiff
from PIL import Image
from support import assert_same, public_data

import gogpu
from gogpu.images import read

RGB, DEPTHS = noise(), [np.uint8, np.uint16]
JPEG = encoded(scene(), "JPEG")


def without_segment(jpeg, marker):
    start = jpeg.index(marker)
    return jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big") :]


def with_sampling(jpeg, luma):
    """Another layout of the same blocks, for a size that both layouts tile."""
    place = jpeg.index(b"\xff\xc0") + 11
    return jpeg[:place] + bytes([luma]) + jpeg[place + 1 :]


@pytest.mark.parametrize("size", [(1, 1), (8, 16), (45, 67), (46, 66)])
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_jpeg_matches_pillow(size, progressive, subsampling):
    # Noise tells interpolated chroma from repeated, by tens of levels. Two correct inverse DCTs differ by one.
    file = encoded(noise(*size), "JPEG", quality=92, progressive=progressive, subsampling=subsampling)
    errors = difference(read(file), by_pillow(file))
    assert errors.max() <= 4
    assert errors.mean() < 0.5


CMYK = Image.fromarray(scene(channels=4), "RGBA").tobytes()
ADOBE = b"Adobe\0\x64\0\0\0\0"
JPEG_VARIANTS = {
    "grey": encoded(scene(channels=1), "JPEG"),
    "progressive grey": encoded(scene(channels=1), "JPEG", progressive=True),
    "CMYK": encoded(Image.frombytes("CMYK", (67, 45), CMYK), "JPEG"),
    "progressive CMYK": encoded(Image.frombytes("CMYK", (67, 45), CMYK), "JPEG", progressive=True),
    "subsampled CMYK": encoded(Image.frombytes("CMYK", (67, 45), CMYK), "JPEG", subsampling=2),
    "RGB": encoded(scene(), "JPEG", keep_rgb=True),
    "optimised": encoded(scene(), "JPEG", optimize=True),
    "restarts": encoded(scene(), "JPEG", restart_marker_blocks=2),
    "progressive restarts": encoded(scene(), "JPEG", restart_marker_blocks=2, progressive=True),
    "progressive restarts by row": encoded(noise(41, 35), "JPEG", restart_marker_rows=1, progressive=True),
    "CMYK restarts": encoded(Image.frombytes("CMYK", (67, 45), CMYK), "JPEG", subsampling=1, restart_marker_blocks=3),
    "YCCK": encoded(Image.frombytes("CMYK", (67, 45), CMYK), "JPEG").replace(ADOBE + b"\0", ADOBE + b"\2"),
    "1:4 down": with_sampling(encoded(noise(32, 32), "JPEG", subsampling=2), 0x14),
    "4:4:0": with_sampling(encoded(scene(32, 32), "JPEG", subsampling=1), 0x12),
    "4:1:1": with_sampling(encoded(scene(32, 32), "JPEG", subsampling=2), 0x41),
    "no JFIF": without_segment(JPEG, b"\xff\xe0"),
    "no Huffman tables": JPEG[: JPEG.index(b"\xff\xc4")] + JPEG[JPEG.index(b"\xff\xda") :],
    "a trailer": JPEG + b"a motion photo's video",
    "fill bytes": JPEG.replace(b"\xff\xdb", b"\xff\xff\xff\xdb", 1),
    "two pictures": encoded(scene(), "MPO", save_all=True, append_images=[picture(scene(seed=1))]),
}


@pytest.mark.parametrize("name", JPEG_VARIANTS)
def test_jpeg_variants_match_pillow(name):
    file = JPEG_VARIANTS[name]
    assert difference(read(file), by_pillow(file, "L" if "grey" in name else "RGB")).max() <= 4


def test_a_jpeg_that_lacks_only_its_end_marker_is_whole():
    assert_same(read(JPEG[:-2]), read(JPEG))


def test_cmyk_without_adobes_marker_is_not_inverted():
    inks = Image.frombytes("CMYK", (67, 45), CMYK)
    file = without_segment(encoded(inks.point(lambda v: 255 - v), "JPEG", quality=100), b"\xff\xee")
    assert difference(read(file), np.array(inks.convert("RGB"))).max() <= 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_images_are_upright(kind, orientation):
    plain, turned = (encoded(scene(), kind, lossless=True, orientation=value) for value in (None, orientation))
    expected = by_pillow(encoded(read(plain), orientation=orientation))
    assert expected.shape[0] == (45 if orientation < 5 else 67)
    assert_same(read(turned), expected)


@pytest.mark.parametrize("exif", [b"Exif\0\0", b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0MM\0*\0\0\0\x08\xff\xff"])
def test_damaged_exif_means_upright(exif):
    assert_same(read(encoded(scene(), "JPEG", exif=exif)), read(JPEG))


@pytest.mark.parametrize("dtype", DEPTHS)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_lossless_formats_keep_every_sample(channels, dtype):
    pixels = noise(21, 37, channels, dtype)
    assert_same(read(png(pixels)), pixels)
    for layout in [{}, {"order": ">"}, {"planar": True}, {"tile": 512}, {"tile": 16}, {"tile": 16, "planar": True}]:
        for predictor in (False, True):
            assert_same(read(tiff(pixels, predictor=predictor, **layout)), pixels, f"{layout} {predictor}")
    assert_same(read(tiff(pixels, tags={274: [6]})), np.rot90(pixels, -1))


@pytest.mark.parametrize("dtype", DEPTHS)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_transparent_colour_becomes_alpha(channels, dtype):
    pixels = noise(channels=channels, dtype=dtype)
    alpha = (pixels != pixels[2, 3]).any(-1, keepdims=True) * dtype(np.iinfo(dtype).max)
    assert_same(read(png(pixels, (b"tRNS", pixels[2, 3].astype(">u2").tobytes()))), np.dstack([pixels, alpha]))


@pytest.mark.parametrize(
    ("kind", "mode", "options", "result"),
    [
        ("PNG", "1", {}, "L"),
        *[("PNG", "P", {"bits": bits}, "RGB") for bits in (2, 4, 8)],
        ("PNG", "P", {"transparency": bytes([0, 99, 200])}, "RGBA"),
        *[("TIFF", "1", {"compression": name}, "L") for name in ("raw", "group3", "group4", "packbits")],
        *[("TIFF", "RGB", {"compression": name}, "RGB") for name in ("raw", "tiff_lzw", "tiff_deflate", "packbits")],
        ("TIFF", "RGBA", {"compression": "tiff_lzw", "tiffinfo": {317: 2}}, "RGBA"),
        ("TIFF", "1", {"compression": "group4", "tiffinfo": {262: 0}}, "L"),
        ("TIFF", "1", {"tiffinfo": {262: 0}}, "L"),
        ("TIFF", "L", {"tiffinfo": {262: 0}}, "L"),
        ("TIFF", "LA", {}, "LA"),
        ("TIFF", "P", {}, "RGB"),
        ("TIFF", "RGBX", {}, "RGB"),
        ("TIFF", "CMYK", {}, "RGB"),
        ("BMP", "1", {}, "L"),
        ("BMP", "L", {}, "L"),
        ("BMP", "P", {}, "RGB"),
        ("BMP", "RGB", {}, "RGB"),
        ("BMP", "RGBA", {}, "RGB"),  # Pillow's header has no mask for alpha
        ("WEBP", "RGB", {"lossless": True}, "RGB"),
        ("WEBP", "RGBA", {"lossless": True}, "RGBA"),
    ],
    ids=str,
)
def test_other_kinds_match_pillow(kind, mode, options, result):
    image = picture(RGB).quantize(4) if mode == "P" else picture(noise(channels=4)).convert(mode)
    file = encoded(image, kind, **options)
    assert_same(read(file), by_pillow(file, result))


@pytest.mark.parametrize("size", [(13, 19), (32, 48)])
@pytest.mark.parametrize("channels", [3, 4])
def test_lossy_webp_has_the_right_contrast(size, channels):
    file = encoded(noise(*size, channels), "WEBP", quality=90)
    assert difference(read(file), by_pillow(file)).max() <= 3


def test_premultiplied_alpha_is_undone():
    assert read(tiff(np.array([[[10, 20, 51, 51], [0, 0, 0, 0]]], np.uint8), tags={338: [1]})).tolist() == [
        [[50, 100, 255, 51], [0, 0, 0, 0]]
    ]


def test_tiff_of_four_bits():
    file = tiff(np.array([[[0x1F], [0x80]]], np.uint8), tags={256: [3], 258: [4]})
    assert read(file).ravel().tolist() == [17, 255, 136]


@pytest.mark.parametrize(("mask", "channels"), [(0xFF000000, 4), (0, 3)])
def test_bmp_has_alpha_only_with_a_mask(mask, channels):
    pixels = noise(channels=4)
    header = struct.pack("<IiiHHI20x4I52x", 108, 19, -13, 1, 32, 3 * (mask > 0), 0xFF0000, 0xFF00, 0xFF, mask)
    file = b"BM" + struct.pack("<I4xI", 0, 122) + header + pixels[..., [2, 1, 0, 3]].tobytes()
    assert_same(read(file), pixels[..., :channels])


def test_paths_and_bytes_of_every_kind(tmp_path):
    path = tmp_path / os.fsdecode(b"a PNG caf\xe9.JPG")
    path.write_bytes(file := encoded(RGB))
    strided = np.repeat(np.frombuffer(file, np.uint8), 2)[::2]
    for source in (path, str(path), file, bytearray(file), memoryview(file), strided):
        assert_same(read(source), RGB)


PROGRESSIVE = encoded(scene(), "JPEG", progressive=True)
BAD = {
    "empty": (b"", "the file is empty"),
    "text": (b"name,price\n", 'expected JPEG, PNG, TIFF, WebP or BMP, got a file that starts with "name,pri"'),
    "GIF": (encoded(RGB, "GIF"), "got GIF"),
    "a web page": (b"<!doctype html>", "got HTML"),
    "a whole scan missing": (PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")], "truncated JPEG"),
    "a cut with an end marker": (JPEG[:900] + b"\xff\xd9", "damaged JPEG"),
    "no quantisers": (JPEG.replace(b"\xff\xdb", b"\xff\xfe"), "no quantisation tables"),
    "arithmetic": (JPEG.replace(b"\xff\xc0", b"\xff\xc9"), "not supported: arithmetic coding"),
    "a flipped bit": (png(RGB)[:99] + bytes([png(RGB)[99] ^ 1]) + png(RGB)[100:], "damaged PNG"),
    "no width": (png(RGB, size=(0, 5)), "its size is 0 × 5"),
    "floats": (encoded(Image.new("F", (3, 3)), "TIFF"), "not supported: signed or floating-point"),
    "animation": (encoded(RGB, "WEBP", save_all=True, append_images=[picture(~RGB)]), "not supported: animation"),
    "huge": (png(RGB, size=(100_000, 100_000)), "100000 × 100000, and the limit is 268,435,456 pixels: raise it"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_named_with_the_cause(name, tmp_path):
    data, words = BAD[name]
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(ValueError, match=f"cannot read .*bad.jpg: .*{words}"):
        read(tmp_path / "bad.jpg")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
def test_a_file_cut_anywhere_is_refused(kind):
    file = encoded(noise(9, 12), kind)
    for length in range(32, len(file) - 2):
        with pytest.raises(ValueError, match=r"truncated|damaged"):
            read(file[:length])


def test_the_pixel_limit_moves():
    assert_same(read(png(RGB), max_pixels=13 * 19), RGB)
    with pytest.raises(ValueError, match="limit is 246 pixels"):
        read(png(RGB), max_pixels=13 * 19 - 1)
    with pytest.raises(ValueError, match=r"damaged|truncated"):
        read(png(RGB[..., :1], size=(16_385, 16_384)), max_pixels=1e9)
    with pytest.raises(gogpu.OutOfMemoryError, match="this machine's"):
        read(png(RGB, size=(2**31 - 1, 2**31 - 1)), max_pixels=10**30)


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for source, error, words in [
        (tmp_path / "absent.jpg", FileNotFoundError, "absent.jpg"),
        (tmp_path, ValueError, "got a folder"),
        (tmp_path / "pipe.jpg", ValueError, "got a pipe"),
        ("", ValueError, "expected a path"),
        (RGB, TypeError, r"got an array of shape \(13, 19, 3\)"),
        (None, TypeError, "got NoneType"),
    ]:
        with pytest.raises(error, match=words):
            read(source)


def test_public_photos():
    first, *others = (read(path) for path in sorted(public_data("photos").glob("Portrait_*.jpg")))
    assert first.shape == (1800, 1200, 3)
    assert [difference(other, first).mean() < 5 for other in others] == [True, True]
    assert difference(first, by_pillow(public_data("photos") / "Portrait_1.jpg")).max() <= 4


def test_pngsuite():
    paths = sorted(public_data("pngsuite").glob("png/*.png"))
    assert paths
    for path in paths:
        pixels = read(path)
        expected = json.loads(gzip.decompress((path.parents[1] / "expected" / f"{path.stem}.json.gz").read_bytes()))
        padded = np.dstack([pixels, np.full_like(pixels, np.iinfo(pixels.dtype).max)])
        order = {1: [0, 0, 0, 1], 2: [0, 0, 0, 1], 3: [0, 1, 2, 3], 4: [0, 1, 2, 3]}[pixels.shape[2]]
        assert padded[..., order].ravel().tolist() == expected, path.name


@pytest.mark.parametrize("compression", ["raw", "packbits", "tiff_lzw"])
def test_a_predictor_counts_only_with_the_compressions_that_have_one(compression):
    file = encoded(RGB, "TIFF", compression=compression, tiffinfo={317: 2})
    assert_same(by_pillow(file), RGB)
    assert_same(read(file), RGB)


def test_a_download_that_stopped_in_a_file_of_zeros():
    whole = encoded(noise(96, 160), "JPEG", quality=100)
    with pytest.raises(ValueError, match="truncated"):
        read(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    assert_same(read(whole + bytes(4096)), read(whole))
