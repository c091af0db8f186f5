#include "matmul/wgmma_ring.cuh"

// The distances between descriptors: of boxes, and of steps along k.
[[maybe_unused]] constexpr int NEXT_BOX = BOX_BYTES / 16, NEXT_A = A_ALONG_K ? 2 : 128, NEXT_B = B_ALONG_K ? 2 : 128;

// Reads a thread's part of a TF32 slab that is stored as two squares of 32 lines. The thread needs lines lane / 4 and 8
// below, at k = lane % 4 and 4 further. Odd lanes read the further k first, which the swizzle puts in other banks.
__device__ inline void read_across_k(unsigned (&words)[4], unsigned slab, int step) {
  const unsigned lane = threadIdx.x % 32, line = threadIdx.x / 32 % 4 * 16 + lane / 4, odd = lane % 2;
  unsigned read[4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const unsigned own = line + i % 2 * 8, at = own / 32 * 4096 + swizzled(lane % 4 + 4 * (i / 2 ^ odd), own % 32 * 4);
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(read[i]) : "r"(slab + at + step * 8 * 128) : "memory");
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    words[i] = odd ? read[i ^ 2] : read[i];
    asm volatile("" : "+r"(words[i])::"memory");
  }
}

// `issued` is called once the tensor cores have been given all of the tile.
template <class Callback>
__device__ void multiply(TSUM (&sums)[SLABS][BN / 2], Ring& ring, int slices, int first_slab, Writer& writer, Callback issued) {
  const int lane = writer.lane;
#if PROMOTE
  constexpr int WIDTH = BN > 192 ? 128 : BN;
  for (auto& slab : sums)
    for (TSUM& sum : slab) sum = 0;
#pragma unroll 1
  for (int slice = 0; slice < slices; slice++, ring.advance()) {
    ring.full().wait(ring.phase);
    const auto a = describe(ring.slice() + first_slab * BOX_BYTES), b = describe(ring.slice() + BM * 128);
#pragma unroll
    for (int part = 0; part < SLABS * BN / WIDTH; part++) {
      const int slab = part / (BN / WIDTH), left = part % (BN / WIDTH) * WIDTH;
      TSUM fresh[WIDTH / 2];
      begin_products();
#pragma unroll
      for (int step = 0; step < STEPS; step++)
        start_product(fresh, {a + slab * NEXT_BOX + step * NEXT_A}, b + left / 64 * NEXT_BOX + step * NEXT_B, step);
      commit_products();
      wait_for_products<0>();
      pin(fresh);
      if (part == SLABS * BN / WIDTH - 1) ring.release(lane);
#pragma unroll
      for (int i = 0; i < WIDTH / 2; i++) sums[slab][left / 2 + i] += fresh[i];
      pin(sums[slab]);
    }
  }
  issued();
#elif A_IN_REGISTERS
  static_assert(SLABS == 1, "a thread holds one slab of a");
#pragma unroll 1
  for (int slice = 0; slice < slices; slice++, ring.advance()) {
    ring.full().wait(ring.phase);
    Source a[STEPS] = {};
#pragma unroll
    for (int step = 0; step < STEPS; step++) read_across_k(a[step].words, ring.slice() + first_slab * BOX_BYTES, step);
    // The products read these registers until they end. The other consumer keeps the tensor cores busy meanwhile.
    begin_products();
#pragma unroll
    for (int step = 0; step < STEPS; step++)
      start_product(sums[0], a[step], describe(ring.slice() + BM * 128) + step * NEXT_B, slice | step);
    commit_products();
    wait_for_products<0>();
    pin(sums[0]);
    ring.release(lane);
  }
  issued();
#else
  // One slice's products stay in flight while the slice before is handed back.
  Ring before = ring;
#pragma unroll 1
  for (int slice = 0; slice < slices; slice++, before = ring, ring.advance()) {
    ring.full().wait(ring.phase);
    const auto a = describe(ring.slice() + first_slab * BOX_BYTES), b = describe(ring.slice() + BM * 128);
    begin_products();
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
#pragma unroll
      for (int slab = 0; slab < SLABS; slab++)
        start_product(sums[slab], {a + slab * NEXT_BOX + step * NEXT_A}, b + step * NEXT_B, slice | step);
    }
    commit_products();
    wait_for_products<1>();
    if (slice > 0) before.release(lane);
    if (DEFER && writer.sent < Writer::PARTS) writer.send_next();
  }
  issued();
  wait_for_products<0>();
  for (auto& slab : sums) pin(slab);
  before.release(lane);
#endif
}
