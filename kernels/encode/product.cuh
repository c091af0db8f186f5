// What the encoder's Hopper kernels share: the loop of matmul/wgmma.cu, for factors that are both stored along k.
// Include it after BM, BN, STAGES, CLUSTER and INPUTS, the products' depth, are defined.
//
// The host reorders each 32 rows of a weight, so that the 8 sums that a thread has of them, in each of its two rows,
// are neighbours in the result. Epilogues then read and write 16 bytes at a time, straight from registers.
#define B_ALONG_K 1
#define TOUT T
#include "encode/batch.cuh"
#include "matmul/tensor_cores.cuh"
#include "matmul/hopper.cuh"

constexpr int CONSUMERS = BM / 64, SLICE_DEPTH = 128 / ELEMENT_BYTES, SLICES = (INPUTS + SLICE_DEPTH - 1) / SLICE_DEPTH;
constexpr int STAGE_BYTES = (BM + BN) * 128, BARRIERS_AT = STAGES * STAGE_BYTES, OWN_AT = BARRIERS_AT + 256;
#include "matmul/ring.cuh"

typedef Pack<T, 8> Eight;

// Value i of a thread's run in one part of 32 columns, in its upper or lower row.
__device__ inline float sum_at(const float (&sums)[BN / 2], int part, int lower, int i) { return sums[16 * part + i / 2 * 4 + 2 * lower + i % 2]; }

struct Corner {
  int row, column;
};

// The producer's whole work. corner_of(i) gives tile i of `count`. A tile's weights lie in
// PIECES places, HIDDEN rows apart. ONCE says that no later kernel reads a, so that the L2 cache need not keep it.
template <int PIECES, bool ONCE, class CornerOf>
__device__ void produce(const TensorMap& a, const TensorMap& b, Ring ring, int count, CornerOf corner_of) {
  const auto load_weights = [&](const Ring& place, int column, int slice) {
    constexpr int SHARE = BN / PIECES / CLUSTER;
    const int own = blockIdx.x % CLUSTER * SHARE;
    place.full().arrive_expecting(STAGE_BYTES);
    UNROLLED for (int piece = 0; piece < PIECES; piece++)
      load_box<CLUSTER>(place.slice() + (BM + piece * BN / PIECES + own) * 128, b, slice * SLICE_DEPTH,
                        column + piece * HIDDEN + own, 0, 0, place.full());
  };
  int index = blockIdx.x / CLUSTER;
  if (index >= count) return;
  // Weights do not depend on the kernel before, so the first ones arrive while that one ends.
  int ahead = min(STAGES, SLICES);
  Corner corner = corner_of(index);
  for (int slice = 0; slice < ahead; slice++) load_weights(Ring{ring.base, slice}, corner.column, slice);
  wait_for_earlier_kernel();
  for (; index < count; ahead = 0) {
    const Corner now = corner;
    if (index += gridDim.x / CLUSTER; index < count) corner = corner_of(index);
#pragma unroll 1
    for (int slice = 0; slice < SLICES; slice++, ring.advance()) {
      if (slice >= ahead) ring.empty().wait(ring.phase ^ 1), load_weights(ring, now.column, slice);
      if (ONCE) load_box_once(ring.slice(), a, slice * SLICE_DEPTH, now.row, 0, 0, ring.full());
      else load_box<1>(ring.slice(), a, slice * SLICE_DEPTH, now.row, 0, 0, ring.full());
    }
  }
}

// A warpgroup's way through the ring. One slice's products stay in flight while the slice before is handed back.
// fp8 sums are not promoted as matmul's are: the bits that they lose are far below those that the factors have lost.
struct Consumer {
  Ring ring;
  int slab;
  Ring before = ring;

  // between(half) is the caller's own work, which it does while the tensor cores have that half of the slice.
  template <class Work> __device__ void multiply(float (&sums)[BN / 2], bool first, Work between) {
    ring.full().wait(ring.phase);
    const auto a = describe(ring.slice() + slab * 64 * 128), b = describe(ring.slice() + BM * 128);
    UNROLLED for (int half = 0; half < 2; half++) {
      begin_products();
      UNROLLED for (int step = 2 * half; step < 2 * half + 2; step++) start_product(sums, {a + 2 * step}, b + 2 * step, !first || step);
      commit_products();
      if (half == 0) wait_for_products<1>();
      if (half == 0 && !first) before.release(threadIdx.x % 32);
      between(half);
    }
    before = ring, ring.advance();
  }
  __device__ void multiply(float (&sums)[BN / 2], bool first) {
    multiply(sums, first, [](int) {});
  }

  __device__ void finish(float (&sums)[BN / 2]) {
    wait_for_products<0>();
    pin(sums);
    before.release(threadIdx.x % 32);
  }
};

// (y - mean) / deviation, as y * scale + shift.
struct Standard {
  float scale, shift;
};

// What a thread needs to standardise a row. The four threads that share the row each read some of its moments.
struct RowMoments {
  float2 own[(MOMENTS + 3) / 4];

  __device__ void load(const float2* moments, int row) {
    UNROLLED for (int i = 0; i < (MOMENTS + 3) / 4; i++) {
      const int at = 4 * i + threadIdx.x % 4;
      own[i] = at < MOMENTS ? moments[row * MOMENTS + at] : float2{};
    }
  }

  __device__ Standard standard(float eps) const {
    float sum = 0, squares = 0;
    UNROLLED for (float2 part : own) sum += part.x, squares += part.y;
    const float mean = __fmul_rn(warp_reduce<4>(sum, Add()), 1.f / HIDDEN), power = __fmul_rn(warp_reduce<4>(squares, Add()), 1.f / HIDDEN);
    const float scale = rsqrtf(fmaxf(fmaf(-mean, mean, power), 0) + eps);
    return {scale, -mean * scale};
  }
};

// In fp8, a row was standardised when it was rounded, and has only a scale.
struct RowScale {
  float own;

  __device__ void load(const float2* scales, int row) { own = ((const float*)scales)[row]; }
  __device__ Standard standard(float) const { return {own, 0}; }
};

// The arguments after the tensor maps.
struct Step {
  const Batch* batch;
  const float2* rows;    // the moments of y, or the scales of its fp8 copy
  const float* columns;  // the bias, and for a residual the weights of its norm
  void* out;
  float2* moments;  // of a residual's result
  const int *starts, *groups;
  float eps, scale;  // scale is that of fp8 sums
  float out_scale;   // of fp8 results, or of attention's scores
  int backward;  // tiles run from the last row to the first, to begin with those that the L2 cache still has
};

#if CLUSTER > 1
#define CLUSTERED __cluster_dims__(CLUSTER)
#else
#define CLUSTERED
#endif
