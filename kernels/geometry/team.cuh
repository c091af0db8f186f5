#include "rows/real.cuh"

// A team is the LANES neighbouring threads that share a row: a warp for wide rows, and part of one for narrow rows.
#ifndef LANES
#define LANES 32
#endif

constexpr int THREADS = 128;

struct Team {
  long long number = (blockIdx.x * (long long)THREADS + threadIdx.x) / LANES;
  int lane = threadIdx.x % LANES, first = threadIdx.x % 32 / LANES * LANES;
  // Teams of one warp branch apart, so each names only its own threads.
  unsigned mask = LANES == 32 ? ~0u : ~0u >> (32 - LANES) << first;

  template <class U>
  __device__ U from(int source, U value) const { return __shfl_sync(mask, value, source, LANES); }

  // A bit for each lane.
  __device__ unsigned ballot(bool vote) const { return (__ballot_sync(mask, vote) & mask) >> first; }

  __device__ double sum(double value) const {
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(mask, value, distance);
    return value;
  }
};
