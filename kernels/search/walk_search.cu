// Walks a graph from its best entries. The beam holds the best nodes so far, in order. Each step follows the links of
// the best few that have not been followed, scores the nodes that they reach, and merges those into the beam.
//
// One block could wait long for memory, so with few queries a cluster of blocks shares each. They all keep the same
// beam, and each scores the nodes that hash to it. The result depends neither on that, nor on what the table forgets.

#ifndef CLUSTER
#define CLUSTER 1
#endif

#include "search/walk_row.cuh"
#include "search/walk_beam.cuh"

// A large block has its SM to itself, and with that the registers to read most rows in one go.
constexpr int BLOCKS = THREADS > 256 ? 1 : 4, AHEAD = BLOCKS == 1 ? 12 : 4;
static_assert(CLUSTER == 1 || CLUSTER == TEAM, "each lane of a team writes to one block");

struct Walk {
  const int* links;  // `degree` for each of the first `linked` nodes. -1 is none.
  long long degree, linked;
  const int* entries;
  // `seeds` scores for each query, and which entry has each, unless they all have one in turn.
  float* seed_scores;
  const long long* seed_entries;
  long long seeds;
  long long beam, parents, steps;  // nodes that are kept, nodes that a step follows, and the most steps
  long long table, staged;         // places in the table of nodes seen, a power of two, and bytes of the query kept on chip
  long long k;
  float* scores;
  long long* ids;
};

typedef Ranked<unsigned, unsigned long long> Hit;  // a merit and an id

__device__ inline const float4* query_of(const Problem& p, int query) { return (const float4*)(p.exact + query * (p.pitch / ITEM_BYTES)); }
__device__ inline float oriented(const Problem& p, float value) { return p.metric == L2 ? 0 - value : value; }

// Scores every entry, a team for each. blockIdx.y is the query.
extern "C" __global__ void __launch_bounds__(256) walk_enter(const __grid_constant__ Problem p, const __grid_constant__ Walk w) {
  const long long entry = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / TEAM;
  const int node = entry < w.seeds ? w.entries[entry] : -1;
  allow_next_kernel();
  wait_for_earlier_kernel();
  if (node < 0) return;
  const float score = oriented(p, merit<Row>(p, query_of(p, blockIdx.y), node, p.norms[node]));
  if (threadIdx.x % TEAM == 0) w.seed_scores[blockIdx.y * w.seeds + entry] = score;
}

__device__ inline void sync_blocks() {
#if CLUSTER > 1
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  __syncthreads();
#endif
}

// A team writes an item to the same place in every block.
__device__ inline void announce(Item* place, Item item) {
#if CLUSTER > 1
  asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; st.shared::cluster.v2.u32 [there], {%2, %3}; }" ::"r"(
                   unsigned(__cvta_generic_to_shared(place))), "r"(threadIdx.x % TEAM), "r"(item.tie), "r"(item.key) : "memory");
#else
  if (threadIdx.x % TEAM == 0) *place = item;
#endif
}

// Notes a node in a table that is never full, and says whether it is new there.
__device__ inline bool first_visit(int* table, int places, unsigned hash, int node) {
  for (int tries = 0; tries < places; tries++) {
    const int held = atomicCAS(&table[(hash + tries) & places - 1], -1, node);
    if (held == -1 || held == node) return held == -1;
  }
  return false;
}

// Its shared memory is laid out as walk/search.go says. Unless it fills all k places, its verdict is CROWDED.
extern "C" __global__ void
#if CLUSTER > 1
    __cluster_dims__(CLUSTER)
#endif
    __launch_bounds__(THREADS, BLOCKS) walk_search(const __grid_constant__ Problem p, const __grid_constant__ Walk w) {
  extern __shared__ float4 room[];
  __shared__ int parents[MOST_PARENTS], parent_count, queued, fresh_count;
  const int query = blockIdx.x / CLUSTER, part = blockIdx.x % CLUSTER;
  const int kept = w.beam, beam_room = kept + kept % 2, degree = w.degree, reach = w.parents * degree, places = w.table;
  Item* beam = (Item*)(room + w.staged / 16);
  int* const table = (int*)(beam + beam_room);
  Item* next = (Item*)(table + places);
  Item *const arrivals = next + beam_room, *const fresh = arrivals + 2 * reach;
  int2* const queue = (int2*)fresh;  // nodes to score, and their places among the arrivals

  wait_for_earlier_kernel();
  if (p.queries[query].kind == Query::REFUSED) return;
  const float4* exact = query_of(p, query);
  for (int i = threadIdx.x; i < w.staged / 16; i += THREADS) room[i] = exact[i];
  if (w.staged > 0) exact = room;

  // The selection borrows the memory after the beam: first as room to sort in, and then as its own space.
  const long long first_seed = query * w.seeds;
  const int seeded = block_top<THREADS, unsigned, unsigned>(
      *(SelectSpace<THREADS>*)(table + 64), w.seeds, kept, kept + 32,
      [&](int i) { return key_of<true>(oriented(p, w.seed_scores[first_seed + i])); },
      [&](int i) { return 2u * w.entries[w.seed_entries ? w.seed_entries[first_seed + i] : i]; }, beam);
  for (int i = seeded + threadIdx.x; i < kept; i += THREADS) beam[i] = Item::worst();
  for (int i = threadIdx.x; i < 2 * reach; i += THREADS) arrivals[i] = Item::worst();
  sync_blocks();

  int seen = places;
  for (int step = 0; step < w.steps; step++) {
    if (seen + reach > places / 4 * 3) {
      for (int i = threadIdx.x; i < places; i += THREADS) table[i] = -1;
      seen = 0;
    }
    if (threadIdx.x < 32) {
      const int chosen = choose_parents(beam, kept, w.parents, parents);
      if (threadIdx.x == 0) parent_count = chosen, queued = 0;
    }
    __syncthreads();
    if (parent_count == 0) break;

    for (int i = threadIdx.x; i < parent_count * degree; i += THREADS) {
      const int parent = parents[i / degree], node = parent < w.linked ? w.links[(long long)parent * degree + i % degree] : -1;
      const unsigned hash = node * 0x9e3779b1u;
      if (node >= 0 && (hash >> 29) % CLUSTER == part && first_visit(table, places, hash >> 14, node)) queue[atomicAdd(&queued, 1)] = {node, i};
    }
    if (threadIdx.x == 0) fresh_count = 0;
    __syncthreads();

    // A block may be a step ahead of another, so the steps take turns with two sets of arrivals.
    Item* const arrived = arrivals + step % 2 * reach;
    seen += queued;
    for (int i = threadIdx.x / TEAM; i < queued; i += THREADS / TEAM) {
      const auto [node, place] = queue[i];
      const Item item = Item::of(key_of<true>(merit<Row, AHEAD>(p, exact, node, p.norms[node])), 2u * node);
      if (!(item < beam[kept - 1]) || beam[place_in(beam, kept, item)].tie / 2 == node) continue;
      announce(arrived + place, item);
      if (threadIdx.x % TEAM == 0 && node < w.linked) asm volatile("prefetch.global.L2 [%0];" ::"l"(w.links + (long long)node * degree));
    }
    sync_blocks();

    for (int i = threadIdx.x; i < reach; i += THREADS)
      if (const Item item = arrived[i]; !empty(item)) fresh[atomicAdd(&fresh_count, 1)] = item, arrived[i] = Item::worst();
    __syncthreads();
    if (fresh_count == 0) continue;
    merge(next, beam, kept, fresh, fresh_count);
    Item* const merged = next;
    next = beam, beam = merged;
  }
  if (part > 0) return;

  // The table and the beam that is not in use lie side by side, and are room enough.
  Hit* const hits = (Hit*)(beam < next ? (Item*)table : next);
  bool unsorted = p.allow;
  for (int i = threadIdx.x; i < kept; i += THREADS) {
    const int node = beam[i].tie / 2;
    hits[i] = empty(beam[i]) || !p.allows(node) ? Hit::worst() : Hit::of(beam[i].key, p.ids ? p.ids[node] : node);
    unsorted |= i > 0 && i <= w.k && beam[i].key == beam[i - 1].key;
  }
  if (__syncthreads_or(unsorted)) block_sort<THREADS>(hits, kept);
  for (int i = threadIdx.x; i < w.k; i += THREADS) {
    const long long id = hits[i].tie;
    w.scores[query * w.k + i] = oriented(p, id < 0 ? __int_as_float(0xff800000) : score_of<true>(hits[i].key));
    w.ids[query * w.k + i] = id;
    if (id < 0 && i == w.k - 1) p.verdicts[query] = CROWDED;
  }
}
