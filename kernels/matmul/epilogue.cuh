#include "matmul/problem.cuh"

// The epilogue turns a sum into a result while it is still in a register:
//   out = activation(alpha * scale_a[row] * scale_b[column] * sum + bias[column]) + beta * addend
#ifndef SCALE_A
#define SCALE_A 0  // none, 1 for a single value, or 2 for one in each line
#endif
#ifndef SCALE_B
#define SCALE_B 0
#endif
#ifndef BIAS
#define BIAS 0
#endif
#ifndef ACTIVATION
#define ACTIVATION 0  // none, 1 for ReLU, 2 for GELU, or for similarity's scores 3 and 4
#endif
#ifndef ADDEND
#define ADDEND 0
#endif
#ifndef ALIGNED
#define ALIGNED 0  // every row of out and addend starts at a multiple of 16 bytes
#endif

// Unlike fmaxf, it keeps a NaN.
__device__ inline float relu(float x) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
#else
  return x < 0 ? 0 : x;
#endif
}

// The exact GELU is x Φ(x), which is relu(x) - |x| Φ(-|x|). For 16-bit results a polynomial gives log2 Φ(-|x|),
// in a third of the instructions of erff. Up to |x| = 5.5 it has Φ within 1e-5 of its value, a fiftieth of
// float16's rounding error. Beyond that the term is under 1e-7, and falls to zero.
__device__ inline float gelu(float x) {
  if (sizeof(TOUT) == 4) return 0.5f * x * erfcf(-0.70710678f * x);
  const float t = fminf(fabsf(x), 16.f);
  constexpr float terms[] = {-1.7351623e-6f, 5.97448512e-5f, -9.16873198e-4f, 8.4572864e-3f,
                             -0.0538610678f, -0.458561901f,  -1.15120995f,    -1.f};
  float tail = terms[0];
#pragma unroll
  for (int i = 1; i < sizeof terms / sizeof *terms; i++) tail = fmaf(tail, t, terms[i]);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
  return fmaf(-t, tail, relu(x));
}

__device__ inline float row_scale(const Problem& p, int row) {
  return p.alpha * (SCALE_A ? p.scale_a[SCALE_A == 2 ? row : 0] : 1.f) * (SCALE_B == 1 ? *p.scale_b : 1.f);
}
__device__ inline float column_scale(const Problem& p, int column) { return SCALE_B == 2 ? p.scale_b[column] : 1.f; }
__device__ inline float column_bias(const Problem& p, int column) { return BIAS ? float(p.bias[column]) : 0.f; }

// int32 results are the sums themselves, which a float could not hold.
template <class Out> struct Exact { typedef float type; };
template <> struct Exact<int> { typedef int type; };
typedef Exact<TOUT>::type Unrounded;

__device__ inline Unrounded finish(const Problem& p, TSUM sum, float scale, float bias, TOUT addend) {
  if (Unrounded(0.5f) == 0) return sum;
  float x = BIAS ? fmaf(sum, scale, bias) : sum * scale;
  x = ACTIVATION == 1 ? relu(x) : ACTIVATION == 2 ? gelu(x) : x;
  if (ACTIVATION == 4) x = x > 1 ? 1 : x < -1 ? -1 : x;  // a cosine
  if (ACTIVATION >= 3) x = x < p.beta ? 0 : x;           // with no addend, beta is free to hold a threshold
  return ADDEND ? fmaf(p.beta, float(addend), x) : x;
}

__device__ inline long long position(const Problem& p, int layer, int row, int column) {
  return ((long long)layer * p.m + row) * p.n + column;
}

// Finishes and writes COUNT neighbours in a row, leaving out those beyond the edges.
template <int COUNT> __device__ void store(const Problem& p, TOUT* out, int layer, int row, int column, const TSUM* sums) {
  if (row >= p.m) return;
  constexpr int WIDTH = ALIGNED ? COUNT : 1;
  typedef Run<TOUT, WIDTH> Piece;
  const float scale = row_scale(p, row);
#pragma unroll
  for (int first = 0; first < COUNT; first += WIDTH) {
    if (column + first >= p.n) return;
    const long long at = position(p, layer, row, column + first);
    Piece piece = {};
    if (ADDEND) piece = *(const Piece*)(p.addend + at);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
      const int c = column + first + i;
      piece.at[i] = TOUT(finish(p, sums[first + i], scale * column_scale(p, c), column_bias(p, c), piece.at[i]));
    }
    *(Piece*)(out + at) = piece;
  }
}
