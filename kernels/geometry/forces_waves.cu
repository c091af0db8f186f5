// The forces, with most gathers served by L2 even when the embeddings are far larger than it.
//
// A wave is one narrow slice of as many rows as the GPU can hold at once. Its teams start together, and each walks its
// neighbours in order, so at any moment all read from one short stretch of the embeddings, which they find in L2.
#include "geometry/links.cuh"
#include "geometry/team.cuh"
#include "rows/pack.cuh"

#ifndef BLOCKS
#define BLOCKS 8
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    forces_waves(const T* __restrict__ embeddings, const Link* __restrict__ lists, const int* __restrict__ lengths, T* __restrict__ forces,
                 int rows, int width, int pitch, int wave, int slice) {
  using Values = Pack<T, VEC>;
  const int row = (wave * (long long)gridDim.x + blockIdx.x) * (THREADS / LANES) + threadIdx.x / LANES;
  const int column = (slice * LANES + threadIdx.x % LANES) * VEC;
  if (row >= rows || column >= width) return;
  // L1 is left to the lists.
  const auto load = [&](int from) { return Values{{__ldcg((const uint4*)(embeddings + column + (long long)from * width))}}; };

  const Values own = load(row);
  REAL sums[VEC] = {};
  const int4* list = (const int4*)(lists + (long long)row * pitch);
  _Pragma("unroll 1") for (int left = lengths[row]; left > 0; left -= 2) {
    const int4 two = __ldg(list++);
    const Values first = load(two.x), second = load(two.z);
    UNROLLED for (int i = 0; i < VEC; i++) {
      sums[i] += __int_as_float(two.y) * (first[i] - own[i]);
      sums[i] += __int_as_float(two.w) * (second[i] - own[i]);
    }
  }
  __stcs((uint4*)(forces + column + (long long)row * width), Values::of([&](int i) { return sums[i]; }).words[0]);
}
