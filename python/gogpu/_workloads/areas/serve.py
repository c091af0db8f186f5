"""Recommendations by text through HTTP, with the load from a second process."""

from __future__ import annotations

import contextlib
import json
import math
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gogpu import recommend
from gogpu._encoder.encoder import Encoder
from gogpu._report import format_ms
from gogpu._workloads import models
from gogpu._workloads.clients import TOKEN, Clients, Run, fetch, memory
from gogpu._workloads.context import Context
from gogpu._workloads.timing import wall_timing_on
from gogpu._workloads.workload import Goal, Times, Workload, WrongResult, require_right

_K, _CHECKED, _CONNECTIONS = 10, 16, 512
_RATE, _MOST_MS = 2000, 50
_RATES = (2500, 10_000, 21_000, 40_000, 60_000, 80_000, 100_000, 125_000, 150_000)
# float16 rounds the stored rows and the query, and the encoder's sums differ a little with the batch.
_COSINE_ERROR = 2e-3
# What a run may add to the server's memory: its garbage and its connections' buffers, with room to spare.
_MOST_GROWTH = 96 << 20
_TASK = f"seeded weights of MiniLM's sizes, queries of 3 to 12 words, and the default ranking of {_K} results"
_OPEN = "requests arrive at random, whatever became of earlier ones, and are timed from when they were due"


@dataclass(frozen=True)
class Catalogue:
    recommender: recommend.Recommender
    queries: list[str]


def _build(context: Context, folder: str) -> Catalogue:
    items, queries = (2000, 200) if context.quick else (1_000_000, 65_536)
    model = models.write_model(folder, "tiny" if context.quick else "minilm")
    genres = np.array(models.words(model)[:20], object)[np.random.default_rng(0).integers(20, size=items)]
    table = {"id": list(range(items)), "title": models.texts(model, items, 1), "genre": genres.tolist()}
    # The default ranking gives the graph no weight, so it would only lengthen the build.
    recommender = recommend.build(table, category_column="genre", encoder=model, neighbors=0, device=context.device)
    return Catalogue(recommender, models.texts(model, queries, 2))


def _check(context: Context, catalogue: Catalogue, folder: str) -> None:
    """The served cosines against torch's, and the default ranking against the same call without a server."""
    torch, recommender, texts = context.torch(), catalogue.recommender, catalogue.queries[:_CHECKED]
    queries = torch.from_numpy(Encoder(folder, devices=context.device).encode(texts)).to(context.device)
    cosines = torch.nn.functional.normalize(queries) @ torch.from_numpy(recommender.vectors()).to(context.device).T
    plain = {"diversity": 0, "weights": dict.fromkeys(recommender.info.weights, 0) | {"semantic": 1}}
    with recommend.serve(recommender, token=TOKEN) as server:
        for text, exact in zip(texts, cosines, strict=True):
            nearest, ranked = (
                json.loads(fetch(f"{server.url}/recommend", {"text": text} | settings))["results"]
                for settings in (plain, {})
            )
            scores = np.array([each["score"] for each in nearest], np.float32)
            for expected in (exact.topk(_K).values, exact[[each["id"] for each in nearest]]):
                require_right(scores, expected.cpu().numpy(), atol=_COSINE_ERROR)
            if [each["id"] for each in ranked] != [each.id for each in recommender.recommend(text)]:
                raise WrongResult(f"the server's ranking for {text!r} is not the recommender's")


def _checked(context: Context) -> Catalogue:
    context.torch()
    with tempfile.TemporaryDirectory() as folder:
        catalogue = _build(context, folder)
        _check(context, catalogue, folder)
    return catalogue


@contextlib.contextmanager
def _served(context: Context) -> Iterator[tuple[str, Clients]]:
    context.require_gpu()
    catalogue = context.shared("catalogue", partial(_checked, context))
    bodies = [{"text": text} for text in catalogue.queries]
    with (
        contextlib.closing(Clients(bodies, _K)) as clients,
        recommend.serve(catalogue.recommender, token=TOKEN) as server,
    ):
        clients.run(server.url, 50)
        yield server.url, clients


def _stages(url: str) -> str:
    pattern = r'^gogpu_(?:stage_seconds|batch_size)_{}{{.*"(.*)"}} (.*)$'
    text = fetch(f"{url}/metrics").decode()
    sums, counts = (dict(re.findall(pattern.format(part), text, re.MULTILINE)) for part in ("sum", "count"))
    means = {name: float(total) / float(counts[name]) for name, total in sums.items()}
    batch = means.pop(next(iter(means)))  # the families are in alphabetical order
    return f"batches of {batch:.1f}; " + ", ".join(f"{name} {format_ms(1e3 * mean)}" for name, mean in means.items())


def _times(context: Context, run: Run, method: str, *notes: str, rate: bool = True) -> Times:
    spread = f"median {format_ms(run.p50_ms)}, p99 {format_ms(run.p99_ms)}; {run.answered:,} answered, none failed"
    return Times(
        *(run.p95_ms, math.nan, {}, method, run.answered),
        notes=[_TASK, spread, *notes],
        timing=wall_timing_on(context, run.parts_p95_ms),
        per_s=run.per_s if rate else None,
    )


def _whole(run: Run) -> Run:
    if run.failed:
        raise WrongResult(f"{run.failed:,} of {run.failed + run.answered:,} requests failed: {run.first_failure}")
    return run


def _alone(context: Context) -> Times:
    with _served(context) as (url, clients):
        run = _whole(clients.run(url, 24 if context.quick else 1000))
        return _times(context, run, "p95 of one request at a time", f"means: {_stages(url)}", rate=False)


def _steady(context: Context) -> Times:
    with _served(context) as (url, clients):
        requests, rate = (24, 100) if context.quick else (_RATE * 3 // 2, _RATE)
        return _times(context, _whole(clients.run(url, requests, rate, _CONNECTIONS)), f"p95; {_OPEN}")


def _holds(run: Run) -> bool:
    return not run.failed and run.p95_ms <= _MOST_MS


def _peak(context: Context) -> Times:
    """Climbs while a rate holds for a moment, and comes down until one holds for longer."""
    rates, seconds = ((50, 100), 0.1) if context.quick else (_RATES, 0.5)
    with _served(context) as (url, clients):

        def offer(rate: int, steps: int) -> Run:
            return clients.run(url, int(rate * seconds * steps), rate, _CONNECTIONS)

        top, notes, idle = 0, [], memory(url)
        while top + 1 < len(rates) and _holds(offer(rates[top + 1], 1)):
            top += 1
        for rate in rates[top::-1]:
            before, run, after = memory(url), offer(rate, 5), memory(url)
            if _holds(run):
                break
            notes.append(f"{rate:,} a second did not hold: p95 {format_ms(run.p95_ms)}, and {run.failed:,} failed")
    for name in ("host", "device pool"):  # the GPU's own figure counts other processes too
        if (growth := after.get(name, 0) - before.get(name, 0)) > _MOST_GROWTH:
            raise WrongResult(f"the server's {name} memory grew by {growth >> 20} MiB in {run.answered:,} requests")
    change = "; ".join(f"{name} {idle[name] >> 20}, {before[name] >> 20}, {after[name] >> 20}" for name in after)
    method = f"p95 at the highest of a ladder of rates that held it to {_MOST_MS} ms for {5 * seconds:g} s; {_OPEN}"
    times = _times(context, _whole(run), method, *notes, f"MiB at the start, before that run and after it: {change}")
    # A baseline could not judge a time whose rate varies.
    return replace(times, timing=None, per_s=run.per_s if _holds(run) else 0)


def workloads() -> Iterator[Workload]:
    group = "Recommendations by text over 1M items, through HTTP"
    yield Workload("serve.alone", group, "", _alone, Goal("ms", 10), Goal("ms", 2))
    yield Workload("serve.steady", group, "", _steady, Goal("ms", _MOST_MS))
    yield Workload("serve.peak", group, "", _peak, Goal("per_s", _RATE), Goal("per_s", 20_000))
