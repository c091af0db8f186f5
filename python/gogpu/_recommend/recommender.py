"""gogpu.recommend.Recommender and load."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gogpu._arguments import PathLike, to_hex
from gogpu._errors import BY_KIND
from gogpu._native import core
from gogpu._placement import device_index
from gogpu._recommend.path import Explanation, Step
from gogpu._recommend.results import Info, Recommendation, Recommendations, cell
from gogpu._recommend.tables import to_json

_K = 10


def _listed(value: Any) -> Any:
    """Takes one id or name in place of a list."""
    return [value] if isinstance(value, (str, int, float, np.number)) else value


def _request(request: Any) -> dict[str, Any]:
    request = dict(request) if isinstance(request, Mapping) else {"text": request}
    text = request.get("text")
    if text is not None and not isinstance(text, str) and request.get("vector") is None:
        if isinstance(text, (list, tuple)) and any(isinstance(item, str) for item in text):
            raise TypeError("recommend: expected one text, got a list: use liked= for ids, or recommend_many")
        if (isinstance(text, Iterable) and not isinstance(text, bytes)) or hasattr(text, "__dlpack__"):
            request["vector"] = request.pop("text")
    if len(getattr(vector := request.get("vector"), "shape", ())) == 2 and vector.shape[0] == 1:
        request["vector"] = json.loads(to_json("recommend", vector))[0]
    lists = {name: _listed(request[name]) for name in ("liked", "exclude", "fields") if name in request}
    return {name: value for name, value in (request | lists).items() if value is not None}


def _title(request: Mapping[str, Any]) -> str:
    subjects = [f'"{cell(request["text"])}"'] if "text" in request else ["a vector"] if "vector" in request else []
    subjects += ["the liked items"] if "liked" in request else []
    subjects += [f"user {cell(request['user'])}"] if "user" in request else []
    return f"Recommendations for {' and '.join(subjects)}"


def _filtered(where: Any) -> Iterator[str]:
    """The columns that a filter names."""
    for key, value in where.items():
        if key in ("$and", "$or", "$not"):
            for inner in [value] if key == "$not" else value:
                yield from _filtered(inner)
        else:
            yield key


class Recommender:
    """A catalogue on a device, from `build` or `load`. Any number of threads may use it.

    `rec[id]` is an item's fields, and `rec.info` says what the catalogue holds.
    """

    info: Info
    _handle: Any

    def __init__(self) -> None:
        raise TypeError("a Recommender comes from gogpu.recommend.build or gogpu.recommend.load")

    @classmethod
    def _over(cls, handle: Any) -> Recommender:
        rec = cls.__new__(cls)
        rec._handle = handle
        rec.info = Info._read(rec._read("info"))
        return rec

    def _read(self, what: str, name: str = "") -> Any:
        """See RecommenderRead in pybind."""
        return json.loads(core.recommender_result(core.recommender_read(self._handle, what, name)))

    @property
    def _preferred(self) -> list[str]:
        return list(dict.fromkeys([*self.info.text_columns[:1], self.info.category_column or ""]))

    def recommend(
        self,
        text: Any = None,
        k: int = _K,
        *,
        vector: Any = None,
        liked: Any = None,
        user: Any = None,
        where: Mapping[str, Any] | None = None,
        exclude: Any = None,
        max_per_category: int | None = None,
        diversity: float = 0.3,
        weights: Mapping[str, float] | None = None,
        candidates: int | None = None,
        fields: Iterable[str] | None = None,
    ) -> Recommendations:
        """The best `k` items for a text or a vector, for the ids of `liked` items, or for a `user` of the interactions.

        Liked items, those that the user has seen, and those in `exclude` are left out. `where` is JSON data, such as
        `{"genres": "Comedy", "year": {"$gte": 1990}}`. These and `max_per_category` are hard constraints, and there are
        fewer than `k` results only if too few items meet them.

        The nearest `candidates` (4k, and at least 50) are scored by `weights`, such as `{"popularity": 0.2}`, and
        picked by maximal marginal relevance: a `diversity` of 0 goes by score alone. `fields` names the columns to
        return, which by default are all.
        """
        request = {
            **{"text": text, "vector": vector, "liked": liked, "user": user, "exclude": exclude, "fields": fields},
            **{"k": k, "where": where, "max_per_category": max_per_category, "diversity": diversity},
            **{"weights": weights, "candidates": candidates},
        }
        return self._answer([_request(request)], "recommend")[0]

    def recommend_many(self, requests: Iterable[Any], **shared: Any) -> list[Recommendations]:
        """Answers many requests in batches, which is much faster than one by one.

        Each is a text, a vector, or a dict of `recommend`'s arguments. Those in `shared` apply where it has none.
        """
        if isinstance(requests, (str, Mapping)):
            raise TypeError(f"recommend_many: expected a list of requests, got one {type(requests).__name__}")
        if hasattr(requests, "tolist") or hasattr(requests, "numpy"):
            requests = json.loads(to_json("recommend_many", requests))
        common = _request(json.loads(to_json("recommend_many", shared)))  # an iterator could be read only once
        return self._answer([common | _request(request) for request in requests], "recommend_many: request {}")

    def _answer(self, requests: list[dict[str, Any]], op: str) -> list[Recommendations]:
        bodies = [to_json(op.format(place), request) for place, request in enumerate(requests)]
        answers = json.loads(core.recommender_result(core.recommender_answer(self._handle, bodies)))
        lists, preferred = [], self._preferred
        for place, (request, answer) in enumerate(zip(requests, answers, strict=True)):
            if "error" in answer:
                raise BY_KIND[answer["kind"]](f"{op.format(place)}: {answer['error']}")
            found = Recommendations(Recommendation(**result) for result in answer["results"])
            found._title, found._k = f"{_title(request)}, on {self.info.device}", request.get("k", _K)
            if "fields" in request:
                found._preferred = list(found[0].fields) if found else []
            elif "where" in request:  # from the JSON, as the caller's lists may have been iterators
                found._preferred = [*preferred, *_filtered(json.loads(bodies[place])["where"])]
            else:
                found._preferred = preferred
            lists.append(found)
        return lists

    def explain(self, source: Any, target: Any) -> Explanation:
        """The shortest chain of neighbours from one item to another, such as from a liked one to a recommended one."""
        ends = to_json("Recommender.explain", [source, target])
        steps = json.loads(core.recommender_result(core.recommender_explain(self._handle, ends)))
        path = Explanation(Step(**step) for step in steps)
        path._title, path._preferred = f"A path from {cell(source)} to {cell(target)}", self._preferred
        return path

    def column(self, name: str) -> list[Any]:
        """A column's values, in the order of the table."""
        return list(self._read("column", name))

    def ids(self) -> list[Any]:
        """The items' ids, in the order of the table."""
        return self.column(self.info.id_column)

    def vectors(self, ids: Any = None) -> NDArray[np.float32]:
        """A row of length 1 for each of these items, or else for all, in the order of the table."""
        wanted = to_json("Recommender.vectors", _listed(ids))
        out = np.empty((len(self) if ids is None else len(json.loads(wanted)), self.info.dim), np.float32)
        core.recommender_vectors(self._handle, wanted, out)
        return out

    def save(self, folder: PathLike) -> None:
        """Writes a folder with all that `load` and `gogpu serve` need, the encoder included.

        A catalogue that is there is replaced whole or kept. Any other folder must be empty.
        """
        core.recommender_save(self._handle, to_hex("Recommender.save", folder))

    def close(self) -> None:
        """Frees the memory now, rather than when the recommender is collected. `with` does the same."""
        core.recommender_close(self._handle)

    def __len__(self) -> int:
        return self.info.items

    def __getitem__(self, id: Any) -> dict[str, Any]:
        if (fields := self._read("item", to_json("Recommender", id))) is None:
            raise KeyError(id)
        return dict(fields)

    def __contains__(self, id: Any) -> bool:
        return self._read("item", to_json("Recommender", id)) is not None

    def __iter__(self) -> Any:
        return iter(self.ids())

    def __enter__(self) -> Recommender:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Recommender cannot be pickled: save it, and load the folder in the other process")

    def __repr__(self) -> str:
        return repr(self.info)

    def _repr_html_(self) -> str:
        return self.info._repr_html_()


def load(folder: PathLike, *, device: Any = None) -> Recommender:
    """The catalogue in a folder that `save` or `gogpu index` wrote. A damaged or newer one raises ValueError."""
    path = to_hex("recommend.load", folder)
    os.stat(folder)  # for Python's own FileNotFoundError
    return Recommender._over(core.recommend_load(path, device_index(device)))
