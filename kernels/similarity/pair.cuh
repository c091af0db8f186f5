#include "rows/real.cuh"

#define COSINE 0
#define IP 1
#define L2 2
#ifndef METRIC
#define METRIC COSINE
#endif

// Every rung takes these. The threshold that keeps all scores is -inf, or inf for L2.
#define ARGUMENTS \
  const T *__restrict__ queries, const T *__restrict__ vectors, float *out, long long m, long long n, long long dim, float threshold

// A zero vector has no direction, and so a cosine of 0 with everything.
__device__ inline float inverse_length(float squares) { return squares == 0 ? 0 : rsqrtf(squares); }

__device__ inline float cut_off(float score, float threshold) {
  if (METRIC == L2) return score > threshold ? __int_as_float(0x7f800000) : score;
  return score < threshold ? 0 : score;
}

// What a pair of rows adds up. L2 sums the differences themselves, which loses nothing far from the origin.
struct Pair {
  float sum = 0, query_squares = 0, vector_squares = 0;

  __device__ void add(float q, float v) {
    sum += METRIC == L2 ? (q - v) * (q - v) : q * v;
    if (METRIC == COSINE) query_squares += q * q, vector_squares += v * v;
  }

  __device__ float score() const {
    if (METRIC != COSINE) return sum;
    const float cosine = sum * inverse_length(query_squares) * inverse_length(vector_squares);
    return cosine > 1 ? 1 : cosine < -1 ? -1 : cosine;
  }
};
