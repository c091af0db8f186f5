#include "pairs.h"

#include <string.h>

typedef float floats __attribute__((vector_size(4 * PAIRS_LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * PAIRS_LANES)));

// Inlined into one function for each instruction set, with constants for the counts.
#define BODY static inline __attribute__((always_inline)) void
#define UNROLLED _Pragma("GCC unroll 8")

#ifdef __x86_64__
#include <immintrin.h>

// Every processor that has AVX2 has F16C.
__attribute__((target("avx2,f16c"))) static void widen_halves(const __m128i *row, float *to, int64_t steps) {
  for (int64_t i = 0; i < steps; i++) _mm256_storeu_ps(to + i * PAIRS_LANES, _mm256_cvtph_ps(_mm_loadu_si128(row + i)));
}
#endif

// The values are finite, and their padding is zero.
BODY widen(const struct pairs *p, const void *row, floats *to) {
  const int64_t steps = p->width / PAIRS_LANES;
  if (p->type == PAIRS_FLOAT32) {
    to[steps - 1] = (floats){0};
    memcpy(to, row, p->dim * 4);
    return;
  }
#ifdef __x86_64__
  if (p->avx2 && p->type == PAIRS_FLOAT16) return widen_halves(row, (float *)to, steps);
#endif
  for (int64_t i = 0; i < steps; i++) {
    const int16_t *h = (const int16_t *)row + i * PAIRS_LANES;  // gcc 8 has no __builtin_convertvector
    const ints bits = {h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]}, size = (bits & 0x7fff) << 13;
    if (p->type == PAIRS_BFLOAT16) {
      to[i] = (floats)(bits << 16);
      continue;
    }
    const ints subnormal = size < 1 << 23, normal = size + (112 << 23);
    const ints small = (ints)((floats)(normal + (1 << 23)) - 0x1p-14f);
    to[i] = (floats)((small & subnormal) | (normal & ~subnormal) | (bits & INT32_MIN));
  }
}

// Every pair is summed in the same order, so that its score does not depend on its neighbours, and equal rows tie.
BODY block(const struct pairs *p, const floats *tile, const float *all, const int32_t *chosen, float *out, int count, int distance) {
  const int64_t steps = p->width / PAIRS_LANES;
  floats sums[2][PAIRS_ROWS] = {0};
  for (int64_t i = 0; i < steps; i++) {
    UNROLLED for (int q = 0; q < count; q++) {
      const floats query = ((const floats *)all)[chosen[q] * steps + i];
      UNROLLED for (int r = 0; r < PAIRS_ROWS; r++) {
        const floats row = tile[r * steps + i], gap = row - query;
        sums[q][r] += (distance ? gap : row) * (distance ? gap : query);
      }
    }
  }
  UNROLLED for (int q = 0; q < count; q++) {
    UNROLLED for (int r = 0; r < PAIRS_ROWS; r++) {
      const floats s = sums[q][r];
      out[r * p->queries + q] = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
    }
  }
}

#define ARRAYS const uint8_t *matrix, const int32_t *slots, const float *all, const int32_t *chosen, float *tile, float *out
#define PASSED matrix, slots, all, chosen, tile, out

BODY all_blocks(const struct pairs *p, ARRAYS, int distance) {
  for (int64_t first = 0; first < p->rows; first += PAIRS_ROWS, out += PAIRS_ROWS * p->queries) {
    for (int r = 0; r < PAIRS_ROWS && first + r < p->rows; r++)
      widen(p, matrix + slots[first + r] * p->pitch, (floats *)(tile + r * p->width));
    int64_t q = 0;
    for (; q + 2 <= p->queries; q += 2) block(p, (floats *)tile, all, chosen + q, out + q, 2, distance);
    if (q < p->queries) block(p, (floats *)tile, all, chosen + q, out + q, 1, distance);
  }
}

#define VERSION(name) \
  static void name(struct pairs p, ARRAYS) { p.distance ? all_blocks(&p, PASSED, 1) : all_blocks(&p, PASSED, 0); }

VERSION(narrow)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) VERSION(wide)
#endif

void score_pairs(struct pairs p, ARRAYS) {
#ifdef __x86_64__
  if (p.avx2) return wide(p, PASSED);
#endif
  narrow(p, PASSED);
}
