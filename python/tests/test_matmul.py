"""gogpu.matmul: every rung, type, layout and shape."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from products import (
    BF16,
    E4M3,
    E5M2,
    TYPES,
    VARIANTS,
    assert_product,
    options,
    placed,
    poisoned,
    random,
    result_type,
    turned,
    wide,
)
from support import assert_all, assert_same, blocked, late_fill, rounds, sanitizer_test, to_numpy

import gogpu

RUNGS = [(v, kind) for v in VARIANTS for kind in TYPES if kind != ("tf32" if VARIANTS.index(v) < 4 else "float32")]


def check(m, n, k, kind, device, turn="", batch=(), **more):
    a, b = random((*batch, m, k), TYPES[kind], 1), random((*batch, k, n), TYPES[kind], 2)
    on = [turned(x, device) if name in turn else placed(x, device) for name, x in (("a", a), ("b", b))]
    out = poisoned((*batch, m, n), result_type(kind), device)
    assert gogpu.matmul(*on, out=out, **options(kind), **more) is out
    assert_product(out, a, b, kind, note=f"{batch} {m}×{n}×{k} {kind}, turned {turn!r}, {more}")


def test_the_ladder_ends_in_wgmma():
    assert gogpu.variants("matmul") == gogpu.variants("linear") == VARIANTS


@pytest.mark.gpu
@pytest.mark.parametrize(("variant", "kind"), RUNGS)
def test_every_rung_takes_every_type(variant, kind):
    check(272, 400, 336, kind, "cuda", "b", variant=variant)
    check(131, 67, 259, kind, "cuda", "a", variant=variant)


@pytest.mark.gpu
@pytest.mark.parametrize("turn", ["", "ab"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_rung_takes_every_layout(variant, turn):
    for m, n, k in [(272, 400, 336), (264, 8, 72), (8, 8, 5000)]:
        check(m, n, k, "bfloat16", "cuda", turn, variant=variant)
    check(72, 136, 200, "bfloat16", "cuda", turn, batch=(3,), variant=variant)


@pytest.mark.parametrize("kind", TYPES)
def test_odd_shapes(kind, device):
    for m, n, k in [(1, 1, 1), (3, 5, 7), (65, 129, 513), (1, 300, 777), (300, 1, 777), (1, 1, 20_001), (130, 70, 1)]:
        check(m, n, k, kind, device)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["float32", "bfloat16"])
@pytest.mark.parametrize("turn", ["", "ab"])
def test_few_rows_or_columns(kind, turn):
    for few, many, k in [(1, 4096, 1024), (3, 1000, 2048), (13, 520, 264), (1, 8, 100_000)]:
        check(few, many, k, kind, "cuda", turn)
        check(many, few, k, kind, "cuda", turn)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["float32", "bfloat16"])
@pytest.mark.parametrize("turn", ["", "b"])
def test_batches_of_small_matrices(kind, turn):
    for count, m, n, k in [(200, 1, 512, 128), (700, 1, 64, 64), (700, 16, 16, 64), (700, 4, 4, 100), (3, 8, 1, 40)]:
        check(m, n, k, kind, "cuda", turn, (count,))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", TYPES)
def test_sizes_that_choose_each_tile(kind):
    """The largest give each block several tiles, and the deepest are split along k."""
    for m, n, k in [(512, 512, 256), (1024, 1024, 256), (1500, 1504, 144), (4097, 2000, 272), (200, 136, 16_400)]:
        check(m, n, k, kind, "cuda", "b")


@pytest.mark.gpu
@pytest.mark.parametrize("turn", ["", "a", "ab"])
def test_tf32_factors_that_are_stored_across_k(turn):
    for m, n, k in [(2100, 2300, 1030), (20, 1001, 300), (1001, 20, 300), (100, 132, 9000)]:
        check(m, n, k, "tf32", "cuda", turn)
    check(72, 136, 200, "tf32", "cuda", turn, batch=(3,))


@pytest.mark.gpu
def test_the_awkward_shape():
    check(4097, 1000, 777, "bfloat16", "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("turn", ["", "ab"])
def test_clusters_give_the_same_bits_every_time(turn):
    check(4090, 2040, 2056, "bfloat16", "cuda", turn)
    a, b = (torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    a, b = (a.T, b.T) if turn else (a, b)
    first = gogpu.matmul(a, b)
    assert all(torch.equal(gogpu.matmul(a, b), first) for _ in range(20))


@pytest.mark.parametrize("kind", ["float32", "float16"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((40,), (40,)),
        ((40,), (40, 24)),
        ((24, 40), (40,)),
        ((40,), (3, 40, 24)),
        ((2, 3, 24, 40), (40,)),
        ((2, 3, 24, 40), (40, 32)),
        ((24, 40), (2, 3, 40, 32)),
        ((2, 1, 24, 40), (3, 40, 32)),
        ((2, 1, 3, 24, 41), (1, 4, 1, 41, 33)),
        ((2, 1, 3, 1, 40), (1, 4, 1, 40, 1)),
        ((70_000, 2, 3), (70_000, 3, 2)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((0, 4, 5), (1, 5, 3)),
        ((2, 40, 0), (2, 0, 40)),
    ],
)
def test_batches_and_vectors_follow_numpy(left, right, kind, device):
    a, b = random(left, TYPES[kind], 1), random(right, TYPES[kind], 2)
    assert_product(gogpu.matmul(a, b, device=device), a, b, kind)


def test_an_empty_sum_writes_zeros_over_any_batch(device):
    out = torch.full((3, 3, 3, 2, 2), torch.nan, device=device)
    assert_all(gogpu.matmul(out.new_ones(3, 1, 3, 2, 0), out.new_ones(1, 3, 1, 0, 2), out=out), 0)


VIEWS = {
    "plain": lambda x: x[:2, :3, :48, :48].copy(),
    "sliced": lambda x: x[:2, :3, :48, :48],
    "unaligned": lambda x: x[:2, :3, 1:49, 1:49],
    "turned": lambda x: x[:2, :3, 8:56, :48].swapaxes(-1, -2),
    "heads": lambda x: x.reshape(4, 96, 3, 96)[:2, :48, :, :48].swapaxes(1, 2),
    "every other": lambda x: x[::2, :, ::2, ::2],
    "reversed": lambda x: x[1::-1, ::-1, 47::-1, :48],
    "one row": lambda x: np.broadcast_to(x[0, 0, 0, :48], (2, 3, 48, 48)),
    "one matrix": lambda x: np.broadcast_to(x[0, 0, :48, :48], (2, 3, 48, 48)),
}


@pytest.mark.parametrize("kind", ["float32", "float16", "int8"])
def test_any_strides(kind, device):
    x, y = random((4, 3, 96, 96), TYPES[kind], 1), random((4, 3, 96, 96), TYPES[kind], 2)
    for (left, a), (right, b) in itertools.product(VIEWS.items(), repeat=2):
        for one, other in ((a(x), b(y)), (a(x), b(y)[0, 0]), (a(x)[0, 0, :, 0], b(y)[0, 0])):
            result = gogpu.matmul(placed(one, device), placed(other, device), device=device)
            assert_product(result, one, other, kind, note=f"{left} {one.shape} by {right} {other.shape}")


def test_random_problems(device):
    side = st.sampled_from([1, 2, 7, 16, 33, 64, 100, 129])

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(side, side, side, st.sampled_from(["", "a", "b", "ab"]), st.sampled_from([(), (2,)]))
    def holds(m, n, k, turn, batch):
        check(m, n, k, "float16", device, turn, batch)

    holds()


@pytest.mark.parametrize("kind", ["float32", "tf32", "bfloat16"])
@pytest.mark.parametrize("shape", [(130, 72, 64), (67, 35, 50), (24, 24, 6000)])
def test_alpha_and_beta(kind, shape, device):
    m, n, k = shape
    a, b, old = (random(size, TYPES[kind], seed) for seed, size in enumerate([(m, k), (k, n), (m, n)]))
    for out in (placed(old.copy(), device), turned(old, device), old.copy()):
        factors = (a, b) if isinstance(out, np.ndarray) else (placed(a, device), placed(b, device))
        gogpu.matmul(*factors, alpha=-0.5, beta=3, out=out, device=device, **options(kind))
        assert_product(out, a, b, kind, scale=-0.5, addend=3 * wide(old))


@pytest.mark.parametrize("kind", ["fp8", "int8", "tf32"])
@pytest.mark.parametrize("shape", [(200, 272, 160), (1, 75, 99), (20, 20, 6000)])
def test_scales(kind, shape, device):
    m, n, k = shape
    a, b = random((m, k), TYPES[kind], 1), random((k, n), TYPES[kind], 2)
    rows, columns, one = random((m, 1), np.float32, 3), random(n, np.float32, 4), np.float32([0.25])
    for scale_a, scale_b, dtype in [(rows, columns, BF16), (one, one, np.float32), (0.5, 3, np.float32)]:
        result = gogpu.matmul(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=dtype, device=device, **options(kind))
        assert result.dtype == dtype
        assert_product(result, a, b, kind, scale=np.float64(scale_a) * scale_b)


def test_both_kinds_of_fp8_together(device):
    a, b = random((70, 96), E5M2, 1), random((96, 40), E4M3, 2)
    assert_product(gogpu.matmul(a, b, device=device), a, b, "fp8")


@pytest.mark.parametrize("kind", ["float16", "fp8"])
def test_long_sums_are_float32(kind, device):
    """Narrower sums would stop growing. There are enough tiles that k is not split."""
    rows = 2048 if device == "cuda" else 2
    a, b = np.full((rows, 4096), 1.125, TYPES[kind]), np.full((rows, 4096), 1.125, TYPES[kind])
    a[:, 0] = b[:, 0] = 256
    sums = gogpu.matmul(a, b.T, out_dtype="float32", device=device)
    # fp8 instructions lose small products that lie within 128 places of a large one.
    np.testing.assert_allclose(sums, 65536 + 4095 * 1.125**2, rtol=0, atol=127 * 1.125**2 if kind == "fp8" else 0)


def test_int8_sums_are_exact_beyond_float32(device):
    a = np.full((40, 3001), 127, np.int8)
    assert_all(gogpu.matmul(a, a.T, device=device), 3001 * 127**2)


def test_float32_is_not_rounded_to_tf32(device):
    x, identity = np.full((200, 200), 1024.5, np.float32), np.eye(200, dtype=np.float32)
    assert_same(gogpu.matmul(x, identity, device=device), x)


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["wmma", "mma", "wgmma"])
def test_tf32_rounds_to_nearest(variant):
    x, identity = np.full((64, 64), 1024.75, np.float32), np.eye(64, dtype=np.float32)
    assert_all(gogpu.matmul(x, identity, precision="tf32", variant=variant), 1025)


@pytest.mark.parametrize("kind", ["float32", "float16"])
def test_nan_and_infinity_stay_in_their_lines(kind, device):
    """The arrays are slices of ones full of NaN, so a read past an edge would show too."""
    around = [np.full(shape, np.nan, TYPES[kind]) for shape in [(80, 64), (64, 80)]]
    a, b = around[0][:70, :45], around[1][:45, :67]
    a[:], b[:] = 0, 1
    a[3, 44], b[0, 66] = np.nan, np.inf
    expected = np.zeros((70, 67), TYPES[kind])
    expected[3], expected[:, 66] = np.nan, np.nan
    assert_same(gogpu.matmul(placed(a, device), placed(b, device), device=device), expected)


def test_the_result_is_of_the_first_arrays_kind(device):
    a = random((5, 6), np.float32)
    assert isinstance(gogpu.matmul(a, a.T, device=device), np.ndarray)
    assert isinstance(gogpu.matmul(gogpu.asarray(a, device), gogpu.asarray(a.T, device)), gogpu.Array)
    tensor = torch.from_numpy(a).to(device).bfloat16()
    result = gogpu.matmul(tensor, tensor.T, out_dtype=torch.float32)
    assert (result.device, result.dtype) == (tensor.device, torch.float32)
    torch.testing.assert_close(result, tensor.float() @ tensor.float().T)


SIZES = [(300, 200, 100), (1, 64, 64), (0, 8, 8), (33, 17, 9), (64, 64, 9000), (129, 130, 131)]


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("on_host", [False, True])
def test_lists_of_problems(streams, on_host, device):
    a = [random((m, k), np.float16, 1) for m, _, k in SIZES]
    b = [random((k, n), np.float16, 2) for _, n, k in SIZES]
    on = [[x if on_host else placed(x, device) for x in side] for side in (a, b)]
    results = gogpu.matmul(*on, alpha=2, streams=streams, device=device)
    for result, one, other in zip(results, a, b, strict=True):
        assert_product(result, one, other, "float16", scale=2)
    assert gogpu.matmul([], []) == []


@pytest.mark.gpu
def test_a_list_is_one_step_of_its_stream():
    a = [torch.empty(m, k, device="cuda") for m, _, k in SIZES]
    b = [torch.ones(k, n, device="cuda") for _, n, k in SIZES]
    side = torch.cuda.Stream()
    for value in rounds():
        with torch.cuda.stream(side):
            for x in a:
                x.fill_(value)
            late_fill(a[0], value + 1), late_fill(a[-1], value + 1)
            totals = [x.double().sum() for x in gogpu.matmul(a, b)]
        side.synchronize()
        added = [1, 0, 0, 0, 0, 1]
        assert [float(x) for x in totals] == [
            m * n * k * (value + i) for (m, n, k), i in zip(SIZES, added, strict=True)
        ]


@pytest.mark.gpu
def test_packing_splitting_and_lists_neither_wait_nor_break_a_graph():
    a = [torch.zeros(m, k, device="cuda", dtype=torch.float16) for m, _, k in SIZES]
    b = [torch.ones(k, n, device="cuda", dtype=torch.float16) for _, n, k in SIZES]
    gogpu.matmul(a, b)
    with blocked():
        gogpu.matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = gogpu.matmul(a, b)
    for x in a:
        x.fill_(0.125)
    graph.replay()
    for result, (_, _, k) in zip(results, SIZES, strict=True):
        assert (result == k / 8).all()


@pytest.mark.gpu
def test_branches_of_a_graph_do_not_share_a_workspace():
    a = [torch.full((130, 9001), value, device="cuda", dtype=torch.float16) for value in (0.125, 0.25)]
    b = torch.ones(9001, 70, device="cuda", dtype=torch.float16)
    outs, side = [gogpu.matmul(x, b, out_dtype="float32").zero_() for x in a], torch.cuda.Stream()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        side.wait_stream(torch.cuda.current_stream())
        gogpu.matmul(a[0], b, out_dtype="float32", out=outs[0], stream=side)
        gogpu.matmul(a[1], b, out_dtype="float32", out=outs[1])
        torch.cuda.current_stream().wait_stream(side)
    for _ in range(10):
        graph.replay()
        assert_all(outs[0], 9001 / 8), assert_all(outs[1], 9001 / 4)


def every_kernel():
    for variant in VARIANTS:
        check(131, 67, 259, "bfloat16", "cuda", "a", variant=variant)
    for kind in ("float32", "tf32", "fp8"):
        check(65, 129, 513, kind, "cuda"), check(1, 300, 777, kind, "cuda"), check(300, 1, 776, kind, "cuda")
    check(200, 136, 4000, "bfloat16", "cuda", "b")  # k is split
    check(2200, 2304, 136, "bfloat16", "cuda", "b")  # clusters, and results that wait for the next tile
    check(16, 16, 64, "bfloat16", "cuda", batch=(700,))
    x = gogpu.zeros((4100, 64), "float16")
    gogpu.linear(x, gogpu.zeros((2304, 64), "float16"), gogpu.zeros(2304), activation="gelu").numpy()


test_kernels_are_clean = sanitizer_test(every_kernel)


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["registers", "mma", "wgmma"])
def test_more_than_two_billion_elements(variant):
    tall = torch.ones(2**25 + 3, 64, device="cuda", dtype=torch.float16)
    tall[-1] = 2
    result = gogpu.matmul(tall, tall[:64], variant=variant)
    assert result[-2:, -1].tolist() == [64, 128]


@pytest.mark.gpu
@pytest.mark.parametrize("variant", VARIANTS[:-1])
def test_a_rungs_source_runs_as_its_header_says(variant):
    m, n, k = 130, 136, 72
    kind = "float16" if "mma" in variant else "float32"
    a, b, out = random((m, k), TYPES[kind], 1), random((k, n), TYPES[kind], 2), np.full((m, n), np.nan, TYPES[kind])
    launch = {
        "naive": {"threads": m * n},
        "tiled": {"grid": 5 * 5, "block": 1024},
        "registers": {"grid": 2 * 2, "block": 128},
        "skinny": {"grid": m * 5, "block": 256},
        "mma": {"grid": 2 * 2, "block": 128, "shared_mem": 98304},
    }.get(variant, {"grid": 2 * 2, "block": 256})
    gogpu.Kernel(gogpu.source("matmul", variant))(a, b, out, m, n, k, **launch)
    assert_product(out, a, b, kind)


def test_the_lab_knows_the_work(device):
    a = gogpu.asarray(random((64, 32), np.float16), device)
    timing = gogpu.bench(gogpu.matmul, (a, gogpu.asarray(to_numpy(a).T.copy(), device)))
    assert timing.flops == 2 * 64 * 64 * 32


A, B, SQUARE = np.ones((4, 5), np.float32), np.ones((5, 3), np.float32), np.ones((6, 6), np.float32)
BYTES = np.ones((4, 4), np.int8)


@pytest.mark.parametrize(
    ("a", "b", "more", "error", "words"),
    [
        (A, A, {}, ValueError, r"a of shape \(4, 5\) and b of shape \(4, 5\)"),
        (np.ones((2, 4, 5), "f"), np.ones((3, 5, 3), "f"), {}, ValueError, r"broadcast.*\(2, 4, 5\).*\(3, 5, 3\)"),
        (np.ones((), "f"), B, {}, ValueError, r"a of shape \(\)"),
        (A, B.astype("e"), {}, TypeError, "float32 and float16"),
        (A.astype("d"), B.astype("d"), {}, TypeError, "got float64"),
        (A, None, {}, TypeError, "array for b"),
        (A, B, {"out": np.ones((3, 4), "f")}, ValueError, r"\(4, 3\), got \(3, 4\)"),
        (A, B, {"out": np.ones((4, 3), "e")}, TypeError, "float32.*got float16"),
        (A, B, {"out": np.broadcast_to(A[0, :3], (4, 3))}, ValueError, "out overlaps a"),
        (SQUARE, SQUARE.copy(), {"out": SQUARE}, ValueError, "out overlaps a"),
        (SQUARE[:3].copy(), SQUARE.T, {"out": SQUARE[3:]}, ValueError, "out overlaps b"),
        (A, B, {"beta": 1}, ValueError, "needs out="),
        (A, B, {"precision": "fast"}, ValueError, '"tf32", got "fast"'),
        (A, B, {"variant": "best"}, ValueError, '"wgmma", got "best"'),
        (A, B, {"variant": "wgmma"}, ValueError, 'precision="tf32"'),
        (A, B, {"out_dtype": "int8"}, TypeError, "out_dtype.*got int8"),
        (A, B, {"out_dtype": "int32"}, TypeError, "int32 result"),
        (BYTES, BYTES, {"out_dtype": "int32", "scale_a": 2.0}, TypeError, "no scales"),
        (BYTES, BYTES, {"out": np.ones((4, 4), "i"), "beta": 1}, TypeError, "beta"),
        (A, B, {"scale_a": np.ones(3, "f")}, ValueError, r"each row of a.*got shape \(3,\)"),
        (BYTES, BYTES, {"scale_b": np.ones((4, 1), "f")}, ValueError, r"each column of b.*got shape \(4, 1\)"),
        (A, B, {"scale_b": np.ones(3)}, TypeError, "scale_b to be float32.*float64"),
        (A, B[None], {"scale_a": np.ones(4, "f")}, ValueError, "single value"),
        (np.broadcast_to(A[0, 0], (2**31,)),) * 2 + ({}, ValueError, "at most 2,000,000,000"),
        ([A, A], [B], {}, ValueError, "2 in a and 1 in b"),
        ([A], B, {}, ValueError, "no list for b"),
        ([A, A], [B, B], {"out": [SQUARE[:4, :3], SQUARE[:4, 2:5]]}, ValueError, r"out\[1\] overlaps out\[0\]"),
        ([A, A], [B, A], {}, ValueError, "index 1"),
        ([A], [B], {"streams": 0}, ValueError, "streams"),
        ([A], [B], {"scale_a": 2}, ValueError, "no scale_a"),
        ([A] * 1025, [B] * 1025, {}, ValueError, "1024"),
        ([A, A], [B, B], {"out": [np.ones((4, 3), "f")] * 2}, ValueError, r"out\[1\] overlaps out\[0\]"),
    ],
)
def test_bad_input_is_refused(a, b, more, error, words):
    with pytest.raises(error, match=words):
        gogpu.matmul(a, b, **more)
    assert (SQUARE == 1).all()


@pytest.mark.gpu
def test_mixed_devices_are_refused():
    with pytest.raises(ValueError, match="a on cuda:0 and b on cpu"):
        gogpu.matmul(gogpu.asarray(A, "cuda"), B)


def test_a_factor_that_needs_a_gradient_is_refused():
    learnt = torch.nn.Parameter(torch.tensor(2.0))
    for option in ("alpha", "scale_a"):
        with pytest.raises(ValueError, match="gradient"):
            gogpu.matmul(torch.from_numpy(A), torch.from_numpy(B), **{option: learnt})
    with torch.no_grad():
        assert_all(gogpu.matmul(A, B, alpha=learnt), 10)
