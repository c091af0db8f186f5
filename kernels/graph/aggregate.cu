// The sum, mean or maximum of each vertex's neighbours' features, and the passes that give their gradients.
#include "graph/gather.cuh"

enum Pass {
  SUM,            // also its own gradient, on the reversed graph
  MEAN,
  MAX,
  MEAN_BACKWARD,  // on the reversed graph: rows is the gradient, and each is divided by its vertex's degree
  TIES,           // divides the gradient of each maximum by the number of neighbours that reach it
  MAX_BACKWARD,   // on the reversed graph: rows is the maxima, and those that a vertex reaches give it their share
};
#ifndef PASS
#define PASS MEAN
#endif
// A part of a graph has neighbours beyond its own vertices, whose rows are in `own`. It takes the first three passes.
#ifndef GHOSTS
#define GHOSTS 0
#endif

using Features = Pack<T, VEC>;
using Reals = Pack<REAL, VEC>;

struct Aggregate {
  const T* rows;      // what is gathered
  const T* own;       // what they are compared with: the maxima for TIES, and the features for MAX_BACKWARD
  const void* extra;  // the graph's offsets for MEAN_BACKWARD, the gradient for TIES, and its result for MAX_BACKWARD
  void* out;
  int vertices;
  Features mine;

  struct Term {
    Features row;
    Reals shares;
    int degree;
  };

  __device__ void begin(long long at) {
    if constexpr (PASS == TIES || PASS == MAX_BACKWARD) mine.load<false>(own + at);
  }

  __device__ Term load(int neighbour, int, long long at) const {
    Term term;
    term.row.load<false>((GHOSTS && neighbour >= vertices ? own : rows) + at);
    if constexpr (PASS == MAX_BACKWARD) term.shares.load<false>((const REAL*)extra + at);
    if constexpr (PASS == MEAN_BACKWARD) term.degree = ((const int*)extra)[neighbour + 1] - ((const int*)extra)[neighbour];
    return term;
  }

  __device__ REAL value(const Term& term, int i) const {
    if constexpr (PASS == MEAN_BACKWARD) return term.row[i] * reciprocal(term.degree);
    else if constexpr (PASS == TIES) return term.row[i] == mine[i];
    else if constexpr (PASS == MAX_BACKWARD) return term.row[i] == mine[i] ? term.shares[i] : 0;
    else return term.row[i];
  }

  __device__ static REAL reciprocal(int degree) {
    return sizeof(REAL) == 4 ? REAL(__fdividef(1.0f, degree)) : 1 / REAL(degree);
  }

  __device__ REAL nothing() const { return PASS == MAX ? -__int_as_float(0x7f800000) : 0; }

  // A NaN wins, as in torch.
  __device__ REAL combine(REAL a, REAL b) const { return PASS != MAX ? a + b : b > a || b != b ? b : a; }

  __device__ void finish(int, long long at, int degree, const REAL (&totals)[VEC]) const {
    if constexpr (PASS == TIES) {
      Features grad;
      grad.load<false>((const T*)extra + at);
      Reals::of([&](int i) { return grad[i] / max(totals[i], REAL(1)); }).store((REAL*)out + at);
    } else {
      const Features result = Features::of([&](int i) { return !degree ? 0 : PASS == MEAN ? totals[i] / degree : totals[i]; });
      // Results would push features out of the L2 cache.
      __stcs((Features::Word*)((T*)out + at), result.words[0]);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    aggregate(const Gather g, const T* rows, const T* own, const void* extra, void* out) {
  Aggregate op = {rows, own, extra, out, int(g.vertices)};
  gather(g, op);
}
