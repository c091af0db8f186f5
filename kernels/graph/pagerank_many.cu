// A step of LANES * 4 rankings. They lie side by side, so each edge is read once and brings a whole sector or line.
#ifndef LANES
#define LANES 8
#endif
#include "graph/gather.cuh"
#include "graph/pagerank.cuh"

#ifndef WEIGHTED
#define WEIGHTED 0
#endif

using Ranks = Pack<float, VEC>;

struct Pull {
  const Step& step;
  float jumping[VEC];
  Tally tallies[VEC];

  struct Term {
    Ranks held;
    float chance;
  };

  __device__ void begin(long long) {}

  __device__ Term load(int, int edge, long long at) const {
    Term term;
    term.held.load<false>(step.from + at);
    term.chance = WEIGHTED ? __ldg(step.chances + edge) : 1;
    return term;
  }

  __device__ float value(const Term& term, int i) const { return term.held[i] * term.chance; }
  __device__ float nothing() const { return 0; }
  __device__ float combine(float a, float b) const { return a + b; }

  __device__ void finish(int vertex, long long at, int, const float (&totals)[VEC]) {
    Ranks held, teleport;
    held.load<false>(step.from + at);
    teleport.load<false>(step.teleport + at);
    const float parts = step.parts[vertex];
    Ranks::of([&](int i) {
      return tallies[i].settle(step, step.damping * totals[i] + jumping[i] * teleport[i], held[i], parts);
    }).store(step.to + at);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) pagerank_many(const Step step, const Gather g) {
  Pull op = {step};
  UNROLLED for (int i = 0; i < VEC; i++) op.jumping[i] = step.jumping(threadIdx.x % LANES * VEC + i);
  step.clear_next();
  gather(g, op);
  Tally::add<THREADS, LANES>(op.tallies, step.sums);
}
