// A block for each query turns its summaries into its result.
//
// It goes down the summaries in rounds. A round scores directly every row whose bound lies between two cuts, and
// merges it into a pool of the best so far. Once the k-th of those beats the last cut, no other row can matter. The
// first cuts are guesses, which usually make one round of a little over k rows enough. The last round has no cut, so
// any data gives the exact result, however many rows tie.
//
// One block would be slow over very many ties, so it gives up after a number of rows. The host then launches the
// kernel again for such queries, with their tiles split among gridDim.y blocks, and scan_merge joins the results.

#ifndef BLOCK
#define BLOCK 256
#endif

#include "search/scan_problem.cuh"
#include "common/select.cuh"
#include "search/scan_score.cuh"

typedef Ranked<unsigned, unsigned long long> Hit;  // a row's merit and its id
constexpr float NO_CUT = -1e38f;                   // below every real value, and above ABSENT
constexpr int THREADS = BLOCK;
constexpr int BATCH = 8;    // summaries that a thread reads at once
constexpr int QUEUE = 256;  // rows that are scored at a time

__device__ inline float bare(float value) { return __uint_as_float(__float_as_uint(value) & ~PLACE_BITS); }

// The lowest value whose row could still have a merit. It allows for the bits that values have lost, and for its own rounding.
__device__ inline float lowest_value(const Query& query, float merit) {
  if (query.scale == 0) return NO_CUT;
  const float value = (merit - query.shift - (fabsf(merit) + fabsf(query.shift)) * 0x1p-21f) / query.scale;
  return fmaxf(value - fabsf(value) * 0x1p-16f - 1e-38f, NO_CUT);
}

struct Shared {
  SelectSpace<THREADS> space;
  // The queue has room for a number of rows, and lists the summaries that claimed it.
  int queue[QUEUE];
  struct {
    int summary;
    short at, others;
  } claims[QUEUE];
  int claimed, asked, refused_at;  // claims, places that were asked for, and the first that was not given
  int pooled;
  Hit last;     // the k-th, once there is one
  float floor;  // values below this cannot beat it
  Query query;
  const float4* exact;
  int number, first_tile;  // of the query, and of the block's share
  int patience;            // rows left before giving up
};

struct Finish {
  const Problem& p;
  const int k, room;
  Shared& shared;
  Hit* const pool;
  const int tiles;

  const int group = p.group, tile_shift = __ffs(TILE_ROWS) - __ffs(group);
  const Summary* const summaries = p.summaries + (shared.number * p.tiles + shared.first_tile << tile_shift);
  const int count = shared.query.kind == Query::REFUSED ? 0 : tiles << tile_shift;
  // Summary i is in bucket i % buckets, and bucket j is thread j % THREADS's.
  const int buckets = min((4 * k + 1024) / THREADS, 32) * THREADS;

  __device__ void read(Summary (&batch)[BATCH], int first) const {
#pragma unroll
    for (int i = 0; i < BATCH; i++) batch[i] = first + i * buckets < count ? summaries[first + i * buckets] : Summary{ABSENT, ABSENT};
  }

  // A value that a little over `rank` of some keys reach.
  template <class KeyAt> __device__ float cut_at(int keys, int rank, KeyAt key_at) const {
    const int most = rank + rank / 32 + 2;
    if (keys <= most) return NO_CUT;
    int before = 0, through = keys;
    const unsigned key = narrow<unsigned>(shared.space, [&](auto use) {
#pragma unroll 1
      for (int i = threadIdx.x; i < keys; i += THREADS) use(key_at(i));
    }, rank, most, before, through);
    return fmaxf(score_of<true>(key), NO_CUT);
  }

  // Guesses two cuts, and returns a bit for each of the thread's buckets that reaches the lower. Enough groups reach
  // that to fill the result with their best rows alone. When neighbours are stored together, a few whole groups
  // would do instead, and the upper cut tries those first.
  __device__ unsigned guess(float& upper, float& lower) const {
    unsigned* keys = (unsigned*)pool;  // which is still empty
    float second = ABSENT;
    for (int bucket = threadIdx.x; bucket < buckets; bucket += THREADS) {
      float best = ABSENT;
#pragma unroll 2
      for (int first = bucket; first < count; first += BATCH * buckets) {
        Summary batch[BATCH];
        read(batch, first);
        for (const Summary& s : batch) best = fmaxf(best, s.best), second = fmaxf(second, s.second);
      }
      keys[bucket] = key_of<true>(bare(best));
    }
    upper = lower = cut_at(min(buckets, count), k + k / 16 + 3, [&](int i) { return keys[i]; });
    unsigned live = 0;
#pragma unroll 1
    for (int i = 0; i * THREADS < buckets; i++) live |= unsigned(score_of<true>(keys[i * THREADS + threadIdx.x]) >= lower) << i;
    const int enough = 2 * k / group + 8;
    if (__syncthreads_count(bare(second) >= lower) > 2 * enough)
      upper = fmaxf(lower, cut_at(THREADS, enough, [&](int) { return key_of<true>(bare(second)); }));
    return live;
  }

  // Claims room for a group's best row, or for all its others. It fails if the queue is full.
  __device__ bool claim(int summary, bool others) const {
    const int wanted = others ? group - 1 : 1, at = atomicAdd(&shared.asked, wanted);
    if (at + wanted > QUEUE) return atomicMin(&shared.refused_at, at), false;
    shared.claims[atomicAdd(&shared.claimed, 1)] = {summary, short(at), others};
    return true;
  }

  // A team for each claim writes its rows into the queue.
  __device__ void fill_queue() const {
    for (int c = threadIdx.x / TEAM; c < shared.claimed; c += THREADS / TEAM) {
      const auto [summary, at, others] = shared.claims[c];
      const int tile = shared.first_tile + (summary >> tile_shift), own = summary & (1 << tile_shift) - 1;
      const int best = group == 1 ? 0 : __float_as_uint(summaries[summary].best) & group - 1;
      const Span rows = p.tile_rows ? p.tile_rows[shared.number * p.tiles + tile] : Span{tile * TILE_ROWS, int(p.rows) - tile * TILE_ROWS};
#pragma unroll 1
      for (int i = threadIdx.x % TEAM; i < (others ? group - 1 : 1); i += TEAM) {
        const int row = row_in_tile(own % 4, own / 4 * group + (others ? i + (i >= best) : best));
        shared.queue[at + i] = row < rows.count ? rows.first + row : -1;
      }
    }
  }

  // Scores the queue's rows, and pools those that beat the k-th.
  __device__ void drain() const {
    const int queued = min(shared.asked, shared.refused_at);
    for (int i = threadIdx.x / TEAM; i < queued; i += THREADS / TEAM) {
      const int row = shared.queue[i];
      if (row < 0) continue;
      const float norm = p.norms[row];
      const long long id = p.ids ? p.ids[row] : row;
      const bool allowed = p.allows(row);
      const Hit hit = Hit::of(key_of<true>(shared.query.kind == Query::ALL_TIED ? 0 : merit(p, shared.exact, row, norm)), id);
      if (threadIdx.x % TEAM == 0 && allowed && norm == norm && hit < shared.last) pool[atomicAdd(&shared.pooled, 1)] = hit;
    }
  }

  // Four threads count the hits that beat each one. That is more work than a sorting network, but in fewer steps.
  __device__ void sort_few(int pooled) const {
    const int own = threadIdx.x / 4, others = own < pooled ? pooled : 0;
    const Hit hit = own < pooled ? pool[own] : Hit{};
    int rank = 0, equal = 0;
#pragma unroll 8
    for (int i = threadIdx.x % 4; i < others; i += 4) rank += pool[i].key < hit.key, equal += pool[i].key == hit.key;
    if (equal > (own % 4 == threadIdx.x % 4)) {
#pragma unroll 1
      for (int i = threadIdx.x % 4; i < others; i += 4) rank += pool[i].key == hit.key && pool[i].tie < hit.tie;
    }
    rank += __shfl_xor_sync(~0u, rank, 1), rank += __shfl_xor_sync(~0u, rank, 2);
    __syncthreads();
    if (own < pooled && threadIdx.x % 4 == 0) pool[rank] = hit;
    __syncthreads();
  }

  __device__ void keep_best(int pooled) const {
    if (THREADS == 1024 && pooled <= THREADS / 4) sort_few(pooled);
    else block_sort<THREADS>(pool, pooled);
    if (threadIdx.x == 0 && pooled >= k)
      shared.pooled = k, shared.last = pool[k - 1], shared.floor = lowest_value(shared.query, score_of<true>(pool[k - 1].key));
    __syncthreads();
  }

  // Takes the bounds from `low` up to, but without, `high`. A thread that finds the queue full resumes at the same place.
  __device__ void round(float low, float high, unsigned live) const {
    int first = count;
    unsigned todo = ~0u;  // two bits for each summary of the batch
    for (bool more = true; more;) {
      if (threadIdx.x == 0) shared.claimed = shared.asked = 0, shared.refused_at = QUEUE;
      __syncthreads();
      low = fmaxf(low, shared.floor);
      bool full = false;
      while (!full && (first < count || live)) {
        if (first >= count) first = (__ffs(live) - 1) * THREADS + threadIdx.x, live &= live - 1;
        Summary batch[BATCH];
        read(batch, first);
        unsigned wanted = 0;
#pragma unroll
        for (int i = 0; i < 2 * BATCH; i++) {
          const float value = bare(i % 2 ? batch[i / 2].second : batch[i / 2].best);
          wanted |= unsigned(value >= low & value < high) << i;
        }
        for (todo &= wanted; todo; todo &= todo - 1) {
          const int i = __ffs(todo) - 1;
          if ((full = !claim(first + i / 2 * buckets, i % 2))) break;
        }
        if (!full) first += BATCH * buckets, todo = ~0u;
      }
      more = __syncthreads_or(full);
      if (threadIdx.x == 0 && more) shared.patience -= QUEUE;
      fill_queue();
      __syncthreads();
      drain();
      __syncthreads();
      if (const int pooled = shared.pooled; !more || pooled + QUEUE > room) keep_best(pooled);
      if (shared.patience < 0) return;
    }
  }
};

// It needs shared memory for `room` Hits, at least k + 2 * QUEUE, and then for `staged` bytes: the query, or none.
// `chosen`, if set, lists the queries.
extern "C" __global__ void __launch_bounds__(THREADS, (__CUDA_ARCH__ >= 900 ? 1024 : 768) / THREADS)
    scan_finish(const __grid_constant__ Problem p, int k, int room, int staged, int patience, const int* chosen, float* scores,
                long long* ids) {
  extern __shared__ Hit pool[];
  __shared__ Shared shared;
  wait_for_earlier_kernel();
  allow_next_kernel();
  const int number = chosen ? chosen[blockIdx.x] : blockIdx.x, tiles = p.tiles_used ? p.tiles_used[number] : p.tiles;
  const int share = (tiles + gridDim.y - 1) / gridDim.y, first_tile = min(tiles, share * blockIdx.y);
  const float4* exact = (const float4*)(p.exact + number * (p.pitch / ITEM_BYTES));
#pragma unroll 1
  for (int i = threadIdx.x; i < staged / 16; i += THREADS) ((float4*)(pool + room))[i] = exact[i];
  if (threadIdx.x == THREADS - 1) {
    shared.exact = staged ? (const float4*)(pool + room) : exact;
    shared.pooled = 0, shared.last = Hit::worst(), shared.floor = NO_CUT, shared.patience = patience;
    shared.query = p.queries[number], shared.number = number, shared.first_tile = first_tile;
  }
  __syncthreads();

  const Finish finish{p, k, room, shared, pool, min(share, tiles - first_tile)};
  const float infinity = __int_as_float(0x7f800000);
  float upper, lower, high = infinity;
  const unsigned live = finish.guess(upper, lower), all = ~0u >> 32 - finish.buckets / THREADS;
#pragma unroll 1
  do {
    const float low = high > upper ? upper : high > lower ? lower : NO_CUT;
    finish.round(low, high, low >= lower ? live : all);
    high = low;
  } while (high > shared.floor && shared.patience >= 0);

  if (shared.patience < 0 && threadIdx.x == 0) p.verdicts[shared.number] = CROWDED;
  const long long out = ((long long)blockIdx.x * gridDim.y + blockIdx.y) * k;
#pragma unroll 1
  for (int i = threadIdx.x; i < k; i += THREADS) {
    const bool filled = i < shared.pooled;
    const float best = filled ? score_of<true>(pool[i].key) : -infinity;
    scores[out + i] = p.metric == L2 ? 0 - best : best;
    ids[out + i] = filled ? (long long)pool[i].tie : -1;
  }
}
