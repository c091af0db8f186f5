"""The hyperboloid in gogpu.torch, against torch's own autograd in float64, and on large tensors."""

from functools import partial

import pytest
import torch
from hyperbolic import forest, scattered
from torch_support import assert_close, assert_gradients, tensors

import gogpu.torch as gt
from gogpu import graph

both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def time_of(u):
    return (1 + u.square().sum(-1, keepdim=True)).sqrt()


def distance(x, y):
    u, v = x[..., 1:], y[..., 1:]
    return ((time_of(u) * time_of(v))[..., 0] - (u * v).sum(-1)).acosh()


def penalty(coords, parents, levels, weights=None):
    parents, levels = parents.to(coords.device), levels.to(coords.device)
    rows = (parents >= 0).nonzero()[:, 0]
    misses = distance(coords[rows], coords[parents[rows]]) - (levels[rows] - levels[parents[rows]]).double().log1p()
    found = coords.new_zeros(len(coords)).index_put((rows,), misses.square())
    return found if weights is None else found * weights[levels]


def length(v):
    return v.norm(dim=-1, keepdim=True)


MAPS = {
    (gt.to_hyperboloid, "tangent"): lambda v: torch.cat([length(v).cosh(), length(v).sinh() / length(v) * v], -1),
    (gt.to_hyperboloid, "poincare"): lambda p: torch.cat([1 + length(p) ** 2, 2 * p], -1) / (1 - length(p) ** 2),
    (gt.from_hyperboloid, "tangent"): lambda x: length(x[..., 1:]).asinh() / length(x[..., 1:]) * x[..., 1:],
    (gt.from_hyperboloid, "poincare"): lambda x: x[..., 1:] / (1 + time_of(x[..., 1:])),
}


def tree(device, rows, width, dtype):
    coords = torch.tensor(scattered(rows, width), dtype=dtype, device=device, requires_grad=True)
    return coords, *(torch.tensor(x, device=device) for x in forest(rows))


@both_types
def test_distance_gradients(device, dtype):
    for shapes in [((37, 3),) * 2, ((2, 5, 301),) * 2, ((4,), (9, 4)), ((0, 3),) * 2]:
        assert_gradients(gt.lorentz_distance, distance, tensors(device, *shapes, dtype=dtype), note=str(shapes))


@both_types
def test_map_gradients(device, dtype):
    for (ours, chart), reference in MAPS.items():
        for width in (2, 301):
            x = (tensors(device, (3, 11, width), dtype=dtype)[0].detach().tanh() * 0.9 / width**0.5).requires_grad_()
            assert_gradients(partial(ours, chart=chart), reference, [x], note=f"{ours.__name__} {chart}")


def test_gradients_at_the_corners(device):
    v = torch.tensor([[0, 0], [1e-20, 0], [1e-7, 0]], device=device, requires_grad=True)
    points = gt.to_hyperboloid(v)
    (gt.from_hyperboloid(points).sum() + gt.lorentz_distance(points, points).sum()).backward()
    assert_close(v.grad, torch.ones(3, 2))


@both_types
@pytest.mark.parametrize("width", [3, 301])
def test_penalty_gradients(device, dtype, width):
    coords, parents, levels = tree(device, 500, width, dtype)
    weights = torch.linspace(1, 3, int(levels.max()) + 1, dtype=torch.float64)
    ours = partial(gt.ontology_penalty, parents=parents, levels=levels, level_weights=weights.tolist())
    assert_gradients(ours, partial(penalty, parents=parents, levels=levels, weights=weights), [coords])


def test_a_tree_is_fitted(device):
    _, parents, levels = tree(device, 60, 2, torch.float32)
    v = (tensors(device, (60, 5))[0].detach() / 100).requires_grad_()
    optimizer = torch.optim.SGD([v], lr=0.02, momentum=0.8)
    for _ in range(200):
        optimizer.zero_grad()
        gt.ontology_penalty(gt.to_hyperboloid(v), parents, levels).sum().backward()
        optimizer.step()
    assert penalty(gt.to_hyperboloid(v).double(), parents, levels).max() < 1e-6


def test_coordinates_are_fitted_in_place_by_a_plain_optimizer(device):
    _, parents, levels = tree(device, 60, 2, torch.float32)
    coords = gt.to_hyperboloid(tensors(device, (60, 5))[0].detach() / 100).requires_grad_()
    times, optimizer = coords[:, 0].detach().clone(), torch.optim.SGD([coords], lr=0.02, momentum=0.8)
    for _ in range(200):
        optimizer.zero_grad()
        gt.ontology_penalty(coords, parents, levels).sum().backward()
        optimizer.step()
    assert penalty(coords.double(), parents, levels).max() < 1e-4
    assert coords[:, 0].equal(times)


def test_it_compiles(device):
    def loss(v, parents, levels):
        points = gt.to_hyperboloid(v)
        near = gt.lorentz_distance(points, points[0]).sum() + gt.from_hyperboloid(points, chart="poincare").sum()
        return gt.ontology_penalty(points, parents, levels, level_weights=[0.5] * 40).sum() + near

    args = tree(device, 30, 4, torch.float64)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_close(*(torch.autograd.grad(f(*args), args[0])[0] for f in (compiled, loss)))


def test_no_gradient_is_dropped():
    coords, parents, levels = tree("cpu", 5, 3, torch.float32)
    with pytest.raises(NotImplementedError, match="no gradient for level_weights"):
        gt.ontology_penalty(coords, parents, levels, level_weights=torch.ones(9, requires_grad=True))
    with pytest.raises((TypeError, ValueError), match="gradient"):
        graph.ontology_penalty(coords, parents, levels)
    (first,) = torch.autograd.grad(gt.ontology_penalty(coords, parents, levels).sum(), coords, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        first.sum().backward()


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "width"), [(1_000_003, 5), (300_007, 131)])
@pytest.mark.parametrize("shape", ["star", "random"])
def test_large_trees(rows, width, shape):
    generator = torch.Generator("cuda").manual_seed(0)
    coords = torch.randn(rows, width, device="cuda", generator=generator).div_(width**0.5).requires_grad_()
    levels = torch.arange(rows, device="cuda")
    parents = (torch.rand(rows, device="cuda", generator=generator).double() * levels * (shape == "random")).long()
    parents[0] = -1
    wide = coords.detach().double().requires_grad_()
    found, expected = gt.ontology_penalty(coords, parents, levels), penalty(wide, parents, levels)
    assert_close(found, expected)
    found.sum().backward(), expected.sum().backward()
    for part in (slice(1), slice(1, None)):  # a star's centre would hide the errors of the rest
        assert_close(coords.grad[part], wide.grad[part])
    assert_gradients(gt.lorentz_distance, distance, [coords, coords.detach().roll(1, 0).requires_grad_()])


@pytest.mark.gpu
@pytest.mark.parametrize("reach", [500, 300_000])
def test_forces_on_many_rows_with_local_or_scattered_links(reach):
    generator, rows = torch.Generator("cuda").manual_seed(0), 300_007
    e, s = (torch.rand(rows, width, device="cuda", generator=generator) for width in (36, 99))
    neighbors = torch.randint(reach, s.shape, device="cuda", generator=generator)
    neighbors = (neighbors + torch.arange(rows, device="cuda")[:, None]) % rows
    m = (s.double() - 0.8).clamp(min=0) + 0.5 * (s.double() - 0.3).clamp(max=0)
    pulled = torch.nn.functional.embedding_bag(neighbors, e.double(), mode="sum", per_sample_weights=m)
    found = {name: graph.semantic_forces(e, neighbors, s, variant=name) for name in (None, "gather", "waves")}
    for forces in found.values():
        assert_close(forces, pulled - m.sum(1, keepdim=True) * e)
    # They sum in different orders, and each repeats bit for bit.
    assert any(found[None].equal(found[name]) for name in ("gather", "waves"))


@pytest.mark.gpu
def test_more_than_two_billion_elements():
    x = torch.zeros(2**21 + 3, 1024, device="cuda")
    x[-1, -1] = 0.75  # sinh(ln 2)
    parents, levels = torch.zeros(2, len(x), dtype=torch.int32, device="cuda")
    assert graph.lorentz_distance(x, x[0])[-1].exp().item() == pytest.approx(2)
    assert graph.ontology_penalty(x, parents, levels)[-1].sqrt().exp().item() == pytest.approx(2)
    links = parents[:, None] + len(x) - 1, torch.ones(len(x), 1, device="cuda")
    for variant in ("gather", "waves"):
        assert graph.semantic_forces(x, *links, variant=variant)[-2:, -1].tolist() == pytest.approx([0.15, 0])


@pytest.mark.gpu
def test_a_cuda_graph_is_refused():
    x = torch.ones(4, 3, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match="cannot capture this call"):
        gt.lorentz_distance(x, x + 1)
