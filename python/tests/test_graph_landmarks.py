import pickle

import numpy as np
import pytest
import torch
from path_cases import SHAPES, WEIGHTS, case, chain, exact
from support import assert_same, label

import gogpu
from gogpu import graph
from gogpu._workloads import graphs
from gogpu._workloads.graphs import Edges
from gogpu.graph import Landmarks


def all_bounds(g, landmarks):
    every = np.arange(g.num_nodes)
    return landmarks.bounds(every[:, None], every)


def side_by_side(*parts):
    starts = np.cumsum([0] + [part.nodes for part in parts])
    src, dst = (np.concatenate([p[i] + start for p, start in zip(parts, starts, strict=False)]) for i in (0, 1))
    return Edges(src, dst, None, int(starts[-1])), starts


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_bounds_hold_for_every_pair_without_tolerance(device, shape, weights):
    for directed in (True, False):
        g = case(shape, weights, 151).graph(device, directed=directed)
        lower, upper = all_bounds(g, Landmarks(g, 5))
        for truth in (exact(g), graph.sssp(g, range(g.num_nodes))):
            assert (lower <= truth).all()
            assert (truth <= upper).all()
        assert (lower >= 0).all()
        assert not lower.diagonal().any()
        assert not upper.diagonal().any()


def test_bounds_hold_where_every_sum_rounds_the_same_way(device):
    edges = chain(3000)
    for light in (0.51, 0.49):
        weights = np.r_[2.0**23, np.full(2998, light)]
        g = edges._replace(weights=weights).graph(device, directed=False)
        sources = np.array([0, 1, 1500, 2999])
        lower, upper = Landmarks(g, 3).bounds(sources[:, None], np.arange(3000))
        for truth in (exact(g, sources), graph.sssp(g, sources)):
            assert (lower <= truth).all()
            assert (truth <= upper).all()


def test_whole_weights_are_not_widened_up_to_the_stated_distance(device):
    far = 2**22 - 1
    g = chain(3)._replace(weights=np.full(2, far)).graph(device, directed=False)
    landmarks = Landmarks(g, 1)
    assert landmarks.vertices.tolist() == [1]
    assert landmarks.bounds(0, [1, 2])[1].tolist() == [far, 2 * far]
    assert landmarks.bounds(0, 1)[0] == far


@pytest.mark.parametrize(("weights", "rtol"), [("uniform", 1e-4), ("integers", 0), ("unweighted", 0)])
@pytest.mark.parametrize("count", [1, 9, 140])
def test_bounds_are_the_triangle_inequalitys(device, weights, rtol, count):
    g = case("sparse", weights, 150).graph(device)
    landmarks, truth = Landmarks(g, count), exact(g)
    assert len(set(landmarks.vertices)) == count
    away, back = truth[landmarks.vertices], truth[:, landmarks.vertices].T
    with np.errstate(invalid="ignore"):
        gaps = np.concatenate([away[:, None, :] - away[:, :, None], back[:, :, None] - back[:, None, :]])
    detours = (back[:, :, None] + away[:, None, :]).min(0)
    np.fill_diagonal(detours, 0)
    lower, upper = all_bounds(g, landmarks)
    assert (lower >= np.fmax.reduce(gaps, initial=0) - 10 * rtol).all()
    np.testing.assert_allclose(upper, detours, rtol)


def test_each_component_gets_a_landmark_however_small(device):
    edges, starts = side_by_side(chain(2), graphs.grid(150), Edges(*np.zeros((3, 0), int), 500), chain(3))
    landmarks = Landmarks(edges.graph(device, directed=False), 6)
    assert np.histogram(landmarks.vertices, starts)[0].tolist() == [1, 4, 0, 1]
    lower, upper = landmarks.bounds([0, 0, starts[2]], [1, 2, starts[2] + 1])
    assert lower.tolist() == upper.tolist() == [1, np.inf, np.inf]


def test_equal_components_share_alike_and_crumbs_take_half_at_most(device):
    edges, starts = side_by_side(*[graphs.grid(10)] * 7)
    assert np.histogram(Landmarks(edges.graph(device), 7).vertices, starts)[0].tolist() == [1] * 7
    edges, _ = side_by_side(graphs.grid(30), *[chain(2)] * 100)
    assert (Landmarks(edges.graph(device), 8).vertices < 900).sum() == 5


@pytest.mark.parametrize(("edges", "side"), [(graphs.grid(70), 0), (graphs.power_law(5000, 20_000), 1)])
def test_the_choice_beats_a_random_one(device, edges, side):
    """Lower bounds on a grid, and upper bounds among hubs."""
    g, rng = edges.graph(device, directed=False), np.random.default_rng(0)
    u, v = rng.choice(edges.src, 40)[:, None], rng.choice(edges.dst, 200)
    truth = exact(g, u[:, 0])[:, v]
    ours = np.abs(Landmarks(g, 8).bounds(u, v)[side] - truth).mean()
    for _ in range(5):
        rows = exact(g, rng.choice(edges.src if side == 0 else np.unique(edges.src), 8))
        theirs = np.abs(rows[:, u] - rows[:, None, v]).max(0), (rows[:, u] + rows[:, None, v]).min(0)
        assert ours < np.abs(theirs[side] - truth).mean()


def test_the_seed_decides(device):
    g = graphs.grid(60).graph(device)
    first, again, other = (Landmarks(g, 6, seed=seed).vertices.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("edges", "count"),
    [
        (lambda: graphs.power_law(150_001, 1_400_000), 21),
        (lambda: case("sparse", "sixty decades", 50_001), 150),
        (lambda: graphs.grid(200), 3),
    ],
)
def test_the_gpu_gives_the_very_same_as_the_cpu(edges, count):
    g = edges().graph("cuda")
    ours, theirs = Landmarks(g, count), Landmarks(g, count, device="cpu")
    assert_same(ours.vertices, theirs.vertices)
    u, v = np.random.default_rng(0).integers(g.num_nodes, size=(2, 20_001))
    assert_same(np.stack(ours.bounds(u, v)), np.stack(theirs.bounds(u, v)))


def test_tiny_graphs(device):
    assert sorted(Landmarks(chain(3).graph(device), 16).vertices) == [0, 1, 2]
    nothing = np.zeros(0, int)
    assert Landmarks(Edges(nothing, nothing, None, 0).graph(device), 4).bounds([], [])[0].shape == (0,)
    lower, upper = Landmarks(Edges(nothing, nothing, None, 3).graph(device), 1).bounds(2, [1, 2])
    assert lower.tolist() == upper.tolist() == [np.inf, 0]


def test_kinds_of_pairs(device):
    g = chain(9).graph(device, directed=False)
    landmarks = Landmarks(g, 9)
    g.close()
    assert repr(landmarks) == f"<gogpu.graph.Landmarks: 9 on {label(device)}>"
    assert [float(x) for x in landmarks.bounds(2, 7)] == [5, 5]
    lower, _ = landmarks.bounds(8, torch.arange(9, device=device)[::4])
    assert (lower.device.type, lower.tolist()) == (device, [8, 4, 0])
    _, upper = landmarks.bounds(gogpu.asarray(np.array([[1], [2]], np.uint8), device=device), [0, 5])
    assert upper.numpy().tolist() == [[1, 4], [2, 3]]


def test_bad_arguments(device):
    g = chain(3).graph(device)
    for count in (0, 1025):
        with pytest.raises(ValueError, match=f"Landmarks: expected count to be from 1 to 1024, got {count}"):
            Landmarks(g, count)
    with pytest.raises(TypeError, match="an integer for count"):
        Landmarks(g, 2.5)
    landmarks = Landmarks(g, 2)
    with pytest.raises(ValueError, match=r"bounds: expected v\[1\] to be a vertex from 0 to 2, got 3"):
        landmarks.bounds([0, 1], [2, 3])
    with pytest.raises(ValueError, match=r"broadcast, got shapes \(2,\) and \(3,\)"):
        landmarks.bounds([0, 1], [0, 1, 2])
    with pytest.raises(TypeError, match="u to hold integers"):
        landmarks.bounds(np.zeros(2), 0)
    with landmarks, pytest.raises(TypeError, match="build them again"):
        pickle.dumps(landmarks)
    with pytest.raises(ValueError, match="the landmarks have been closed"):
        landmarks.bounds(0, 1)
