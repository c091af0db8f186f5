// Shortest paths by near-far, in one persistent kernel. Each row of the grid is a team of blocks with its own source.
// Teams wait at barriers, so the launch must be cooperative.
//
// A vertex whose distance has fallen is pending until its edges are relaxed. Each round expands the near ones, and
// carries the far ones over. The boundary is a quantile of a sample of the pending distances, in place of a fixed
// step, so it suits weights of any scale, and the nearest pending vertex, whose distance is final, is always within it.
// A warp goes on at once with the near vertices that it finds, so a long thin graph pays one barrier for many hops.
//
// With TIGHT, distances are known, and the same search counts hops along the edges that lie on shortest paths.
#include "graph/sssp_warp.cuh"

// A round expands at least so many vertices for each warp, and one in SHARE of those that are pending.
constexpr int LEAST = 2, SHARE = 6;
constexpr int CROWD = 8;  // vertices for each warp, from which a round is bound by throughput

struct Plan {
  Round round;
  unsigned boundary;
};

// Called by one warp. Blocks may disagree, but only once some key has changed, so every round makes progress.
__device__ unsigned choose_boundary(const unsigned* keys, const int* vertices, int count) {
  const int least = max(LEAST * WARPS * gridDim.x, 1024);
  if (count <= least) return ~0u;
  const unsigned key = __ldcg(keys + __ldcg(vertices + (2 * lane() + 1) * (long long)count / 64));
  const int wanted = max(32.0f * least / count, 32.0f / SHARE - 1);
  int rank = 0;
  for (int i = 0; i < 32; i++) {
    const unsigned other = __shfl_sync(ALL_LANES, key, i);
    rank += other < key || (other == key && i < lane());
  }
  return __shfl_sync(ALL_LANES, key, __ffs(__ballot_sync(ALL_LANES, rank == min(wanted, 31))) - 1) | PENDING;
}

// Ends a round, which is the team's `passed`-th barrier.
__device__ void wait_for_team(Team* team, unsigned passed) {
  __syncthreads();
  if (threadIdx.x == 0 && gridDim.x > 1) {
    __threadfence();
    atomicAdd(&team->arrivals, 1);
    while (int(*(volatile unsigned*)&team->arrivals - passed * gridDim.x) < 0) {}
    __threadfence();
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) sssp_near_far(const __grid_constant__ Search s) {
  __shared__ int stacks[WARPS][STACK], outboxes[WARPS][OUTBOX], posted, posted_at;
  __shared__ Plan plan;
  __shared__ long long deadline;
  Team* team = s.teams + blockIdx.y;
  unsigned* keys = s.keys + blockIdx.y * s.nodes;
  const auto vertices = [&](long long round) { return s.vertices + (2 * blockIdx.y + (round & 1)) * s.nodes; };
  const auto pieces = [&](long long round) { return s.pieces + (2 * blockIdx.y + (round & 1)) * s.max_pieces; };
  const int thread = blockIdx.x * THREADS + threadIdx.x, threads = gridDim.x * THREADS;

  long long round = __ldcg(&team->next_round);
  if (round < 0) return;
  if (threadIdx.x == 0) deadline = clock64() + s.cycles;
  if (round == 0) {
    const int source = team->source;
    for (int v = thread; v < s.nodes; v += threads) keys[v] = v == source ? PENDING : INFINITE_BITS << 1;
    if (thread == 0) vertices(1)[0] = source, team->rounds[1].vertices = 1;
    wait_for_team(team, ++round);
  }
  // Every launch passes a barrier before next_round is written, so all its blocks have read the same.
  for (bool first = true;; first = false) {
    const int turn = round % 3;
    Round* next = &team->rounds[(turn + 1) % 3];
    if (threadIdx.x < 32) {
      const int4 now = __ldcg((const int4*)&team->rounds[turn]);
      const unsigned boundary = choose_boundary(keys, vertices(round), now.x);
      if (threadIdx.x == 0) plan = {{now.x, now.y, now.z}, boundary}, posted = 0;
      if (thread == 0) team->rounds[(turn + 2) % 3] = {}, next->pause = clock64() > deadline;
    }
    __syncthreads();
    if (plan.round.vertices == 0 && plan.round.pieces == 0) break;
    if (plan.round.pause && !first) {
      if (thread == 0) team->next_round = round;
      return;
    }
    const int crowd = max(CROWD * WARPS * gridDim.x, 16384);
    const bool crowded = plan.round.vertices > crowd || plan.round.pieces > crowd / 16;
    Warp warp{s, keys, s.distances + blockIdx.y * s.nodes, next, vertices(round + 1), pieces(round + 1),
              stacks[threadIdx.x / 32], outboxes[threadIdx.x / 32], plan.boundary, crowded, crowded ? 2 : STEPS};
    warp.run(plan.round, vertices(round), pieces(round));

    // One atomic for the whole block, since all the team's go to one address.
    const int at = __shfl_sync(ALL_LANES, lane() == 0 && warp.posted ? atomicAdd(&posted, warp.posted) : 0, 0);
    __syncthreads();
    if (threadIdx.x == 0 && posted) posted_at = atomicAdd(&next->vertices, posted);
    __syncthreads();
    if (warp.posted) warp.deliver(posted_at + at);
    wait_for_team(team, ++round);
  }
  for (int v = thread; v < s.nodes; v += threads) keys[v] = __ldcg(keys + v) >> 1;
  if (thread == 0) team->next_round = -round;
}
