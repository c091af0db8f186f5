// A block estimates the costs of one query (blockIdx.x) against its share (blockIdx.y) of the pages that the query
// visits, and keeps the lowest. A thread takes a vector, and adds an entry of the query's table for each byte of its code.
#include "common/select.cuh"
#include "search/index_allow.cuh"
#include "search/pq_layout.cuh"

// Whether the table is in shared memory. One that does not fit there is in `tables`.
#ifndef SHARED_TABLE
#define SHARED_TABLE 1
#endif

constexpr int THREADS = 512, TEAMS = THREADS / PAGE;

struct alignas(16) Hit {
  long long id;
  float cost;
  int slot;
};

struct Scan {
  Hit *found, *pools;  // for each block: `keep` results, and two pools of `room`
  float* tables;
  const float *turned, *books;
  const Visit* visits;
  const Page* pages;
  const Entry* allowed;  // may be null
  long long shift, probes, bytes, part, distance, keep, room;
};

struct Pool {
  SelectSpace<THREADS> space;
  int count;
};

// Copies the best `least` to `most` of some hits, in any order, and counts them in the pool. Returns a key that none exceeds.
__device__ unsigned thin(Pool& pool, const Hit* from, int count, int least, int most, Hit* to) {
  if (threadIdx.x == 0) pool.count = 0;
  __syncthreads();
  const auto key_at = [&](int i) { return key_of<false>(from[i].cost); };
  const auto tie_at = [&](int i) { return (unsigned long long)from[i].id; };
  const auto bound = block_bound<unsigned, unsigned long long>(pool.space, count, least, most, key_at, tie_at);
  for (int i = threadIdx.x; i < count; i += THREADS)
    if (!(bound < bound.of(key_at(i), tie_at(i)))) to[atomicAdd(&pool.count, 1)] = from[i];  // ids are distinct, so these fit
  __syncthreads();
  return bound.key;
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) pq_scan(const __grid_constant__ Scan s) {
  extern __shared__ float shared_table[];
  __shared__ Pool pool;
  const long long query = blockIdx.x, block = query * gridDim.y + blockIdx.y;
  const int bytes = s.bytes, part = s.part, keep = s.keep, probes = s.probes;
  float* table = SHARED_TABLE ? shared_table : s.tables + block * bytes * ENTRIES;
  for (int i = threadIdx.x; i < bytes * ENTRIES / 4; i += THREADS) {
    const int first = i / (ENTRIES / 4) * part;
    float4 sum = {};
#pragma unroll 4
    for (int j = first; j < first + part; j++) {
      const float q = s.turned[query * bytes * part + j] * (s.distance ? -2 : -1);
      const float4 b = __ldg((const float4*)s.books + j * (ENTRIES / 4) + i % (ENTRIES / 4));
      sum = {fmaf(q, b.x, sum.x), fmaf(q, b.y, sum.y), fmaf(q, b.z, sum.z), fmaf(q, b.w, sum.w)};
    }
    ((float4*)table)[i] = sum;
  }
  if (threadIdx.x == 0) pool.count = 0;
  __syncthreads();

  Hit *hits = s.pools + 2 * block * s.room, *spare = hits + s.room;
  const Visit* visits = s.visits + query * probes;
  const int lane = threadIdx.x % PAGE;
  unsigned limit = ~0u;
  int count = 0;  // pool.count, which a faster thread may already be raising again
  for (int probe = 0, at = blockIdx.y * TEAMS + threadIdx.x / PAGE;; at += gridDim.y * TEAMS) {
    for (; probe < probes && at >= visits[probe].pages; probe++) at -= visits[probe].pages;
    if (!__syncthreads_or(probe < probes)) break;
    const Page page = probe < probes ? s.pages[visits[probe].first + at] : Page{};
    const auto word = [&](int w) { return __ldg(page.words + w * PAGE + lane); };
    const auto id = [&] { return (long long)word(ID_HIGH) << 32 | word(ID_LOW); };
    bool passed = lane < page.count && (!s.allowed || holds(s.allowed, s.shift, id()));
    if (passed) {
      float cost = __uint_as_float(word(TERM));
#pragma unroll 8
      for (int w = 0; w < bytes / 4; w++) {
        const unsigned four = word(CODES + w);
        const float* own = table + 4 * w * ENTRIES;
        cost += (own[four & 255] + own[ENTRIES + (four >> 8 & 255)]) + (own[2 * ENTRIES + (four >> 16 & 255)] + own[3 * ENTRIES + (four >> 24)]);
      }
      cost = fminf(cost + visits[probe].cost, 3e38f);  // which also replaces NaN
      passed = key_of<false>(cost) <= limit;
      if (passed) hits[atomicAdd(&pool.count, 1)] = {id(), cost, page.first_slot + lane};
    }
    count += __syncthreads_count(passed);
    if (count + THREADS <= s.room) continue;
    limit = thin(pool, hits, count, keep, keep + keep / 4 + 16, spare);
    count = pool.count;
    Hit* const thinned = spare;
    spare = hits, hits = thinned;
  }
  Hit* found = s.found + block * keep;
  thin(pool, hits, count, keep, keep, found);
  for (int i = pool.count + threadIdx.x; i < keep; i += THREADS) found[i] = {-1, 0, 0};
}
