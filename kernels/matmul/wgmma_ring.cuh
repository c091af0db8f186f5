#include "matmul/wgmma_store.cuh"

// A slice is made of boxes, each 64 lines by 128 bytes of k, which is four instructions deep.
constexpr int DEPTH = 128 / ELEMENT_BYTES, STEPS = 4, BOX_BYTES = 64 * 128, STAGE_BYTES = (BM + BN) * 128;
constexpr int SHARERS = TAKE_TURNS ? 1 : CONSUMERS;
constexpr int SLABS = BM / 64 / SHARERS;  // of 64 rows, for each consumer
static_assert(!DEFER || SLABS == 1, "a writer holds one slab");
constexpr int SLOTS_AT = STAGES * STAGE_BYTES, BARRIERS_AT = SLOTS_AT + 4 * CONSUMERS * SLOTS * Writer::SLOT_BYTES;

#include "matmul/ring.cuh"
