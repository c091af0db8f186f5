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
#define DIM 64  // of a head
#endif
#define PIPELINED 1
#define CAUSAL 0
#define WARPS 4
#define STRIPS 1
#define ALIGNED 1
#include "encode/product.cuh"
#include "attention/flash.cuh"

constexpr int ACROSS = HIDDEN / 64, HEADS = 64 / DIM;

// The tile is stored as strips of 8 columns, with no swizzle, so that a product may start at any text's first row.
// Two more rows put a thread's neighbours in other banks. Attention reads 64 rows at a time, and gives those that are
// not its text's no weight. They need only be finite, and so must be a margin after the last strip.
constexpr int STRIP_BYTES = (BM + 2) * 16, TILE_BYTES = BN / 8 * STRIP_BYTES + 64 * 16;

// Describes blocks of 8 by 8 values to the tensor cores, by their distances along k and across it.
__device__ inline unsigned long long describe_blocks(unsigned address, unsigned long long along, unsigned long long across) {
  return (address & 0x3ffff) >> 4 | along >> 4 << 16 | across >> 4 << 32;
}

// These must be wgmma too: mma.sync does not get the tensor cores while the consumers have products queued.
#define SIXTEEN "%7, %8, %9" TEN(1) ", %20, %21, %22"
#define SMALL_PRODUCT(WIDTH, NAMES, A, OPTIONS, ...)                                                                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0; wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32." FACTORS  \
               " {" NAMES "}, " A ", %1, add, 1, 1, " OPTIONS "; }"                                                     \
               : "+l"(a.descriptor), "+l"(b), "+r"(add), "+r"(a.words[0]), "+r"(a.words[1]), "+r"(a.words[2]), "+r"(a.words[3]), __VA_ARGS__)

__device__ inline void start_scores(float (&sums)[32], Source a, unsigned long long b, int add) {
  SMALL_PRODUCT(64, NAMES_64, "%0", "0, 0", SUMS_64);
}

__device__ inline void start_values(float (&sums)[DIM / 2], Source a, unsigned long long b, int add) {
#if DIM == 64
  SMALL_PRODUCT(64, NAMES_64, "{%3, %4, %5, %6}", "1", SUMS_64);
#else
  SMALL_PRODUCT(32, SIXTEEN, "{%3, %4, %5, %6}", "1", FOUR(0), FOUR(4), FOUR(8), FOUR(12));
#endif
}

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
        Eight run = Eight::of([&](int i) { return fmaf(sum_at(sums, part, lower, i), scales[lower], part < 2 ? biases[part % 2][i] : 0); });
        if (part >= 4 && row + 8 * lower >= rows) run = {};
        char* line = to.tile + 4 * part * STRIP_BYTES + (row + 8 * lower) * 16;
        // v keeps the order of the sums, so that attention's own sums are neighbours in the result.
        if (part < 4) run.store((T*)(line + lane % 4 * STRIP_BYTES));
        else UNROLLED for (int i = 0; i < 4; i++) ((unsigned*)(line + i * STRIP_BYTES))[lane % 4] = ((const unsigned*)run.words)[i];
      }
    }
    publish_shared();
    to.full.arrive();
  }
}

// The warpgroup's 64 queries of one head, with the keys and values of their text. q and out are at its first row.
__device__ inline void attend_queries(unsigned q, int first, int length, float scale, T* out) {
  const auto queries = describe_blocks(q + 16 * first, STRIP_BYTES, 128);
  Warp warp;
  auto& sums = (float(&)[DIM / 2])warp.sums;
#pragma unroll 1
  for (int done = 0; done < length; done += KEYS) {
    const auto keys = describe_blocks(q + 8 * STRIP_BYTES + 16 * done, STRIP_BYTES, 128);
    const auto values = describe_blocks(q + 16 * STRIP_BYTES + 16 * done, 128, STRIP_BYTES);
    float scores[1][2 * GROUPS][4];
    begin_products();
    UNROLLED for (int step = 0; step < DEPTH; step++)
      start_scores((float(&)[32])scores, {queries + step * STRIP_BYTES / 8}, keys + step * STRIP_BYTES / 8, step);
    commit_products();
    wait_for_products<0>();
    pin((float(&)[32])scores);
    warp.soften<false>(scores, length - done, 0, scale);
    pin(sums);
    for (auto& group : warp.weights[0])
      for (unsigned& pair : group) asm volatile("" : "+r"(pair)::"memory");
    begin_products();
    UNROLLED for (int g = 0; g < GROUPS; g++) {
      const unsigned* weights = warp.weights[0][g];
      start_values(sums, {0, {weights[0], weights[1], weights[2], weights[3]}}, values + 16 * g, 1);
    }
    commit_products();
    wait_for_products<0>();
    pin(sums);
  }
  const int lane = threadIdx.x % 32;
  UNROLLED for (int lower = 0; lower < 2; lower++) {
    const int row = first + threadIdx.x / 32 % 4 * 16 + 8 * lower + lane / 4;
    const float share = 1 / warp_reduce<4>(warp.totals[lower], Add());
    UNROLLED for (int part = 0; part < DIM / 32; part++) {
      const Eight run = Eight::of([&](int i) { return warp.sums[0][4 * part + i / 2][2 * lower + i % 2] * share; });
      if (row < length) run.store(out + row * HIDDEN + 32 * part + lane % 4 * 8);
    }
  }
}

__device__ inline void attend_groups(const Step& step, Groups groups, Handover from) {
  const unsigned tile = __cvta_generic_to_shared(from.tile);
  for (int index = blockIdx.x / CLUSTER; index < groups.count; index += gridDim.x / CLUSTER, from.phase ^= 1) {
    const Group group = groups(index);
    const int top = step.starts[group.first];
    from.full.wait(from.phase);
    for (int text = group.first, begin = top; text < group.last; text++) {
      const int length = __shfl_sync(~0u, step.starts[text + 1] - begin, 0);
#pragma unroll 1
      for (int i = 0; i < (length + 63) / 64 * HEADS; i++)
        attend_queries(tile + i % HEADS * DIM / 8 * STRIP_BYTES + (begin - top) * 16, i / HEADS * 64, length, step.out_scale * LOG2_E,
                       (T*)step.out + begin * HIDDEN + group.column + i % HEADS * DIM);
      begin += length;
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
  for (int i = threadIdx.x; i < TILE_BYTES / 16; i += 512) ((uint4*)handover.tile)[i] = {};
  publish_shared();
  const Groups groups{step};
  ring.set_up(4 * CONSUMERS);

  if (warp < 4) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    if (threadIdx.x == 0)
      produce<3, false>(a, b, ring, groups.count, [&](int index) {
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
    attend_groups(step, groups, handover);
  }
  if (CLUSTER > 1) sync_cluster();
}
