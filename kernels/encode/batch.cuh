#ifndef T
#define T __half  // of the activations
#define WITH_FP16
#define HIDDEN 768
#endif

#include "common/overlap.cuh"
#include "rows/pack.cuh"

// What differs between the batches that one CUDA graph serves. It is copied before the pass's first kernel starts, so
// any kernel may read it without waiting for the one before.
struct Batch {
  float* out;
  int tokens, texts;
  int groups;  // see attend.cu
  int skip;    // tokens at the start of each text that pooling leaves out
};

// On Hopper a layer norm has no kernel. Whoever writes a row also writes its sum and its sum of squares, for each 64
// columns, and whoever reads the row normalises it.
[[maybe_unused]] constexpr int MOMENTS = HIDDEN / 64;
