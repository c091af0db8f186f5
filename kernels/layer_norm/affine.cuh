#include "rows/real.cuh"

// The types of weight and bias, either of which may be null.
#ifndef WT
#define WT T
#endif
#ifndef BT
#define BT T
#endif

__device__ inline T affine(REAL value, const WT* weight, const BT* bias, long long column) {
  return T(value * (weight ? REAL(weight[column]) : 1) + (bias ? REAL(bias[column]) : 0));
}

// Values are measured from one of the row's own, which is exact for those near it, however large their mean.
// An outlier would drown the rest, so this is the smaller of two.
__device__ inline REAL origin_of(const T* row, long long width) {
  const REAL first = row[0], last = row[width - 1];
  return fabs(first) < fabs(last) ? first : last;
}
