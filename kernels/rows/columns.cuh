// Walks down the columns of an (outer, length, inner) array.
//
// A thread takes VEC neighbouring columns, and threads along x take neighbouring packs, so loads coalesce. Threads
// along y take turns at the rows. When that leaves too few blocks, gridDim.y cuts the columns into pieces.
// A block has at most 256 threads, and inner is a multiple of VEC.

#include "rows/pack.cuh"

// Rows that a thread asks for before it uses the first.
#ifndef BATCH
#define BATCH 4
#endif
#ifndef SPLIT
#define SPLIT 0  // or the launch: 1 summarises the pieces, and 2 writes the result
#endif
#ifndef BOUNDS
#define BOUNDS 256, 4
#endif

// Without a count of blocks, the compiler would save registers by keeping fewer loads in flight.
#define COLUMN_KERNEL extern "C" __global__ void __launch_bounds__(BOUNDS)

constexpr int THREADS = 256;

// A group, as in share.cuh, of two summaries in one thread.
template <class Summary>
struct Both {
  Summary a, b;
  template <class Combine, class Term>
  __device__ REAL reduce(Combine combine, REAL, Term term) const { return combine(term(a), term(b)); }
};

template <class Summary>
__device__ Summary merged(Summary a, Summary b) { return Summary::merge(Both<Summary>{a, b}); }

// Up to BATCH of a thread's rows.
struct Batch {
  long long top, at, step;  // the first's row and place, and the distance to the next
  int rows;

  __device__ void load(const T* x, Pack<T, VEC> (&packs)[BATCH], REAL outside = 0) const {
    x += at;
    UNROLLED for (int k = 0; k < BATCH; k++, x += step) {
      packs[k] = Pack<T, VEC>::of([&](int) { return outside; });
      if (k < rows) packs[k].load<SKEWED>(x);
    }
  }

  // Writes value(k, i) to column i of row k.
  template <class Value>
  __device__ void store(T* out, Value value) const {
    out += at;
    UNROLLED for (int k = 0; k < BATCH; k++, out += step)
      if (k < rows) Pack<T, VEC>::of([&](int i) { return value(k, i); }).store(out);
  }
};

struct Columns {
  Batch all;  // of the thread's rows
  long long inner;
  long long result;  // the first column's place in an array of (outer, pieces, inner)
  bool inside;

  __device__ Columns(long long outer, long long length, long long inner, long long piece) : inner(inner) {
    const long long line = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * VEC, plane = line / inner;
    inside = plane < outer;
    result = line + (plane * (gridDim.y - 1) + blockIdx.y) * inner;
    const long long top = blockIdx.y * piece + threadIdx.y;
    const unsigned height = min(piece, length - blockIdx.y * piece);
    all = {top, line + (plane * (length - 1) + top) * inner, blockDim.y * inner,
           inside ? int((height + blockDim.y - 1 - threadIdx.y) / blockDim.y) : 0};
  }

  template <class Visit>
  __device__ void each(Visit visit) const {
    Batch batch = all;
    // Whole batches get a loop of their own, without tests.
#pragma unroll 1
    for (; batch.rows >= BATCH; batch.rows -= BATCH, batch.top += BATCH * blockDim.y, batch.at += BATCH * batch.step)
      visit(Batch{batch.top, batch.at, batch.step, BATCH});
    if (batch.rows > 0) visit(batch);
  }

  // Turns each thread's summaries into those of the piece. A kernel can call it once.
  template <class Summary>
  __device__ void over_piece(Summary (&mine)[VEC]) const {
    if (blockDim.y == 1) return;
    __shared__ Summary all[VEC][THREADS];
    const int me = threadIdx.y * blockDim.x + threadIdx.x;
    UNROLLED for (int i = 0; i < VEC; i++) all[i][me] = mine[i];
    for (int left = blockDim.y; left > 1; left = (left + 1) / 2) {
      __syncthreads();
      if (threadIdx.y >= left / 2) continue;
      UNROLLED for (int i = 0; i < VEC; i++) all[i][me] = merged(all[i][me], all[i][me + (left + 1) / 2 * blockDim.x]);
    }
    __syncthreads();
    UNROLLED for (int i = 0; i < VEC; i++) mine[i] = all[i][threadIdx.x];
  }

  __device__ bool leads() const { return inside && threadIdx.y == 0; }

  // Summarises whole columns, where add(batch) takes a batch into `mine`. Under SPLIT, `between` has room for each
  // piece's summaries, and only launch 2 gets the answer.
  template <class Summary, class AddBatch>
  __device__ void over_columns(Summary (&mine)[VEC], Summary* between, AddBatch add) const {
    if (SPLIT != 2) each(add);
    for (long long piece = threadIdx.y; SPLIT == 2 && inside && piece < gridDim.y; piece += blockDim.y)
      UNROLLED for (int i = 0; i < VEC; i++) mine[i] = merged(mine[i], between[result + (piece - blockIdx.y) * inner + i]);
    over_piece(mine);
    if (SPLIT == 1 && leads()) UNROLLED for (int i = 0; i < VEC; i++) between[result + i] = mine[i];
  }
};
