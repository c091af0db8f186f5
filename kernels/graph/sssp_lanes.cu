// Shortest paths from up to 128 sources at once. Distances are stored as [vertex][source], and each lane of a warp
// has four sources, so one edge serves them all with one wide read.
//
// This is a sweep of Bellman-Ford over some of the edges, sorted by head. It works in place, so later edges gain from
// earlier ones. Each vertex has a word with a bit for each lane that has changed, and only those lanes read its row.
// A warp first lists the rows that it needs, so that many reads are in flight however short the vertices' runs are.
#include "graph/sssp_common.cuh"

constexpr int THREADS = 128, BLOCKS = 8;
constexpr int WINDOWS = 4;  // of 32 edges, for each warp
constexpr int GROUP = 6;    // rows in flight

struct Sweep {
  const int *heads, *tails;
  const float* weights;
  float* table;
  const unsigned* changed_before;  // in the last sweep
  unsigned* changed;               // in this one; the word after the last vertex's says whether any has
  long long nodes, edges, pitch;
  long long first, end;  // the edges of this launch
};

// An edge's tail and the lanes that read it. The edges into a vertex are followed by that vertex itself, with no lanes.
struct alignas(8) Read {
  int vertex;
  unsigned lanes;
};

// In place of a weight: whether other warps have some of the vertex's edges.
constexpr float ALONE = -1, SHARED = -2;

__device__ inline void improve(float4* row, float4 own, float4 best, bool shared) {
  unsigned* bits = (unsigned*)row;
  if (!shared) __stcg(row, make_float4(fminf(best.x, own.x), fminf(best.y, own.y), fminf(best.z, own.z), fminf(best.w, own.w)));
  if (shared && best.x < own.x) atomicMin(bits, __float_as_uint(best.x));
  if (shared && best.y < own.y) atomicMin(bits + 1, __float_as_uint(best.y));
  if (shared && best.z < own.z) atomicMin(bits + 2, __float_as_uint(best.z));
  if (shared && best.w < own.w) atomicMin(bits + 3, __float_as_uint(best.w));
}

// Returns the length of the list, which is padded to whole groups.
__device__ inline int list_reads(const Sweep& s, int first, int lane, Read* reads, float* weights) {
  const int end = min(first + 32 * WINDOWS, int(s.end));
  // Earlier launches have finished with the vertices before this one, so their news need not wait for the next sweep.
  const int swept = __ldg(s.heads + s.first);
  const int before = first > 0 ? __ldg(s.heads + first - 1) : -1, after = end < s.edges ? __ldg(s.heads + end) : -1;
  int tail[WINDOWS], head[WINDOWS];
  float weight[WINDOWS];
  unsigned news[WINDOWS];
#pragma unroll
  for (int i = 0; i < WINDOWS; i++) {
    const int edge = min(first + 32 * i + lane, end - 1);
    tail[i] = __ldg(s.tails + edge), head[i] = __ldg(s.heads + edge), weight[i] = weight_of(s.weights, edge);
  }
#pragma unroll
  for (int i = 0; i < WINDOWS; i++) news[i] = first + 32 * i + lane < end ? __ldcg((tail[i] < swept ? s.changed : s.changed_before) + tail[i]) : 0;

  const auto close = [&](int at, int vertex) { reads[at] = {vertex, 0}, weights[at] = vertex == before || vertex == after ? SHARED : ALONE; };
  int count = 0, open = -1;
#pragma unroll
  for (int i = 0; i < WINDOWS; i++) {
    const unsigned below = (1u << lane) - 1, active = __ballot_sync(ALL_LANES, news[i]);
    if (!active) continue;
    const int neighbour = __shfl_sync(ALL_LANES, head[i], 31 - __clz(active & below)), previous = active & below ? neighbour : open;
    const bool closes = news[i] && previous >= 0 && previous != head[i];
    const unsigned closing = __ballot_sync(ALL_LANES, closes);
    const int at = count + __popc(active & below) + __popc(closing & below) + closes;
    if (closes) close(at - 1, previous);
    if (news[i]) reads[at] = {tail[i], news[i]}, weights[at] = weight[i];
    count += __popc(active) + __popc(closing), open = __shfl_sync(ALL_LANES, head[i], 31 - __clz(active));
  }
  if (count == 0) return 0;
  if (lane == 0) close(count, open);
  else if (lane < GROUP) reads[count + lane] = {0, 0}, weights[count + lane] = 0;
  __syncwarp();
  return count + 1;
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) sssp_lanes(const __grid_constant__ Sweep s) {
  constexpr int ROOM = 2 * 32 * WINDOWS + GROUP;
  __shared__ __align__(16) Read all_reads[THREADS / 32][ROOM];
  __shared__ __align__(16) float all_weights[THREADS / 32][ROOM];
  const int lane = threadIdx.x % 32, warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  const int first = s.first + (blockIdx.x * (THREADS / 32) + warp) * 32 * WINDOWS;
  if (first >= s.end || !__ldg(s.changed_before + s.nodes)) return;
  Read* reads = all_reads[warp];
  float* weights = all_weights[warp];
  const int count = list_reads(s, first, lane, reads, weights);

  const unsigned pitch = 4 * s.pitch, bit = 1u << lane;
  char* column = (char*)s.table + 16 * lane;
  const auto row = [&](unsigned vertex) { return (float4*)(column + (unsigned long long)vertex * pitch); };
  const float4 nothing = make_float4(UNREACHED, UNREACHED, UNREACHED, UNREACHED);
  float4 best = nothing;
  unsigned offered = 0, any = 0;
  for (int at = 0; at < count; at += GROUP) {
    float4 got[GROUP];
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
      const Read read = reads[at + i];
      const unsigned lanes = read.lanes ? read.lanes : offered;
      offered = read.lanes ? offered | read.lanes : 0;
      got[i] = nothing;
      if (lanes & bit) got[i] = __ldcg(row(read.vertex));
    }
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
      const float weight = weights[at + i];
      const float4 x = got[i];
      if (weight >= 0) {
        best = make_float4(fminf(best.x, x.x + weight), fminf(best.y, x.y + weight), fminf(best.z, x.z + weight), fminf(best.w, x.w + weight));
        continue;
      }
      const bool better = best.x < x.x || best.y < x.y || best.z < x.z || best.w < x.w;
      if (const unsigned changed = __ballot_sync(ALL_LANES, better)) {
        const int vertex = reads[at + i].vertex;
        if (better) improve(row(vertex), x, best, weight == SHARED);
        if (lane == 0) atomicOr(s.changed + vertex, changed);
        any = changed;
      }
      best = nothing;
    }
  }
  if (any && lane == 0 && !__ldca(s.changed + s.nodes)) s.changed[s.nodes] = 1;
}
