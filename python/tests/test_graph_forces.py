"""gogpu.graph.semantic_forces."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, to_numpy

import gogpu
from gogpu import graph

BF16 = np.dtype(ml_dtypes.bfloat16)


def problem(rows, width, count, dtype="float32", index="int32", similarity="float32", seed=0):
    rng = np.random.default_rng(seed)
    return (
        rng.normal(size=(rows, width)).astype(dtype),
        rng.integers(-1, rows, (rows, count)).astype(index),
        rng.uniform(-0.2, 1.2, (rows, count)).astype(similarity),
    )


def check(e, neighbors, similarities, device, variant=None, **thresholds):
    attract, repel = thresholds.get("attract", 0.8), thresholds.get("repel", 0.3)
    wide, s, stored = e.astype(np.float64), similarities.astype(np.float64), similarities.dtype.type
    m = np.where(s > float(stored(attract)), s - attract, np.where(s < float(stored(repel)), -0.5 * (repel - s), 0))
    terms = np.where(neighbors < 0, 0, m)[..., None] * (wide[neighbors] - wide[:, None])
    out = np.full_like(e, np.nan)
    assert (
        graph.semantic_forces(e, neighbors, similarities, out=out, variant=variant, device=device, **thresholds) is out
    )
    # The sums' rounding, and then the result's own.
    info = ml_dtypes.finfo(e.dtype)
    allowed = (1e-15 if e.itemsize == 8 else 5e-7) * np.abs(terms).sum(1) + float(info.smallest_subnormal)
    allowed += float(info.eps) / 2 * np.abs(terms.sum(1))
    assert (np.abs(out.astype(np.float64) - terms.sum(1)) <= allowed).all(), (e.shape, e.dtype, neighbors.shape)


def test_a_worked_example(device):
    e = np.array([[0, 0], [1, 0], [0, 2]], np.float32)
    forces = graph.semantic_forces(e, [[1, 2], [0, 2], [-1, 0]], [[0.9, 0.1], [0.5, 1.0], [1.0, 0.3]], device=device)
    np.testing.assert_allclose(forces, [[0.1, -0.2], [-0.2, 0.4], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize("width", [1, 3, 4, 20, 36, 65, 128, 257, 768])
def test_widths_and_counts(device, width):
    for rows, count in ((1, 1), (37, 0), (131, 5), (70, 33), (9, 300)):
        check(*problem(rows, width, count), device)


@pytest.mark.parametrize(
    ("dtype", "index", "similarity"),
    [
        ("float16", "int64", "float32"),
        (BF16, "int32", "float16"),
        ("float64", "int64", "float64"),
        ("float32", "int64", BF16),
    ],
)
def test_types(device, dtype, index, similarity):
    for width in (7, 264):
        check(*problem(101, width, 40, dtype, index, similarity), device)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_waves(dtype):
    for rows, width, count in ((1, 8, 1), (37, 8, 0), (131, 136, 5), (70, 768, 33), (9, 40, 300), (70_001, 72, 3)):
        check(*problem(rows, width, count, dtype), "cuda", "waves")
    e, neighbors, similarities = problem(90, 8, 41, dtype)
    e[7], similarities[7], similarities[neighbors == 7] = np.nan, 0.5, 0.5
    assert np.isfinite(graph.semantic_forces(e, neighbors, similarities, variant="waves")).all()
    neighbors[17, 35] = 90
    with pytest.raises(ValueError, match=r"neighbors\[17, 35\]"):
        graph.semantic_forces(e, neighbors, similarities, variant="waves")
    with pytest.raises(ValueError, match="multiple of 16 bytes"):
        graph.semantic_forces(*problem(9, 7, 3, dtype), variant="waves")


def test_random_problems(device):
    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(st.integers(1, 70), st.integers(1, 140), st.integers(0, 70), st.floats(0, 1), st.floats(0, 1))
    def agrees(rows, width, count, a, b):
        check(*problem(rows, width, count, seed=rows), device, attract=max(a, b), repel=min(a, b))

    agrees()


def test_points_far_from_the_origin_keep_their_digits(device):
    e, neighbors, similarities = problem(50, 128, 60)
    check(e + np.float32(1e5), neighbors, similarities, device)


@pytest.mark.parametrize("width", [5, 128])
def test_rows_without_force_are_never_read(device, width):
    e, neighbors, similarities = problem(40, width, 37)
    similarities[neighbors == 7] = np.resize(np.float32([0.3, 0.5, 0.8]), (neighbors == 7).sum())
    similarities[7] = 0.5
    similarities[neighbors == -1] = np.nan
    expected = graph.semantic_forces(e, neighbors, similarities, device=device)
    e[7] = np.nan
    forces = graph.semantic_forces(e, neighbors, similarities, device=device)
    assert np.isfinite(forces).all()
    assert not forces[7].any()
    assert_same(forces, expected)


def test_views_and_kinds(device):
    e, neighbors, similarities = problem(33, 16, 10)
    expected = graph.semantic_forces(e, neighbors, similarities, device=device)
    turned = [np.asfortranarray(x) for x in (e, neighbors, similarities)]
    assert_same(graph.semantic_forces(*turned, device=device), expected)
    result = graph.semantic_forces(gogpu.asarray(e, device), neighbors, similarities, device=device)
    assert isinstance(result, gogpu.Array)
    assert_same(to_numpy(result), expected)


@pytest.mark.parametrize("shape", [(0, 4, 3), (5, 0, 3)])
def test_nothing_to_do(device, shape):
    assert graph.semantic_forces(*problem(*shape), device=device).shape == shape[:2]


def test_empty_lists_of_neighbours(device):
    assert_same(graph.semantic_forces([[1], [2]], [[], []], [[], []], device=device), np.zeros((2, 1)))


@pytest.mark.parametrize("width", [0, 3, 300])
def test_the_first_bad_value_is_named(device, width):
    for bad in (-2, 90, 2**32 + 1, -(2**63)):
        e, neighbors, similarities = problem(90, width, 41, index="int64")
        neighbors[[17, 80], [35, 0]], similarities[17, 35] = bad, 0.5
        with pytest.raises(ValueError, match=rf"neighbors\[17, 35\] to be -1 or a row from 0 to 89, got {bad}$"):
            graph.semantic_forces(e, neighbors, similarities, device=device)
    for bad in (np.nan, -np.inf):
        neighbors[3, 2], similarities[3, 2] = 1, bad
        with pytest.raises(ValueError, match=rf"similarities\[3, 2\] to be finite, got {bad}$"):
            graph.semantic_forces(e, neighbors, similarities, device=device)
    check(*problem(90, width, 41), device)


def test_bad_arguments():
    e, n, s = problem(6, 4, 3)
    for args, options, kind, words in [
        ((None, n, s), {}, TypeError, "an array for embeddings"),
        ((e[0], n, s), {}, ValueError, "embeddings to be a matrix"),
        ((e.astype(int), n, s), {}, TypeError, "float16, bfloat16, float32 or float64, got int64"),
        ((e, n[1:], s[1:]), {}, ValueError, r"neighbors to have shape \(6, k\)"),
        ((e, s, s), {}, TypeError, "neighbors to be int32 or int64, got float32"),
        ((e, n, s[:, 1:]), {}, ValueError, r"similarities to have shape \(6, 3\), got \(6, 2\)"),
        ((e, n, None), {}, TypeError, "an array for similarities"),
        ((e, n, s), {"attract": 0.2}, ValueError, "repel ≤ attract"),
        ((e, n, s), {"repel": np.nan}, ValueError, "finite thresholds"),
        ((e, n, s), {"repel": "low"}, TypeError, "a real number for repel"),
        ((e, n, s), {"variant": "fast"}, ValueError, 'among "gather", "waves"'),
        ((e, n, s), {"out": e}, ValueError, "out overlaps embeddings"),
    ]:
        with pytest.raises(kind, match=f"semantic_forces: .*{words}"):
            graph.semantic_forces(*args, **options)
