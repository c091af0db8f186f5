"""The catalogue that comes with the package."""

from __future__ import annotations

from pathlib import Path


def sample() -> Path:
    """The path of a CSV file of 168 invented films, to try the recommender on.

    Its columns are id, title, description, category, mood, year, minutes and price. A language model wrote it: the
    categories and moods are model-labelled, and the numbers are random. Any likeness to a real title is by chance.
    """
    return Path(__file__).with_name("films.csv")
