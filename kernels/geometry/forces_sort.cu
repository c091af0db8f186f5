// Lists each row's active links in rough order of neighbour, for forces_waves.cu. A warp sorts a row into 32 buckets, and
// keeps the order within each, so that sums repeat bit for bit.
#include "common/prefix.cuh"
#include "geometry/links.cuh"

constexpr int WARPS = 4;
constexpr int LIST_STEP = 2;     // lists are padded to a multiple of this
constexpr int SAMPLE_STEP = 61;  // one row in so many counts its links to rows more than `near` from itself

extern "C" __global__ void __launch_bounds__(32 * WARPS, 8)
    forces_sort(Links links, Link* lists, int* lengths, long long pitch, long long near, unsigned long long* far_links) {
  __shared__ int all_places[WARPS][32];
  const int lane = threadIdx.x % 32;
  const long long row = blockIdx.x * (long long)WARPS + threadIdx.x / 32;
  if (row >= links.rows) return;
  int* places = all_places[threadIdx.x / 32];
  Link* list = lists + row * pitch;
  const float scale = 32.f / links.rows;
  const auto bucket_of = [&](Link link) { return link.m != 0 ? min(int(link.neighbor * scale), 31) : -1; };

  places[lane] = 0;
  __syncwarp();
  for (long long k = lane; k < links.count; k += 32) {
    const int bucket = bucket_of(links.at(row, k, true));
    if (bucket >= 0) atomicAdd(places + bucket, 1);
  }
  __syncwarp();
  const int size = places[lane], end = warp_prefix_sum(size), length = __shfl_sync(~0u, end, 31);
  places[lane] = end - size;
  __syncwarp();

  unsigned long long far = 0;
  for (long long k = 0; k < links.count; k += 32) {
    const Link link = links.at(row, k + lane, false);
    const int bucket = bucket_of(link);
    far += __popc(__ballot_sync(~0u, bucket >= 0 && llabs(link.neighbor - row) > near));
    const unsigned peers = __match_any_sync(~0u, bucket);
    if (bucket >= 0) list[places[bucket] + __popc(peers & ((1u << lane) - 1))] = link;
    __syncwarp();
    if (bucket >= 0 && lane == __ffs(peers) - 1) places[bucket] += __popc(peers);
    __syncwarp();
  }
  const int padded = (length + LIST_STEP - 1) / LIST_STEP * LIST_STEP;
  if (length + lane < padded) list[length + lane] = {int(row), 0};
  if (lane == 0) lengths[row] = padded;
  if (lane == 0 && int(row) % SAMPLE_STEP == 0) atomicAdd(far_links, far);
}
