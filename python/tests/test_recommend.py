"""Retrieval, ranking and constraints, against brute force."""

import collections
import concurrent.futures
import functools
import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from shop import KINDS, ONLY_SEMANTIC, ORDERS, Shop
from support import label

import gogpu
from gogpu.recommend import build

PROPERTY = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))


@functools.cache
def stocked(device, count=700, dim=13, **options):
    shop = Shop(count, dim)
    return shop, shop.build(device=device, neighbors=0, **options)


def check(shop, rec, **request):
    request["weights"] = ONLY_SEMANTIC | request.get("weights", {})
    ids, scores, margin = shop.recommend(**request)
    found = rec.recommend(**request)
    assert len(found) == len(ids)
    assert set(found.ids) <= {shop.ids[row] for row in shop.qualifying(**request)}
    if margin > 5e-6:  # float32 may decide a closer choice either way
        assert found.ids == ids
        np.testing.assert_allclose([item.score for item in found], scores, atol=1e-5)
    return found


def conditions(values, ordered=False):
    lists = st.lists(values, max_size=3)
    operators = [*((name, values) for name in ("$eq", "$ne")), *((name, lists) for name in ("$in", "$nin", "$all"))]
    operators += [(name, values.filter(lambda value: value is not None)) for name in ORDERS if ordered]
    one = st.one_of(values, lists, *(st.fixed_dictionaries({name: value}) for name, value in operators))
    return one | st.fixed_dictionaries({"$not": one})


COLUMNS = {
    "kinds": conditions(st.sampled_from([*KINDS, "toys", "Robots"])),
    "price": conditions(st.none() | st.integers(0, 1000).map(lambda price: price / 4), ordered=True),
    "colour": conditions(st.sampled_from(["red", "Blue", "blue"]), ordered=True) | st.just({"$contains": "RE"}),
    "new": conditions(st.booleans()),
    "id": conditions(st.integers(1000, 3200), ordered=True),
}
FILTERS = st.recursive(
    st.one_of(st.fixed_dictionaries({name: condition}) for name, condition in COLUMNS.items()),
    lambda inner: st.one_of(
        st.fixed_dictionaries({"$not": inner}),
        *(st.fixed_dictionaries({name: st.lists(inner, max_size=3)}) for name in ("$and", "$or")),
        st.builds(dict.__or__, inner, inner),
    ),
    max_leaves=4,
)
IDS = st.integers(0, 699).map(lambda row: 1000 + 3 * row)
SETTINGS = {
    "k": st.integers(1, 40),
    "where": FILTERS,
    "liked": st.lists(IDS, max_size=4),
    "exclude": st.lists(IDS, max_size=30),
    "max_per_category": st.integers(1, 4),
    "diversity": st.sampled_from([0, 0.1, 0.6, 0.95]),
    "weights": st.fixed_dictionaries({"popularity": st.sampled_from([0, 0.3, -0.2]), "semantic": st.floats(0.5, 2)}),
    "candidates": st.integers(1, 300),
}


@settings(PROPERTY, max_examples=250)
@given(seed=st.integers(0, 1 << 30), options=st.fixed_dictionaries({}, optional=SETTINGS))
def test_any_request_matches_brute_force(device, seed, options):
    check(*stocked(device), vector=np.random.default_rng(seed).normal(size=13), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"where": {"price": {"$lt": 0.5}}},  # scored on the host
        {"where": {"price": {"$lt": 20}, "kinds": {"$ne": "Toys"}}},
        {"where": {"kinds": {"$ne": KINDS[0]}}},  # many pass, but none of the nearest
        {"where": {"price": -1}},
        {"max_per_category": 1, "k": 8},
        {"max_per_category": 2, "k": 30},
        {"max_per_category": 2, "where": {"new": True}},
        {"exclude": 300},
        {"exclude": 1500},
        {"exclude": 11_995},
        {"exclude": 2500, "where": {"new": False}, "max_per_category": 3},
        {"k": 1000, "diversity": 0},
        {"k": 90, "candidates": 2048},
    ],
    ids=str,
)
def test_constraints_fill_every_place_however_far_the_items(device, options):
    shop, rec = stocked(device, 12_000, 96)
    vector = shop.vectors[shop.qualifying({"kinds": {"$eq": "Toys", "$nin": KINDS[1:3]}})].mean(0)
    nearest = np.take(shop.ids, np.argsort(-shop.vectors @ vector))
    check(shop, rec, vector=vector, **(options | {"exclude": nearest[: options.get("exclude", 0)].tolist()}))


@settings(PROPERTY, max_examples=60)
@given(seed=st.integers(0, 1 << 30), count=st.integers(1, 11), k=st.integers(1, 7), cap=st.integers(1, 2))
def test_caps_on_several_categories_fill_all_the_places_that_any_choice_could(seed, count, k, cap):
    def fits(rows):
        return max(collections.Counter(kind for row in rows for kind in row["kinds"]).values()) <= cap

    shop = Shop(count, 4, seed, most_kinds=4)
    found = shop.build(device="cpu").recommend(np.ones(4), k, max_per_category=cap)
    most = max(size for size in range(1, k + 1) if any(map(fits, itertools.combinations(shop.rows, size))))
    assert len(found) == len(set(found.ids)) == most
    assert fits([item.fields for item in found])


def test_many_items_that_each_block_two_give_way():
    """Too many to find by trying every choice."""
    kinds = [f"{a}{i}|{b}{i}" for a, b in ("bc", "ab", "cd") for i in range(40)]
    rec = build({"category": kinds}, vectors=[[1, row] for row in range(120)], neighbors=0, device="cpu")
    assert sorted(rec.recommend([1, 0], k=80, max_per_category=1).ids) == list(range(40, 120))


def test_a_near_item_in_every_category_gives_way(device):
    rows = {"category": ["a|b|c", "a", "b", "c", "c"]}
    rec = build(rows, vectors=[[1, 0], [1, 1], [1, 2], [1, 4], [1, 3]], device=device)
    assert rec.recommend([1, 0], 3, max_per_category=1, diversity=0).ids == [1, 2, 4]
    assert rec.recommend([1, 0], 1, max_per_category=1).ids == [0]


@pytest.mark.parametrize(
    ("kind", "dtype"), [("flat", "bfloat16"), ("ivf_flat", "float16"), ("ivf_pq", "float16"), ("graph", "float16")]
)
def test_other_indexes_find_near_items_and_rare_ones(device, kind, dtype, tmp_path):
    shop = stocked(device, 12_000, 96)[0]
    rec = shop.build(device=device, kind=kind, dtype=dtype, neighbors=0)
    assert (rec.info.kind, rec.info.dtype, rec.info.device) == (kind, dtype, label(device))
    rec.save(tmp_path)
    rec = gogpu.recommend.load(tmp_path, device=device)
    assert rec.recommend(shop.vectors[77], weights=ONLY_SEMANTIC)[0].id == shop.ids[77]
    for where in ({"price": 7}, {"kinds": "Garden", "new": True}):
        found = rec.recommend(shop.vectors[0], 30, where=where)
        assert len(set(found.ids)) == min(30, len(shop.qualifying(where)))
        cosines = shop.vectors[[shop.ids.index(id) for id in found.ids]] @ shop.vectors[0]
        np.testing.assert_allclose([item.parts["semantic"] for item in found], cosines, atol=3e-3)


def test_a_batch_and_threads_give_what_single_requests_do(device):
    shop, rec = stocked(device)
    options = itertools.cycle([{}, {"k": 70}, {"where": {"price": {"$lt": 3}}}, {"max_per_category": 1}, {"k": 1}])
    requests = [{"liked": [id], **each} for id, each in zip(shop.ids * 2, options, strict=False)]
    batch = rec.recommend_many(requests, exclude=iter([1003]))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda request: rec.recommend(**request, exclude=1003), requests[::23]))
    assert [each.ids for each in batch[::23]] == [each.ids for each in alone]
    assert [each[0].id for each in rec.recommend_many(shop.vectors[:3], weights=ONLY_SEMANTIC)] == shop.ids[:3]
    assert rec.recommend_many([]) == []
    with pytest.raises(ValueError, match='request 1: liked: unknown item "5"'):
        rec.recommend_many([{"liked": 1000}, {"liked": 5}])


def test_equal_items_come_in_the_order_of_the_table(device):
    rec = build({"id": list(range(3000, 0, -1))}, vectors=np.ones((3000, 5)), device=device)
    assert rec.recommend(liked=3000, k=4).ids == [2999, 2998, 2997, 2996]


def test_parts_add_up_and_results_display():
    rows = [{"id": "a\x1b[2J", "title": "<b>One</b>\nline", "sales": 9}, {"id": "b", "title": "Two", "sales": 99}]
    rec = build(rows, vectors=[[1, 0], [3, 4]], popularity_column="sales", dtype="float32")
    found = rec.recommend([2, 0], weights=ONLY_SEMANTIC | {"semantic": 2, "popularity": 0.5})
    assert found[0].parts == pytest.approx(ONLY_SEMANTIC | {"semantic": 2, "popularity": 0.25})
    assert [item.score for item in found] == pytest.approx([2.25, 1.7])
    assert found[1].fields == rec["b"] == {"title": "Two", "sales": 99}
    assert rec.recommend([0, 1], 1, fields="Sales")[0].fields == {"sales": 99}
    assert str(found).splitlines()[2].split() == [
        "1",
        r"a\x1b[2J",
        "2.250",
        "2.000",
        "0.250",
        "<b>One</b>",
        "line",
        "9",
    ]
    assert "&lt;b&gt;One" in found._repr_html_()
    assert json.loads(json.dumps(found.to_dict()))["results"][1]["id"] == "b"
    assert pickle.loads(pickle.dumps(found)) == found
    assert not (nothing := rec.recommend(liked=rec.ids()))
    assert "no item meets" in str(nothing)
    assert ("b" in rec, "c" in rec, len(rec), "2 items" in repr(rec)) == (True, False, 2, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"liked": None}, "expected text, a vector, liked items or a user"),
        ({"text": "hi"}, "without an encoder"),
        ({"vector": [1, 2]}, "13 numbers, got 2"),
        ({"vector": [0] * 13}, "not all zeros"),
        ({"vector": [np.nan] * 13}, "NaN"),
        ({"vector": [None] + [1] * 12}, "finite float32"),
        ({"vector": [1e39] * 13}, "finite float32"),
        ({"liked": [1000, "x"]}, 'unknown item "x"'),
        ({"liked": [True]}, "a string or a number for an id, got true"),
        ({"liked": None, "user": 1}, "without interactions"),
        ({"k": 0}, "k from 1 to 1000, got 0"),
        ({"k": 2.5}, "an integer for k"),
        ({"diversity": 1.5}, "diversity from 0 to 1"),
        ({"max_per_category": 0}, "max_per_category from 1"),
        ({"weights": {"fame": 1}}, 'weights among "semantic"'),
        ({"weights": {"semantic": "1"}}, "a number for weights"),
        ({"fields": ["size"]}, 'no column "size"'),
        ({"where": "price < 3"}, "where: expected an object"),
        ({"where": {"cost": 3}}, 'no column "cost": expected one of "id", "kinds"'),
        ({"where": {"price": {"<": 3}}}, r'"price": expected \$eq, .* got "<"'),
        ({"where": {"price": "cheap"}}, 'expected a number, got "cheap"'),
        ({"where": {"price": {"$in": 3}}}, r"an array for \$in"),
        ({"where": {"price": {"$lt": None}}}, "compares numbers or texts"),
        ({"where": {"colour": {"$lt": 3}}}, "a column of text"),
        ({"where": {"new": "yes"}}, "true or false"),
        ({"where": {"$or": [{"new": True}] * 200}}, "at most 128 conditions"),
        ({"where": functools.reduce(lambda inner, _: {"$not": inner}, range(30), {})}, "at most 16 deep"),
    ],
)
def test_bad_requests_name_the_cause(options, words):
    with pytest.raises(ValueError, match=f"^recommend: .*{words}"):
        stocked("cpu")[1].recommend(**{"liked": [1000], **options})


def test_a_table_of_results_shows_what_was_asked_for():
    rec = build({name: [1, 2] for name in ("id", "title", "a", "B", "c", "d", "e")}, vectors=np.eye(2))
    for options, shown in [
        ({}, "title"),
        ({"fields": list("edcba")}, "e d c B a"),
        ({"where": {"$or": [{"b": 2}, {"$not": {"e": 1}}], "id": 2}}, "title B e"),
    ]:
        assert str(rec.recommend(liked=1, **options)).splitlines()[1].split() == ["id", "score", *shown.split()]
    assert "only 1 of 10 places" in str(rec.recommend(liked=1.0))
    assert "places" not in str(rec.recommend(liked=1, k=1))


def test_where_is_never_a_callable():
    with pytest.raises(TypeError, match="expected JSON data, got a callable"):
        stocked("cpu")[1].recommend(liked=1000, where=lambda item: True)


def test_a_part_or_a_cap_needs_its_data():
    rec = build(["one", "two"], vectors=np.eye(2))
    with pytest.raises(ValueError, match="popularity needs a catalogue with interactions"):
        rec.recommend(liked=0, weights={"popularity": 1})
    with pytest.raises(ValueError, match="needs a catalogue with a category column"):
        rec.recommend(liked=0, max_per_category=1)


def test_vectors_may_be_of_any_kind_and_strides(device):
    shop = Shop(300, 13)
    wide = np.repeat(shop.vectors * 1e6, 2, axis=1)
    column = np.fromiter(shop.vectors, object)
    for vectors in (wide[:, ::2], column, gogpu.asarray(wide[:, ::2].astype(np.float32), device=device)):
        rec = shop.build(vectors=vectors, device=device)
        np.testing.assert_allclose(rec.vectors(), shop.vectors, atol=1e-6)
    np.testing.assert_array_equal(rec.vectors([1006, "1000"]), rec.vectors()[[2, 0]])
    assert rec.recommend(gogpu.asarray(shop.vectors[5:6], device=device), weights=ONLY_SEMANTIC)[0].id == shop.ids[5]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"vectors": np.ones((3, 2))}, r"shape \(2, dim\), a row for each item, got \(3, 2\)"),
        ({"vectors": [[1, 0], [np.inf, 0]]}, "row 1 of vectors holds NaN, infinity"),
        ({"vectors": np.ones((2, 0))}, "dim from 1"),
        ({"kind": "tree"}, "a kind among"),
        ({"id_column": 3}, "a string for id_column"),
    ],
)
def test_bad_builds_name_the_cause(options, words):
    with pytest.raises(ValueError, match=f"^recommend.build: .*{words}"):
        build(["one", "two"], **{"vectors": np.eye(2), **options})


def test_a_closed_recommender_frees_its_memory_and_says_so(device):
    before = gogpu.memory_stats(device).in_use
    with Shop(500, 64).build(device=device) as rec:
        found = rec.recommend(liked=1000)
    assert gogpu.memory_stats(device).in_use <= before
    assert len(found) == 10
    with pytest.raises(gogpu.Error, match="closed"):
        rec.recommend(liked=1000)


def test_a_user_is_what_the_user_liked(device):
    events = [("ann", 1000, 5), ("ann", 1003, 1), ("ann", 1006, 1), ("ann", 1006, 4), ("ann", 7, 5), (8, 1000, None)]
    shop = Shop(200, 13)
    events = [dict(zip(("User ID", "item", "rating"), event, strict=True)) for event in events]
    rec = shop.build(device=device, interactions=events, popularity_column=None)
    assert (rec.info.users, rec.info.interactions) == (2, 4)
    assert 'skipped 1 of 6 rows for want of a user or a known item, first the user "ann" and the item "7"' in str(rec)
    assert rec.recommend(user="ann").ids == rec.recommend(liked=[1000, 1006], exclude=[1003]).ids
    assert rec.recommend(user=8).ids == rec.recommend(user="8").ids == rec.recommend(liked=1000).ids
    # Beside a vector, a user only leaves items out, and may be a stranger.
    assert rec.recommend(shop.vectors[1], user="ann") == rec.recommend(shop.vectors[1], exclude=[1000, 1003, 1006])
    assert rec.recommend(shop.vectors[1], user="bob") == rec.recommend(shop.vectors[1])
    with pytest.raises(ValueError, match='unknown user "bob"'):
        rec.recommend(user="bob")
    weights = ONLY_SEMANTIC | {"semantic": 0, "popularity": 1}
    popular = rec.recommend(shop.vectors[0], 4, weights=weights, candidates=200, diversity=0)
    assert [item.score for item in popular] == pytest.approx([1, *[np.log(2) / np.log(3)] * 2, 0])


@pytest.mark.parametrize("time", [lambda day: day, lambda day: str(np.datetime64("2020-01-01") + day)])
def test_a_long_history_counts_from_its_latest_items(time):
    shop = Shop(600, 13)
    events = {"user": [1] * 400, "item": shop.ids[:400], "timestamp": [time(400 - day) for day in range(400)]}
    rec = shop.build(interactions=events)
    latest = rec.recommend(liked=shop.ids[:256], exclude=shop.ids[:400], weights=ONLY_SEMANTIC)
    assert rec.recommend(user=1, weights=ONLY_SEMANTIC).ids == latest.ids
