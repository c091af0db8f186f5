#include "nearest.h"

typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(16)));

enum { LANES = 4, STEPS = 256 / LANES, HELD = 4 };

#define UNROLLED _Pragma("GCC unroll 4")

void nearest_entries(const float *book, int64_t part, const float *rows, int64_t stride, int64_t count, uint8_t *codes, int64_t pitch) {
  const floats *entries = (const floats *)book;
  floats halves[STEPS] = {0};
  for (int64_t i = 0; i < part * STEPS; i++) halves[i % STEPS] += 0.5f * entries[i] * entries[i];
  for (; count > 0; count--, rows += stride, codes += pitch) {
    floats best = (floats){0} + __builtin_inff();
    ints chosen = {0}, numbers = {0, 1, 2, 3};
    for (int step = 0; step < STEPS; step += HELD) {
      floats costs[HELD];
      UNROLLED for (int h = 0; h < HELD; h++) costs[h] = halves[step + h];
      for (int64_t i = 0; i < part; i++) {
        UNROLLED for (int h = 0; h < HELD; h++) costs[h] -= rows[i] * entries[i * STEPS + step + h];
      }
      UNROLLED for (int h = 0; h < HELD; h++, numbers += LANES) {
        const ints better = costs[h] < best;
        best = (floats)(((ints)costs[h] & better) | ((ints)best & ~better));
        chosen = (numbers & better) | (chosen & ~better);
      }
    }
    int lane = 0;
    for (int i = 1; i < LANES; i++) lane = best[i] < best[lane] ? i : lane;
    *codes = chosen[lane];
  }
}
