#include "encode/batch.cuh"

// A token's values, spread over a warp's registers. Those past the end are zeros.
struct Row {
  static constexpr int V = HIDDEN % 256 == 0 ? 8 : HIDDEN % 4 == 0 ? 4 : 1, PACKS = (HIDDEN + 32 * V - 1) / (32 * V), SLOTS = PACKS * V;
  float values[SLOTS] = {};

  // Calls visit(slot, column) for the first value of each of this thread's packs.
  template <class Visit> static __device__ void each(Visit visit) {
    UNROLLED for (int k = 0; k < PACKS; k++) {
      const int column = (32 * k + threadIdx.x % 32) * V;
      if (HIDDEN % (32 * V) == 0 || column < HIDDEN) visit(k * V, column);
    }
  }

  template <class U> __device__ void add(const U* from) {
    each([&](int slot, int column) {
      Pack<U, V> pack;
      pack.template load<false>(from + column);
      UNROLLED for (int i = 0; i < V; i++) values[slot + i] += pack[i];
    });
  }

  __device__ void store(T* to) const {
    each([&](int slot, int column) { Pack<T, V>::of([&](int i) { return values[slot + i]; }).store(to + column); });
  }

  template <class Combine, class Term> __device__ float reduce(Combine combine, Term term) const {
    float total = 0;
    UNROLLED for (int i = 0; i < SLOTS; i++) total = combine(total, term(values[i]));
    return warp_reduce<32>(total, combine);
  }
  __device__ float sum() const { return reduce(Add(), [](float x) { return x; }); }
  __device__ float squares() const { return reduce(Add(), [](float x) { return x * x; }); }

  // Makes the mean 0 and the variance 1.
  __device__ void standardize(float eps) {
    const float mean = sum() / HIDDEN;
    each([&](int slot, int) { UNROLLED for (int i = 0; i < V; i++) values[slot + i] -= mean; });
    const float scale = rsqrtf(squares() / HIDDEN + eps);
    UNROLLED for (int i = 0; i < SLOTS; i++) values[i] *= scale;
  }

  // A norm's weights are followed by its biases.
  __device__ void rescale(const float* norm) {
    Row weights, biases;
    weights.add(norm), biases.add(norm + HIDDEN);
    UNROLLED for (int i = 0; i < SLOTS; i++) values[i] = fmaf(values[i], weights.values[i], biases.values[i]);
  }
};

__device__ inline int own_token() { return blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; }
