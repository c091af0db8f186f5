// Turns arcs into a CSR: a stable radix sort by column and then row, a merge of equal arcs, and a search for each row.
// Blocks have THREADS threads. A block takes a TILE of items where its kernel says so, and otherwise one a thread.
// Null weights stand for an unweighted graph.
#include "common/prefix.cuh"
#include "graph/search.cuh"

constexpr int THREADS = 256, WARPS = THREADS / 32, EACH = 8, TILE = THREADS * EACH, DIGITS = 256;
enum Merging { MIN, MAX, SUM, NONE };
static_assert(DIGITS == THREADS, "each thread looks after one digit");

__device__ inline long long item() { return (long long)blockIdx.x * THREADS + threadIdx.x; }

// A tile a block.
extern "C" __global__ void scan_tiles(long long n, int* values, int* totals) {
  const long long first = item() * EACH;
  int own[EACH], total = 0;
#pragma unroll
  for (int j = 0; j < EACH; j++) total += own[j] = first + j < n ? values[first + j] : 0;
  int sum = sum_before(total);
#pragma unroll
  for (int j = 0; j < EACH; j++) {
    if (first + j < n) values[first + j] = sum;
    sum += own[j];
  }
  if (threadIdx.x == THREADS - 1) totals[blockIdx.x] = sum;
}

extern "C" __global__ void add_totals(long long n, int* values, const int* totals) {
  if (item() < n) values[item()] += totals[item() / TILE];
}

// Follows each edge with its reverse. That of a loop gets the row `nodes`, which sorts last and is dropped.
extern "C" __global__ void mirror_arcs(long long n, long long nodes, const int* rows, const int* columns, const float* weights,
                                       int* to_rows, int* to_columns, float* to_weights) {
  const long long i = item();
  if (i >= n) return;
  const int u = rows[i / 2], v = columns[i / 2];
  to_rows[i] = i % 2 == 0 ? u : u == v ? nodes : v;
  to_columns[i] = i % 2 == 0 ? v : u;
  if (weights) to_weights[i] = weights[i / 2];
}

// A tile a block. counts is [digit][tile], so that its prefix sums are the places of the tiles' runs.
extern "C" __global__ void count_digits(long long n, const int* keys, long long shift, int* counts) {
  __shared__ int own[DIGITS];
  own[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int j = 0; j < EACH; j++) {
    const long long i = (long long)blockIdx.x * TILE + j * THREADS + threadIdx.x;
    if (i < n) atomicAdd(&own[keys[i] >> shift & DIGITS - 1], 1);
  }
  __syncthreads();
  counts[threadIdx.x * gridDim.x + blockIdx.x] = own[threadIdx.x];
}

// A tile a block. The tile is first sorted in shared memory, so that arcs with one digit are written together.
extern "C" __global__ void scatter_arcs(long long n, const int* keys, long long shift, const int* places, const int* rows,
                                        const int* columns, const int* weights, int* to_rows, int* to_columns, int* to_weights) {
  __shared__ int seen[WARPS][DIGITS], bases[DIGITS];
  __shared__ unsigned short sources[TILE];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own = warp * 32 * EACH + lane;
  const long long start = (long long)blockIdx.x * TILE;
  const int size = min((long long)TILE, n - start);
  for (int w = 0; w < WARPS; w++) seen[w][threadIdx.x] = 0;
  __syncthreads();

  // Places past the end take the last digit, and so stay past the end.
  int digits[EACH], ranks[EACH];
#pragma unroll
  for (int j = 0; j < EACH; j++) digits[j] = own + 32 * j < size ? keys[start + own + 32 * j] >> shift & DIGITS - 1 : DIGITS - 1;
#pragma unroll
  for (int j = 0; j < EACH; j++) {
    const unsigned peers = __match_any_sync(~0u, digits[j]);
    ranks[j] = seen[warp][digits[j]] + __popc(peers & (1u << lane) - 1);
    __syncwarp();
    if (peers >> lane == 1) seen[warp][digits[j]] = ranks[j] + 1;
    __syncwarp();
  }
  __syncthreads();

  int total = 0;
  for (int w = 0; w < WARPS; w++) total += seen[w][threadIdx.x];
  int place = sum_before(total);
  bases[threadIdx.x] = places[threadIdx.x * gridDim.x + blockIdx.x] - place;
  for (int w = 0; w < WARPS; w++) {
    const int count = seen[w][threadIdx.x];
    seen[w][threadIdx.x] = place;
    place += count;
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < EACH; j++) sources[seen[warp][digits[j]] + ranks[j]] = own + 32 * j;
  __syncthreads();

  for (int i = threadIdx.x; i < size; i += THREADS) {
    const long long from = start + sources[i];
    const int to = bases[keys[from] >> shift & DIGITS - 1] + i;
    to_rows[to] = rows[from];
    to_columns[to] = columns[from];
    if (weights) to_weights[to] = weights[from];
  }
}

// Marks the arcs that start an edge. n is one more than the arcs, so that the prefix sums end with the total.
extern "C" __global__ void mark_firsts(long long n, long long nodes, long long rule, const int* rows, const int* columns, int* firsts) {
  const long long i = item();
  if (i >= n) return;
  firsts[i] = i < n - 1 && rows[i] < nodes && (rule == NONE || i == 0 || rows[i] != rows[i - 1] || columns[i] != columns[i - 1]);
}

// One thread adds up a run of equal arcs, in order and as doubles, which gives the same bits as the CPU.
extern "C" __global__ void merge_arcs(long long n, long long rule, const int* __restrict__ rows, const int* __restrict__ columns,
                                      const float* __restrict__ weights, const int* __restrict__ places, int* targets, float* merged) {
  const long long i = item();
  if (i >= n || places[i + 1] == places[i]) return;
  const int edge = places[i];
  targets[edge] = columns[i];
  if (!weights) return;
  double weight = weights[i];
  if (rule != NONE && i + 1 < n && rows[i + 1] == rows[i] && columns[i + 1] == columns[i]) {
    const int end = first_at_least(columns, i, first_at_least(rows, i, n, rows[i] + 1), columns[i] + 1);
#pragma unroll 8
    for (int j = i + 1; j < end; j++) {
      const double next = weights[j];
      weight = rule == SUM ? weight + next : rule == MIN ? fmin(weight, next) : fmax(weight, next);
    }
  }
  merged[edge] = weight;
}

extern "C" __global__ void find_offsets(long long n, long long arcs, const int* rows, const int* places, int* offsets) {
  if (item() < n) offsets[item()] = places[first_at_least(rows, 0, arcs, item())];
}

extern "C" __global__ void expand_arcs(long long n, long long nodes, const int* offsets, const int* targets, const float* weights,
                                       int* to_rows, int* to_columns, float* to_weights) {
  const long long i = item();
  if (i >= n) return;
  to_rows[i] = first_at_least(offsets + 1, 0, nodes, i + 1);
  if (to_columns) to_columns[i] = targets[i];
  if (to_weights) to_weights[i] = weights[i];
}

extern "C" __global__ void list_degrees(long long n, const int* offsets, int* degrees) {
  if (item() < n) degrees[item()] = offsets[item() + 1] - offsets[item()];
}
