#include "matmul/hopper.cuh"

// Finishes one warp's sums, 16 rows at a time. They leave through slots of shared memory, each 16 rows by 128 bytes,
// which the copy engine empties while the warp goes on.
struct Writer {
  static constexpr int SLOT_BYTES = 16 * 128, COLUMNS = 128 / sizeof(TOUT), GROUPS = COLUMNS / 8, PARTS = BN / COLUMNS;
  typedef Run<TOUT, 2> Pair;

  const Problem& p;
  const TensorMap& map;
  TOUT* out;
  char* slots;
  int lane, next = 0;
  // Lane l holds these for columns 2l and 2l + 1 of every 64.
  float scales[BN / 64][2], biases[BN / 64][2];
  // With DEFER, finished results wait in registers, and leave a part at a time while the next tile is multiplied.
  Pair held[DEFER ? PARTS : 1][2 * GROUPS];
  int sent = PARTS, held_layer, held_top, held_left;

  __device__ void send_next() {
#pragma unroll
    for (int part = 0; part < DEFER * PARTS; part++)
      if (part == sent) send(held[part], held_layer, held_top, held_left + part * COLUMNS);
    sent++;
  }

  __device__ void send_rest() {
#pragma unroll 1
    while (DEFER && sent < PARTS) send_next();
  }

  // Starts the epilogue's reads, so that they arrive during the products.
  __device__ void prepare(const Tile& tile, int top, int slabs) {
#pragma unroll
    for (int i = 0; i < BN / 32; i++) {
      const int column = min(tile.column + i / 2 * 64 + 2 * lane + i % 2, p.n - 1);
      scales[i / 2][i % 2] = column_scale(p, column), biases[i / 2][i % 2] = column_bias(p, column);
    }
    for (int row = top + lane % 16; ADDEND && row < min(top + 64 * slabs, p.m); row += 64)
      for (int column = tile.column + lane / 16 * COLUMNS; column < min(tile.column + BN, p.n); column += 2 * COLUMNS)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(p.addend + position(p, tile.layer, row, column)));
  }

  __device__ Pair addend(int layer, int row, int column) const {
    Pair pair = {};
    if (!ADDEND || row >= p.m || column >= p.n) return pair;
    const TOUT* from = p.addend + position(p, layer, row, column);
    if (ALIGNED) return *(const Pair*)from;
    pair.at[0] = from[0];
    if (column + 1 < p.n) pair.at[1] = from[1];
    return pair;
  }

  // Of each group of 8 columns, a thread has two neighbours in row lane / 4, and two in the row 8 below.
  __device__ void write(const TSUM (&sums)[BN / 2], const Tile& tile, int top) {
    send_rest();
    sent = 0, held_layer = tile.layer, held_top = top, held_left = tile.column;
    const int row = top + lane / 4;
    const float row_scales[2] = {row_scale(p, min(row, p.m - 1)), row_scale(p, min(row + 8, p.m - 1))};
#pragma unroll
    for (int first = 0; first < BN / 8; first += GROUPS) {
      Pair (&pairs)[2 * GROUPS] = held[DEFER * first / GROUPS];
#pragma unroll
      for (int i = 0; i < 2 * GROUPS; i++)
        pairs[i] = addend(tile.layer, row + i % 2 * 8, tile.column + (first + i / 2) * 8 + lane % 4 * 2);
#pragma unroll
      for (int g = 0; g < GROUPS; g++) {
        const int group = first + g, holder = group % 8 * 4 + lane % 4;
        Unrounded results[2][2];
#pragma unroll
        for (int c = 0; c < 2; c++) {
          const float scale = SCALE_B == 2 ? __shfl_sync(~0u, scales[group / 8][c], holder) : 1.f;
          const float bias = BIAS ? __shfl_sync(~0u, biases[group / 8][c], holder) : 0.f;
#pragma unroll
          for (int r = 0; r < 2; r++)
            results[r][c] = finish(p, sums[4 * group + 2 * r + c], row_scales[r] * scale, bias, pairs[2 * g + r].at[c]);
        }
#pragma unroll
        for (int r = 0; r < 2; r++) pairs[2 * g + r] = {TOUT(results[r][0]), TOUT(results[r][1])};
      }
      if (!DEFER) send(pairs, tile.layer, top, tile.column + first * 8);
    }
  }

  // Eight lanes hold neighbours in a row of the true result, so even single stores fill whole sectors.
  __device__ void write_transposed(const TSUM (&sums)[BN / 2], const Tile& tile, int top) const {
    const int first = tile.column + lane % 4 * 2, columns[2] = {top + lane / 4, top + lane / 4 + 8};
#pragma unroll
    for (int c = 0; c < 2; c++) {
      if (columns[c] >= p.m) continue;
      const float scale = column_scale(p, columns[c]), bias = column_bias(p, columns[c]);
      const long long start = ((long long)tile.layer * p.n + first) * p.m + columns[c];
#pragma unroll
      for (int i = 0; i < BN / 4; i++) {
        const unsigned down = i / 2 * 8 + i % 2;
        const long long at = start + (unsigned long long)down * (unsigned)p.m;
        if (int(down) < p.n - first)
          out[at] = TOUT(finish(p, sums[i / 2 * 4 + 2 * c + i % 2], row_scale(p, first + down) * scale, bias, ADDEND ? p.addend[at] : TOUT()));
      }
    }
  }

  __device__ void send(const Pair (&pairs)[2 * GROUPS], int layer, int top, int left) {
    char* slot = slots + next * SLOT_BYTES;
    const unsigned address = __cvta_generic_to_shared(slot);
    next = (next + 1) % SLOTS;
    if (ALIGNED && lane == 0) wait_for_stores<SLOTS - 1>();
    __syncwarp();
    if (sizeof(TOUT) == 2) {
      const unsigned* words = (const unsigned*)pairs;
#pragma unroll
      for (int g = 0; g < GROUPS; g += 2)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     ::"r"(address + swizzled(lane % 16, (g + lane / 16) * 16)),
                     "r"(words[2 * g]), "r"(words[2 * g + 1]), "r"(words[2 * g + 2]), "r"(words[2 * g + 3]) : "memory");
    } else {
#pragma unroll
      for (int i = 0; i < 2 * GROUPS; i++) *(Pair*)(slot + swizzled(lane / 4 + i % 2 * 8, i / 2 * 32 + lane % 4 * 8)) = pairs[i];
    }
    if (ALIGNED) publish_shared();
    __syncwarp();
    if (ALIGNED) {
      if (lane == 0) store_box(map, left, top, layer, address);
    } else {
      copy_out(slot, layer, top, left);
    }
  }

  // The copy engine takes only aligned rows. These stores are at least coalesced.
  __device__ void copy_out(const char* slot, int layer, int top, int left) const {
    TOUT* to = out + position(p, layer, top, left);
#pragma unroll 4
    for (int row = 0; row < min(16, p.m - top); row++, to += p.n) {
#pragma unroll
      for (int i = 0; i < COLUMNS; i += 32)
        if (left + i + lane < p.n) to[i + lane] = *(const TOUT*)(slot + swizzled(row, (i + lane) * sizeof(TOUT)));
    }
  }
};
