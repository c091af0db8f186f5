#include "matmul/wgmma_store.cuh"

// A slice is made of boxes, each 64 lines by 128 bytes of k, which is four instructions deep.
constexpr int DEPTH = 128 / ELEMENT_BYTES, STEPS = 4, BOX_BYTES = 64 * 128, STAGE_BYTES = (BM + BN) * 128;
constexpr int SHARERS = TAKE_TURNS ? 1 : CONSUMERS;
constexpr int SLABS = BM / 64 / SHARERS;  // of 64 rows, for each consumer
static_assert(!DEFER || SLABS == 1, "a writer holds one slab");
constexpr int SLOTS_AT = STAGES * STAGE_BYTES, BARRIERS_AT = SLOTS_AT + 4 * CONSUMERS * SLOTS * Writer::SLOT_BYTES;

// A place in the ring. Each stage has a barrier that says it is full, and one that says it is empty.
struct Ring {
  unsigned base;
  int stage = 0, phase = 0;

  __device__ unsigned slice() const { return base + stage * STAGE_BYTES; }
  __device__ Barrier full() const { return {base + BARRIERS_AT + 16 * stage}; }
  __device__ Barrier empty() const { return {base + BARRIERS_AT + 16 * stage + 8}; }
  __device__ void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
  __device__ void skip(unsigned count) { count += stage, phase ^= count / STAGES & 1, stage = count % STAGES; }

  // Every producer in the cluster writes to this block's stage, so each must hear that it is free.
  __device__ void release(int lane) const {
    if (lane < CLUSTER) CLUSTER == 1 ? empty().arrive() : empty().arrive_in_block(lane);
  }
};
