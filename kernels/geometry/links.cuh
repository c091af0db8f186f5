#include "geometry/checks.cuh"
#include "rows/real.cuh"

#ifndef SIMILARITY
#define SIMILARITY float
#endif

struct __align__(2 * sizeof(REAL)) Link {
  int neighbor;
  REAL m;
};

// Each row's neighbours, and how strongly they pull.
struct Links {
  Integers neighbors;
  const SIMILARITY* similarities;
  long long rows, count;
  double attract, repel;
  unsigned long long* verdict;

  // m is 0 for a link that is idle, skipped, bad or past the row's end.
  __device__ Link at(long long row, long long k, bool report) const {
    if (k >= count) return {};
    const long long position = row * count + k, index = neighbors[position];
    const SIMILARITY similarity = similarities[position];
    const double s = (double)similarity;
    if (index < 0 || index >= rows || !isfinite(s)) {
      if (index != -1 && report) refuse(verdict, position);
      return {};
    }
    // The thresholds are compared in the similarities' own type, so that a stored 0.8 is not above 0.8.
    const double m = similarity > SIMILARITY(attract) ? s - attract : similarity < SIMILARITY(repel) ? -0.5 * (repel - s) : 0;
    return {int(index), REAL(m)};
  }
};
