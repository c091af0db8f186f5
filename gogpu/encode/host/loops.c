#include "loops.h"

enum { LANES = 8, DEPTH = 384 };  // so much of a panel fits the first cache
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));

// Inlined into one function for each instruction set. Vectors go by address, as the narrow one cannot pass them.
#define BODY static inline __attribute__((always_inline)) void
#define EACH_ROW _Pragma("GCC unroll 8") for (int r = 0; r < TILE_ROWS; r++)

// Every row is summed in the same order, so that a text's vector does not depend on its neighbours.
BODY tile(const struct product *p, int64_t depth, const float *a, const float *b, const float *start, int64_t start_pitch, float *out) {
  floats sums[TILE_ROWS][2];
  EACH_ROW sums[r][0] = *(const floats *)(start + r * start_pitch), sums[r][1] = *(const floats *)(start + r * start_pitch + LANES);
  for (int64_t k = 0; k < depth; k++, b += p->b_pitch) {
    const floats left = *(const floats *)b, right = *(const floats *)(b + LANES);
    EACH_ROW sums[r][0] += left * a[r * p->a_pitch + k], sums[r][1] += right * a[r * p->a_pitch + k];
  }
  EACH_ROW *(floats *)(out + r * p->out_pitch) = sums[r][0], *(floats *)(out + r * p->out_pitch + LANES) = sums[r][1];
}

BODY multiply(struct product p, const float *a, const float *b, const float *bias, float *out) {
  static const float zeros[TILE_COLUMNS];
  for (int64_t k = 0; k < p.depth; k += DEPTH) {
    for (int64_t j = 0; j < p.columns; j += TILE_COLUMNS) {
      for (int64_t i = 0; i < p.rows; i += TILE_ROWS) {
        float *to = out + i * p.out_pitch + j;
        tile(&p, p.depth - k < DEPTH ? p.depth - k : DEPTH, a + i * p.a_pitch + k, b + j / TILE_COLUMNS * p.b_panel + k * p.b_pitch,
             k ? to : bias ? bias + j : zeros, k ? p.out_pitch : 0, to);
      }
    }
  }
}

// For x <= 0, as a power of two times a Taylor series. Far below, it gives 0 and not slow subnormal numbers.
BODY exponential(floats *x) {
  const float rounder = 0x1.8p23f;
  const floats shifted = *x * 1.44269504f + rounder, n = shifted - rounder, r = *x - n * 0.693359375f + n * 2.12194440e-4f;
  const floats series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
  *x = (floats)((ints)(series * (floats)((((ints)shifted + 127) & 0xff) << 23)) & ~(*x < -40));
}

// erfc is formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7.
BODY gelu(float *values, int64_t count) {
  for (floats *x = (floats *)values; (float *)x < values + count; x++) {
    const floats size = (floats)((ints)*x & INT32_MAX), t = 1 / (1 + size * (0.3275911f * 0.70710678f));
    floats bell = size * size * -0.5f;
    exponential(&bell);
    const floats erfc = bell * t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    *x = (*x + size) * 0.5f - size * erfc * 0.5f;
  }
}

BODY softmax(float *x, int64_t rows, int64_t columns, int64_t pitch, float scale) {
  for (; rows > 0; rows--, x += pitch) {
    float top = x[0];
    for (int64_t j = 1; j < columns; j++) top = x[j] > top ? x[j] : top;
    for (int64_t j = columns; j % LANES; j++) x[j] = -__builtin_inff();
    floats sums = {0};
    for (floats *v = (floats *)x; (float *)v < x + columns; v++) {
      *v = (*v - top) * scale;
      exponential(v);
      sums += *v;
    }
    const float share = 1 / (sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]);
    for (floats *v = (floats *)x; (float *)v < x + columns; v++) *v *= share;
  }
}

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2,fma")))
#else
#define WIDE
#endif
#define VERSIONS(name, arguments, ...)                              \
  WIDE static void wide_##name(__VA_ARGS__) { name arguments; } \
  void encode_##name(int avx2, __VA_ARGS__) { avx2 ? wide_##name arguments : name arguments; }

VERSIONS(multiply, (p, a, b, bias, out), struct product p, const float *a, const float *b, const float *bias, float *out)
VERSIONS(gelu, (x, count), float *x, int64_t count)
VERSIONS(softmax, (x, rows, columns, pitch, scale), float *x, int64_t rows, int64_t columns, int64_t pitch, float scale)
