// The state of sssp_near_far.cu, and one warp's part in a round.
#include "common/prefix.cuh"
#include "graph/sssp_common.cuh"

#ifndef TIGHT
#define TIGHT 0
#endif

constexpr int THREADS = 1024, WARPS = THREADS / 32;
constexpr int UNROLL = 4;  // edges for each lane in a full step
// For so many steps of a round, a warp keeps up to FOLLOW of the near vertices that it finds.
constexpr int STEPS = 16, FOLLOW = 16;
constexpr int PIECE = 128;  // edges; a longer row is a hub's, and is shared out in pieces
constexpr int READS = 3;  // from the list, that a warp has in flight
constexpr int STACK = 32 * (READS + 1), OUTBOX = 224;
constexpr int LISTED = 1 << 31;  // marks a vertex that came from the round's list

// A vertex's key is its distance's bits, followed by this one. Whoever sets it puts the vertex in a queue, and it is
// cleared on the way out, so no vertex is ever queued twice, and a list of `nodes` cannot overflow.
constexpr unsigned PENDING = 1;

struct Round { int vertices, pieces, pause, unused; };

// All but the source is zero before the first launch.
struct alignas(256) Team {
  long long source;
  long long next_round;  // negated at the end
  Round rounds[3];       // they take turns: one is read, the next is filled, and the third is cleared
  alignas(128) unsigned arrivals;
};

struct Search {
  const int *offsets, *targets;
  const float *weights, *distances;
  unsigned* keys;  // a row for each team, which ends as the result
  int* vertices;   // two lists for each team
  int2* pieces;    // the same
  Team* teams;
  long long nodes, max_pieces;
  long long cycles;  // after which the kernel pauses
};

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int rank_in(unsigned lanes) { return __popc(lanes & ((1u << lane()) - 1)); }

// What one warp does in one round. All its lanes hold the same values.
struct Warp {
  const Search& s;
  unsigned* keys;
  const float* distances;
  Round* next;
  int* next_vertices;
  int2* next_pieces;
  int *stack, *outbox;
  unsigned boundary;
  bool crowded;
  int steps, stacked = 0, posted = 0;

  __device__ void deliver(int at) {
    __syncwarp();
    for (int i = lane(); i < posted; i += 32) next_vertices[at + i] = outbox[i];
    __syncwarp();
    posted = 0;
  }

  __device__ void postpone(bool wanted, int vertex) {
    const unsigned lanes = __ballot_sync(ALL_LANES, wanted);
    if (wanted) outbox[posted + rank_in(lanes)] = vertex;
    posted += __popc(lanes);
    if (posted > OUTBOX - 32) deliver(__shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(&next->vertices, posted) : 0, 0));
  }

  // Stacks the near vertices while there are fewer than `room`, and leaves the rest for the next round.
  __device__ void sort(bool held, int vertex, unsigned key, int room, int mark) {
    bool near = held && key <= boundary;
    const unsigned lanes = __ballot_sync(ALL_LANES, near);
    const int at = stacked + rank_in(lanes);
    near = near && at < room;
    if (near) stack[at] = vertex | mark;
    stacked = max(stacked, min(room, stacked + __popc(lanes)));
    postpone(held && !near, vertex);
  }

  // Each lane brings `count` edges from `first` on, which leave `vertex`. They are spread evenly over the warp.
  __device__ void relax(int vertex, unsigned key, int first, int count) {
    const int end = warp_prefix_sum(count);
    const int total = __shfl_sync(ALL_LANES, end, 31), shift = first - (end - count);
    const float distance = TIGHT && count ? __ldg(distances + vertex) : 0;
    int done = 0;
    for (; total - done > 64; done += 32 * UNROLL) step<UNROLL>(done, total, end, shift, key, distance);
    if (total - done > 32) step<2>(done, total, end, shift, key, distance);
    else if (total > done) step<1>(done, total, end, shift, key, distance);
  }

  template <int N>
  __device__ void step(int done, int total, int end, int shift, unsigned key, float distance) {
    int owner[N], target[N];
    float weight[N];
    unsigned offer[N], old[N];
#pragma unroll
    for (int i = 0; i < N; i++) {
      const int at = done + 32 * i + lane();
      owner[i] = 0;
      for (int by = 16; by; by /= 2)
        if (__shfl_sync(ALL_LANES, end, owner[i] + by - 1) <= at) owner[i] += by;
      const int edge = __shfl_sync(ALL_LANES, shift, owner[i]) + at;
      target[i] = at < total ? __ldg(s.targets + edge) : -1;
      weight[i] = at < total ? weight_of(s.weights, edge) : 0;
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
      const unsigned bits = __shfl_sync(ALL_LANES, key, owner[i]) >> 1;
      if (TIGHT) {
        const float from = __shfl_sync(ALL_LANES, distance, owner[i]);
        if (target[i] >= 0 && !is_tight(from, weight[i], __ldg(distances + target[i]))) target[i] = -1;
      }
      offer[i] = (TIGHT ? bits + 1 : __float_as_uint(__uint_as_float(bits) + weight[i])) << 1 | PENDING;
      // Most offers fail. Looking first spares their atomics, but adds a trip to memory, which only a crowd hides.
      old[i] = target[i] < 0 ? 0 : crowded ? __ldcg(keys + target[i]) : ~0u;
    }
#pragma unroll
    for (int i = 0; i < N; i++)
      if (offer[i] < old[i]) old[i] = atomicMin(keys + target[i], offer[i]);
    steps -= N > 2 ? STEPS / 2 : 1;  // where the frontier grows fast, running ahead only spreads poor distances
#pragma unroll
    for (int i = 0; i < N; i++) sort(offer[i] < old[i] && !(old[i] & PENDING), target[i], offer[i], steps > 0 ? FOLLOW : 0, 0);
  }

  // Leaves the rows of hubs for all the warps of the next round.
  __device__ void share_out(unsigned hubs, int vertex, int count) {
    for (; hubs; hubs &= hubs - 1) {
      const int hub = __shfl_sync(ALL_LANES, vertex, __ffs(hubs) - 1);
      const int pieces = (__shfl_sync(ALL_LANES, count, __ffs(hubs) - 1) + PIECE - 1) / PIECE;
      const int at = __shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(&next->pieces, pieces) : 0, 0);
      for (int i = lane(); i < pieces; i += 32) next_pieces[at + i] = make_int2(hub, i * PIECE);
    }
  }

  __device__ void run(const Round& round, const int* vertices, const int2* pieces) {
    // Neighbouring shares go to different SMs.
    const int warps = gridDim.x * WARPS, warp = threadIdx.x / 32 * gridDim.x + blockIdx.x;
    const int vertices_each = min(32, round.vertices / warps + 1), pieces_each = min(4, round.pieces / warps + 1);
    int vertex_at = warp * vertices_each, piece_at = (warps - 1 - warp) * pieces_each;
    for (;;) {
      int vertex = 0, first = 0, count = 0;
      unsigned key = 0;
      if (piece_at < round.pieces) {
        if (lane() < min(pieces_each, round.pieces - piece_at)) {
          const int2 piece = __ldcg(pieces + piece_at + lane());
          vertex = piece.x, key = __ldcg(keys + vertex), first = __ldg(s.offsets + vertex) + piece.y;
          count = min(PIECE, __ldg(s.offsets + vertex + 1) - first);
        }
        piece_at += warps * pieces_each;
      } else {
        for (; stacked < 32 && vertex_at < round.vertices; vertex_at += READS * warps * vertices_each) {
          int listed[READS];
          unsigned theirs[READS];
#pragma unroll
          for (int i = 0; i < READS; i++) {
            const int at = vertex_at + i * warps * vertices_each + lane();
            listed[i] = lane() < vertices_each && at < round.vertices ? __ldcg(vertices + at) : -1;
          }
#pragma unroll
          for (int i = 0; i < READS; i++) theirs[i] = listed[i] >= 0 && boundary != ~0u ? __ldcg(keys + listed[i]) : 0;
#pragma unroll
          for (int i = 0; i < READS; i++) sort(listed[i] >= 0, listed[i], theirs[i], STACK, LISTED);
        }
        if (stacked == 0) return;
        __syncwarp();
        const bool held = lane() < stacked;
        const int entry = held ? stack[stacked - 1 - lane()] : 0;
        __syncwarp();
        stacked = max(0, stacked - 32), vertex = entry & ~LISTED;
        if (held) first = __ldg(s.offsets + vertex), count = __ldg(s.offsets + vertex + 1) - first;
        // Only a hub from the list is shared out, so at most once a round, which bounds the list of pieces.
        const bool hub = count > PIECE, waits = hub && entry >= 0;
        if (held && !waits) key = atomicAnd(keys + vertex, ~PENDING);
        if (__any_sync(ALL_LANES, hub)) {
          postpone(waits, vertex);
          share_out(__ballot_sync(ALL_LANES, hub && !waits), vertex, count);
          if (hub) count = 0;
        }
      }
      relax(vertex, key, first, count);
    }
  }
};
