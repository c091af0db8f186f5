"""gogpu.recommend.evaluate."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gogpu._lab.progress import watching
from gogpu._recommend import held_out
from gogpu._recommend.build import build
from gogpu._recommend.evaluation import Evaluation, Row, Sample
from gogpu._recommend.held_out import OP, Round, Task
from gogpu._recommend.recommender import Recommender

GRID = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1)


def evaluate(
    catalog: Any,
    *,
    label_column: str | None = None,
    by: Literal["liked", "text"] = "liked",
    k: int = 10,
    queries: int = 2000,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Evaluation:
    """Measures what each stage adds on a held-out task. `catalog` and `options` are as for `build`.

    With `interactions`, each user's latest liked item is held out and looked for; `graphsage=True` then adds a row.
    Otherwise, or with `label_column`, the items recommended for an item should share its labels, which are hidden from
    the text. They are by default the categories, of which the hierarchy then sees only a half that it is not judged by.
    The item is given as a liked one, or `by="text"` as its text.

    Half of the `queries` choose the weights, and the other half give the figures.
    """
    if isinstance(catalog, Recommender):
        raise TypeError(f"{OP}: expected a table, as for build, got a Recommender, which has seen the answers")
    if by not in ("liked", "text"):
        raise ValueError(f"{OP}: expected by to be 'liked' or 'text', got {by!r}")
    for name, value, least, most in (("k", k, 1, 250), ("queries", queries, held_out.FEWEST_QUERIES, 100_000)):
        if not least <= operator.index(value) <= most:
            raise ValueError(f"{OP}: expected {name} from {least} to {most:,}, got {value}")
    catalog = list(catalog) if isinstance(catalog, Iterator) else catalog
    neighbors, graphsage = options.pop("neighbors", 16), options.pop("graphsage", False)
    variants: dict[str, dict[str, Any]] = {"refined vectors": {"refine": True}} if neighbors else {}
    by_likes = label_column is None and options.get("interactions") is not None
    if graphsage and not by_likes:
        raise ValueError(f"{OP}: graphsage is judged by interactions, so give those and no label_column")
    if graphsage:
        variants["GraphSAGE vectors"] = {"graphsage": True, "neighbors": 0}
    if not by_likes:
        label_column, options["text_columns"] = held_out.hide_column(catalog, label_column, options)

    options |= {"neighbors": 0, "refine": False, "progress": progress}
    with build(catalog, **options) as rec:
        common = {"neighbors": neighbors, "device": rec.info.device, "dtype": rec.info.dtype, "kind": rec.info.kind}
        task: Task
        if label_column is None:
            task = held_out.Likes(rec, k, queries, seed)
        else:
            task = held_out.Labels(rec, label_column, options.get("category_separator", "|"), by, k, queries, seed)
            if options.get("vectors") is not None:
                task.notes.append(
                    "The vectors are your own: the figures hold only if they were made without the labels."
                )
        if options.get("popularity_column"):
            task.popularity = rec.column(options["popularity_column"])
            task.notes.append("Popularity is your column: its figures hold only if it does not count the answers.")
    trial = _Trial(task, common | {"progress": False})
    with watching(lambda: (f"round {trial.rounds}", 0, 0), progress):
        for one in task.rounds():
            trial.run(one, variants)
    return trial.report()


class _Trial:
    """Collects a result for each query of each round, and its candidates, so that any weights can be tried later."""

    def __init__(self, task: Task, options: dict[str, Any]) -> None:
        self.task, self.options, self.k, self.rounds = task, options, task.k, 0
        self.size = min(max(50, 4 * task.k), task.count)
        self.queries, self.splits = list[int](), list[int]()
        self.results: dict[str, list[float]] = collections.defaultdict(list)
        self.parts: list[NDArray[np.float32]] = []  # each as [candidate][part]
        self.worths: list[NDArray[np.float64]] = []
        self.defaults: dict[str, float] = {}
        self.variants: dict[str, Recommender] = {}

    def run(self, one: Round, variants: Mapping[str, dict[str, Any]]) -> None:
        self.rounds += 1
        self.queries += one.queries
        self.splits += [one.split] * len(one.queries)

        def record(name: str, lists: Iterable[Iterable[int]]) -> None:
            for query, rows in zip(one.queries, lists, strict=True):
                unwanted = set(one.unwanted(query))
                shown = itertools.islice((row for row in rows if row not in unwanted), self.k)
                self.results[name].append(sum(one.judge(query, row) for row in shown))

        def ask(rec: Recommender, **settings: Any) -> Iterator[list[int]]:
            return (found.ids for found in _answers(rec, one.requests, k=self.k, **settings))

        draws = (min(self.task.count, self.k + len(one.unwanted(query))) for query in one.queries)
        record("random", (self.task.random.choice(self.task.count, n, replace=False).tolist() for n in draws))
        for name, rows in (one.fixed | self.task.most_popular()).items():
            record(name, [rows] * len(one.queries))
        with build(**one.options, **self.options) as rec:
            self.defaults = rec.info.weights
            self._collect(rec, one)
            record("default weights", ask(rec, diversity=0))
            record("default weights and diversity", ask(rec))
        for name, changes in variants.items():
            if name not in self.variants:  # the vectors are the same in every round
                self.variants[name] = build(**one.options, **self.options | changes)
            alone = dict.fromkeys(self.variants[name].info.weights, 0) | {"semantic": 1}
            record(name, ask(self.variants[name], diversity=0, weights=alone))

    def _collect(self, rec: Recommender, one: Round) -> None:
        settings = {"k": self.size, "candidates": self.size, "diversity": 0, "weights": dict.fromkeys(self.defaults, 1)}
        for query, found in zip(one.queries, _answers(rec, one.requests, **settings), strict=True):
            parts, worths = np.zeros((self.size, len(self.defaults)), np.float32), np.zeros(self.size)
            parts[len(found) :] = -2  # so that a place without a candidate comes last
            for place, item in enumerate(sorted(found, key=lambda item: item.id)):  # as a request breaks ties
                parts[place], worths[place] = [item.parts[name] for name in self.defaults], one.judge(query, item.id)
            self.parts.append(parts)
            self.worths.append(worths)

    def report(self) -> Evaluation:
        parts, worths, queries = np.array(self.parts), np.array(self.worths), np.array(self.queries)
        splits = np.array(self.splits)
        tuning, reported = (Sample(queries % 2 == half, queries, splits, self.task.unseen) for half in (0, 1))

        def ranked(weights: Mapping[str, float]) -> NDArray[np.float64]:
            scores = parts @ np.array([weights.get(name, name == "semantic") for name in self.defaults], np.float32)
            return np.asarray(np.take_along_axis(worths, np.argsort(-scores, kind="stable")[:, : self.k], 1).sum(1))

        def best(part: str, others: dict[str, float], grid: Iterable[float]) -> dict[str, float]:
            return max((others | {part: weight} for weight in grid), key=lambda w: tuning.estimate(ranked(w))[0])

        def row(name: str, values: Any, weights: dict[str, float] | None = None) -> Row:
            return Row(name, weights or {}, *reported.estimate(np.array(values)), *reported.estimate(values - semantic))

        semantic = ranked({})
        alone = {part: best(part, {}, GRID[1:]) for part in self.defaults if part != "semantic"}
        chosen = dict.fromkeys(alone, 0.0)
        # A part joins, the strongest first, if its gain over those before it is clear on the tuning queries.
        for part in sorted(alone, key=lambda part: -tuning.estimate(ranked(alone[part]))[0]):
            gain, margin = tuning.estimate(ranked(joined := best(part, chosen, GRID)) - ranked(chosen))
            chosen = joined if gain > margin else chosen
        names = list(self.results)
        start = names.index("default weights")
        rows = [row(name, self.results[name]) for name in names[:start]] + [row("semantic", semantic)]
        rows += [row(f"+ {part}", ranked(weights), weights) for part, weights in alone.items()]
        rows += [row(name, self.results[name]) for name in self.variants]
        rows += [row("chosen weights", ranked(chosen), chosen)]
        defaults = {part: self.defaults[part] for part in alone}
        rows += [row(name, self.results[name], defaults) for name in names[start : start + 2]]
        for rec in self.variants.values():
            rec.close()
        sizes = self.task.count, tuning.size, reported.size
        return Evaluation(self.task.title, self.options["device"], *sizes, rows, chosen, self.task.notes)


def _answers(rec: Recommender, requests: list[dict[str, Any]], **settings: Any) -> Iterator[Any]:
    for first in range(0, len(requests), 512):
        yield from rec.recommend_many(requests[first : first + 512], fields=[], **settings)
