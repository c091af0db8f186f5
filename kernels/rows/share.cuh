// Spreads rows over the registers of a team of threads, so that each element is read once.
//
// A thread holds CHUNKS packs of a row, blockDim.x packs apart. By the row's width, its team is:
//
//   part of a warp    blockDim is (LANES, rows in a block)
//   a block           WIDE: blockDim.x is any multiple of 32
//   a cluster         CLUSTER blocks, each with a piece of the row, which meet in each other's shared memory
//   several blocks    SPLIT: any number of pieces, which meet between two launches
//
// A row that starts or ends inside a pack needs PEEL. Its loose ends then go to its first threads, an element each.

#include "rows/pack.cuh"

#ifndef CHUNKS
#define CHUNKS 4
#endif
#ifndef LANES
#define LANES 32
#endif
#ifndef WIDE
#define WIDE 1
#endif
#ifndef CLUSTER
#define CLUSTER 1
#endif
#ifndef SPLIT
#define SPLIT 0  // or the launch: 1 summarises the pieces, and 2 writes the result
#endif
#ifndef PEEL
#define PEEL 0
#endif
#ifndef BOUNDS
#define BOUNDS 1024  // the most threads in a block, and perhaps the fewest blocks on an SM
#endif
#ifndef COLUMN
#define COLUMN int  // wide enough for any place in a row
#endif

#if CLUSTER > 1
#define ROW_KERNEL extern "C" __global__ void __launch_bounds__(BOUNDS) __cluster_dims__(CLUSTER, 1, 1)
#else
#define ROW_KERNEL extern "C" __global__ void __launch_bounds__(BOUNDS)
#endif

constexpr int SLOTS = CHUNKS * VEC + PEEL;

// A thread's elements. Those of 16 bits take twice the registers once widened, so a thread with very many is CROWDED:
// it keeps them narrow, and widens them again for each pass.
constexpr bool CROWDED = sizeof(T) == 2 && CHUNKS * VEC > 32;

struct Held {
  Pack<T, VEC> packs[CHUNKS];
  Pack<T, 1> loose;

  __device__ REAL operator[](int slot) const { return slot < CHUNKS * VEC ? packs[slot / VEC][slot % VEC] : loose[0]; }

  // Adds a zero that the compiler cannot see through. It would otherwise keep the last pass's wide values, and spill.
  __device__ void next_pass() {
    if constexpr (CROWDED) {
      unsigned words[(sizeof packs + 3) / 4];
      memcpy(words, packs, sizeof packs);
      UNROLLED for (unsigned& word : words) word += blockIdx.z;
      memcpy(packs, words, sizeof packs);
    }
  }
};

// One of a thread's packs: N elements from a column, held from a slot on. It may lie past the row's end.
template <int N>
struct Part {
  static constexpr int SIZE = N;
  COLUMN column;
  int slot;
  bool inside;

  template <bool ANYWHERE = SKEWED, class U>
  __device__ Pack<U, N> load(const U* row, REAL outside = 0) const {
    auto pack = Pack<U, N>::of([&](int) { return outside; });
    if (inside) pack.template load<ANYWHERE>(row + column);
    return pack;
  }

  template <class U, class Value>
  __device__ void store(U* row, Value value) const {
    if (inside) Pack<U, N>::of(value).store(row + column);
  }
};

// A summary of part of a row, such as its maximum and sum, has a static merge(group). A group is a set of summaries,
// and reduces any function of them. In this one, each of N neighbouring threads has one.
template <int N, class Summary>
struct InLanes {
  Summary mine;
  template <class Combine, class Term>
  __device__ REAL reduce(Combine combine, REAL, Term term) const { return warp_reduce<N>(term(mine), combine); }
};

// In this one they are in memory, and a warp shares them out.
template <class Summary>
struct InMemory {
  const Summary* all;
  unsigned count;
  template <class Combine, class Term>
  __device__ REAL reduce(Combine combine, REAL value, Term term) const {
#pragma unroll 1
    for (unsigned i = threadIdx.x % 32; i < count; i += 32) value = combine(value, term(all[i]));
    return warp_reduce<32>(value, combine);
  }
};

struct Share {
  long long row, start;  // start is the place of the row's first element
  unsigned piece, pieces;
  bool leads;  // one thread does for each piece

  // Packs are aligned in `anchor`, or if it is null, in an aligned array.
  __device__ Share(const T* anchor, long long rows, COLUMN width, unsigned split_pieces) {
    pieces = SPLIT ? split_pieces : CLUSTER;
    piece = blockIdx.x % pieces;
    row = WIDE ? blockIdx.x / pieces : (long long)blockIdx.x * blockDim.y + threadIdx.y;
    // Threads past the last row stay for their warp's shuffles.
    const bool idle = !WIDE && row >= rows;
    if (idle) row = rows - 1;
    start = row * width;
    leads = threadIdx.x == 0 && !idle;

    const int head = PEEL ? (0 - (unsigned long long)anchor / sizeof(T) - start) % VEC : 0;
    const int thread = threadIdx.x;
    const COLUMN tail = PEEL ? width - (width - head) % VEC : width;
    first = head + (COLUMN)piece * CHUNKS * stride() + thread * VEC;
    left = idle ? 0 : min(tail - first, (COLUMN)1 << 30);
    loose = thread < head ? thread : tail + thread - head;
    has_loose = !idle && piece == 0 && loose < width;
#if CLUSTER > 1
    asm volatile("barrier.cluster.arrive.relaxed;");
#endif
  }

  template <class Visit>
  __device__ void each(Visit visit) const {
    UNROLLED for (int k = 0; k < CHUNKS; k++) visit(part(k));
    if (PEEL) visit(loose_part());
  }

  __device__ Held load(const T* x, REAL outside = 0) const {
    Held held;
    UNROLLED for (int k = 0; k < CHUNKS; k++) held.packs[k] = part(k).load(x + start, outside);
    if (PEEL) held.loose = loose_part().load(x + start, outside);
    return held;
  }

  // Writes value(slot) for each slot.
  template <class Value>
  __device__ void store(T* out, Value value) const {
    each([&](auto part) { part.store(out + start, [&](int i) { return value(part.slot + i); }); });
  }

  // Merges the threads' summaries into the piece's. A kernel can call it once.
  template <class Summary>
  __device__ Summary over_piece(Summary mine) const {
    const Summary warp = Summary::merge(InLanes<LANES, Summary>{mine});
    if (!WIDE) return warp;
    __shared__ Summary warps[32];
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = warp;
    __syncthreads();
    return Summary::merge(InMemory<Summary>{warps, blockDim.x / 32});
  }

  // The same for the whole row. Under SPLIT, `between` has room for each piece's, and only launch 2 gets the answer.
  template <class Summary>
  __device__ Summary over_row(Summary mine, Summary* between) const {
    if (SPLIT == 2) return Summary::merge(InMemory<Summary>{between + row * pieces, pieces});
    const Summary block = over_piece(mine);
    if (SPLIT == 1 && leads) between[row * pieces + piece] = block;
#if CLUSTER > 1
    __shared__ Summary blocks[CLUSTER];
    asm volatile("barrier.cluster.wait;" ::: "memory");  // a block's memory exists only once it has started
    if (threadIdx.x < CLUSTER) {
      Summary* theirs;
      asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(blocks + piece), "r"(threadIdx.x));
      *theirs = block;
    }
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    return Summary::merge(InLanes<CLUSTER, Summary>{blocks[threadIdx.x % CLUSTER]});
#else
    return block;
#endif
  }

 private:
  COLUMN first, loose;  // of the thread's first pack, and of its loose element
  int left;             // elements from the first to the end of the row's whole packs
  bool has_loose;

  __device__ static int stride() { return (WIDE ? blockDim.x : LANES) * VEC; }
  __device__ Part<VEC> part(int k) const { return {first + k * stride(), k * VEC, k * stride() < left}; }
  __device__ Part<1> loose_part() const { return {loose, SLOTS - 1, has_loose}; }
};
