// The rows of a graph index: as a scan reads them, or with CODED, in 8 bits a value. See walk/codes.go.

#include "search/scan_score.cuh"

#ifndef CODED
#define CODED 1
#endif

// A double, the step, and then a signed byte for each value. Their product is exact, so scores have the same bits as
// those of the decoded row.
struct CodedRow {
  static constexpr int LEAD = sizeof(double);
#if STORED == 0
  typedef unsigned Run;
#else
  typedef uint2 Run;
#endif
  const Run* runs;
  float step;

  __device__ explicit CodedRow(const char* bytes) : runs((const Run*)(bytes + LEAD)), step(*(const double*)bytes) {}
  __device__ static long long bytes(long long pitch) { return (LEAD + pitch / ITEM_BYTES + 15) / 16 * 16; }
  __device__ void widen(Run run, float (&values)[PER_RUN]) const {
    // Converting an integer takes many times as long as placing its bits in a float.
#pragma unroll
    for (int i = 0; i < PER_RUN; i++) {
      const unsigned biased = ((const unsigned*)&run)[i / 4] ^ 0x80808080u;
      values[i] = (__uint_as_float(__byte_perm(biased, 0x4b000000, 0x7440 + i % 4)) - (0x1p23f + 128)) * step;
    }
  }
};

#if CODED
typedef CodedRow Row;
#else
typedef WholeRow Row;
#endif
