// One of a layer's products on Hopper, with all that lies between it and the next one.
//
// A product that follows a layer norm reads y, the norm's input. The norm's weights and biases are folded into the
// product's, whose rows are centred so that the mean of y drops out. That leaves one scale for each row:
//   out = activation(scale[row] * sum + bias[column])
// A RESIDUAL product normalises its own tile of y, adds to it in place, and writes the new moments.
//
// k is short, so an epilogue would be much of a tile's time. The sums only get their scale and bias, and are rounded
// to 16 bits. They then wait in registers, and are finished a part at a time while the tensor cores work on the next tile.
#ifndef BM
#define BM 128
#define BN 256
#define STAGES 4
#define CLUSTER 1
#define OUTPUTS 3072
#define INPUTS 768
#define GELU 1
#define RESIDUAL 0
#define FP8_OUT 0
#endif
#include "encode/product.cuh"

constexpr int ACROSS = OUTPUTS / BN, PARTS = BN / 32;
// The slices during which parts are finished. The last is left free, for the reads that the next epilogue needs.
constexpr int BUSY_SLICES = SLICES > PARTS ? PARTS : SLICES > 1 ? SLICES - 1 : 1;

#if ELEMENT_BYTES == 1 && !RESIDUAL
typedef RowScale RowFacts;
#else
typedef RowMoments RowFacts;
#endif
#if FP8_OUT
typedef __nv_fp8_e4m3 Out;
#else
typedef T Out;
#endif

// matmul's exact GELU, with a polynomial two terms shorter. Its error is under 3e-6, and where the result is over 0.01,
// under a twenty-fifth of float16's rounding.
__device__ inline float short_gelu(float x) {
  constexpr float terms[] = {-4.361459e-4f, 6.8360822e-3f, -0.0512958845f, -0.46035941f, -1.15079606f, -1.f};
  float tail = terms[0];
  UNROLLED for (int i = 1; i < sizeof terms / sizeof *terms; i++) tail = fmaf(tail, fabsf(x), terms[i]);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
  return fmaf(-fabsf(x), tail, relu(x));
}

#if FP8_OUT
// The same in pairs of float16, for a result that fp8 will round by up to 6%. It is within 1%, or else 4e-5.
__device__ inline uint2 narrow_gelu(const Eight& sums, float scale) {
  const auto both = [](float x) { return __float2half2_rn(x); };
  __nv_fp8x2_storage_t results[4];
  UNROLLED for (int i = 0; i < 4; i++) {
    const __half2 x = ((const __half2*)sums.words)[i], t = __habs2(x);
    __half2 tail = __hfma2(__hfma2(__hfma2(both(-0.02138867f), t, both(-0.50777849f)), t, both(-1.12819978f)), t, both(-1));
    asm("ex2.approx.f16x2 %0, %0;" : "+r"((unsigned&)tail));
    results[i] = __nv_cvt_halfraw2_to_fp8x2(__hfma2(-t, tail, __hmax2_nan(x, both(0))) * both(scale), __NV_SATFINITE, __NV_E4M3);
  }
  return {results[0] | unsigned(results[1]) << 16, results[2] | unsigned(results[3]) << 16};
}
#endif

// Brings a thread's own values of y through shared memory. Behind the copy engine's traffic a read takes longer than a
// slice, so they are asked for AHEAD parts early, and there are no registers to hold them meanwhile.
struct Residuals {
  static constexpr int AHEAD = PARTS > 4 ? PARTS / 2 : PARTS;
  Eight* slots;

  __device__ Eight& slot(int part, int lower) const { return slots[(part % AHEAD * 2 + lower) * 128 * CONSUMERS]; }

  // Each call is one group of copies, even past the last part.
  __device__ void request(const T* corner, int part, int lower) const {
    if (part < PARTS)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(&slot(part, lower))),
                   "l"(corner + 8 * lower * OUTPUTS + 32 * part) : "memory");
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  __device__ void start(const T* corner) const {
    UNROLLED for (int i = 0; i < 2 * AHEAD; i++) request(corner, i / 2, i % 2);
    const int later = AHEAD + threadIdx.x % 4;
    UNROLLED for (int lower = 0; lower < 2; lower++)
      if (later < PARTS) asm volatile("prefetch.global.L2 [%0];" ::"l"(corner + 8 * lower * OUTPUTS + 32 * later));
  }

  // They must be taken in the order of the requests.
  __device__ Eight take(int part, int lower) const {
    asm volatile("cp.async.wait_group %0;" ::"n"(2 * AHEAD - 1) : "memory");
    return slot(part, lower);
  }
};

// A thread's share of a tile that has been multiplied, but not finished. Its rows are `row` and the one 8 below.
// Buffers have room for whole tiles, and rows past the batch's end hold values that nobody reads.
struct Held {
  const Step& step;
  Residuals residuals;
  int row = 0, column = 0;
  Eight sums[PARTS][2];
  Pack<float, 8> weights[PARTS];  // of the residual's norm
  Standard standards[2];
  float2 moments[2];

  __device__ Out* place(int part, int lower) const { return (Out*)step.out + (row * OUTPUTS + column) + (8 * lower * OUTPUTS + 32 * part); }

  __device__ void take(const float (&from)[BN / 2], Corner own, const Standard (&rows)[2], const Pack<float, 8> (&biases)[PARTS]) {
    row = own.row, column = own.column, standards[0] = rows[0], standards[1] = rows[1];
    UNROLLED for (int part = 0; part < PARTS; part++) {
      UNROLLED for (int lower = 0; lower < 2; lower++) {
        const float scale = (RESIDUAL ? 1 : rows[lower].scale) * (ELEMENT_BYTES == 1 ? step.scale : 1);
        sums[part][lower] = Eight::of([&](int i) { return fmaf(sum_at(from, part, lower, i), scale, biases[part][i]); });
        uint4& run = sums[part][lower].words[0];
        asm volatile("" : "+r"(run.x), "+r"(run.y), "+r"(run.z), "+r"(run.w));  // or the rounding moves into the next tile
      }
    }
  }

  __device__ void fetch(int part) {
    if (RESIDUAL) weights[part].load<false>(step.columns + OUTPUTS + column + 32 * part);
  }

  __device__ void finish(int part, int lower) {
    const Eight& own = sums[part][lower];
#if FP8_OUT
    *(uint2*)place(part, lower) = narrow_gelu(own, step.out_scale);
#elif GELU
    Eight::of([&](int i) { return short_gelu(own[i]); }).store(place(part, lower));
#elif RESIDUAL
    const Eight y = residuals.take(part, lower);
    float2& moment = moments[lower];
    if (part % 2 == 0) moment = {};
    Eight::of([&](int i) {
      const float x = fmaf(fmaf(y[i], standards[lower].scale, standards[lower].shift), weights[part][i], own[i]);
      moment = {moment.x + x, fmaf(x, x, moment.y)};
      return x;
    }).store(place(part, lower));
    residuals.request(place(0, 0), part + Residuals::AHEAD, lower);
    if (part % 2 == 1 && lower) write_moments(part);
#else
    own.store(place(part, lower));
#endif
  }

  __device__ void write_moments(int part) const {
    // The row's four threads each end with one of the four totals.
    const int low = threadIdx.x % 2, high = threadIdx.x / 2 % 2;
    const auto trade = [](float a, float b, int keep_b, int with) { return (keep_b ? b : a) + __shfl_xor_sync(~0u, keep_b ? a : b, with); };
    const float total = trade(trade(moments[0].x, moments[0].y, low, 1), trade(moments[1].x, moments[1].y, low, 1), high, 2);
    ((float*)step.moments)[((row + 8 * high) * MOMENTS + (unsigned)column / 64 + part / 2) * 2 + low] = total;
  }
};

struct Tiles {
  int count, backward;

  __device__ Corner operator()(unsigned index) const {
    if (backward) index = count - 1 - index;
    return {int(index / ACROSS * CLUSTER + blockIdx.x % CLUSTER) * BM, int(index % ACROSS) * BN};
  }
};

__device__ inline void consume(const Step& step, Ring ring, Residuals residuals, Tiles tiles, int warp) {
  if (blockIdx.x / CLUSTER >= tiles.count) return;
  const int lane = threadIdx.x % 32;
  Consumer consumer{ring, warp / 4};
  Held held{step, residuals};
  held.column = tiles(blockIdx.x / CLUSTER).column + lane % 4 * 8;  // so that the first tile's reads warm the cache
  float sums[BN / 2];
  for (int index = blockIdx.x / CLUSTER; index < tiles.count; index += gridDim.x / CLUSTER) {
    const bool holding = index >= gridDim.x / CLUSTER;
    UNROLLED for (int slice = 0; slice < BUSY_SLICES; slice++) {
      const int first = slice * PARTS / BUSY_SLICES, last = (slice + 1) * PARTS / BUSY_SLICES;
      // Reads that the first tile skipped would each hold a register through the whole loop.
      UNROLLED for (int part = first; part < last; part++) held.fetch(part);
      consumer.multiply(sums, slice == 0, [&](int half) {
        const int count = last - first;
        if (holding) UNROLLED for (int i = half * count; i < (half + 1) * count; i++) held.finish(first + i / 2, i % 2);
      });
    }
    const Corner corner = tiles(index), own = {corner.row + 16 * warp + lane / 4, corner.column + lane % 4 * 8};
    RowFacts facts[2];
    UNROLLED for (int lower = 0; lower < 2; lower++) facts[lower].load(step.rows, own.row + 8 * lower);
    if (RESIDUAL) residuals.start((const T*)step.out + own.row * OUTPUTS + own.column);
    Pack<float, 8> biases[PARTS];
    UNROLLED for (int part = 0; part < PARTS; part++) biases[part].load<false>(step.columns + own.column + 32 * part);
#pragma unroll 1
    for (int slice = BUSY_SLICES; slice < SLICES; slice++) consumer.multiply(sums, false);
    const Standard rows[2] = {facts[0].standard(step.eps), facts[1].standard(step.eps)};
    consumer.finish(sums);
    held.take(sums, own, rows, biases);
  }
  UNROLLED for (int part = 0; part < PARTS; part++) held.fetch(part);
  UNROLLED for (int part = 0; part < PARTS; part++) held.finish(part, 0), held.finish(part, 1);
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1) CLUSTERED
    encode_linear(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const __grid_constant__ Step step) {
  extern __shared__ __align__(1024) char memory[];
  const Ring ring{(unsigned)__cvta_generic_to_shared(memory)};
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) prefetch(a), prefetch(b);
  const Tiles tiles{(step.batch->tokens + BM * CLUSTER - 1) / (BM * CLUSTER) * ACROSS, step.backward};
  ring.set_up(4 * CONSUMERS);

  constexpr bool LEND = BN > 128;
  if (warp < 4) {
    if (LEND) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == 0) produce<1, RESIDUAL>(a, b, ring, tiles.count, tiles);
  } else {
    if (LEND) asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    wait_for_earlier_kernel();
    allow_next_kernel();
    consume(step, ring, {(Eight*)(memory + OWN_AT) + (threadIdx.x - 128)}, tiles, warp - 4);
  }
  if (CLUSTER > 1) sync_cluster();
}
