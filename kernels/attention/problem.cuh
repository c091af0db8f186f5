#include "common/overlap.cuh"
#include "rows/real.cuh"

#ifndef DIM
#define DIM 64  // of a head
#define CAUSAL 0
#endif

// Every rung takes these. q, k, v and out are (tokens, heads, DIM), and a pitch is the step from one token to the next.
// Sequence s is the tokens from starts[s] to starts[s + 1]. Without starts, all the tokens are one sequence.
#define ARGUMENTS                                                                                               \
  const T *q, const T *k, const T *v, T *out, const int *starts, int tokens, int sequences, int heads, long long q_pitch, \
      long long k_pitch, long long v_pitch, float scale

#define LOWEST __int_as_float(0xff800000)

// The first token of a sequence, its length, and the place in it of a block's first query.
struct Rows {
  int begin, length, first;
};

__device__ inline Rows sequence(const int* starts, int tokens, int s) {
  return starts ? Rows{starts[s], starts[s + 1] - starts[s], 0} : Rows{0, tokens, 0};
}

// The sequence that holds a token, or the last one.
__device__ inline int sequence_of(const int* starts, int sequences, int token) {
  int low = 0;
  for (int count = sequences; count > 1; count -= count / 2)
    if (starts[low + count / 2] <= token) low += count / 2;
  return low;
}

// Cuts each sequence into tiles of QUERIES, for a grid that does not depend on the lengths. The first slots have one
// sequence's first tile each. The other tiles begin at least QUERIES apart, so one slot for every QUERIES tokens finds
// them all. A slot with no tile gets first >= length.
template <int QUERIES>
__device__ Rows tile_at(const int* starts, int tokens, int sequences, int slot) {
  if (slot < sequences) return sequence(starts, tokens, slot);
  const int token = (slot - sequences + 1) * QUERIES;
  Rows rows = sequence(starts, tokens, sequence_of(starts, sequences, token));
  rows.first = token == rows.begin ? rows.length : (token - rows.begin + QUERIES - 1) / QUERIES * QUERIES;
  return rows;
}

// What to subtract from scores whose largest is `peak`. Infinity less itself would be NaN.
__device__ inline float shift_for(float peak) { return peak == LOWEST ? 0 : peak; }
