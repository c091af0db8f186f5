#define ALL_LANES 0xffffffffu

// Distances are never negative, so their bits order as they do, and integer atomics serve.
constexpr unsigned INFINITE_BITS = 0x7f800000;
#define UNREACHED __uint_as_float(INFINITE_BITS)

__device__ inline float weight_of(const float* __restrict__ weights, int edge) { return weights ? __ldg(weights + edge) : 1.0f; }

// Whether an edge lies on a shortest path. Rounding may absorb its weight, so such edges can form cycles.
__device__ inline bool is_tight(float from, float weight, float to) { return from + weight == to && to < UNREACHED; }
