"""Distances, maps and penalties on the hyperboloid, without torch."""

import numpy as np
import pytest
from hyperbolic import exact_distances, forest, lift, plain_distances, scattered
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, sanitizer_test

import gogpu
from gogpu import graph
from gogpu._graph.geometry import lorentz_distance_backward, map_points

RTOL = {"float32": 1.2e-7, "float64": 2e-14}
both_types = pytest.mark.parametrize("dtype", RTOL)


def assert_near(actual, expected, dtype, atol=0):
    assert (actual.dtype, actual.shape) == (dtype, np.shape(expected))
    np.testing.assert_allclose(actual, expected, RTOL[dtype], atol, equal_nan=False)


@both_types
def test_distances_from_the_origin(device, dtype):
    t = np.array([0, 1e-20, 1e-4, 1, 10, 40, 80])
    points = np.stack([np.cosh(t), np.sinh(t)], 1).astype(dtype)
    assert_near(graph.lorentz_distance([1, 0], points, device=device), t, dtype)
    assert_near(graph.lorentz_distance(points, points[0], device=device), t, dtype)
    assert_same(graph.lorentz_distance(points, points, device=device), np.zeros(len(t), dtype))


@both_types
@pytest.mark.parametrize("dimensions", [1, 2, 130])
def test_near_and_far_pairs_anywhere(device, dtype, dimensions):
    rng, x, y = np.random.default_rng(0), [], []
    for radius in (1e-6, 0.5, 3, 8, 15, 20):
        for step in (1e-9, 1e-6, 1e-4, 1e-2, 0.4, 1, 7):
            along, other = (v / np.linalg.norm(v) for v in rng.normal(size=(2, dimensions)))
            here = np.sinh(radius) * along
            for there in (np.sinh(radius + step) * along, here + step * other, -step * along, here):
                x.append(here), y.append(there)
    x, y = lift(x, dtype), lift(y, dtype)
    expected = exact_distances(x, y)
    for pair in ((x, y), (y, x)):
        assert_near(graph.lorentz_distance(*pair, device=device), expected, dtype)


def test_nearly_parallel_points_far_out(device):
    rng = np.random.default_rng(0)
    here = np.sinh(rng.uniform(25, 29, (60, 1))) * [1, 0, 0]
    steps = 10 ** rng.uniform(-12, 0, (2, 60, 1))
    x, y = lift(here), lift(here * (1 + steps[0]) + steps[1] * rng.normal(size=(60, 3)))
    assert_near(graph.lorentz_distance(x, y, device=device), exact_distances(x, y), "float64", 1e-10)


@both_types
def test_shapes(device, dtype):
    for rows, width in ((0, 3), (1, 1), (131, 2), (77, 34), (5, 129), (33, 130), (19, 769), (3, 5000)):
        x, y, out = scattered(rows, width, dtype), scattered(rows, width, dtype, 1), np.full(rows, np.nan, dtype)
        assert graph.lorentz_distance(x, y, out=out, device=device) is out
        assert_near(out, plain_distances(x, y), dtype, 1e-15)
    x, y = (scattered(24, 5, dtype, seed).reshape(4, 6, 5)[::-1, ::2] for seed in (0, 1))
    assert_near(graph.lorentz_distance(x, y, device=device), plain_distances(x, y), dtype)
    assert_near(graph.lorentz_distance(x[0, 0], y[0, 0], device=device), plain_distances(x, y)[0, 0], dtype)


def test_a_list_does_not_decide_the_kind(device):
    points = gogpu.asarray(lift([[0.75], [0]], "float32"), device)
    for pair in (([1, 0], points), (points, [1, 0])):
        found = graph.lorentz_distance(*pair, device=device)
        assert isinstance(found, gogpu.Array)
        assert_near(found.numpy(), [np.log(2), 0], "float32")


def test_it_is_a_metric(device):
    point = st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3)

    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(point, point, point)
    def holds(a, b, c):
        x, y = lift([a, b, a, b]), lift([b, c, c, a])
        ab, bc, ac, ba = found = graph.lorentz_distance(x, y, device=device)
        assert ac <= (ab + bc) * (1 + 1e-13) + 1e-150
        assert ab == pytest.approx(ba, rel=1e-14)
        assert_near(found, exact_distances(x, y), "float64", 1e-150)

    holds()


def test_the_time_coordinate_follows_from_the_others(device):
    x, y = scattered(9, 4), scattered(9, 4, seed=1)
    stale = np.concatenate([np.full((9, 1), -3.0), x[:, 1:]], 1)
    assert_same(graph.lorentz_distance(stale, y, device=device), graph.lorentz_distance(x, y, device=device))
    assert_same(graph.from_hyperboloid(stale, device=device), graph.from_hyperboloid(x, device=device))


@both_types
@pytest.mark.parametrize("dimensions", [1, 3, 200])
def test_maps(device, dtype, dimensions):
    lengths = np.array([0, 1e-25, 1e-9, 1e-4, 0.3, 2, 10, 60])[:, None]
    directions = np.random.default_rng(0).normal(size=(len(lengths), dimensions))
    v = (lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(dtype)
    r = np.sqrt((v.astype(np.longdouble) ** 2).sum(1, keepdims=True))
    unit = v / np.where(r > 0, r, 1)
    points = graph.to_hyperboloid(v, device=device)
    assert_near(points, np.hstack([np.cosh(r), np.sinh(r) * unit]).astype(float), dtype)
    assert_near(graph.from_hyperboloid(points, device=device), v, dtype)

    ball = graph.from_hyperboloid(points, chart="poincare", device=device)
    assert_near(ball, (np.tanh(r / 2) * unit).astype(float), dtype)
    back = graph.to_hyperboloid(ball[:-2], chart="poincare", device=device)
    np.testing.assert_allclose(back, points[:-2], 8 * RTOL[dtype])


@pytest.mark.parametrize("width", [3, 200])
def test_bad_points_are_named(device, width):
    good = scattered(60, width).reshape(3, 20, width)
    for column, value in ((0, np.nan), (0, np.inf), (1, np.nan), (width - 1, -np.inf), (1, 1e76)):
        bad = good.copy()
        bad[1, 4, column] = bad[2, 0, column] = value
        for call, name in [
            (lambda x: graph.lorentz_distance(x, good, device=device), r"x\[1, 4\]"),
            (lambda x: graph.lorentz_distance(good, x, device=device), r"y\[1, 4\]"),
            (lambda x: graph.lorentz_distance(good, x[1, 4], device=device), "y"),
            (lambda x: graph.from_hyperboloid(x, device=device), r"x\[1, 4\]"),
        ]:
            with pytest.raises(ValueError, match=f"expected {name} to be finite and within distance 173"):
                call(bad)


def test_overflow_is_an_error(device):
    for dtype, limit in (("float32", 89), ("float64", 173)):
        edge = graph.to_hyperboloid(np.array([[limit - 0.01], [0.01 - limit]], dtype), device=device)
        assert graph.lorentz_distance(*edge, device=device) == pytest.approx(2 * (limit - 0.01))
        for bad in (limit, np.nan):
            with pytest.raises(ValueError, match=rf"x\[1\] to be finite and shorter than {limit}, or its point would"):
                graph.to_hyperboloid(np.array([[1, 0], [0, bad]], dtype), device=device)
    with pytest.raises(ValueError, match="expected x to be inside the unit ball"):
        graph.to_hyperboloid([0.0, 1.0], chart="poincare", device=device)


def plain_penalties(coords, parents, levels):
    misses = plain_distances(coords, coords[parents]) - np.log1p(np.abs(levels - levels[parents]))
    return np.where(parents < 0, 0, misses**2)


@both_types
@pytest.mark.parametrize(("rows", "width"), [(0, 3), (1, 3), (301, 3), (301, 130), (67, 769)])
def test_penalties(device, dtype, rows, width):
    coords, (parents, levels) = scattered(rows, width, dtype), forest(rows)
    expected, out = plain_penalties(coords, parents, levels), np.full(rows, np.nan, dtype)
    assert graph.ontology_penalty(coords, parents, levels, out=out, device=device) is out
    assert_near(out, expected, dtype, 1e-14)
    assert not out[parents < 0].any()
    weights = np.linspace(2, 0, levels.max(initial=0) + 1, dtype=dtype)
    narrow = parents.astype(np.int32), levels.astype(np.int32)
    found, _ = graph.ontology_penalty(coords, *narrow, level_weights=weights, gradient=True, device=device)
    assert_near(found, expected * weights[levels], dtype, 1e-14)


def test_levels_may_count_from_the_leaves(device):
    coords, (parents, depths) = scattered(90, 4), forest(90)
    heights, weights = depths.max() - depths, np.linspace(1, 2, depths.max() + 1)
    down = graph.ontology_penalty(coords, parents, depths, level_weights=weights, gradient=True, device=device)
    up = graph.ontology_penalty(coords, parents, heights, level_weights=weights[::-1], gradient=True, device=device)
    assert_near(up[0], plain_penalties(coords, parents, depths) * weights[depths], "float64", 1e-14)
    assert_near(up[1], down[1], "float64", 1e-12)


def test_the_gradient_matches_differences(device):
    coords, (parents, levels) = scattered(250, 4), forest(250)
    _, gradient = graph.ontology_penalty(coords, parents, levels, gradient=True, device=device)
    for seed in range(3):
        step = 1e-6 * np.random.default_rng(seed).normal(size=coords.shape)
        change = plain_penalties(coords + step, parents, levels) - plain_penalties(coords - step, parents, levels)
        assert (gradient * step).sum() == pytest.approx(change.sum() / 2, rel=1e-6)


@both_types
def test_a_child_on_its_parent(device, dtype):
    coords = lift([[3, 4], [3, 4], [0, 0], [0, 0], [3, 4 + 1e-6]], dtype)
    found, gradient = graph.ontology_penalty(coords, [-1, 0, -1, 2, 0], [0, 1, 0, 2, 1], gradient=True, device=device)
    np.testing.assert_allclose(found, np.log([1, 2, 1, 3, 2]) ** 2, rtol=1e-5)
    assert not gradient[1:4].any()
    assert -2 < gradient[4, 2] < -0.1


def test_a_tree_is_fitted(device):
    parents = np.array([-1, *((row - 1) // 3 for row in range(1, 40))])
    levels = np.repeat(range(4), [1, 3, 9, 27])
    coords = lift(np.random.default_rng(0).normal(size=(40, 2)) / 100, "float32")
    for _ in range(300):
        coords -= 0.1 * graph.ontology_penalty(coords, parents, levels, gradient=True, device=device)[1]
    np.testing.assert_allclose(plain_distances(coords[1:], coords[parents[1:]]), np.log(2), atol=1e-3)


@pytest.mark.parametrize("gradient", [False, True])
def test_bad_trees_are_named(device, gradient):
    for name, row, value, words in [
        ("parents", 2, 4, r"parents\[2\] to be -1 or a row from 0 to 3, got 4"),
        ("parents", 0, -2, r"parents\[0\] to be -1 or a row from 0 to 3, got -2"),
        ("parents", 3, 2**32, r"parents\[3\] .* got 4294967296"),
        ("levels", 0, -1, r"levels\[0\] to be from 0 to 2, the last level in level_weights, got -1"),
        ("levels", 3, 2**40, r"levels\[3\] to be from 0 to 2"),
        ("level_weights", 2, np.nan, r"level_weights\[2\] to be finite and not negative, got nan"),
        ("level_weights", 1, -1, r"level_weights\[1\] to be finite and not negative, got -1"),
        ("coords", 0, np.nan, r"coords\[0\] to be finite"),
        ("coords", 3, np.inf, r"coords\[3\] to be finite"),
    ]:
        tree = {"coords": scattered(4, 3), "parents": [-1, 0, 0, 1], "levels": [0, 1, 1, 2], "level_weights": [1, 1, 1]}
        tree[name][row] = value
        with pytest.raises(ValueError, match=f"ontology_penalty: expected {words}"):
            graph.ontology_penalty(**tree, gradient=gradient, device=device)
    with pytest.raises(ValueError, match=r"levels\[1\] to be 0 or more, got -5"):
        graph.ontology_penalty(scattered(2, 3), [-1, -1], [0, -5], device=device)


def test_bad_arguments():
    x, tree = scattered(4, 3), ([-1, 0, 0, 1], [0, 1, 1, 2])
    for call, kind, words in [
        (lambda: graph.lorentz_distance(x, x[1:]), ValueError, r"one shape, or .* got \(4, 3\) and \(3, 3\)"),
        (lambda: graph.lorentz_distance(x, x.astype("float32")), TypeError, "y to be float64, got float32"),
        (lambda: graph.lorentz_distance(x.astype("float16"), x), TypeError, "x to be float32 or float64"),
        (lambda: graph.lorentz_distance(x, None), TypeError, "an array for y, got None"),
        (lambda: graph.ontology_penalty(None, *tree), TypeError, "an array for coords, got None"),
        (lambda: graph.lorentz_distance(x[:, :0], x[:, :0]), ValueError, "1 to 1048576 coordinates"),
        (lambda: graph.lorentz_distance(x, x, out=np.empty(3)), ValueError, r"out to have shape \(4,\)"),
        (lambda: graph.lorentz_distance(x[0], x[0], out=np.empty(1)), ValueError, r"out to have shape \(\)"),
        (lambda: graph.to_hyperboloid(np.array(1.0)), ValueError, r"last axis, got shape \(\)"),
        (lambda: graph.to_hyperboloid(x, chart="klein"), ValueError, 'among "tangent", "poincare", got "klein"'),
        (lambda: graph.to_hyperboloid(x, chart=None), TypeError, "for chart, got None"),
        (lambda: graph.from_hyperboloid(x[:, :1]), ValueError, "a time coordinate and at least one more"),
        (lambda: graph.ontology_penalty(x, *tree, gradient="no"), TypeError, "gradient to be True or False"),
        (lambda: graph.ontology_penalty(x[0], *tree), ValueError, "coords to be a matrix"),
        (lambda: graph.ontology_penalty(x[1:], *tree), ValueError, r"parents to have shape \(3,\), got \(4,\)"),
        (lambda: graph.ontology_penalty(x, tree[0], x[:, 0]), TypeError, "levels to be int32 or int64"),
        (lambda: graph.ontology_penalty(x, *tree, level_weights=[]), ValueError, "a weight for each level"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def every_kernel():
    for width in (3, 131):
        x, (parents, levels) = scattered(203, width, "float32"), forest(203)
        graph.lorentz_distance(x, x[5])
        lorentz_distance_backward(x[:, 0], x, x[::-1])
        for onto in (False, True):
            map_points(x, "tangent", onto, (0,), grad=map_points(x, "tangent", onto, (0,)))
        graph.ontology_penalty(x, parents, levels, level_weights=np.ones(levels.max() + 1), gradient=True)
        neighbors = np.resize(parents, (203, 37))
        graph.semantic_forces(x, neighbors, np.cos(neighbors))
        for variant in ("gather", "waves"):
            graph.semantic_forces(np.tile(x, 4), neighbors, np.cos(neighbors), variant=variant)
        with pytest.raises(ValueError, match="parents"):
            graph.ontology_penalty(x, parents * 999, levels, gradient=True)
        with pytest.raises(ValueError, match="neighbors"):
            graph.semantic_forces(x, neighbors * 999, np.cos(neighbors))


test_kernels_are_clean = sanitizer_test(every_kernel)
