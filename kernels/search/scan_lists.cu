// Turns the lists that each query probes into the queries that each list has, so that scanning a list is one
// matrix product. The three kernels run in the order written.

#include "search/scan_problem.cuh"
#include "common/select.cuh"

// One query's visit to one list.
struct alignas(8) Visit {
  int rank;  // among the list's queries, or -1 if there is nothing to scan
  int first_tile;
};

struct Probing {
  const Span* spans;
  long long lists, probes, tile_queries;
  const long long* probed;  // for each query, the numbers of its lists
  Visit* visits;            // likewise
  int *members, *starts;    // for each list, the number of its queries and the first one's seat
  int* seat_count;
};

__device__ inline int tiles_of(Span list) { return (list.count + TILE_ROWS - 1) / TILE_ROWS; }

__device__ inline Span rows_of(Span list, int tile) { return {list.first + tile * TILE_ROWS, min(list.count - tile * TILE_ROWS, TILE_ROWS)}; }

// Waits for the earlier kernel, and returns the thread's number in the grid.
__device__ inline long long begin() {
  wait_for_earlier_kernel();
  allow_next_kernel();
  return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

// A warp for each query lays out its tiles, and joins its lists.
extern "C" __global__ void scan_join(const __grid_constant__ Problem p, const __grid_constant__ Probing g) {
  const long long query = begin() / 32;
  if (query >= p.count) return;
  int used = 0;
  for (int first = 0; first < g.probes; first += 32) {
    const int probe = first + threadIdx.x % 32;
    const long long list = probe < g.probes ? g.probed[query * g.probes + probe] : -1;
    const Span span = list < 0 ? Span{} : g.spans[list];
    const int tiles = tiles_of(span), through = used + warp_prefix_sum(tiles), first_tile = query * p.tiles + through - tiles;
    if (probe < g.probes) g.visits[query * g.probes + probe] = {tiles ? atomicAdd(&g.members[list], 1) : -1, first_tile};
    for (int i = 0; i < tiles; i++) p.tile_rows[first_tile + i] = rows_of(span, i);
    used = __shfl_sync(~0u, through, 31);
  }
  if (threadIdx.x % 32 == 0) p.tiles_used[query] = used;
}

// Gives each lane `count` places, with one atomic for the warp.
__device__ inline int claim(int* counter, int count) {
  const int through = warp_prefix_sum(count), first = threadIdx.x % 32 == 31 ? atomicAdd(counter, through) : 0;
  return __shfl_sync(~0u, first, 31) + through - count;
}

// A thread for each list seats its queries, and writes down its tiles.
extern "C" __global__ void scan_plan(const __grid_constant__ Problem p, const __grid_constant__ Probing g) {
  const long long list = begin();
  const Span span = list < g.lists ? g.spans[list] : Span{};
  const int members = list < g.lists ? g.members[list] : 0, most = g.tile_queries, across = (members + most - 1) / most;
  const int start = claim(g.seat_count, members);
  Tile* work = p.work + claim(p.work_count, across * tiles_of(span));
  if (members == 0) return;
  g.starts[list] = start;
  for (int i = 0; i < tiles_of(span); i++)
    for (int j = 0; j < members; j += most) *work++ = {rows_of(span, i), {start + j, min(members - j, most)}, i};
}

// A warp for each visit copies the query to its seat.
extern "C" __global__ void scan_gather(const __grid_constant__ Problem p, const __grid_constant__ Probing g) {
  const long long own = begin() / 32, query = unsigned(own) / unsigned(g.probes);
  if (query >= p.count) return;
  const Visit visit = g.visits[own];
  if (visit.rank < 0) return;
  const long long seat = g.starts[g.probed[own]] + visit.rank;
  if (threadIdx.x % 32 == 0) p.seats[seat] = {p.queries[query].weight, visit.first_tile};
  const uint4* __restrict__ from = (const uint4*)(p.rounded + query * p.pitch);
  uint4* __restrict__ to = (uint4*)(p.gathered + seat * p.pitch);
  for (int run = threadIdx.x % 32; run < p.pitch / 16; run += 32) to[run] = from[run];
}
