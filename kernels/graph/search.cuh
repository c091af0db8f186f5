// The first place in [low, high) that holds at least `value`, or high.
__device__ inline int first_at_least(const int* __restrict__ sorted, int low, int high, int value) {
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
