"""The tasks that `evaluate` judges by. Each keeps its answers out of the catalogues that it builds."""

from __future__ import annotations

import collections
import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gogpu._native import core
from gogpu._recommend import tables
from gogpu._recommend.build import build
from gogpu._recommend.recommender import Recommender
from gogpu._recommend.results import cell

OP = "recommend.evaluate"
SPLITS = 4
FEWEST_QUERIES = 20


@dataclasses.dataclass
class Round:
    """One catalogue's queries. A query's number is the same in every round, and the even ones choose the weights."""

    split: int
    options: dict[str, Any]  # for build
    queries: list[int]
    requests: list[dict[str, Any]]
    judge: Callable[[int, int], float]  # the worth of a row to a query, as one of k results
    unwanted: Callable[[int], Sequence[int]]  # the rows that a query leaves out
    fixed: dict[str, list[int]]  # the baselines that give everyone one list, best first


def hide_column(catalog: Any, label_column: str | None, options: dict[str, Any]) -> tuple[str, list[str]]:
    """The labels' column, as the table spells it, and the text columns without it."""
    items, given = tables.read(OP, "catalog", catalog, options.get("encoding")), options.get("text_columns")
    known = {"id_column": options.get("id_column"), "text_columns": [given] if isinstance(given, str) else given}

    def columns(category: str | None) -> tuple[str, list[str]]:
        draft = core.recommend_draft(items, items, tables.to_json(OP, known | {"category_column": category}))
        category, text = json.loads(core.recommend_columns(draft))
        return category, text or []

    category, text = columns(options.get("category_column"))
    try:
        label = category if label_column is None else columns(label_column)[0]
    except ValueError as error:
        raise ValueError(str(error).replace("recommend.build", OP).replace("category_column", "label_column")) from None
    if not label:
        raise ValueError(f"{OP}: expected something to judge by: a category column, label_column or interactions")
    if given is not None and label in text:
        raise ValueError(f"{OP}: the labels in {label!r} must be hidden from the text, but text_columns names them")
    return label, [name for name in text if name != label]


class Task:
    """Rounds are built from the vectors and tables of one recommender, with rows for ids."""

    title: str
    popularity: list[float | None] | None = None
    unseen = 0  # as in Sample

    def __init__(self, rec: Recommender, k: int, seed: int) -> None:
        self.k, self.count, self.random = k, len(rec), np.random.default_rng(seed)
        self.vectors, self.notes = rec.vectors(), list[str]()
        paths, of = rec._read("categories")
        self.paths, self.categories = paths or [], [rows or [] for rows in of or []]

    def rounds(self) -> Iterator[Round]:
        raise NotImplementedError

    def choose(self, among: list[int], most: int, what: str) -> list[int]:
        if len(among) < FEWEST_QUERIES:
            raise ValueError(f"{OP}: expected at least {FEWEST_QUERIES} {what}, got {len(among)}")
        return list(map(int, self.random.permutation(among)[:most]))

    def most_popular(self) -> dict[str, list[int]]:
        """The baseline that the popularity column gives, if there is one."""
        counts = self.popularity
        return {"most popular": sorted(range(self.count), key=lambda row: -(counts[row] or 0))} if counts else {}

    def options(self, shown: NDArray[np.bool_] | None = None, **more: Any) -> dict[str, Any]:
        """`shown` marks the categories that the catalogue may know."""
        names = [" > ".join(path) if shown is None or shown[i] else "" for i, path in enumerate(self.paths)]
        table: dict[str, Any] = {"id": list(range(self.count))}
        if names:
            table["category"] = [[names[i] for i in some if names[i]] for some in self.categories]
        if self.popularity:
            table["popularity"], more["popularity_column"] = self.popularity, "popularity"
        return {"catalog": table, "vectors": self.vectors, "text_columns": [], **more}


class Labels(Task):
    """Do the items recommended for one item share its labels?"""

    def __init__(self, rec: Recommender, column: str, separator: str, by: str, k: int, most: int, seed: int) -> None:
        super().__init__(rec, k, seed)
        self.by, self.halved = by, column == rec.info.category_column
        self.title = f"agreement of {cell(column)} in the top {k} (Jaccard)"
        table, ones = {"id": list(range(self.count)), "label": rec.column(column)}, np.ones((self.count, 1))
        reading = {"category_column": "label", "category_separator": separator, "neighbors": 0, "device": "cpu"}
        with build(table, vectors=ones, **reading) as reader:  # type: ignore[arg-type]
            self.names, of = reader._read("categories")
        self.labels = [frozenset(some or ()) for some in of]
        self.items = self.choose([row for row, some in enumerate(self.labels) if some], most, "items with labels")
        self.notes.append(f"{cell(column)} is hidden from the text. A query is an item, {_BY[by]}.")

    def rounds(self) -> Iterator[Round]:
        if not self.halved:
            yield self.round(0, self.labels, self.options())
            return
        # Whole branches go to one side, since a category gives its ancestors away.
        branches = np.unique([path[0].lower() for path in self.paths], return_inverse=True)[1]
        if branches.max() == 0:
            raise ValueError(f"{OP}: expected at least two top-level categories to judge by; or give label_column")
        self.notes.append(
            f"The categories are halved at random, {SPLITS} times. "
            "Each half is judged by, while the hierarchy sees only the other."
        )
        if np.mean([len({branches[i] for i in some}) > 1 for some in self.categories]) < 0.1:
            self.notes.append(
                "Few items have categories in both halves, so give label_column to measure the hierarchy."
            )
        for split in range(SPLITS):
            side = (self.random.permutation(branches.max() + 1) % 2 == 0)[branches]
            for shown in (side, ~side):
                hidden = {tuple(path) for path, seen in zip(self.paths, shown, strict=True) if not seen}
                judged = {i for i, path in enumerate(self.names) if tuple(path) in hidden}
                yield self.round(split, [some & judged for some in self.labels], self.options(shown))

    def round(self, split: int, labels: list[frozenset[int]], options: dict[str, Any]) -> Round:
        items = self.items
        queries = [query for query, row in enumerate(items) if labels[row]]
        requests = [
            {"liked": [row]} if self.by == "liked" else {"vector": self.vectors[row], "exclude": [row]}
            for row in (items[query] for query in queries)
        ]
        wanted = collections.Counter(labels[items[query]] for query in queries if query % 2 == 0).most_common(1000)
        worth = {
            some: sum(count * _jaccard(other, some) for other, count in wanted)
            for some, _ in collections.Counter(labels).most_common(1000)
        }
        commonest = sorted(range(self.count), key=lambda row: -worth.get(labels[row], 0))

        def judge(query: int, row: int) -> float:
            return _jaccard(labels[items[query]], labels[row]) / self.k

        fixed = {"commonest labels": commonest}
        return Round(split, options, queries, requests, judge, lambda query: [items[query]], fixed)


_BY = {"liked": "given as a liked one", "text": "given as its text"}


def _jaccard(a: frozenset[int], b: frozenset[int]) -> float:
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared)


class Likes(Task):
    """Is the latest item that a user liked among those recommended from the earlier ones?"""

    unseen = 2  # the hits that Agresti and Coull add

    def __init__(self, rec: Recommender, k: int, most: int, seed: int) -> None:
        super().__init__(rec, k, seed)
        self.title = f"hit rate in the top {k}"
        self.likes, self.dislikes = rec._read("likes")
        several = [user for user, rows in enumerate(self.likes) if len(rows) > 1]
        self.users = self.choose(several, most, "users who liked two items")
        self.notes.append("A query is a user, whose latest liked item is held out of the interactions.")

    def rounds(self) -> Iterator[Round]:
        # Dislikes stay, since a request leaves them out of its results. A rating of 0 is below the user's mean.
        known = [liked + disliked for liked, disliked in zip(self.likes, self.dislikes, strict=True)]
        answers = [known[user].pop(0) for user in self.users]
        events = {
            "user": [user for user, rows in enumerate(known) for _ in rows],
            "item": [row for rows in known for row in reversed(rows)],
            "rating": [int(i >= len(self.dislikes[user])) for user, rows in enumerate(known) for i in range(len(rows))],
        }
        popular = np.argsort(-np.bincount(events["item"], minlength=self.count), kind="stable").tolist()
        yield Round(
            split=0,
            options=self.options(interactions=events),
            queries=list(range(len(self.users))),
            requests=[{"user": user} for user in self.users],
            judge=lambda query, row: float(row == answers[query]),
            unwanted=lambda query: known[self.users[query]],
            fixed={"most popular": popular},
        )
