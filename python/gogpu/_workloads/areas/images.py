"""JPEGs from memory through the image pipeline."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gogpu import _peers, images
from gogpu._errors import Error
from gogpu._native import core
from gogpu._workloads.context import Context
from gogpu._workloads.photos import photos
from gogpu._workloads.timing import OURS, time_calls
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult

_SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)
_THREADS, _QUALITY, _TORCH_BATCH = 16, 95, 32
_TORCHVISION, _OPENCV, _ONE_STREAM = "torchvision", f"OpenCV on {_THREADS} threads", "gogpu on one stream"

# In levels. The decoders' rounding gives up to 1, encoding up to 3, and leaving the filter out over 12.
_MOST_RMS_ERROR = 4.0

# Each result is an array of (H, W, 3), or a JPEG. It is valid until the next is asked for.
Side = Callable[[], Iterable[Any]]


def ours(devices: list[Any], files: list[bytes], streams: int, encode: bool) -> Iterator[Any]:
    job = images.convolve(
        files,
        _SHARPEN,
        border="zero",
        devices=devices,
        streams=streams,
        pixels=not encode,
        encode=encode,
        quality=_QUALITY,
        progress=False,
    )
    for item in job:
        if item.error:
            raise WrongResult(f"an image failed: {item.error}")
        yield item.data if encode else item.image


def _torchvision(context: Context, files: list[bytes]) -> Side:
    """Batched nvJPEG. Other streams filter and download to pinned memory while the next batch is decoded."""
    torch, decode = context.torch(), _peers.load("torchvision.io").decode_jpeg
    data = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]
    # float16 holds every sum of this filter exactly.
    weight = torch.from_numpy(_SHARPEN).to(context.device, torch.float16).expand(3, 1, 3, 3).contiguous()
    shape = (_TORCH_BATCH, 3, *Image.open(io.BytesIO(files[0])).size[::-1])
    pinned = [torch.empty(shape, dtype=torch.uint8, pin_memory=True) for _ in range(3)]
    streams = [torch.cuda.Stream() for _ in pinned]

    def collect(stream: Any, host: Any, _planes: Any) -> Any:
        stream.synchronize()
        return host.numpy().transpose(0, 2, 3, 1)

    def run() -> Iterator[Any]:
        queued: deque[tuple[Any, Any, Any]] = deque()
        for turn, first in enumerate(range(0, len(data), _TORCH_BATCH)):
            planes = decode(data[first : first + _TORCH_BATCH], device=context.device)
            stream, host = streams[turn % len(pinned)], pinned[turn % len(pinned)][: len(planes)]
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                sums = torch.nn.functional.conv2d(torch.stack(planes).half(), weight, padding=1, groups=3)
                host.copy_(sums.clamp_(0, 255).byte(), non_blocking=True)
            queued.append((stream, host, planes))
            if len(queued) == len(pinned):
                yield from collect(*queued.popleft())
        for batch in queued:
            yield from collect(*batch)

    return run


def _opencv(files: list[bytes], encode: bool) -> Side:
    cv2 = _peers.load("cv2")

    def one(file: bytes) -> Any:
        pixels = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
        pixels = cv2.filter2D(pixels, -1, _SHARPEN, borderType=cv2.BORDER_CONSTANT)
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1] if encode else pixels[..., ::-1]

    def run() -> Iterator[Any]:
        inner = cv2.getNumThreads()
        cv2.setNumThreads(1)  # its own threads would only fight these
        try:
            with ThreadPoolExecutor(_THREADS) as threads:
                yield from threads.map(one, files)
        finally:
            cv2.setNumThreads(inner)

    return run


def _decoded(file: Any) -> NDArray[np.uint8]:
    return np.asarray(Image.open(io.BytesIO(file)))


def _error(file: bytes, result: Any) -> float:
    x = np.pad(_decoded(file), ((1, 1), (1, 1), (0, 0))).astype(np.int16)
    expected = (5 * x[1:-1, 1:-1] - x[:-2, 1:-1] - x[2:, 1:-1] - x[1:-1, :-2] - x[1:-1, 2:]).clip(0, 255)
    actual = result if np.ndim(result) == 3 else _decoded(result)
    if actual.shape != expected.shape:
        return np.inf
    return float(np.sqrt(np.square(actual - expected, dtype=np.float32).mean()))


def check(name: str, side: Side, files: list[bytes], every: int) -> None:
    """Against Pillow's decoding, filtered by NumPy."""
    errors, count = [], 0
    with ThreadPoolExecutor(_THREADS) as threads:
        for count, result in enumerate(side(), 1):
            if (count - 1) % every == 0:
                errors.append(threads.submit(_error, files[count - 1], _kept(result)))
            if len(errors) > _THREADS:
                errors[-_THREADS].result()  # bounds the results that wait
    worst = max((error.result() for error in errors), default=np.inf)
    if count != len(files) or not worst <= _MOST_RMS_ERROR:
        raise WrongResult(f"{name} gave {count} images of {len(files)}, and the worst is off by {worst:.1f} levels RMS")


def _kept(result: Any) -> Any:
    return result.copy() if isinstance(result, np.ndarray) else result


def drain(side: Side) -> None:
    deque(side(), maxlen=0)


def photos_for(context: Context) -> list[bytes]:
    context.require_gpu()
    try:
        core.find_nvjpeg()
    except Error as error:
        raise _peers.Unavailable(str(error)) from error
    return context.shared("photos", partial(photos, *_sizes(context)))


def _sizes(context: Context) -> tuple[int, int, int]:
    return (8, 96, 128) if context.quick else (512, 1080, 1920)


def _pipeline(context: Context, encode: bool) -> Times:
    files, (count, height, width) = photos_for(context), _sizes(context)
    peer = _OPENCV if encode else _TORCHVISION
    sides: dict[str, Side] = {
        OURS: partial(ours, [context.device], files, 2, encode),
        _ONE_STREAM: partial(ours, [context.device], files, 1, encode),
        peer: _opencv(files, encode) if encode else _torchvision(context, files),
    }
    notes = []
    if not encode:
        try:
            sides[_OPENCV] = _opencv(files, encode)
        except _peers.Unavailable as error:
            notes.append(f"{_OPENCV} was not timed: {error}")
    for name, side in sides.items():
        check(name, side, files, 1 if name == OURS else 17)
    method = "median wall time of a whole job, from its start to its last result on the host"
    downloaded = None if encode else count * height * width * 3
    calls = {name: partial(drain, side) for name, side in sides.items()}
    times = time_calls(context, calls, peer, 1, method, downloaded)
    each_ms = {OURS: times.ours_ms, peer: times.peer_ms, **times.others_ms}
    rates = ", ".join(f"{name} {count / ms * 1e3:,.0f}" for name, ms in each_ms.items())
    return replace(times, notes=[*notes, f"images a second: {rates}"])


def workloads() -> Iterator[Workload]:
    group = "512 JPEGs of 1080p from memory: decode, sharpen, and download or encode"
    bus = Goal("gb_per_s", 43.5)  # 7,000 images a second
    download, encode = partial(_pipeline, encode=False), partial(_pipeline, encode=True)
    yield Workload("images.download", group, _TORCHVISION, download, Goal("speed", 1.3), bus)
    yield Workload("images.encode", group, _OPENCV, encode, Goal("speed", 5), Goal("speed", 10))
