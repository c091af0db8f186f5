// One of a layer's products on Hopper, with all that lies between it and the next one.
//
// A product that follows a layer norm reads y, the norm's input. The norm's weights and biases are folded into the
// product's, whose rows are centred so that the mean of y drops out. That leaves one scale for each row:
//   out = activation(scale[row] * sum + bias[column])
// A RESIDUAL product normalises its own tile of y, adds to it in place, and writes the new moments.
//
// k is short, so an epilogue would be much of a tile's time. The sums are only scaled and rounded to 16 bits. They then
// wait in registers, and are finished a part at a time while the tensor cores work on the next tile.
#ifndef BM
#define BM 128
#define BN 256
#define STAGES 4
#define CLUSTER 1
#define OUTPUTS 3072
#define INPUTS 768
#define GELU 1
#define RESIDUAL 0
#endif
#include "encode/product.cuh"

constexpr int ACROSS = OUTPUTS / BN, PARTS = BN / 32, BUSY_SLICES = SLICES < PARTS ? SLICES : PARTS;

#if ELEMENT_BYTES == 1 && !RESIDUAL
typedef RowScale RowFacts;
#else
typedef RowMoments RowFacts;
#endif
#if ELEMENT_BYTES == 1 && GELU
typedef __nv_fp8_e4m3 Out;
#else
typedef T Out;
#endif

template <class Value> __device__ void store_run(T* to, Value value) { Eight::of(value).store(to); }
#ifdef WITH_FP8
template <class Value> __device__ void store_run(__nv_fp8_e4m3* to, Value value) {
  const auto four = [&](int i) { return __nv_fp8x4_e4m3(float4{value(i), value(i + 1), value(i + 2), value(i + 3)}).__x; };
  *(uint2*)to = {four(0), four(4)};
}
#endif

// A thread's share of a tile that has been multiplied, but not finished. Its rows are `row` and the one 8 below.
// Buffers have room for whole tiles, and rows past the batch's end hold values that nobody reads.
struct Held {
  const Step& step;
  const float* columns;
  int row = 0, column = 0;
  Eight sums[PARTS][2], residuals[PARTS][2];
  Standard standards[2];
  float2 moments[2];

  __device__ Out* place(int part, int lower) const { return (Out*)step.out + (row * OUTPUTS + column) + (8 * lower * OUTPUTS + 32 * part); }

  __device__ void take(const float (&from)[BN / 2], Corner own, const Standard (&rows)[2]) {
    row = own.row, column = own.column;
    UNROLLED for (int lower = 0; lower < 2; lower++) {
      standards[lower] = rows[lower];
      const float scale = (RESIDUAL ? 1 : rows[lower].scale) * (ELEMENT_BYTES == 1 ? step.scale : 1);
      UNROLLED for (int part = 0; part < PARTS; part++) {
        uint4& run = (sums[part][lower] = Eight::of([&](int i) { return sum_at(from, part, lower, i) * scale; })).words[0];
        asm volatile("" : "+r"(run.x), "+r"(run.y), "+r"(run.z), "+r"(run.w));  // or the rounding moves into the next tile
      }
    }
  }

  __device__ void fetch(int part) {
    UNROLLED for (int lower = 0; lower < 2 * RESIDUAL; lower++) residuals[part][lower].load<false>((const T*)place(part, lower));
  }

  __device__ void finish(int part) {
    Pack<float, 8> bias, weight;
    bias.load<false>(columns + column + 32 * part);
    if (RESIDUAL) weight.load<false>(columns + OUTPUTS + column + 32 * part);
    UNROLLED for (int lower = 0; lower < 2; lower++) {
      float2& moment = moments[lower];
      if (part % 2 == 0) moment = {};
      store_run(place(part, lower), [&](int i) {
        float x = sums[part][lower][i] + bias[i];
        if (GELU) x = gelu(x) * (sizeof(Out) == 1 ? step.out_scale : 1);
        if (RESIDUAL) {
          x = fmaf(fmaf(residuals[part][lower][i], standards[lower].scale, standards[lower].shift), weight[i], x);
          moment = {moment.x + x, fmaf(x, x, moment.y)};
        }
        return x;
      });
    }
    if (!RESIDUAL || part % 2 == 0) return;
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

__device__ inline void consume(const Step& step, const float* columns, Ring ring, Tiles tiles, int warp) {
  const int lane = threadIdx.x % 32;
  Consumer consumer{ring, warp / 4};
  Held held{step, columns};
  float sums[BN / 2];
  for (int index = blockIdx.x / CLUSTER; index < tiles.count; index += gridDim.x / CLUSTER) {
    const bool holding = index >= gridDim.x / CLUSTER;
    UNROLLED for (int slice = 0; slice < BUSY_SLICES; slice++) {
      const int first = slice * PARTS / BUSY_SLICES, last = (slice + 1) * PARTS / BUSY_SLICES;
      // Reads that the first tile skipped would each hold a register through the whole loop.
      UNROLLED for (int part = first; part < last; part++) held.fetch(part);
      consumer.multiply(sums, slice == 0);
      if (holding) UNROLLED for (int part = first; part < last; part++) held.finish(part);
    }
    const Corner corner = tiles(index), own = {corner.row + 16 * warp + lane / 4, corner.column + lane % 4 * 8};
    RowFacts facts[2];
    UNROLLED for (int lower = 0; lower < 2; lower++) {
      facts[lower].load(step.rows, own.row + 8 * lower);
      if (RESIDUAL && lane % 4 < BN / 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const T*)step.out + (own.row + 8 * lower) * OUTPUTS + corner.column + lane % 4 * 64));
    }
#pragma unroll 1
    for (int slice = BUSY_SLICES; slice < SLICES; slice++) consumer.multiply(sums, false);
    const Standard rows[2] = {facts[0].standard(step.eps), facts[1].standard(step.eps)};
    consumer.finish(sums);
    held.take(sums, own, rows);
  }
  if (blockIdx.x / CLUSTER >= tiles.count) return;
  UNROLLED for (int part = 0; part < PARTS; part++) held.fetch(part);
  UNROLLED for (int part = 0; part < PARTS; part++) held.finish(part);
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1) CLUSTERED
    encode_linear(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const __grid_constant__ Step step) {
  extern __shared__ __align__(1024) char memory[];
  const Ring ring{(unsigned)__cvta_generic_to_shared(memory)};
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) prefetch(a), prefetch(b);
  const Tiles tiles{(step.batch->tokens + BM * CLUSTER - 1) / (BM * CLUSTER) * ACROSS, step.backward};
  float4* columns = (float4*)(memory + OWN_AT);
  for (int i = threadIdx.x; i < (1 + RESIDUAL) * OUTPUTS / 4; i += 128 * (1 + CONSUMERS)) columns[i] = ((const float4*)step.columns)[i];
  ring.set_up(4 * CONSUMERS);

  constexpr bool LEND = BN > 128;
  if (warp < 4) {
    if (LEND) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == 0) produce<1>(a, b, ring, tiles.count, 0, tiles);
  } else {
    if (LEND) asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    wait_for_earlier_kernel();
    allow_next_kernel();
    consume(step, (const float*)columns, ring, tiles, warp - 4);
  }
  if (CLUSTER > 1) sync_cluster();
}
