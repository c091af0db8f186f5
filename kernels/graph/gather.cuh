// Combines, for each vertex, a row of numbers from each of its neighbours. LANES threads share a vertex, and each
// takes VEC columns. A hub's edges are cut into pieces, whose results a second launch, with HUBS set, combines in a
// fixed order. No float is added atomically, so each run gives the same bits.
//
// An Op says what to combine. load(neighbour, edge, at) reads a Term, of which value(term, i) is a column. combine(a, b)
// joins values, starting from nothing(). begin(at) and finish(vertex, at, degree, totals) surround a vertex's work.
// `at` is the place of the thread's first column in the row of that vertex or neighbour.
#include "rows/pack.cuh"

#ifndef LANES
#define LANES 32
#endif
#ifndef THREADS
#define THREADS 128
#endif
// The most edges that one group of threads takes.
#ifndef PIECE
#define PIECE 128
#endif
#ifndef HUBS
#define HUBS 0
#endif

constexpr int GROUPS = THREADS / LANES;

struct Gather {
  const int* offsets;
  const int* neighbours;
  const int2* pieces;  // a hub, and the piece's first edge
  const int2* hubs;    // a hub, and its first piece
  REAL* partials;      // a row for each piece
  long long vertices, piece_count, hub_count, width;
};

template <class Op>
__device__ void gather_task(const Gather& g, Op& op, long long task, long long column) {
  constexpr int DEPTH = 4;  // loads in flight
  // Pieces are the longest tasks, so they start first.
  const bool whole = task >= g.piece_count;
  int vertex, first, count;
  if (whole) {
    vertex = task - g.piece_count, first = __ldg(g.offsets + vertex), count = __ldg(g.offsets + vertex + 1) - first;
    if (count > PIECE) return;
  } else {
    const int2 piece = __ldg(g.pieces + task);
    vertex = piece.x, first = piece.y, count = min(PIECE, __ldg(g.offsets + vertex + 1) - first);
  }
  const long long at = vertex * g.width + column;
  op.begin(at);
  REAL totals[VEC];
  UNROLLED for (int i = 0; i < VEC; i++) totals[i] = op.nothing();
  _Pragma("unroll 1") for (int done = 0; done < count; done += DEPTH) {
    int neighbours[DEPTH];
    typename Op::Term terms[DEPTH];
    // Past the end it reads the last neighbour again, from the cache. Branches would make each load wait for the last.
    UNROLLED for (int k = 0; k < DEPTH; k++) neighbours[k] = __ldg(g.neighbours + first + min(done + k, count - 1));
    UNROLLED for (int k = 0; k < DEPTH; k++)
      terms[k] = op.load(neighbours[k], first + min(done + k, count - 1), neighbours[k] * g.width + column);
    UNROLLED for (int k = 0; k < DEPTH; k++)
      UNROLLED for (int i = 0; i < VEC; i++)
        totals[i] = op.combine(totals[i], done + k < count ? op.value(terms[k], i) : op.nothing());
  }
  if (whole)
    op.finish(vertex, at, count, totals);
  else
    Pack<REAL, VEC>::of([&](int i) { return totals[i]; }).store(g.partials + task * g.width + column);
}

// The whole block must call it.
template <class Op>
__device__ void gather_hub(const Gather& g, Op& op, int2 hub, long long column) {
  __shared__ REAL shares[VEC][THREADS];
  const int degree = g.offsets[hub.x + 1] - g.offsets[hub.x], pieces = (degree - 1) / PIECE + 1;
  REAL totals[VEC];
  UNROLLED for (int i = 0; i < VEC; i++) totals[i] = op.nothing();
  if (column < g.width) {
    _Pragma("unroll 4") for (int piece = threadIdx.x / LANES; piece < pieces; piece += GROUPS) {
      Pack<REAL, VEC> partial;
      partial.load<false>(g.partials + (hub.y + piece) * g.width + column);
      UNROLLED for (int i = 0; i < VEC; i++) totals[i] = op.combine(totals[i], partial[i]);
    }
  }
  __syncthreads();  // the last hub's shares may still be being read
  UNROLLED for (int i = 0; i < VEC; i++) shares[i][threadIdx.x] = totals[i];
  __syncthreads();
  if (threadIdx.x >= LANES || column >= g.width) return;
  _Pragma("unroll 1") for (int group = 1; group < min(GROUPS, pieces); group++)
    UNROLLED for (int i = 0; i < VEC; i++) totals[i] = op.combine(totals[i], shares[i][group * LANES + threadIdx.x]);
  const long long at = hub.x * g.width + column;
  op.begin(at);
  op.finish(hub.x, at, degree, totals);
}

// Any grid will do. Along x are the vertices or hubs, and along y the slices of LANES * VEC columns.
template <class Op>
__device__ void gather(const Gather& g, Op& op) {
  for (long long slice = blockIdx.y * (LANES * VEC); slice < g.width; slice += gridDim.y * (LANES * VEC)) {
    const long long column = slice + threadIdx.x % LANES * VEC;
    if constexpr (HUBS) {
      for (long long hub = blockIdx.x; hub < g.hub_count; hub += gridDim.x) gather_hub(g, op, g.hubs[hub], column);
    } else if (column < g.width) {
      const long long tasks = g.piece_count + g.vertices, step = (long long)gridDim.x * GROUPS;
      for (long long task = (long long)blockIdx.x * GROUPS + threadIdx.x / LANES; task < tasks; task += step)
        gather_task(g, op, task, column);
    }
  }
}
