// A block for each query. See scan_problem.cuh.

#ifndef MAX_NORM
#define MAX_NORM 1e37f
#endif

#include "search/scan_problem.cuh"
#include "rows/shuffle.cuh"

// float64 is first divided by 2^power. If it is still finite beyond float32, it stays finite, and is refused as too long.
__device__ inline float read(const void* from, long long type, long long i, int power) {
  if (type == FLOAT32) return ((const float*)from)[i];
  if (type == FLOAT64) {
    const double value = scalbn(((const double*)from)[i], -power);
    return isfinite(value) ? fminf(fmaxf(float(value), -3e38f), 3e38f) : float(value);
  }
  const unsigned short bits = ((const unsigned short*)from)[i];
  return type == FLOAT16 ? widen<FLOAT16>(bits) : widen<BFLOAT16>(bits);
}

// Stores a value as the rows are stored, and returns what it became.
__device__ inline float store_rounded(char* to, int i, float value) {
  const unsigned word = __float_as_uint(value);
  unsigned short bits = (word + 0x7fff + (word >> 16 & 1)) >> 16;
  if (STORED == FLOAT16) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return STORED == FLOAT32 ? ((float*)to)[i] = value : widen<STORED>(((unsigned short*)to)[i] = bits);
}

// The kernel also clears the counters that scan_lists uses.
extern "C" __global__ void __launch_bounds__(THREADS)
    scan_prepare(const __grid_constant__ Problem p, const void* given, long long type, int* counters, long long counter_count) {
  allow_next_kernel();
  for (long long i = blockIdx.x * THREADS + threadIdx.x; i < counter_count; i += gridDim.x * THREADS) counters[i] = 0;

  const long long query = blockIdx.x;
  const int padded = p.pitch / ITEM_BYTES;
  int power = 0;
  if (type == FLOAT64 && p.metric == COSINE) {  // only the direction counts, and it may be given at any size
    int most = -1100;
    for (int i = threadIdx.x; i < p.dim; i += THREADS) most = max(most, ilogb(((const double*)given)[query * p.dim + i]));
    power = block_reduce(float(min(most, 1100)), Larger{});
  }
  const auto value = [&](int i) { return i < p.dim ? read(given, type, query * p.dim + i, power) : 0.f; };
  const float infinity = __int_as_float(0x7f800000);

  float peak = 0;
  for (int i = threadIdx.x; i < padded; i += THREADS) peak = fmaxf(peak, fminf(fabsf(value(i)), infinity));  // NaN becomes infinity
  peak = block_reduce(peak, Larger{});

  // Lengths are measured in units of 2^unit, so that their squares stay in range. The rounded copy is 2^boost times
  // the query, which lets float16 hold any query. A larger boost than 60 could overflow a row's term.
  const int unit = peak > 0 && peak < infinity ? ilogbf(peak) : 0;
  const int boost = p.metric == COSINE ? (STORED == FLOAT16 ? 14 : 0) - unit : STORED == FLOAT16 ? min(14 - unit, 60) : 0;
  float squares = 0, lost = 0;
  for (int i = threadIdx.x; i < padded; i += THREADS) {
    const float boosted = scalbnf(value(i), boost), whole = scalbnf(value(i), -unit);
    const float error = scalbnf(boosted - store_rounded(p.rounded + query * p.pitch, i, boosted), -boost - unit);
    squares += whole * whole, lost += error * error;
  }
  squares = block_reduce(squares, Add{}), lost = block_reduce(lost, Add{});
  const float length = sqrtf(squares), norm = scalbnf(squares, 2 * unit);
  for (int i = threadIdx.x; i < padded; i += THREADS)
    p.exact[query * padded + exact_order(i, padded / PER_RUN)] = p.metric == COSINE && peak > 0 ? scalbnf(value(i), -unit) / length : value(i);
  if (threadIdx.x > 0) return;

  constexpr float UNDERFLOW = 1e-32f;  // more than all the products that are too small for float32
  // Tensor cores align products by their factors' exponents, so a subnormal factor costs the sum as many digits as the
  // least normal one, 2^LEAST, would. `faint` is what a row's can cost, in units of 2^(unit + LEAST).
  constexpr int LEAST = STORED == FLOAT16 ? -14 : -126;
  const float faint = float(p.sum_error) * length, margin = UNDERFLOW + scalbnf(2 * faint, unit + LEAST);
  const float error = 1.01f * sqrtf(lost) + faint + scalbnf(float(p.sum_error), LEAST - boost - unit);
  Query q{};
  if (peak == infinity || (p.metric != COSINE && norm > MAX_NORM)) q.kind = Query::REFUSED, p.verdicts[query] = peak == infinity ? NOT_FINITE : TOO_LONG;
  else if (p.metric == L2) q = {scalbnf(1, boost), scalbnf(2, -boost), margin - (1 - float(p.l2_error)) * norm};
  else if (peak == 0) q.kind = Query::ALL_TIED;
  else if (p.metric == COSINE) q = {scalbnf(faint, boost + unit + LEAST), scalbnf(1 / length, -boost - unit), error / length};
  else q = {scalbnf(error, boost + unit), scalbnf(1, -boost), margin};
  p.queries[query] = q;
}
