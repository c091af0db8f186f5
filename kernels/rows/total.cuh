#include "rows/real.cuh"

// The plainest summary.
struct Total {
  REAL sum;

  template <class Group>
  __device__ static Total merge(Group group) {
    return {group.reduce(Add(), 0, [](Total part) { return part.sum; })};
  }
};
