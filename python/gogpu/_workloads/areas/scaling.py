"""The cost of shards, and how well work spreads over several GPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from gogpu import graph, search
from gogpu._devices import devices
from gogpu._encoder.encoder import Encoder
from gogpu._peers import Unavailable
from gogpu._view import device_name
from gogpu._workloads import graphs, models
from gogpu._workloads.areas import images
from gogpu._workloads.context import Context
from gogpu._workloads.embeddings import scattered
from gogpu._workloads.timing import OURS, time_calls
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult, require_right

_ONE, _IDEAL = "one shard", "one GPU's time ÷ GPUs"
_K, _STEPS, _FEATURES = 100, 20, 128
_WALL = "median wall time"

# The same work on one device and on all, each finished when it returns.
Pair = tuple[Callable[[], Any], Callable[[], Any]]
_Prepare = Callable[[Context, list[str]], Pair]


def _searches(vectors: int, count: int, context: Context, names: list[str]) -> Pair:
    rows = scattered(context, 3000 if context.quick else vectors)
    queries = scattered(context, min(count, 40) if context.quick else count, 1000)
    one, many = (search.Index(rows.shape[1], metric="ip", dtype="float16", devices=each) for each in (names[0], names))
    one.add(rows)
    many.add(rows)
    if not all(a.equal(b) for a, b in zip(one.search(queries, _K), many.search(queries, _K), strict=True)):
        raise WrongResult("the shards' scores or ids are not those of one device")
    return partial(one.search, queries, _K), partial(many.search, queries, _K)


def _two_shards(count: int, context: Context) -> Times:
    context.require_gpu()
    one, two = _searches(1_000_000, count, context, [str(context.device)] * 2)
    return time_calls(context, {OURS: two, _ONE: one}, _ONE, 4, _WALL)


def _lattice(context: Context, side: int, names: list[str]) -> tuple[graph.Graph, graph.Partition]:
    context.torch()
    g = graphs.grid(30 if context.quick else side).graph(context.device)
    return g, graph.Partition(g, names, method="ranges")


def _finished(context: Context, call: Callable[[], Any]) -> Callable[[], Any]:
    def finish() -> None:
        call()
        context.synchronize()

    return finish


def _pagerank(context: Context, names: list[str]) -> Pair:
    g, partition = _lattice(context, 4000, names)
    outs = context.random(2, g.num_nodes)
    one = partial(graph.pagerank, g, iterations=_STEPS, out=outs[0])
    many = partial(graph.pagerank, partition, iterations=_STEPS, out=outs[1])
    require_right(many(), one(), rtol=1e-5)
    return _finished(context, one), many


def _aggregate(context: Context, names: list[str]) -> Pair:
    g, partition = _lattice(context, 2000, names)
    x = context.random(g.num_nodes, _FEATURES)
    rows = [own.to(name) for own, name in zip(x.split(partition.sizes), names, strict=True)]
    one, many = partial(graph.aggregate, g, x), partial(graph.aggregate, partition, rows)
    require_right(context.torch().cat([own.to(x.device) for own in many()]), one(), rtol=1e-6)
    return _finished(context, one), many


def _images(context: Context, names: list[str]) -> Pair:
    files = images.photos_for(context) * len(names)
    one, many = (partial(images.ours, each, files, 2, False) for each in (names[:1], names))
    images.check(OURS, many, files, 17)
    return partial(images.drain, one), partial(images.drain, many)


def _encoder(context: Context, names: list[str]) -> Pair:
    context.require_gpu()
    shape, each = ("tiny", 5) if context.quick else ("base", 4096)
    with TemporaryDirectory(prefix="gogpu-model-") as folder:
        texts = models.texts(models.write_model(folder, shape), each * len(names), shortest=62, longest=62)
        one, many = (partial(Encoder(folder, devices=own).encode, texts) for own in (names[0], names))
    require_right(many(), one(), atol=2e-3)
    return one, many


def every_gpu(context: Context) -> list[str]:
    """The context's own comes first."""
    context.require_gpu()
    others = [name for gpu in devices() if (name := device_name(gpu.index)) != context.device]
    if context.device == "cpu" or not others:
        raise Unavailable("needs two or more GPUs")
    return [str(context.device), *others]


def _efficiency(prepare: _Prepare, context: Context) -> Times:
    names = every_gpu(context)
    one, many = prepare(context, names)
    times = time_calls(context, {OURS: many, _IDEAL: one}, _IDEAL, 1, _WALL)
    speedup = times.peer_ms / times.ours_ms
    note = f"{len(names)} GPUs are {speedup:.2f}× as fast as one: an efficiency of {speedup / len(names):.0%}"
    return replace(times, peer_ms=times.peer_ms / len(names), notes=[note])


def workloads() -> Iterator[Workload]:
    group = f"Two shards on one GPU: exact top {_K} of 1M×768 float16"
    for count in (1, 32, 1024):
        yield Workload(f"search.shards.{count}", group, _ONE, partial(_two_shards, count), Goal("time", 1.15))

    ways: dict[str, _Prepare] = {
        "search": partial(_searches, 4_000_000, 1024),
        "pagerank": _pagerank,
        "aggregate": _aggregate,
        "encoder": _encoder,
        "images": _images,
    }
    for name, prepare in ways.items():
        run = partial(_efficiency, prepare)
        yield Workload(f"scaling.{name}", "Scaling efficiency over every GPU", _IDEAL, run, aim=Goal("speed", 0.8))
