// A counting sort of the rows by parent, in three launches of a thread for each row. `totals` and `sizes` start at zero.
#include "common/prefix.cuh"
#include "geometry/checks.cuh"
#include "geometry/families.cuh"

__device__ inline long long thread_number() { return blockIdx.x * (long long)blockDim.x + threadIdx.x; }

__device__ inline int family_of(Integers parents, long long row, long long rows) {
  const long long parent = parents[row];
  return parent >= 0 && parent < rows ? parent : rows;
}

// Siblings in one warp share an atomic, or a large family would queue on its counter.
extern "C" __global__ void families_count(Integers parents, Families f, long long rows) {
  const long long row = thread_number();
  const int lane = threadIdx.x % 32, family = row < rows ? family_of(parents, row, rows) : -1;
  const unsigned siblings = __match_any_sync(~0u, family);
  const int eldest = __ffs(siblings) - 1;
  int before = 0;
  if (lane == eldest && row < rows) before = atomicAdd(f.sizes + family, __popc(siblings));
  before = __shfl_sync(~0u, before, eldest);
  if (row < rows) f.ranks[row] = before + __popc(siblings & ((1u << lane) - 1));
}

// Families may lie in any order, so blocks claim room as they come, and need no scan between them.
extern "C" __global__ void families_claim(Integers, Families f, long long rows) {
  __shared__ int block_size, block_start;
  const long long row = thread_number();
  const int lane = threadIdx.x % 32, size = row <= rows ? f.sizes[row] : 0;
  if (threadIdx.x == 0) block_size = 0;
  const int end = warp_prefix_sum(size);
  int warp_start = 0;
  __syncthreads();
  if (lane == 31) warp_start = atomicAdd(&block_size, end);
  warp_start = __shfl_sync(~0u, warp_start, 31);
  __syncthreads();
  if (threadIdx.x == 0) block_start = atomicAdd(f.totals, block_size);
  __syncthreads();
  if (row <= rows) f.starts[row] = block_start + warp_start + end - size;
}

extern "C" __global__ void families_place(Integers parents, Families f, long long rows) {
  const long long row = thread_number();
  if (row >= rows) return;
  const int family = family_of(parents, row, rows), rank = f.ranks[row];
  f.order[f.starts[family] + rank] = row;
  if (family < rows && rank > 0 && rank % PIECE == 0) f.pieces[atomicAdd(f.totals + 1, 1)] = make_int2(family, rank);
}
