"""All of gogpu.Kernel that needs no GPU: compiling, signatures, resources and refusing bad launches."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import gogpu

SCALE = """
__global__ void scale(float* x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= a;
}
"""

SEVERAL = """
struct Particle { double mass; int id; };
enum Mode : unsigned char { OFF, ON };
__constant__ float taps[4];
__constant__ short count;
__constant__ int2 pair;
__constant__ const int fixed[2] = {1, 2};
extern "C" __global__ void plain(float* x) { *x = taps[threadIdx.x] + fixed[threadIdx.x]; }
__global__ void records(Particle* all, Particle one) {}
__global__ void vectors(float4* x) {}
__global__ void scalars(bool b, signed char c, unsigned u, long long l, unsigned long long ul, Mode m) {}
__global__ void __launch_bounds__(128) bounded() {}
namespace lab { __global__ void nested(const double* x) {} }
template <class T, int N> __global__ void fill(T* x, T value) { x[N] = value; }
__device__ float inner(float x) { return x; }
"""

X = np.ones(8, "float32")


@pytest.fixture(scope="module")
def scale():
    return gogpu.Kernel(SCALE)


@pytest.fixture(scope="module")
def several():
    return gogpu.Kernel(SEVERAL)


def test_the_only_kernel_needs_no_name(scale):
    assert (scale.name, scale.signature, scale.source) == ("scale", ("float*", "float", "int"), SCALE)
    assert "scale(float*, float, int)" in repr(scale)
    assert ".entry" in scale.ptx
    assert scale.warnings == ""


def test_ptx_holds_only_the_users_code(scale):
    assert "__gogpu" not in scale.ptx


def test_the_signature_comes_from_the_compiler():
    source = """
        #include <stdint.h>
        typedef float real;
        #define INPUT(name) const real* __restrict__ name
        // __global__ void decoy(int a)
        __global__ void k(INPUT(x), real const* y, /* int z, */ uint8_t* const bytes, const COUNT n, void* any) {}
    """
    k = gogpu.Kernel(source, defines={"COUNT": "short"})
    assert k.signature == ("const float*", "const float*", "unsigned char*", "short", "void*")


def test_choosing_among_several(several):
    assert several.name is None
    for use in (lambda: several.signature, lambda: several.resources, several.occupancy, lambda: several(threads=1)):
        with pytest.raises(ValueError, match=r"choose a kernel.*plain"):
            use()
    assert several["plain"] is several["plain"]
    assert several["bounded"].signature == ()
    assert several["lab::nested"].signature == ("const double*",)
    assert several["records"].signature == ("Particle*", "Particle")
    assert several["plain"]["fill<int, 3>"].signature == ("int*", "int")


def test_names_that_are_not_kernels(several):
    for name in ("absent", "inner", "taps", "fill"):
        with pytest.raises(gogpu.CompileError, match=f"{name}.*the source has.*plain"):
            several[name]
    with pytest.raises(ValueError, match="a kernel's name"):
        several["plain; int x"]
    with pytest.raises(TypeError, match="grid="):
        several[1, 256]


def test_cudas_headers():
    source = """
        #include <cuda_fp16.h>
        #include <mma.h>
        template <class T> __global__ void k(const T* x, T a) {
          nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sums;
          nvcuda::wmma::fill_fragment(sums, 0);
        }
    """
    assert gogpu.Kernel(source, "k<half>").signature == ("const __half*", "__half")


def test_a_syntax_error_shows_the_users_line():
    source = "\n__global__ void k(float* x) {\n  x[0] = 1;\n  x[1] = undeclared + ;\n}\n"
    with pytest.raises(gogpu.CompileError) as caught:
        gogpu.Kernel(source, "k", defines={"A": 1, "B": 2})
    assert "kernel.cu(4)" in str(caught.value)
    assert "x[1] = undeclared + ;" in str(caught.value)
    assert "__gogpu" not in str(caught.value)


def test_warnings_are_kept():
    assert "never referenced" in gogpu.Kernel("__global__ void k() { int unused; }", "k").warnings


def test_defines_and_options_change_the_code():
    source = "__global__ void k(float* x) { x[0] = VALUE; x[1] = sinf(x[1]); static_assert(FLAG == 1); }"

    def ptx(value, *options):
        return gogpu.Kernel(source, "k", defines={"VALUE": value, "FLAG": True}, options=options).ptx

    assert "1065353216" in ptx(1)
    assert "1065353216" not in ptx(2)
    assert "sin.approx" not in ptx(1)
    assert "sin.approx" in ptx(1, "--use_fast_math")


def test_editing_a_header_compiles_again(tmp_path):
    (tmp_path / "nested").mkdir()
    (tmp_path / "outer.cuh").write_text('#include "nested/inner.cuh"\n')
    for kind in ("float", "short"):
        (tmp_path / "nested" / "inner.cuh").write_text(f"typedef {kind} real;\n")
        k = gogpu.Kernel('#include "outer.cuh"\n__global__ void k(real* x) {}', "k", include_dirs=[tmp_path])
        assert k.signature == (f"{kind}*",)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a"])
def test_arch(arch):
    k = gogpu.Kernel(SCALE, "scale", arch=arch)
    assert k.arch == k.resources.arch == arch
    assert f".target {arch}" in k.ptx


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        (Path("scale.cu"), {}, TypeError, "as a string"),
        (SCALE + "\0", {}, ValueError, "NUL"),
        (SCALE, {"arch": "hopper"}, ValueError, "arch"),
        (SCALE, {"defines": ["A"]}, TypeError, "dict"),
        (SCALE, {"defines": {"A B": 1}}, ValueError, "macro"),
        (SCALE, {"defines": {"A": "1\n2"}}, ValueError, "one line"),
        (SCALE, {"include_dirs": ["no-such-folder"]}, ValueError, "no-such-folder"),
        (SCALE, {"options": ["--no-such-option"]}, gogpu.CompileError, "no-such-option"),
        ('#include "absent.h"', {}, gogpu.CompileError, "absent.h"),
    ],
    ids=["path", "nul", "arch", "defines", "macro", "newline", "folder", "option", "header"],
)
def test_bad_construction(source, options, error, words):
    with pytest.raises(error, match=words):
        gogpu.Kernel(source, **options)


HUNGRY = """
__global__ void __launch_bounds__(THREADS) k(float* x, int n) {
  __shared__ float tile[1000];
  float kept[96];
  tile[threadIdx.x] = x[n];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 96; i++) kept[i] = x[i * n];
  for (int step = 0; step < n; step++) {
    _Pragma("unroll") for (int i = 0; i < 96; i++) kept[i] = kept[i] * kept[(i + 1) % 96] + tile[step];
  }
  _Pragma("unroll") for (int i = 0; i < 96; i++) x[i * n] = kept[i];
}
"""


def test_resources_and_spills_survive_the_cache():
    for _ in range(2):
        roomy, tight = (gogpu.Kernel(HUNGRY, "k", defines={"THREADS": n}, arch="sm_80").resources for n in (128, 1024))
        assert (roomy.shared_memory, roomy.max_threads, roomy.spill_stores) == (4000, 128, 0)
        assert tight.registers <= 64 < 96 < roomy.registers
        assert min(tight.spill_stores, tight.spill_loads, tight.local_memory) > 0


@pytest.mark.parametrize(
    ("block", "shared", "blocks", "limiter", "fraction"),
    [
        (256, 0, 8, "warps", 1),
        ((16, 16), 0, 8, "warps", 1),
        (32, 0, 32, "blocks", 0.5),
        (768, 0, 2, "warps", 0.75),
        (128, 100 << 10, 2, "shared memory", 0.125),
        (128, 228 << 10, 0, "shared memory", 0),
    ],
)
def test_occupancy_on_hopper(block, shared, blocks, limiter, fraction):
    o = gogpu.Kernel(SCALE, "scale", arch="sm_90a").occupancy(block, shared)
    assert (o.blocks_per_sm, o.limiter, o.fraction) == (blocks, limiter, fraction)


def test_occupancy_limited_by_registers_and_bounds():
    k = gogpu.Kernel(HUNGRY, "k", defines={"THREADS": 128}, arch="sm_80")
    assert k.occupancy(128).limiter == "registers"
    assert (k.occupancy(256).limiter, k.occupancy(256).fraction) == ("launch bounds", 0)
    assert k.suggest_block() <= 128


def test_the_suggested_block_fills_an_sm(scale):
    assert scale.occupancy(scale.suggest_block()).fraction == 1
    with pytest.raises(ValueError, match="no block fits"):
        scale.suggest_block(1 << 20)


def test_reports(scale):
    for report in (scale.resources, scale.occupancy(256)):
        assert "registers" in str(report)
        assert "registers" in report._repr_html_()
        assert json.loads(json.dumps(report.to_dict()))["kernel"] == "scale"


def test_pickling_keeps_the_source_and_options(tmp_path):
    (tmp_path / "size.h").write_text("#define N 2\n")
    source = '#include "size.h"\ntemplate <class T> __global__ void k(T* x, COUNT n) { x[N] = sinf(*x); }'
    options = {"defines": {"COUNT": "short"}, "options": ["--use_fast_math"], "include_dirs": [tmp_path]}
    k = gogpu.Kernel(source, arch="sm_75", **options)["k<float>"]
    again = pickle.loads(pickle.dumps(k))
    assert (again.name, again.signature, again.arch, again.ptx) == ("k<float>", ("float*", "short"), "sm_75", k.ptx)


FORMAT_1 = (
    b"ccopy_reg\n_reconstructor\n(cgogpu\nKernel\nc__builtin__\nobject\nNtR"
    b"(dVformat\nI1\nsVsource\nV__global__ void k(T* x) {}\nsVname\nVk\nsVdefines\n(dVT\nVshort\nss"
    b"Voptions\n(V--use_fast_math\ntsVinclude_dirs\n(lsVarch\nVsm_80\nsb."
)


def test_a_pickle_in_format_1_still_loads():
    k = pickle.loads(FORMAT_1)
    assert (k.name, k.signature, k.arch) == ("k", ("short*",), "sm_80")


def test_a_pickle_from_a_newer_version_is_refused():
    with pytest.raises(ValueError, match="newer gogpu"):
        pickle.loads(FORMAT_1.replace(b"I1\n", b"I99\n"))


@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        ((X.astype("float64"), 2.0, 8), TypeError, r"float32 array for argument 1 \(float\*\), got a float64"),
        ((torch.ones(8).int(), 2.0, 8), TypeError, "got a int32|got an int32"),
        ((X, 2.0), TypeError, r"expected 3 arguments \(float\*, float, int\), got 2"),
        ((X, 2.0, 8, 8), TypeError, "got 4"),
        ((X, 2.0, 2**31), ValueError, "to 2147483647 for argument 3"),
        ((X, 2.0, -(2**31) - 1), ValueError, "from -2147483648"),
        ((X, 2.0, 2**100), ValueError, "argument 3"),
        ((X, 2.0, 8.0), TypeError, "an integer for argument 3"),
        ((X, 1e39, 8), ValueError, "range of float32"),
        ((X, "2", 8), TypeError, "a number for argument 2"),
        ((X, 2j, 8), TypeError, "a number for argument 2"),
        ((X, None, 8), TypeError, "got None"),
        ((X, X, 8), TypeError, "a number for argument 2"),
        ((X.ctypes.data, 2.0, 8), TypeError, "an array for argument 1"),
        ((X[::2], 2.0, 4), ValueError, "contiguous"),
        ((torch.ones(2, 4).T, 2.0, 8), ValueError, "contiguous"),
        ((np.frombuffer(bytes(32), "float32"), 2.0, 8), ValueError, "read-only"),
        ((torch.ones(8, requires_grad=True), 2.0, 8), ValueError, "gradient"),
    ],
)
def test_bad_arguments(scale, args, error, words):
    with pytest.raises(error, match=words):
        scale(*args, threads=8)
    assert (X == 1).all()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"grid": 1, "block": 2000}, ValueError, "1024.*2000"),
        ({"grid": 1, "block": (50, 40)}, ValueError, "1024.*2000"),
        ({"grid": 1, "block": (1, 1, 65)}, ValueError, "64 along z"),
        ({"grid": 1, "block": 0}, ValueError, "block"),
        ({"grid": -1, "block": 32}, ValueError, "grid"),
        ({"grid": 2**31, "block": 32}, ValueError, "along x"),
        ({"grid": (1, 65536), "block": 32}, ValueError, "65535 along y"),
        ({"grid": (1, 1, 1, 1), "block": 32}, ValueError, "1 to 3 sizes"),
        ({"grid": 8 / 4, "block": 32}, TypeError, "integer"),
        ({"threads": 2**45}, ValueError, "grid"),
        ({"threads": 8, "shared_mem": -1}, ValueError, "shared_mem"),
        ({}, TypeError, "threads="),
        ({"grid": 1}, TypeError, "block="),
        ({"grid": 1, "block": 8, "threads": 8}, TypeError, "either"),
        ({"threads": 8, "device": "cpu"}, ValueError, "cannot run on the CPU"),
    ],
)
def test_bad_geometry(scale, options, error, words):
    with pytest.raises(error, match=words):
        scale(X, 2.0, 8, **options)
    assert (X == 1).all()


@pytest.mark.parametrize(
    ("position", "value"), [(0, 2), (1, 128), (1, -129), (2, -1), (2, 2**32), (3, 2**63), (4, -1), (4, 2**64), (5, 256)]
)
def test_each_integer_type_has_its_range(several, position, value):
    args = [0] * 6
    args[position] = value
    with pytest.raises(ValueError, match=f"a value from .* for argument {position + 1}"):
        several["scalars"](*args, threads=1)


def test_bad_structs_and_vectors(several):
    fields = [("mass", "f8"), ("id", "i4")]
    packed, padded = np.zeros(4, fields), np.zeros(4, np.dtype(fields, align=True))
    for args in ((packed, padded[0]), (padded, packed[0])):
        with pytest.raises(TypeError, match=r"16 bytes.*12 bytes.*align=True"):
            several["records"](*args, threads=1)
    with pytest.raises(TypeError, match="NumPy record"):
        several["records"](padded, 1.0, threads=1)
    with pytest.raises(ValueError, match="whole number of 16-byte"):
        several["vectors"](X[:6], threads=1)


def test_launch_bounds_are_checked(several):
    with pytest.raises(ValueError, match="__launch_bounds__ allow 128"):
        several["bounded"](grid=1, block=256)


@pytest.mark.parametrize(
    ("name", "value", "error", "words"),
    [
        ("absent", X[:4], ValueError, "no variable absent.*taps"),
        ("taps", X, ValueError, "holds 16 bytes, got 32"),
        ("taps", np.ones(2), TypeError, "expected float32"),
        ("taps", 2.0, TypeError, "an array for taps, which is not a single number, got the float 2"),
        ("pair", 2, TypeError, "an array for pair"),
        ("count", 2.0, TypeError, "expected an integer for count"),
        ("count", 1 << 15, ValueError, "from -32768 to 32767 for count"),
        ("count", None, TypeError, "got None"),
        ("fixed", np.ones(2, "int32"), ValueError, "declared const"),
    ],
)
def test_bad_constants(several, name, value, error, words):
    with pytest.raises(error, match=words):
        several.set_constant(name, value)


def test_a_number_takes_its_variables_type():
    k = gogpu.Kernel("""
    __constant__ float gain; __device__ short offset; __constant__ double scale[1];
    __global__ void read(double* x) { *x = (gain + offset) * scale[0]; }""")
    for name, value in (("gain", 7.0), ("gain", 2), ("offset", -5), ("scale", 0.1)):
        k.set_constant(name, value)
    assert k._constants == [("gain", 2), ("offset", -5), ("scale", 0.1)]
    if gogpu.devices():
        k(x := np.zeros(1), threads=1)
        assert x[0] == -3 * 0.1


@pytest.mark.parametrize("variant", ["naive", "tiled", "blocked", "separable"])
def test_a_rungs_source_compiles_alone(variant):
    source = gogpu.source("conv2d", variant)
    assert "Launch it" in source
    k = gogpu.Kernel(source)
    assert (k.name, k.signature[0], k.warnings) == (f"conv2d_{variant}", "const float*", "")


def test_ladders():
    assert gogpu.variants("conv2d") == ["naive", "tiled", "blocked", "separable"]
    with pytest.raises(ValueError, match='"conv2d"'):
        gogpu.variants("conv3d")
    with pytest.raises(ValueError, match='"tiled"'):
        gogpu.source("conv2d", "fastest")
