#include "rows/real.cuh"

// A row is normalised by (x - origin - mean) * scale. One float would round a large mean too coarsely, so it is
// measured from one of the row's values.
struct Norm {
  REAL origin, mean, scale;
};
