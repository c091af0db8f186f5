"""Synthetic interactions, with planted tastes."""

import numpy as np


def planted(items=600, users=900, dim=32, tastes=12, likes=8, seed=0):
    """A table, vectors and interactions. Each user mostly likes the items of one taste, and the popular among those.

    The vectors show an item's topic, which is its category, and nothing of its taste.
    """
    rng = np.random.default_rng(seed)
    topic, taste, appeal = rng.integers(8, size=items), rng.integers(tastes, size=items), rng.lognormal(0, 0.7, items)
    vectors = 0.7 * rng.normal(size=(8, dim))[topic] + rng.normal(size=(items, dim))
    vectors *= np.linspace(1.5, 0.1, dim)  # as in an encoder's, some directions are little used
    events = {"user": [], "item": []}
    for user in range(users):
        chances = appeal * np.where(taste == rng.integers(tastes), 40, 1)
        events["user"] += [user] * likes
        events["item"] += rng.permutation(rng.choice(items, likes, replace=False, p=chances / chances.sum())).tolist()
    return {"id": list(range(items)), "category": [f"topic {t}" for t in topic]}, vectors, events
