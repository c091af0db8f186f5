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

struct Columns {
  long long start, inner;  // start is the place of the first column's top
  long long first, end;    // the thread's rows
  long long result;        // the first column's place in an array of (outer, pieces, inner)
  bool inside;

  __device__ Columns(long long outer, long long length, long long inner, long long piece) : inner(inner) {
    const long long line = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * VEC, plane = line / inner;
    inside = plane < outer;
    start = line + plane * (length - 1) * inner;
    result = line + (plane * (gridDim.y - 1) + blockIdx.y) * inner;
    first = blockIdx.y * piece + threadIdx.y;
    end = inside ? min(length, (blockIdx.y + 1) * piece) : 0;
  }

  // Visits the first row of each of the thread's batches.
  template <class Visit>
  __device__ void each(Visit visit) const {
    for (long long top = first; top < end; top += BATCH * blockDim.y) visit(top);
  }

  __device__ long long row(long long top, int k) const { return top + k * blockDim.y; }

  __device__ void load(const T* x, long long top, Pack<T, VEC> (&packs)[BATCH], REAL outside = 0) const {
    UNROLLED for (int k = 0; k < BATCH; k++) {
      packs[k] = Pack<T, VEC>::of([&](int) { return outside; });
      if (row(top, k) < end) packs[k].load<SKEWED>(x + start + row(top, k) * inner);
    }
  }

  // Writes value(k, i) to column i of the batch's row k.
  template <class Value>
  __device__ void store(T* out, long long top, Value value) const {
    UNROLLED for (int k = 0; k < BATCH; k++)
      if (row(top, k) < end) Pack<T, VEC>::of([&](int i) { return value(k, i); }).store(out + start + row(top, k) * inner);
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

  // Summarises whole columns, where add(top) takes a batch into `mine`. Under SPLIT, `between` has room for each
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
