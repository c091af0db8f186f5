// The forces, with most gathers served by L2 even when the embeddings are far larger than it.
//
// A wave is one narrow slice of as many rows as the GPU can hold at once. Its teams start together, and each walks its
// neighbours in order, so at any moment all read from one short stretch of the embeddings, which they find in L2.
#include "geometry/links.cuh"
#include "geometry/team.cuh"
#include "rows/pack.cuh"

#ifndef PACKS
#define PACKS 1
#endif
#ifndef BATCH
#define BATCH 2
#endif
#ifndef BLOCKS
#define BLOCKS 8
#endif
#ifndef ZIG
#define ZIG 1
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    forces_waves(const T* __restrict__ embeddings, const Link* __restrict__ lists, const int* __restrict__ lengths, T* __restrict__ forces,
                 int rows, int width, int pitch, int wave, int slice) {
  using Values = Pack<T, VEC>;
  const int row = (wave * (long long)gridDim.x + blockIdx.x) * (THREADS / LANES) + threadIdx.x / LANES;
  const int column = (slice * PACKS * LANES + threadIdx.x % LANES) * VEC;
  if (row >= rows || column >= width) return;
  // A pack past the row's end repeats the first.
  const auto offset = [&](int p) { return column + p * LANES * VEC < width ? p * LANES * VEC : 0; };
  const auto load = [&](Values* to, int from) {
    UNROLLED for (int p = 0; p < PACKS; p++) to[p].words[0] = __ldcg((const uint4*)(embeddings + column + (long long)from * width + offset(p)));
  };

  Values own[PACKS];
  REAL sums[PACKS][VEC] = {};
  load(own, row);
  // Odd waves walk backwards, and so start where the last one ended.
  const int length = lengths[row], step = ZIG && wave % 2 ? -BATCH : BATCH;
  const Link* list = lists + (long long)row * pitch + (step < 0 ? length - BATCH : 0);
  _Pragma("unroll 1") for (int left = length; left > 0; left -= BATCH, list += step) {
    Pack<Link, BATCH> packed;
    Link batch[BATCH];
    Values theirs[BATCH][PACKS];
    packed.load<false>(list);
    memcpy(batch, packed.words, sizeof batch);
    UNROLLED for (int b = 0; b < BATCH; b++) load(theirs[b], batch[b].neighbor);
    UNROLLED for (int b = 0; b < BATCH; b++)
      UNROLLED for (int p = 0; p < PACKS; p++)
        UNROLLED for (int i = 0; i < VEC; i++) sums[p][i] += batch[b].m * (theirs[b][p][i] - own[p][i]);
  }
  UNROLLED for (int p = 0; p < PACKS; p++)
    __stcs((uint4*)(forces + column + (long long)row * width + offset(p)), Values::of([&](int i) { return sums[p][i]; }).words[0]);
}
