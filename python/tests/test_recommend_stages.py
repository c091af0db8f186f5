"""The graph stage, against NetworkX, SciPy and NumPy on a graph that is made by brute force."""

import errno
import itertools
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from support import public_data
from tastes import planted
from text_models import real_model, tiny_model

import gogpu
from gogpu import recommend

COUNT, K = 301, 5


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def nearest(vectors, k):
    cosines = vectors @ vectors.T - 3 * np.eye(len(vectors))
    rows = np.argsort(-cosines, 1)[:, :k]
    return rows, np.take_along_axis(cosines, rows, 1)


def stored(vectors):
    return unit(unit(vectors).astype(np.float16).astype(np.float64))


@pytest.fixture(scope="module")
def cloud():
    """Unit vectors, and the lengths of their links."""
    vectors = unit(np.random.default_rng(3).normal(size=(COUNT, 5)))
    rows, cosines = nearest(stored(vectors), K)
    lengths = sparse.csr_array((np.sqrt(2 - 2 * cosines).ravel(), (np.arange(COUNT).repeat(K), rows.ravel())))
    lengths.resize(COUNT, COUNT)
    return vectors, lengths.maximum(lengths.T)


def build(vectors, categories=None, **options):
    table = {"id": list(range(len(vectors)))} | ({"category": categories} if categories else {})
    return recommend.build(table, vectors=vectors, **{"neighbors": K, "dtype": "float16"} | options)


def scores(rec, part, **request):
    """Every item's part. Those of the liked ones are NaN."""
    weights, found = dict.fromkeys(rec.info.weights, 0) | {"semantic": 1, part: 1}, np.full(len(rec), np.nan)
    for item in rec.recommend(k=len(rec), weights=weights, diversity=0, **request):
        found[item.id] = item.parts[part]
    return found


@pytest.mark.parametrize("liked", [[0], [17], [3, 90, 200], list(range(0, 300, 7)), None])
def test_the_graph_score_is_personalised_pagerank_within_its_bound(device, cloud, liked):
    nx = pytest.importorskip("networkx")
    vectors, lengths = cloud
    if liked:
        seeds, request = dict.fromkeys(liked, 1), {"liked": liked}
    else:
        request = {"vector": np.arange(5) - 1.5}
        seeds = {int(row): 1 / (i + 1) for i, row in enumerate(np.argsort(-unit(vectors) @ request["vector"])[:5])}
    ranks = nx.pagerank(nx.from_scipy_sparse_array(lengths), 0.5, seeds, weight=None, tol=1e-13)
    exact = np.array([ranks[row] for row in range(COUNT)]) / (lengths > 0).sum(1)
    found, shares = scores(build(vectors, device=device), "graph", **request), np.array(list(seeds.values()))
    estimate = found / (1 - found) * np.linalg.norm(shares / shares.sum()) / (4 * K * K)
    errors = (exact - estimate)[~np.isnan(found)]
    assert errors.min() > -1e-6
    assert errors.max() < 1e-4 < np.nanmax(estimate) / 5


def test_the_landmark_score_is_their_lower_bound(device, cloud):
    vectors, lengths = cloud
    exact = csgraph.dijkstra(lengths)
    marks = gogpu.graph.Landmarks(gogpu.graph.Graph.from_scipy(lengths, directed=False), 16).vertices
    bounds = np.abs(exact[marks][:, :, None] - exact[marks][:, None]).max(0)
    rec = build(vectors, device=device)
    for liked in ([0], [5, 250]):
        expected = (1 / (1 + bounds[liked])).mean(0)
        expected[liked] = np.nan
        np.testing.assert_allclose(scores(rec, "landmark", liked=liked), expected, atol=1e-4)


def test_a_path_is_a_shortest_one(device, cloud):
    vectors, lengths = cloud
    exact, rec = csgraph.dijkstra(lengths), build(vectors, device=device)
    for source, target in [(4, 4), *np.random.default_rng(0).integers(COUNT, size=(40, 2))]:
        path = rec.explain(source, target)
        links = list(itertools.pairwise(path.ids))
        assert (path[0].id, path[0].similarity, path[-1].id) == (source, 1, target)
        assert all(lengths[link] > 0 for link in links)
        assert sum(lengths[link] for link in links) == pytest.approx(exact[source, target], rel=1e-4)
        cosines = [stored(vectors[a]) @ stored(vectors[b]) for a, b in links]
        assert [step.similarity for step in path[1:]] == pytest.approx(cosines, abs=1e-5)


def test_islands_duplicates_and_zero_vectors(device):
    vectors = np.repeat([[1, 0, 0], [0, 1, 0], [0, 0, 0]], [40, 40, 1], axis=0)
    rec = build(vectors, device=device)
    assert len(rec.explain(38, 39)) == 3
    for apart in (rec.explain(0, 40), rec.explain(80, 0)):
        assert not apart
        assert "no chain" in str(apart)
    for part in ("graph", "landmark"):
        found = scores(rec, part, liked=[39])
        assert found[:5].min() > 0 == found[40:].max()
        assert np.nanmax(scores(rec, part, liked=[80])) == 0


def test_a_graph_past_the_exact_search_links_the_nearest(device):
    count, rng = 20_001 if device == "cpu" else 2_000_001, np.random.default_rng(0)
    vectors = unit(rng.standard_normal((count, 8), np.float32))
    rec, rows = build(vectors, neighbors=3, device=device), rng.integers(count, size=20)
    closest = [np.argpartition(-(vectors @ vectors[row]), 1)[:2] for row in rows]  # itself and another
    assert sum(len(rec.explain(*pair)) == 2 for pair in closest) >= 19


@pytest.mark.parametrize("count", [1, 2, 3, 9, 17])
def test_tiny_catalogues(device, count):
    rec = build(np.random.default_rng(0).random((count, 3)), ["a"] * count, neighbors=16, refine=True, device=device)
    found = rec.recommend(vector=[1, 1, 1], k=20, weights=dict.fromkeys(rec.info.weights, 1))
    assert len(found) == count
    assert all(0 < item.parts[part] <= 1.001 for item in found for part in rec.info.weights) or count == 1
    assert rec.explain(0, count - 1).ids == sorted({0, count - 1})


def test_the_hierarchy_orders_relatives(device):
    ladder = [
        "toys>robots>tin",
        "Toys > Robots",
        "Toys > Robots > Steel",
        "Toys > Dolls > Rag",
        "Books > Atlases > Sea",
    ]
    others = [f"{top} > {i} > {j}" for top in ("Toys", "Books", "Games") for i in range(4) for j in range(3)]
    categories = ["Toys > Robots > Tin", *ladder, None, f"{ladder[0]}|{ladder[4]}", *others]
    rec = build(np.ones((len(categories), 2)), categories, device=device)
    found = scores(rec, "hierarchy", liked=[0])
    assert found[1:3] == pytest.approx([1, 0.5], abs=0.05)
    assert list(found[1:7]) == sorted(set(found[1:7]), reverse=True)
    assert found[6] == 0
    assert found[7] == pytest.approx((1 + found[5]) / np.sqrt(2 + 2 * found[5]), abs=1e-5)
    both = (found + scores(rec, "hierarchy", liked=[5])) / 2
    np.testing.assert_allclose(scores(rec, "hierarchy", liked=[0, 5]), both, atol=1e-6)


def test_a_large_hierarchy_is_fitted_on_the_device(device):
    count = 4200  # past the size that the CPU always takes
    categories = [f"{row % 20} > {row % 400} > {row}" for row in range(count)]
    rec = build(np.ones((count, 2)), categories, neighbors=0, device=device)
    found = {item.id: item.parts["hierarchy"] for item in rec.recommend(liked=[0], k=1000, weights={"hierarchy": 1})}
    siblings, cousins, strangers = (
        np.mean([found[i] for i in found if i % n == r]) for n, r in [(400, 0), (400, 20), (20, 1)]
    )
    assert 0.45 > siblings > 1.7 * cousins > 1.7**2 * strangers


def test_refinement_follows_the_forces(device, cloud):
    expected = stored(cloud[0])
    rows, cosines = nearest(expected, K)
    for _ in range(2):
        forces = ((cosines - 0.3)[..., None] * (expected[rows] - expected[:, None])).sum(1)
        expected = unit(expected + 0.25 * forces / np.maximum(1, (cosines - 0.3).sum(1, keepdims=True)))
    refined = build(cloud[0], refine=True, device=device).vectors()
    assert np.abs(refined - expected).max() < 2e-3 < np.abs(refined - cloud[0]).max() / 20


def test_stages_are_saved_with_the_catalogue(device, cloud, tmp_path):
    rec = build(cloud[0], [f"{row % 3} > {row % 9}" for row in range(COUNT)], refine=True, device=device)
    rec.save(tmp_path / "c")
    again = recommend.load(tmp_path / "c", device="cpu")
    for part in ("graph", "landmark", "hierarchy"):
        np.testing.assert_array_equal(scores(again, part, liked=[1, 2]), scores(rec, part, liked=[1, 2]))
    assert again.explain(0, 300) == rec.explain(0, 300)
    (file,) = (tmp_path / "c").rglob("stages.bin")
    file.write_bytes(file.read_bytes()[:-4] + b"oops")
    with pytest.raises(ValueError, match="damaged"):
        recommend.load(tmp_path / "c")


def test_bad_input_names_its_cause(cloud):
    for options, cause in [
        ({"neighbors": 257}, "neighbors from 0 to 256, got 257"),
        ({"neighbors": 0, "refine": True}, "refine needs a graph"),
        ({"graphsage": True}, "graphsage needs interactions"),
    ]:
        with pytest.raises(ValueError, match=cause):
            recommend.build(recommend.sample(), encoder="/no/model/is/opened/first", **options)
    with pytest.raises(ValueError, match='explain: unknown item "nothing"'):
        build(cloud[0]).explain(0, "nothing")
    with pytest.raises(ValueError, match="neighbors above 0"):
        build(cloud[0], neighbors=0).explain(0, 1)


def test_the_command_line_explains(cli, cloud):
    build(cloud[0]).save("c")
    status, out, _ = cli("recommend", "c", "--explain", "0", "9", "--json")
    assert (status, json.loads(out)) == (0, recommend.load("c").explain(0, 9).to_dict())
    assert cli("recommend", "c", "--explain", "0", "9", "--liked", "1")[0] != 0


def test_the_demo_writes_the_sample_and_its_commands_run(cli):
    index, ask, _ = map(shlex.split, json.loads(cli("demo", "--films", "--json")[1])["next"])
    assert cli(*index[1:], "--encoder", str(tiny_model()))[0] == cli(*ask[1:])[0] == 0
    assert "model-labelled" in cli("demo", "--films")[1]
    Path("films.csv").write_text("mine")
    assert "another films.csv" in cli("demo", "--films")[2]
    assert Path("films.csv").read_text() == "mine"
    assert "index 'my films.csv'" in cli("demo", "--films", "-o", "my films.csv")[1]
    assert Path("my films.csv").read_bytes() == recommend.sample().read_bytes()
    assert "no folder" in cli("demo", "--films", "-o", "none/films.csv")[2]
    assert "takes no photo" in cli("demo", "--films", "other.csv")[2]


def test_the_sample_follows_a_link_and_a_failed_write_leaves_nothing(cli, monkeypatch):
    Path("link.csv").symlink_to("real.csv")
    assert cli("demo", "--films", "-o", "link.csv")[0] == 0
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_bytes() == recommend.sample().read_bytes()

    def fill_the_disk(path, _):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = set(Path().iterdir())
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    assert "cannot write 'films.csv': No space left" in cli("demo", "--films")[2]
    assert set(Path().iterdir()) == before


def test_graphsage_keeps_queries_meaningful_and_leaves_torch_alone(device):
    torch = pytest.importorskip("torch")
    table, vectors, events = planted(items=100, users=20, likes=3)  # so some items have no likes
    state = torch.get_rng_state()
    with torch.inference_mode():
        rec = recommend.build(table, vectors=vectors, interactions=events, graphsage=True, device=device)
    assert torch.equal(state, torch.get_rng_state())
    assert "GraphSAGE" in str(rec.info)
    assert np.mean([found[0].id == row for row, found in enumerate(rec.recommend_many(vectors, k=1))]) > 0.9


@pytest.mark.parametrize("refine", [False, True])
def test_the_sample_answers_text(refine):
    rec = recommend.build(recommend.sample(), encoder=real_model(), refine=refine)
    assert len(rec) == 168
    for text, category in [("toys that come alive", "Family > Toys"), ("a bank robbery", "Crime > Heists")]:
        assert all(category in item.fields["category"] for item in rec.recommend(text, k=3, diversity=0))


@pytest.mark.gpu
def test_similarity_beats_chance_on_movielens():
    found = recommend.evaluate(public_data("movielens") / "movies.csv", encoder=real_model(), queries=400)
    assert found["random"].verdict == "worse"
