"""Image files for tests, made by Pillow or by hand."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def scene(height=45, width=67, channels=3, dtype=np.uint8, seed=0):
    """Smooth and without symmetry, so that JPEG keeps it and any turn or swap of channels shows."""
    y, x = np.mgrid[:height, :width]
    phases = np.random.default_rng(seed).uniform(0, 6, (channels, 2))
    planes = [np.sin(x / (11 + 2 * c) + a) + np.sin(y / (17 - 2 * c) + b) for c, (a, b) in enumerate(phases)]
    return np.rint((np.stack(planes, -1) + 2) / 4 * np.iinfo(dtype).max).astype(dtype)


def noise(height=13, width=19, channels=3, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, (height, width, channels), dtype, endpoint=True)


def picture(pixels):
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def encoded(image, kind="PNG", *, orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    file = io.BytesIO()
    (picture(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def by_pillow(file, mode=None):
    with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as opened:
        image = ImageOps.exif_transpose(opened)
        return np.atleast_3d(np.array(image.convert(mode) if mode else image))


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(pixels, *chunks, size=None):
    """Of any depth and channels, which Pillow cannot write. `size` is a false one for the header."""
    height, width, channels = pixels.shape
    header = struct.pack(">IIBB3x", *(size or (width, height)), 8 * pixels.itemsize, [0, 4, 2, 6][channels - 1])
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    parts = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*part) for part in parts)


def tiff(pixels, *, order="<", planar=False, tile=None, predictor=False, tags=None):
    """Deflated, in layouts that Pillow cannot write."""
    height, width, channels = pixels.shape
    across, down = (tile, tile) if tile else (width, 5)
    padded = np.pad(pixels, [(0, -height % down if tile else 0), (0, -width % across), (0, 0)])
    blocks = []
    for plane in np.split(padded, channels if planar else 1, axis=2):
        for top in range(0, height, down):
            for left in range(0, width, across):
                block = plane[top : top + down, left : left + across]
                block = np.diff(block, axis=1, prepend=block.dtype.type(0)) if predictor else block
                blocks.append(zlib.compress(block.astype(pixels.dtype.newbyteorder(order)).tobytes()))
    sizes = [len(block) for block in blocks]
    offsets = [8 + sum(sizes[:i]) for i in range(len(sizes))]
    fields = {256: [width], 257: [height], 258: [8 * pixels.itemsize] * channels, 259: [8], 262: [1 + channels // 3]}
    fields |= {277: [channels], 284: [1 + planar], 317: [1 + predictor], **({} if channels % 2 else {338: [2]})}
    fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes} if tile else {273: offsets, 278: [down], 279: sizes}
    body, entries = b"".join(blocks), b""
    for tag, values in sorted((fields | (tags or {})).items()):
        place = values[0] if len(values) == 1 else 8 + len(body)
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), place)
        body += struct.pack(f"{order}{len(values)}I", *values)
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(entries) // 12) + entries + bytes(4)


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def contents(folder):
    """Every file below a folder but the journal."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".gogpu-journal")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def difference(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.abs(actual.astype(int) - expected)
