// The variant "gather". The other, "waves", is forces_sort.cu and forces_waves.cu.
//
// force[i] = sum over k of m(similarity[i, k]) * (e[neighbor[i, k]] - e[i]).
//
// A team sums one slice of one row's columns. blockIdx.y is the slice, so the GPU finishes one slice of every row
// before it starts the next, and a larger share of what it gathers from fits in L2.
#include "geometry/links.cuh"
#include "geometry/team.cuh"
#include "rows/pack.cuh"

// Packs that a lane holds, and neighbours that it loads at once.
#ifndef PACKS
#define PACKS 1
#endif
#ifndef BATCH
#define BATCH 4
#endif

// Without a number of blocks, the compiler saves registers by waiting for each load of a batch in turn.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
    semantic_forces(Links links, const T* __restrict__ embeddings, T* __restrict__ forces, long long width) {
  using Values = Pack<T, VEC>;
  const Team team;
  const long long row = team.number, column = ((long long)blockIdx.y * PACKS * LANES + team.lane) * VEC;
  if (row >= links.rows) return;

  bool inside[PACKS];
  Values own[PACKS] = {};
  REAL sums[PACKS][VEC] = {};
  UNROLLED for (int p = 0; p < PACKS; p++) {
    inside[p] = column + p * LANES * VEC < width;
    if (inside[p]) own[p].load<false>(embeddings + row * width + column + p * LANES * VEC);
  }

  for (long long k = 0; k < links.count; k += LANES) {
    const Link link = links.at(row, k + team.lane, blockIdx.y == 0);
    for (unsigned left = team.ballot(link.m != 0); left;) {
      Values theirs[BATCH][PACKS];
      REAL weights[BATCH];
      UNROLLED for (int b = 0; b < BATCH; b++) {
        const int source = __ffs(left) - 1;
        const T* from = embeddings + team.from(source, link.neighbor) * width + column;
        weights[b] = team.from(source, link.m);
        if (!left) weights[b] = 0;
        UNROLLED for (int p = 0; p < PACKS; p++) {
          theirs[b][p] = own[p];
          if (left && inside[p]) theirs[b][p].load<false>(from + p * LANES * VEC);
        }
        left &= left - 1;
      }
      // Subtracting first keeps the digits of points that are close together and far from the origin.
      UNROLLED for (int b = 0; b < BATCH; b++)
        UNROLLED for (int p = 0; p < PACKS; p++)
          UNROLLED for (int i = 0; i < VEC; i++) sums[p][i] += weights[b] * (theirs[b][p][i] - own[p][i]);
    }
  }

  UNROLLED for (int p = 0; p < PACKS; p++)
    if (inside[p]) Values::of([&](int i) { return sums[p][i]; }).store(forces + row * width + column + p * LANES * VEC);
}
