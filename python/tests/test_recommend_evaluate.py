"""The measurement finds what is planted, and nothing where nothing is."""

import json

import numpy as np
import pytest
from scipy import stats
from tastes import planted
from text_models import tiny_model

from gogpu import recommend
from gogpu._recommend.evaluation import Sample
from gogpu._recommend.held_out import Likes
from gogpu._workloads.models import words


def tagged(chances, count=400, seed=0):
    """A table whose items have each of 12 tags by chance, and vectors that know nothing of them."""
    rng = np.random.default_rng(seed)
    has = rng.random((count, 12)) < np.asarray(chances)[rng.integers(len(chances), size=count)]
    table = {"id": list(range(count)), "genres": ["|".join(f"g{i}" for i in np.flatnonzero(row)) for row in has]}
    return table, rng.normal(size=(count, 16))


def test_the_hierarchy_gains_nothing_from_independent_labels():
    table, vectors = tagged([[0.3] * 12])
    found = recommend.evaluate(table, vectors=vectors, neighbors=0, queries=150)
    assert abs(found["+ hierarchy"].gain) < 0.015
    assert found.weights == {"hierarchy": 0}
    # Had it seen the labels that it is judged by, this would be the result.
    leaked = recommend.evaluate(
        table | {"copy": table["genres"]}, label_column="copy", vectors=vectors, neighbors=0, queries=150
    )
    assert leaked["+ hierarchy"].gain > 0.1


@pytest.mark.parametrize("by", ["liked", "text"])
def test_the_hierarchy_gains_from_labels_that_go_together(device, by):
    table, noise = tagged(np.kron(np.eye(2), np.full(6, 0.7)), count=200)
    side = np.array([[genres.startswith(("g6", "g7", "g8", "g9", "g10"))] for genres in table["genres"]])
    found = recommend.evaluate(table, vectors=noise + (side - 0.5), by=by, neighbors=0, device=device)
    assert found["+ hierarchy"].verdict == "better"
    assert found.weights["hierarchy"] > 0
    assert found["random"].verdict == "worse"


def test_figures_are_those_of_real_requests():
    table, vectors, _ = planted(items=120, users=0)
    table["label"] = [f"{category}|{row % 3}" for row, category in enumerate(table["category"])]
    table["sales"], options = list(range(120)), {"vectors": vectors, "popularity_column": "sales"}
    found = recommend.evaluate(table, label_column="LABEL", k=4, seed=5, **options)
    reported, labels = (
        np.random.default_rng(5).permutation(120)[1::2],
        [set(text.split("|")) for text in table["label"]],
    )
    rec = recommend.build(table, **options)
    for name in (
        "semantic",
        "+ graph",
        "+ landmark",
        "+ hierarchy",
        "+ popularity",
        "chosen weights",
        "default weights",
    ):
        weights = dict.fromkeys(found.weights, 0) | found[name].weights
        lists = rec.recommend_many([{"liked": row} for row in reported], k=4, diversity=0, weights=weights)
        shared = [
            np.mean([len(labels[row] & labels[i]) / len(labels[row] | labels[i]) for i in some.ids])
            for row, some in zip(reported, lists, strict=True)
        ]
        assert found[name].value == pytest.approx(np.mean(shared))
        assert found[name].margin == pytest.approx(stats.t.ppf(0.975, 59) * stats.sem(shared), rel=1e-4)
    assert json.loads(json.dumps(found.to_dict()))["reported_queries"] == 60
    assert found.plot().get_yticklabels()[0].get_text().startswith("+")


@pytest.mark.parametrize("splits", [2, 3, 4, 10])
def test_the_interval_covers_the_choice_of_splits(splits):
    means = np.random.default_rng(0).random(splits)
    sample = Sample(np.ones(10 * splits, bool), np.arange(10).repeat(splits), np.tile(np.arange(splits), 10))
    expected = means.mean(), stats.t.ppf(0.975, splits - 1) * stats.sem(means)
    assert sample.estimate(np.tile(means, 10)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("count", "rate"), [(10, 0.1), (100, 0.01), (100, 0.3), (1000, 0.002), (1000, 0.006)])
def test_the_interval_covers_a_rare_hit_rate(count, rate):
    sample = Sample(np.ones(count, bool), np.arange(count), np.zeros(count, int), Likes.unseen)
    means, margins = np.transpose([sample.estimate(1.0 * (np.arange(count) < hits)) for hits in range(count + 1)])
    assert stats.binom.pmf(np.arange(count + 1), count, rate)[abs(means - rate) <= margins].sum() > 0.93


@pytest.mark.parametrize("column", [None, "sales"])
def test_hit_rates_are_those_of_real_requests(column):
    table, vectors, events = planted(items=40, users=200, likes=12)
    table["sales"], events["rating"] = list(range(40)), [1, 5, 1, 1, 5, 1] * 400
    options = {"vectors": vectors, "popularity_column": column}
    found = recommend.evaluate(table, interactions=events, **options)
    earlier = {name: np.delete(values, np.s_[10::12]) for name, values in events.items()}
    rec = recommend.build(table, interactions=earlier, **options)
    reported = np.random.default_rng(0).permutation(200)[1::2]
    for name in ("semantic", "+ graph", "+ popularity"):
        lists = rec.recommend_many([{"user": user} for user in reported], diversity=0, weights=found[name].weights)
        hits = [events["item"][12 * user + 10] in some.ids for user, some in zip(reported, lists, strict=True)]
        assert found[name].value == pytest.approx(np.mean(hits))
    with pytest.raises(KeyError, match=r"'\+ graph'.*got 'graph'"):
        found["graph"]


def test_labels_are_hidden_from_the_text():
    model, rng = tiny_model(), np.random.default_rng(0)
    table = {"title": list(words(model)[:60]), "genre": [words(model)[60 + i] for i in rng.integers(3, size=60)]}
    hidden = recommend.evaluate(table, encoder=model, neighbors=0)
    assert hidden.rows == recommend.evaluate(table, encoder=model, neighbors=0, text_columns="title").rows
    assert "give label_column" in str(hidden)
    with pytest.raises(ValueError, match="must be hidden"):
        recommend.evaluate(table, encoder=model, text_columns=["title", "Genre"])


def test_graphsage_finds_planted_tastes(device):
    pytest.importorskip("torch")
    table, vectors, events = planted(items=400, users=600, tastes=20)
    found = recommend.evaluate(table, vectors=vectors, interactions=events, graphsage=True, device=device)
    assert found["GraphSAGE vectors"].verdict == "better"
    assert found["GraphSAGE vectors"].value > 1.5 * found["most popular"].value > 0


def test_the_held_out_like_reaches_no_stage():
    # Each user's last item is theirs alone, and far from the rest, so only a leak could find it.
    events = {"user": np.arange(40).repeat(2), "item": np.c_[np.arange(40) % 20, 20 + np.arange(40)].ravel()}
    vectors = np.random.default_rng(0).normal(size=(60, 8)) + np.where(np.arange(60) < 20, 9, -9)[:, None]
    found = recommend.evaluate({"id": list(range(60))}, vectors=vectors, interactions=events, k=3)
    assert {row.value for row in found.rows if row.name != "random"} == {0}


def test_bad_input_names_its_cause():
    table, vectors = tagged([[0.5] * 12], count=19)
    for options, cause in [
        ({}, "at least 20 items with labels, got 19"),
        ({"category_column": ""}, "something to judge by"),
        ({"label_column": "mood"}, "label_column.*mood"),
        ({"by": "user"}, "'liked' or 'text'"),
        ({"k": 0}, "k from 1 to 250"),
        ({"graphsage": True}, "judged by interactions"),
    ]:
        with pytest.raises(ValueError, match=cause):
            recommend.evaluate(table, vectors=vectors, **options)
