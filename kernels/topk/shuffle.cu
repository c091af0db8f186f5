// Launch a warp for each row, of at most 32 * ITEMS elements.
#include "topk/order.cuh"

#ifndef ITEMS
#define ITEMS 8
#endif

extern "C" __global__ void __launch_bounds__(256)
    topk_shuffle(const T* __restrict__ x, T* values, long long* indices, long long length, long long k, long long rows) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  if (row >= rows) return;
  x += row * length;
  Entry own[ITEMS];
  UNROLLED for (int i = 0; i < ITEMS; i++) {
    const int at = 32 * i + lane;
    own[i] = Entry::of(at < int(length) ? key_for(x[at]) : ~Key(0), at);
  }
  // Swapping only neighbours keeps equal keys in order.
  UNROLLED for (int round = 0; round < ITEMS; round++)
    UNROLLED for (int i = round % 2; i + 1 < ITEMS; i += 2) {
      const Entry a = own[i], b = own[i + 1];
      if (b.key < a.key) own[i] = b, own[i + 1] = a;
    }
  for (int first = 0; first < int(k); first += 32) {
    const int count = min(32, int(k) - first);
    unsigned taken = 0;
    for (int place = 0; place < count; place++) {
      const unsigned at = warp_min(own[0].key == warp_min(own[0].key) ? own[0].tie : ~0u);
      if (place == lane) taken = at;
      if (at == own[0].tie) {
        UNROLLED for (int i = 0; i < ITEMS; i++) own[i] = i + 1 < ITEMS ? own[(i + 1) % ITEMS] : Entry::worst();
      }
    }
    if (lane < count) values[row * k + first + lane] = x[taken], indices[row * k + first + lane] = taken;
  }
}
