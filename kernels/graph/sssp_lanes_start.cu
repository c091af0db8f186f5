// Fills `width` columns of sssp_lanes's table, a warp for each vertex, and marks the sources as changed.
#include "graph/sssp_common.cuh"

extern "C" __global__ void sssp_lanes_start(const int* __restrict__ sources, float* table, unsigned* changed_before, unsigned* changed,
                                            long long nodes, long long pitch, long long count, long long width) {
  const int column = threadIdx.x % 32 * 4;
  if (blockIdx.x == 0 && threadIdx.x == 0) changed_before[nodes] = 1, changed[nodes] = 0;
  int source[4];
  for (int i = 0; i < 4; i++) source[i] = column + i < count ? sources[column + i] : -1;
  for (long long v = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32; v < nodes; v += gridDim.x * (blockDim.x / 32)) {
    const auto start = [&](int i) { return source[i] == v ? 0 : UNREACHED; };
    const float4 row = make_float4(start(0), start(1), start(2), start(3));
    if (column < width) *(float4*)(table + v * pitch + column) = row;
    const unsigned lanes = __ballot_sync(ALL_LANES, row.x == 0 || row.y == 0 || row.z == 0 || row.w == 0);
    if (column == 0) changed_before[v] = changed[v] = lanes;
  }
}
