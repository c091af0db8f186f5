// The product that makes q, k and v, and attention on them, for texts of at most 128 tokens on Hopper.
//
// The host packs whole texts into groups of at most 128 rows. A tile is a group by 64 columns each of q, k and v, which
// is one head or two. The consumers leave it in shared memory, where a warpgroup of its own attends while they multiply
// the next. So q, k and v never reach global memory. The result has the bits that linear.cu and attention would give.
#define BM 128
#define BN 192
#define STAGES 4
#define INPUTS HIDDEN
#ifndef CLUSTER
#define CLUSTER 1
#define EXTRA 0
#define DIM 64  // of a head
#endif
#define PIPELINED 1
#define CAUSAL 0
#define WARPS 4
#define STRIPS 1
#define ALIGNED 1
#include "encode/product.cuh"
#include "attention/flash.cuh"

constexpr int ACROSS = HIDDEN / 64, HEADS = 64 / DIM, HEAD_BYTES = BM * PITCH;
// Attention reads whole strips of 16 rows, and gives those of other texts no weight. They need only be finite.
constexpr int MARGIN_AT = 3 * HEADS * HEAD_BYTES, MARGIN_BYTES = 16 * PITCH;

#if ELEMENT_BYTES == 1
typedef RowScale RowFacts;
#else
typedef RowMoments RowFacts;
#endif

struct Group {
  int first, last;  // texts, of which the last is not included
  int column;
};

struct Groups {
  const Step& step;
  int groups = step.batch->groups, count = (groups + CLUSTER - 1) / CLUSTER * ACROSS;

  __device__ Group operator()(unsigned index) const {
    if (step.backward) index = count - 1 - index;
    const int group = index / ACROSS * CLUSTER + blockIdx.x % CLUSTER;
    return {step.groups[group], step.groups[min(group + 1, groups)], int(index % ACROSS) * 64};
  }
};

// The tile between the consumers and the attending warps.
struct Handover {
  char* tile;
  Barrier full, empty;
  int phase = 0;
};

__device__ inline void consume(const Step& step, Ring ring, Groups groups, Handover to, int warp) {
  const int lane = threadIdx.x % 32, row = 16 * warp + lane / 4;
  Consumer consumer{ring, warp / 4};
  float sums[BN / 2];
  for (int index = blockIdx.x / CLUSTER; index < groups.count; index += gridDim.x / CLUSTER, to.phase ^= 1) {
    const Group group = groups(index);
    consumer.multiply(sums, true);
    const int begin = step.starts[group.first], rows = step.starts[group.last] - begin;
    constexpr int EARLY = (SLICES + 1) / 2;
#pragma unroll 1
    for (int slice = 1; slice < EARLY; slice++) consumer.multiply(sums, false);
    RowFacts facts[2];
    Pack<float, 8> biases[2];  // of q. Softmax ignores those of k, and those of v are part of the next product's.
    UNROLLED for (int i = 0; i < 2; i++) {
      facts[i].load(step.rows, begin + row + 8 * i);
      biases[i].load<false>(step.columns + group.column + 32 * i + lane % 4 * 8);
    }
#pragma unroll 1
    for (int slice = EARLY; slice < SLICES; slice++) consumer.multiply(sums, false);
    float scales[2];
    UNROLLED for (int i = 0; i < 2; i++) scales[i] = facts[i].standard(step.eps).scale * (ELEMENT_BYTES == 1 ? step.scale : 1);
    to.empty.wait(to.phase ^ 1);
    consumer.finish(sums);

    UNROLLED for (int part = 0; part < BN / 32; part++) {
      UNROLLED for (int lower = 0; lower < 2; lower++) {
        Eight run = Eight::of([&](int i) { return sum_at(sums, part, lower, i) * scales[lower]; });
        if (part < 2) run = Eight::of([&](int i) { return run[i] + biases[part][i]; });
        if (part >= 4 && row + 8 * lower >= rows) run = {};
        char* line = to.tile + 32 * part / DIM * HEAD_BYTES + (row + 8 * lower) * PITCH + 32 * part % DIM * 2;
        // v keeps the order of the sums, so that attention's own sums are neighbours in the result.
        if (part < 4) run.store((T*)line + lane % 4 * 8);
        else UNROLLED for (int i = 0; i < 4; i++) ((unsigned*)line)[4 * i + lane % 4] = ((const unsigned*)run.words)[i];
      }
    }
    to.full.arrive();
  }
}

// One warp's strip of queries, with the keys and values of its text. Pointers are to the text's first row.
__device__ inline void attend_strip(const char* q, int first, int length, float scale, T* out) {
  const char *queries = q + first * PITCH, *keys = q + HEADS * HEAD_BYTES, *values = keys + HEADS * HEAD_BYTES;
  Warp warp;
#pragma unroll 1
  for (int count = length; count > 0; count -= KEYS, keys += KEYS * PITCH, values += KEYS * PITCH) {
    if (count >= KEYS) warp.weigh<true>(queries, keys, count, 0, scale), warp.gather<true>(values, count);
    else warp.weigh<false>(queries, keys, count, 0, scale), warp.gather<false>(values, count);
  }
  const int lane = threadIdx.x % 32;
  UNROLLED for (int lower = 0; lower < 2; lower++) {
    const int row = first + 8 * lower + lane / 4;
    const float share = 1 / warp_reduce<4>(warp.totals[lower], Add());
    UNROLLED for (int part = 0; part < DIM / 32; part++) {
      const Eight run = Eight::of([&](int i) { return warp.sums[0][4 * part + i / 2][2 * lower + i % 2] * share; });
      if (row < length) run.store(out + row * HIDDEN + 32 * part + lane % 4 * 8);
    }
  }
}

__device__ inline void attend_groups(const Step& step, Groups groups, Handover from, int warp) {
  for (int index = blockIdx.x / CLUSTER; index < groups.count; index += gridDim.x / CLUSTER, from.phase ^= 1) {
    const Group group = groups(index);
    const int top = step.starts[group.first];
    from.full.wait(from.phase);
    // The strips of all the texts and heads are dealt to the warps in turn.
    for (int text = group.first, begin = top, strip = warp; text < group.last && !EXTRA; text++) {
      const int length = step.starts[text + 1] - begin, strips = (length + 15) / 16 * HEADS;
      for (; strip < strips; strip += 4)
        attend_strip(from.tile + strip % HEADS * HEAD_BYTES + (begin - top) * PITCH, strip / HEADS * 16, length, step.out_scale * LOG2_E,
                     (T*)step.out + begin * HIDDEN + group.column + strip % HEADS * DIM);
      strip -= strips, begin += length;
    }
    from.empty.arrive();
  }
}

extern "C" __global__ void __launch_bounds__(512, 1) CLUSTERED
    encode_attend(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const __grid_constant__ Step step) {
  extern __shared__ __align__(1024) char memory[];
  const Ring ring{(unsigned)__cvta_generic_to_shared(memory)};
  const Handover handover{memory + OWN_AT, {ring.base + OWN_AT - 16}, {ring.base + OWN_AT - 8}};
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) prefetch(a), prefetch(b), handover.full.init(128 * CONSUMERS), handover.empty.init(128);
  if (threadIdx.x < MARGIN_BYTES / 16) ((uint4*)(handover.tile + MARGIN_AT))[threadIdx.x] = {};
  const Groups groups{step};
  ring.set_up(4 * CONSUMERS);

  if (warp < 4) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    if (threadIdx.x == 0)
      produce<3>(a, b, ring, groups.count, HIDDEN, [&](int index) {
        const Group group = groups(index);
        return Corner{step.starts[group.first], group.column};
      });
  } else if (warp < 12) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
    wait_for_earlier_kernel();
    allow_next_kernel();
    consume(step, ring, groups, handover, warp - 4);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
    wait_for_earlier_kernel();
    attend_groups(step, groups, handover, warp - 12);
  }
  if (CLUSTER > 1) sync_cluster();
}
