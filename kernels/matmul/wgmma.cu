// matmul, rung 7 of 7: the copy engine (TMA) feeds warpgroups that multiply straight from shared memory. It needs Hopper.
//
// A block stays on its SM and takes tile after tile. One thread, the producer, keeps a ring of slices full. The
// consumers, of four warps each, multiply them and hand them back. Two blocks, one above the other, may form a cluster,
// in which each fetches half of b and delivers it to both.
//
// Its arguments are tensor maps, which only the driver can make: launch it through gogpu.matmul.

#ifndef BM
#define BM 128  // a block's tile
#define BN 256
#define CONSUMERS 2
#define STAGES 4
#define SLOTS 2  // see Writer
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 1  // on an SM
#endif
#ifndef CLUSTER
#define CLUSTER 1  // or 2
#endif
// Consumers split each tile, or with TAKE_TURNS have alternate tiles, so that one's epilogue hides behind the other's products.
#ifndef TAKE_TURNS
#define TAKE_TURNS 0
#endif
#ifndef DEFER
#define DEFER 0  // see Writer
#endif

#include "matmul/tensor_cores.cuh"

// The tensor cores read only 16-bit factors across k. A TF32 a that is stored that way goes through registers instead.
// For such a b, the host swaps the factors and defines SWAPPED, and the kernel writes its result transposed.
#define A_IN_REGISTERS (ELEMENT_BYTES == 4 && !A_ALONG_K)
static_assert(ELEMENT_BYTES == 2 || ((A_ALONG_K || A_IN_REGISTERS) && B_ALONG_K), "this factor must be stored along k");

#include "matmul/wgmma_multiply.cuh"

// The blocks of a cluster go through the same list of patches, and each takes its own tile of every patch.
struct Schedule {
  const Problem& p;
  unsigned index = blockIdx.x / CLUSTER, count = count_tiles<BM * CLUSTER, BN>(p);

  __device__ bool more() const { return index < count; }
  __device__ Tile take() {
    Tile tile = locate<BM * CLUSTER, BN>(p, index);
    tile.row += blockIdx.x % CLUSTER * BM;
    index += gridDim.x / CLUSTER;
    return tile;
  }
};

template <bool ALONG_K, int LINES, int BLOCKS>
__device__ void load_slice(unsigned to, const TensorMap& map, const Factor& f, const Tile& tile, int first, int k, Barrier full) {
  const int inner = f.inner ? tile.inner : 0, outer = f.outer ? tile.outer : 0;
  // Along k, a block's whole share is one copy. Across k, the swizzle limits a copy to 128 bytes of lines.
  constexpr int SHARE = ALONG_K ? LINES / BLOCKS : DEPTH;
#pragma unroll
  for (int i = 0; i < LINES; i += BLOCKS * SHARE) {
    const int own = i + blockIdx.x % BLOCKS * SHARE, line = first + own;
    if (own < LINES) load_box<BLOCKS>(to + own * 128, map, ALONG_K ? k : line, ALONG_K ? line : k, inner, outer, full);
  }
}

__device__ inline void produce(const Problem& p, const TensorMap& a, const TensorMap& b, int slice_bytes, Ring ring) {
  for (Schedule schedule{p}; schedule.more();) {
    const Tile tile = schedule.take();
#pragma unroll 1
    for (int k = tile.begin; k < tile.begin + tile.depth; k += DEPTH, ring.advance()) {
      ring.empty().wait(ring.phase ^ 1);
      ring.full().arrive_expecting(slice_bytes);
      load_slice<A_ALONG_K, BM, 1>(ring.slice(), a, p.a, tile, tile.row, k, ring.full());
      load_slice<B_ALONG_K, BN, CLUSTER>(ring.slice() + BM * 128, b, p.b, tile, tile.column, k, ring.full());
    }
  }
}

// Warps count from the first consumer's.
__device__ inline void consume(const Problem& p, const TensorMap& map, TOUT* out, char* shared, Ring ring, int warp) {
  const int consumer = warp / 4, lane = threadIdx.x % 32, first_slab = TAKE_TURNS ? 0 : consumer * SLABS;
  Writer writer{p, map, out, shared + SLOTS_AT + warp * SLOTS * Writer::SLOT_BYTES, lane};
  TSUM sums[SLABS][BN / 2];
  Schedule schedule{p};
  for (int turn = 0; schedule.more(); turn++) {
    const Tile tile = schedule.take();
    const int slices = (tile.depth + DEPTH - 1u) / DEPTH, top = tile.row + 64 * first_slab + 16 * (warp % 4);
    if (TAKE_TURNS && turn % 2 != consumer) {
      ring.skip(slices);
      continue;
    }
#ifndef SWAPPED
    writer.prepare(tile, top, SLABS);
#endif
    // A phase has one bit, so a consumer must not look at the ring until the other is done with it.
    if (TAKE_TURNS && turn > 0) asm volatile("bar.sync %0, 256;" ::"r"(1 + consumer) : "memory");
    multiply(sums, ring, slices, first_slab, writer, [&] {
      if (TAKE_TURNS && schedule.more()) asm volatile("bar.arrive %0, 256;" ::"r"(2 - consumer) : "memory");
    });
#ifdef SWAPPED
    writer.write_transposed(sums[0], tile, top);
#else
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++) writer.write(sums[slab], tile, top + 64 * slab);
#endif
  }
  writer.send_rest();
  if (lane == 0) wait_for_stores<0>();
}

// The copy engine is slow to fill in zeros, so a factor with fewer lines than a tile has shorter boxes, and slice_bytes
// is then less than a stage. The rest of the stage feeds only sums that are dropped.
extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), MIN_BLOCKS)
#if CLUSTER > 1
    __cluster_dims__(CLUSTER)
#endif
        matmul_wgmma(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                     const __grid_constant__ TensorMap out_map, int slice_bytes, TOUT* out,
                     const __grid_constant__ Problem p) {
  extern __shared__ __align__(1024) char shared[];
  const Ring ring{(unsigned)__cvta_generic_to_shared(shared)};
  // The shuffle tells the compiler that a warp's lanes agree, so that descriptors stay in uniform registers.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) prefetch(a), prefetch(b);
  if (threadIdx.x == 32 && ALIGNED) prefetch(out_map);
  ring.set_up(4 * SHARERS);
  wait_for_earlier_kernel();
  if (p.splits > 1) allow_next_kernel();

  // Large tiles need more registers than an even share, and the producer's warpgroup has them to spare.
  constexpr bool LEND = CONSUMERS == 2 && SLABS * BN * (1 + PROMOTE) > 128;
  if (warp < 4) {
    if (LEND) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) produce(p, a, b, slice_bytes, ring);
  } else {
    if (LEND) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(p, out_map, out, shared, ring, warp - 4);
  }
  // The other block may still arrive at this one's barriers.
  if (CLUSTER > 1) sync_cluster();
}
