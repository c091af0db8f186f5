#include "rows/share.cuh"
#include "layer_norm/affine.cuh"
#include "layer_norm/norm.cuh"

// Which of weight and bias are given.
#ifndef WEIGHT
#define WEIGHT 1
#endif
#ifndef BIAS
#define BIAS 1
#endif

// A part that is empty has a mean of 0.
__device__ inline REAL mean_of(REAL sum, REAL count) {
  return sizeof(REAL) == 4 ? __fdividef(sum, max(count, REAL(1))) : sum / max(count, REAL(1));
}

// Part of a row's length, its mean, and its sum of squares about that. Parts can be summarised apart and merged,
// so threads meet once, and not once for the mean and again for the variance.
struct Moments {
  REAL count, mean, squares;

  template <class Group>
  __device__ static Moments merge(Group group) {
    const REAL count = group.reduce(Add(), 0, [](Moments part) { return part.count; });
    const REAL mean = mean_of(group.reduce(Add(), 0, [](Moments part) { return part.count * part.mean; }), count);
    return {count, mean, group.reduce(Add(), 0, [&](Moments part) {
              return part.squares + part.count * (part.mean - mean) * (part.mean - mean);
            })};
  }

  __device__ REAL scale(REAL eps) const { return rsqrt(mean_of(squares, count) + eps); }
};

// In place, the origin may be gone before the row's other blocks start, so the first launch saves it.
__device__ REAL origin_of(const Share& share, const T* x, int width, Norm* norms) {
  const REAL origin = SPLIT == 2 ? norms[share.row].origin : origin_of(x + share.start, width);
  if (SPLIT == 1 && share.leads && share.piece == 0) norms[share.row].origin = origin;
  return origin;
}

// Summarises a thread's values, measured from the origin.
__device__ Moments moments_of(const Share& share, Held& values, REAL origin) {
  Moments mine = {};
  share.each([&](auto part) {
    REAL sum = 0;
    UNROLLED for (int i = 0; i < part.SIZE; i++) sum += values[part.slot + i] - origin;
    if (part.inside) mine.count += part.SIZE, mine.mean += sum;
  });
  mine.mean = mean_of(mine.mean, mine.count);
  values.next_pass();
  share.each([&](auto part) {
    REAL squares = 0;
    UNROLLED for (int i = 0; i < part.SIZE; i++) {
      const REAL deviation = values[part.slot + i] - origin - mine.mean;
      squares += deviation * deviation;
    }
    if (part.inside) mine.squares += squares;
  });
  values.next_pass();
  return mine;
}

// A part of weight or bias. Rows that PEEL start their packs at different columns, so these cannot be aligned for all.
template <bool GIVEN, class U, int N>
__device__ Pack<U, N> parameters(Part<N> part, const U* all, REAL absent) {
  part.inside &= GIVEN;
  return part.template load<SKEWED || PEEL>(all, absent);
}
