"""Points, trees and references for the tests of gogpu.graph's geometry."""

import mpmath
import numpy as np


def lift(spatial, dtype="float64"):
    """Points of the hyperboloid, from their spatial coordinates."""
    spatial = np.asarray(spatial, np.float64)
    return np.concatenate([np.sqrt(1 + (spatial**2).sum(-1, keepdims=True)), spatial], -1).astype(dtype)


def scattered(rows, width, dtype="float64", seed=0):
    """Points of `width` coordinates, time included, within about 2 of the origin."""
    return lift(np.random.default_rng(seed).normal(size=(rows, width - 1)) * 2 / np.sqrt(max(width - 1, 1)), dtype)


def exact_distances(x, y):
    """The definition, with so many digits that nothing cancels."""

    def one(u, v):
        u, v = ([mpmath.mpf(float(value)) for value in point[1:]] for point in (u, v))
        times = mpmath.sqrt((1 + mpmath.fdot(u, u)) * (1 + mpmath.fdot(v, v)))
        return 0.0 if u == v else float(mpmath.acosh(times - mpmath.fdot(u, v)))

    with mpmath.workdps(400):
        return np.array([one(u, v) for u, v in zip(x, y, strict=True)])


def plain_distances(x, y):
    """The definition in long double, which is enough for scattered points."""
    u, v = x[..., 1:].astype(np.longdouble), y[..., 1:].astype(np.longdouble)
    cosh = np.sqrt((1 + (u * u).sum(-1)) * (1 + (v * v).sum(-1))) - (u * v).sum(-1)
    return np.arccosh(np.maximum(cosh, 1)).astype(np.float64)


def forest(rows, seed=0):
    """Parents and levels in no order, with several roots, skipped levels, and a third of the rows under one parent."""
    rng = np.random.default_rng(seed)
    parents, levels = np.full(rows, -1), np.zeros(rows, np.int64)
    for row in range(1, rows):
        if row % 50:
            parents[row] = 1 if row % 3 == 0 else rng.integers(row)
            levels[row] = levels[parents[row]] + rng.integers(1, 4)
    node_at = rng.permutation(rows)
    return np.where(parents[node_at] < 0, -1, node_at.argsort()[parents[node_at]]), levels[node_at]
