// Bounds on distances by the triangle inequality, eight lanes for each pair. landmarks_rounding.go is its twin, and has the reasons.
#include "graph/landmarks_bins.cuh"
#include "graph/sssp_common.cuh"

struct Rounding {
  float hops[BINS], exact_below, ceiling;

  __device__ static float half_ulp(float x) { return __uint_as_float(__float_as_uint(x) & INFINITE_BITS) * 0x1p-24f; }

  __device__ float slack(float length, float sum) const { return sum < exact_below ? 0 : hops[bin_of(length)] * half_ulp(sum); }

  __device__ float raise(float lower, float far, float near) const {
    far = fminf(far, ceiling);
    const float gap = far - near;
    if (!(gap > lower)) return lower;
    return gap == UNREACHED ? gap : fmaxf(lower, gap - 2 * slack(gap, far));
  }

  __device__ float widen(float detour) const {
    const float most = 1.25f * detour;
    if (most == UNREACHED) return most;
    const float each = slack(most, most), upper = detour + 2 * each + each;
    return upper <= most ? upper : 2 * (detour + 2 * (hops[BINS - 1] * half_ulp(detour)));
  }
};

// `from` holds the distances from each landmark, and `to` those to it, as [vertex][landmark].
extern "C" __global__ void landmarks_bounds(const float* __restrict__ from, const float* __restrict__ to, const int* __restrict__ labels,
                                            const Rounding* __restrict__ rounding, const int* __restrict__ us, const int* __restrict__ vs,
                                            float* lowers, float* uppers, long long pairs, long long count, long long pitch) {
  const long long pair = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 8;
  const int u = us[min(pair, pairs - 1)], v = vs[min(pair, pairs - 1)];
  float lower = labels[u] == labels[v] ? 0 : UNREACHED, detour = u == v ? 0 : UNREACHED;
#pragma unroll 4
  for (int i = threadIdx.x % 8; i < count; i += 8) {
    const float from_u = from[u * pitch + i], from_v = from[v * pitch + i], to_u = to[u * pitch + i], to_v = to[v * pitch + i];
    lower = rounding->raise(rounding->raise(lower, from_v, from_u), to_u, to_v);
    detour = fminf(detour, to_u + from_v);
  }
  for (int by = 4; by; by /= 2) {
    lower = fmaxf(lower, __shfl_xor_sync(ALL_LANES, lower, by));
    detour = fminf(detour, __shfl_xor_sync(ALL_LANES, detour, by));
  }
  if (pair < pairs && threadIdx.x % 8 == 0) lowers[pair] = lower, uppers[pair] = rounding->widen(detour);
}
