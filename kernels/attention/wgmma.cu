// attention, rung 5 of 5: a warpgroup multiplies its 64 queries, and then their weights, from registers by swizzled tiles
// in shared memory. Its sums lie as four warps' would, so the softmax is that of the rungs before. It needs Hopper.
//
// Launch it on float16 with block=128, shared_mem=43008 and grid=(sequences + (tokens - 1) / 64) * heads.
#define PIPELINED 1
#include "attention/flash.cuh"

#define TSUM float
#define SUM_REGISTER "+f"
#define PTX_K "k16"
#define PTX_SUM "f32"
#define PTX_FACTORS FACTORS
#define ELEMENT_BYTES 2
#define A_IN_REGISTERS 1
#define A_ALONG_K 1
#define B_ALONG_K 1
#include "matmul/hopper.cuh"

#undef PRODUCT_OPTIONS
namespace by_keys {
#define PRODUCT_OPTIONS ", 1, 1, 0"
DEFINE_PRODUCT(64)
#undef PRODUCT_OPTIONS
}  // namespace by_keys
namespace by_values {
#define PRODUCT_OPTIONS ", 1, 1, 1"  // they are stored across k
DEFINE_PRODUCT(64)
DEFINE_PRODUCT(128)
}  // namespace by_values

static_assert(STRIPS == 1 && WARPS % 4 == 0 && DIM % 64 == 0, "a warpgroup has 64 queries, and a box 64 columns");
constexpr int BOX = 8192, TILE = DIM / 64 * BOX;

struct Boxes {
  static constexpr int ROWS_READ = KEYS;
  static __device__ int at(int row, int byte) { return byte / 128 * BOX + swizzled(row, byte % 128); }
};

__device__ inline Source from_registers(const unsigned (&words)[4]) { return {0, {words[0], words[1], words[2], words[3]}}; }

template <int COUNT>
__device__ void finish_products(float (&sums)[COUNT]) {
  commit_products();
  wait_for_products<0>();
  pin(sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, DIM == 64 && ALIGNED ? 16 / WARPS : 1) attention_wgmma(ARGUMENTS) {
  extern __shared__ __align__(16) char room[];
  allow_next_kernel();
  wait_for_earlier_kernel();
  const Rows rows = tile_at<QUERIES>(starts, tokens, sequences, blockIdx.x / heads);
  if (rows.first >= rows.length) return;
  const int top = __shfl_sync(~0u, threadIdx.x / 32 * OWN, 0), first = rows.first + top, column = blockIdx.x % heads * DIM;
  const int end = CAUSAL ? min(rows.length, rows.first + QUERIES) : rows.length, group_first = first - top % 64;
  // Two stages of keys and values, aligned for the swizzle, and then the queries.
  char *ring = room + -__cvta_generic_to_shared(room) % 1024, *queries = ring + 4 * TILE + top * PITCH;
  k += rows.begin * k_pitch + column, v += rows.begin * v_pitch + column;
  const auto fill = [&](int done) {
    char* stage = ring + done / KEYS % 2 * 2 * TILE;
    fetch<KEYS, Boxes>(stage, k + done * k_pitch, k_pitch, end - done);
    fetch<KEYS, Boxes>(stage + TILE, v + done * v_pitch, v_pitch, end - done);
  };
  fetch<QUERIES>(ring + 4 * TILE, q + (rows.begin + rows.first) * q_pitch + column, q_pitch, rows.length - rows.first);
  fill(0);

  Warp warp;
  for (int done = 0; done < end; done += KEYS) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    publish_shared();
    __syncthreads();  // this stage is full, and no warp still reads the other
    if (done + KEYS < end) fill(done + KEYS);
    if (group_first >= rows.length || CAUSAL && done > group_first) continue;
    const auto keys = describe(__cvta_generic_to_shared(ring) + done / KEYS % 2 * 2 * TILE), values = keys + TILE / 16;

    unsigned query[DEPTH][4];
    UNROLLED for (int step = 0; step < DEPTH; step++) read<QUERY>(query[step], queries, 0, step);
    float scores[1][2 * GROUPS][4];
    auto& flat_scores = (float(&)[KEYS / 2])scores;
    begin_products();
    UNROLLED for (int step = 0; step < DEPTH; step++)
      by_keys::start_product(flat_scores, from_registers(query[step]), keys + step / 4 * (BOX / 16) + step % 4 * 2, step);
    finish_products(flat_scores);

    if (end - done >= KEYS && (!CAUSAL || done < group_first)) warp.soften<true>(scores, KEYS, 0, scale * LOG2_E);
    else warp.soften<false>(scores, end - done, first - done, scale * LOG2_E);

    auto& sums = (float(&)[DIM / 2])warp.sums;
    pin(sums);
    begin_products();
    UNROLLED for (int g = 0; g < GROUPS; g++) by_values::start_product(sums, from_registers(warp.weights[0][g]), values + 128 * g, 1);
    finish_products(sums);
  }

  if (first >= rows.length) return;
  __syncwarp();  // the results take the queries' place
  warp.finish(queries);
  __syncwarp();
  deliver<OWN>(out + (long long)(rows.begin + first) * heads * DIM + column, (long long)heads * DIM, queries, rows.length - first);
}
