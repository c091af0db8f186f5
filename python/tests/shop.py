"""A random catalogue, and a recommender's rules written out by brute force."""

import collections
import operator

import numpy as np

import gogpu

KINDS = ["Toys", "Toys > Robots", "Toys > Dolls", "Books", "Books > Atlases", "Games", "Music", "Garden"]
ORDERS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}
ONLY_SEMANTIC = {"graph": 0, "landmark": 0, "hierarchy": 0, "popularity": 0}


class Shop:
    """Items lie near their first category, so that the nearest share one."""

    def __init__(self, count, dim, seed=0, most_kinds=1):
        rng = np.random.default_rng(seed)
        kinds = [rng.choice(len(KINDS), rng.integers(1, most_kinds + 1), replace=False) for _ in range(count)]
        self.rows = [
            {
                "id": 1000 + 3 * row,
                "kinds": [KINDS[kind] for kind in kinds[row]],
                "price": None if rng.random() < 0.1 else int(rng.integers(0, 1000)) / 4,
                "colour": str(rng.choice(["red", "green", "Blue"])),
                "new": bool(rng.random() < 0.3),
                "sales": int(rng.zipf(1.5)),
            }
            for row in range(count)
        ]
        vectors = rng.normal(size=(len(KINDS), dim))[[kind[0] for kind in kinds]] + rng.normal(size=(count, dim))
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        self.ids = [row["id"] for row in self.rows]

    def build(self, **options):
        options = {"dtype": "float32", "vectors": self.vectors, "popularity_column": "sales", **options}
        return gogpu.recommend.build(self.rows, category_column="kinds", **options)

    def qualifying(self, where=None, exclude=(), liked=(), **_):
        gone = {*exclude, *liked}
        return [i for i, row in enumerate(self.rows) if row["id"] not in gone and passes(row, where or {})]

    def recommend(self, vector=None, k=10, diversity=0.3, weights=None, max_per_category=None, **request):
        """The ids and scores, and the least margin by which any choice was made."""
        query = 0 if vector is None else vector / np.linalg.norm(vector)
        if liked := [self.ids.index(id) for id in set(request.get("liked", ()))]:
            query = query + self.vectors[liked].sum(0) / np.linalg.norm(self.vectors[liked].sum(0))
        cosines = self.vectors @ query / np.linalg.norm(query)
        sales = np.log1p([float(row["sales"]) for row in self.rows])
        weights = {"semantic": 1, "popularity": 0, **(weights or {})}
        scores = weights["semantic"] * cosines + weights["popularity"] * sales / sales.max()
        size = max(k, request.get("candidates") or min(2048, max(50, 4 * k)))
        left, picks, counts = sorted(self.qualifying(**request), key=lambda i: -cosines[i]), [], collections.Counter()
        margin, spread = np.inf, None

        def admitted(items):
            full = {kind for kind, count in counts.items() if count == max_per_category}
            return [i for i in items if full.isdisjoint(self.rows[i]["kinds"])] if full else items

        while len(picks) < k and (left := admitted(left)):
            pool, left, likeness = left[:size], left[size:], np.zeros(len(self.rows))
            likeness[pool] = (self.vectors[pool] @ self.vectors[picks].T).max(1, initial=0)
            spread = spread if picks else max(np.ptp(scores[pool]), 0.1)
            margin = min(margin, cosines[pool[-1]] - cosines[left[0]]) if left else margin
            while len(picks) < k and (pool := admitted(pool)):
                values = (1 - diversity) * scores[pool] / spread - diversity * likeness[pool]
                margin = min(margin, *np.diff(np.sort(values)[-2:]), np.inf)
                picks.append(pool.pop(int(np.argmax(values))))
                counts.update(self.rows[picks[-1]]["kinds"])
                likeness[pool] = np.maximum(likeness[pool], self.vectors[pool] @ self.vectors[picks[-1]])
        return [self.ids[i] for i in picks], scores[picks], margin


def passes(row, where):
    def holds(key, value):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(passes(row, inner) for inner in value)
        return not passes(row, value) if key == "$not" else meets(row[key], value)

    return all(holds(key, value) for key, value in where.items())


def meets(cell, condition):
    def equal(value):
        if isinstance(cell, list):
            return any(f"{kind} >".lower().startswith(f"{value} >".lower()) for kind in cell)
        return cell == value

    def holds(name, value):
        if name in ORDERS:
            return cell is not None and ORDERS[name](cell, value)
        return {
            "$eq": lambda: equal(value),
            "$ne": lambda: not equal(value),
            "$in": lambda: any(map(equal, value)),
            "$nin": lambda: not any(map(equal, value)),
            "$all": lambda: all(map(equal, value)),
            "$not": lambda: not meets(cell, value),
            "$contains": lambda: value.lower() in cell.lower(),
        }[name]()

    if not isinstance(condition, dict):
        condition = {"$in" if isinstance(condition, list) else "$eq": condition}
    return all(holds(name, value) for name, value in condition.items())
