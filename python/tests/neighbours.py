"""What the tests of gogpu.search share: data, and the answers of NumPy in float64."""

import ml_dtypes
import numpy as np
from support import assert_same, to_numpy

from gogpu.search import Index

METRICS = ["cosine", "ip", "l2"]
TYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def normal(count, dim, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dim), np.float32)


def whole(count, dim, seed=0):
    """Small integers: every type holds them, their products are exact, and many scores tie."""
    return np.random.default_rng(seed).integers(-3, 4, (count, dim)).astype(np.float32)


def clustered(count, dim=24, seed=0, clusters=100):
    rng = np.random.default_rng(seed)
    return normal(clusters, dim, 99)[rng.integers(clusters, size=count)] + 0.3 * normal(count, dim, seed + 1000)


def filled(vectors, device, ids=None, **options):
    index = Index(vectors.shape[1], devices=device, **options)
    index.add(vectors, ids)
    return index


def coded(vectors, device, ids=None, sample=2000, **options):
    """A trained IVF-PQ index. The sample is an array, or a number of the first vectors."""
    index = Index(vectors.shape[1], kind="ivf_pq", devices=device, **options)
    index.train(vectors[:sample] if isinstance(sample, int) else sample)
    index.add(vectors, ids)
    return index


def all_scores(queries, vectors, metric):
    """Every score, and the size of the terms that make it, which its rounding error follows."""
    q, x = np.asarray(queries, np.float64), np.asarray(vectors, np.float64)
    if metric == "l2":
        distances = np.array([np.square(x - row).sum(1) for row in q]).reshape(len(q), len(x))
        return distances, distances
    if metric == "cosine":
        q, x = (v / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), 1e-300) for v in (q, x))
    return q @ x.T, np.abs(q) @ np.abs(x).T


def assert_best(result, queries, vectors, metric, ids=None):
    """Requires the true best of `vectors`, in order. Only scores that float32 cannot tell apart may change places."""
    scores, found = (to_numpy(each) for each in result)
    ids = np.arange(len(vectors)) if ids is None else np.asarray(ids, np.int64)
    assert (scores.dtype, found.dtype, scores.shape, len(found)) == (np.float32, np.int64, found.shape, len(queries))
    sign, hits = 1 if metric == "l2" else -1, min(found.shape[1], len(ids))
    assert (found[:, hits:] == -1).all()
    assert (scores[:, hits:] == sign * np.inf).all()
    if not hits:
        return
    scores, found = scores[:, :hits], found[:, :hits]
    assert np.isin(found, ids).all()
    order = np.argsort(ids)
    rows = order[np.searchsorted(ids, found, sorter=order)]
    true, sizes = all_scores(queries, vectors, metric)
    slack = 3e-6 * np.take_along_axis(sizes, rows, 1)
    assert (np.abs(scores - np.take_along_axis(true, rows, 1)) <= slack).all()
    assert (np.abs(sign * scores - np.sort(sign * true)[:, :hits]) <= 2 * slack.max(1, keepdims=True)).all()
    steps = np.diff(sign * scores)
    assert ((steps > 0) | (steps == 0) & (np.diff(found) > 0)).all()
    if metric != "cosine" and all((np.asarray(v, np.float64) % 1 == 0).all() for v in (queries, vectors)):
        assert_same(found, ids[np.lexsort((np.broadcast_to(ids, true.shape), sign * true))[:, :hits]])


def assert_same_results(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        assert_same(a, b)


def snapshot(index):
    """All that a refused call must leave alone."""
    ids = index.ids()
    found = index.search(whole(3, index.dim), 5)
    return repr(index), index.nbytes, ids.tolist(), index.vectors(ids).tobytes(), [each.tolist() for each in found]
