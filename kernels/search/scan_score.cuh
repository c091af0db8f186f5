// The score that a search returns. Its sums are in one fixed order, so equal rows tie exactly, in any batch.

#include "search/scan_problem.cuh"

[[maybe_unused]] constexpr int TEAM = 8;  // neighbouring lanes that share a row

// A row as a scan reads it. Rows that are stored otherwise have the same members.
struct WholeRow {
  typedef uint4 Run;
  const Run* runs;
  __device__ explicit WholeRow(const char* bytes) : runs((const Run*)bytes) {}
  __device__ static long long bytes(long long pitch) { return pitch; }
  __device__ void widen(Run run, float (&values)[PER_RUN]) const { unpack(run, values); }
};

// AHEAD is the number of reads in flight.
template <bool DISTANCE, int AHEAD, class Row> __device__ float sum_over_row(const Row& row, const float4* query, int runs) {
  typedef typename Row::Run Run;
  float sum = 0;
#pragma unroll 1
  for (int first = threadIdx.x % TEAM; first < runs; first += AHEAD * TEAM) {
    Run held[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; i++) held[i] = first + i * TEAM < runs ? __ldcg(row.runs + first + i * TEAM) : Run{};
#pragma unroll
    for (int i = 0; i < AHEAD; i++) {
      if (first + i * TEAM >= runs) break;
      float x[PER_RUN], part = 0;
      row.widen(held[i], x);
#pragma unroll
      for (int j = 0; j < PER_RUN; j += 4) {
        const float4 four = query[j / 4 * runs + first + i * TEAM];
        const float q[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int n = 0; n < 4; n++) part = DISTANCE ? fmaf(q[n] - x[j + n], q[n] - x[j + n], part) : fmaf(q[n], x[j + n], part);
      }
      sum += part;
    }
  }
  const unsigned team = (1u << TEAM) - 1 << threadIdx.x % 32 / TEAM * TEAM;
  for (int distance = TEAM / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(team, sum, distance);
  return sum;
}

// A team calls this together. L2 subtracts before it squares, so nothing cancels.
template <class Row = WholeRow, int AHEAD = 4> __device__ float merit(const Problem& p, const float4* exact, int row, float norm) {
  const char* values = p.values + row * Row::bytes(p.pitch);
  // Asking for the whole row at once saves waiting for memory again and again.
  for (int byte = threadIdx.x % TEAM * 128; byte < min(int(Row::bytes(p.pitch)), 4096); byte += TEAM * 128)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(values + byte));
  if (p.metric == L2) return -sum_over_row<true, AHEAD>(Row(values), exact, p.pitch / 16);
  const float product = sum_over_row<false, AHEAD>(Row(values), exact, p.pitch / 16);
  if (p.metric == INNER_PRODUCT) return product;
  return norm > 0 ? fminf(fmaxf(product * rsqrtf(norm), -1), 1) : 0;
}
