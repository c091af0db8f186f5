// A beam is the best nodes of a walk so far, in order and in shared memory. The whole block must make each call, unless it says otherwise.

#include "common/select.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif

constexpr int THREADS = BLOCK;
constexpr int MOST_PARENTS = 128, MOST_REACH = 512;  // the nodes and the links that a step follows

typedef Ranked<unsigned, unsigned> Item;  // a merit, and twice its node, plus 1 once that has been followed

__device__ inline bool empty(Item item) { return item.tie == ~0u; }

// The number of some sorted items that are better than another. One thread may call it.
__device__ inline int place_in(const Item* sorted, int count, Item item) {
  int low = 0;
  while (count > 0) {
    const int half = count / 2;
    if (sorted[low + half] < item) low += half + 1, count -= half + 1;
    else count = half;
  }
  return low;
}

// The first warp chooses the best nodes that have not been followed, and marks them.
__device__ inline int choose_parents(Item* beam, int count, int most, int* parents) {
  int chosen = 0;
  for (int first = 0; first < count && chosen < most; first += 32) {
    const int i = first + threadIdx.x;
    const bool open = i < count && beam[i].tie % 2 == 0;
    const unsigned all = __ballot_sync(~0u, open);
    const int at = chosen + __popc(all & (1u << threadIdx.x) - 1);
    if (open && at < most) parents[at] = beam[i].tie++ / 2;
    chosen += __popc(all);
  }
  return min(chosen, most);
}

// Drops most of the items that cannot be among the best `kept`, and returns the number left. The bar is the lowest of
// 32 of their keys that enough of them pass.
__device__ inline int thin_out(Item* fresh, int count, int kept) {
  __shared__ unsigned bar;
  __shared__ int left;
  if (threadIdx.x == 0) bar = ~0u, left = 0;
  Item own[MOST_REACH / THREADS];
#pragma unroll
  for (int i = 0; i < MOST_REACH / THREADS; i++) own[i] = i * THREADS + threadIdx.x < count ? fresh[i * THREADS + threadIdx.x] : Item::worst();
  constexpr int LANES = THREADS / 32;  // that count for one key
  const unsigned key = fresh[threadIdx.x / LANES * count / 32].key;
  int passing = 0;
#pragma unroll 8
  for (int i = threadIdx.x % LANES; i < count; i += LANES) passing += fresh[i].key <= key;
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) passing += __shfl_xor_sync(~0u, passing, distance);
  __syncthreads();
  if (threadIdx.x % LANES == 0 && passing >= kept) atomicMin(&bar, key);
  __syncthreads();
  for (const Item& item : own)
    if (!empty(item) && item.key <= bar) fresh[atomicAdd(&left, 1)] = item;
  __syncthreads();
  return left;
}

// Writes the best `kept` of a beam and some other items, in order. It sorts those by counting, and ends with a barrier.
__device__ inline void merge(Item* merged, const Item* beam, int kept, Item* fresh, int count) {
  if (count > kept + 64) count = thin_out(fresh, count, kept);
  Item own[MOST_REACH / THREADS];
  int ranks[MOST_REACH / THREADS] = {};
#pragma unroll
  for (int i = 0; i < MOST_REACH / THREADS; i++) {
    if (i * THREADS + threadIdx.x >= count) break;
    own[i] = fresh[i * THREADS + threadIdx.x];
#pragma unroll 8
    for (int j = 0; j < count; j++) ranks[i] += fresh[j] < own[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < MOST_REACH / THREADS; i++)
    if (i * THREADS + threadIdx.x < count) fresh[ranks[i]] = own[i];
  __syncthreads();
  for (int i = threadIdx.x; i < kept + count; i += THREADS) {
    const bool old = i < kept;
    const Item item = old ? beam[i] : fresh[i - kept];
    const int place = (old ? i : i - kept) + place_in(old ? fresh : beam, old ? count : kept, item);
    if (place < kept) merged[place] = item;
  }
  __syncthreads();
}
