// Turns each node's nearest neighbours into its links, and mends links after a removal. walk/weave.go describes the
// steps, and walk/weave_cpu.go gives the same results.

constexpr int MOST_DEGREE = 128, THREADS = 128, WARPS = THREADS / 32;

struct Weave {
  int* links;
  long long degree;
  long long first, end;         // the nodes that are new
  int* near;                    // 2 * degree for each of those, best first
  unsigned long long* offered;  // degree / 2 for every node, largest first, and 0 where there is none
};

__device__ inline long long warp_number() { return ((long long)blockIdx.x * THREADS + threadIdx.x) / 32; }

// A warp for each row of `found`, which has one more id than a row of `near`. Without `nodes`, the rows are in order.
extern "C" __global__ void __launch_bounds__(THREADS)
    walk_note(const Weave w, const long long* found, const long long* nodes, long long start, long long rows) {
  const long long row = warp_number();
  if (row >= rows) return;
  const long long node = nodes ? nodes[row] : start + row;
  const int width = 2 * w.degree, lane = threadIdx.x % 32;
  found += row * (width + 1);
  int own = width;
  for (int i = lane; i < width; i += 32)
    if (found[i] == node) own = i;
  for (int distance = 16; distance > 0; distance /= 2) own = min(own, __shfl_xor_sync(~0u, own, distance));
  for (int i = lane; i < width; i += 32) w.near[(node - w.first) * width + i] = found[i + (i >= own)];
}

// A block for each new node.
extern "C" __global__ void __launch_bounds__(THREADS) walk_prune(const Weave w) {
  constexpr int PLACES = 8 * MOST_DEGREE;
  __shared__ int near[2 * MOST_DEGREE], detours[2 * MOST_DEGREE], ranks[PLACES];
  const int degree = w.degree, width = 2 * degree;
  const auto place = [](int node, int tries) { return ((node * 0x9e3779b1u >> 22) + tries) % PLACES; };
  for (int i = threadIdx.x; i < PLACES; i += THREADS) ranks[i] = -1;
  __syncthreads();
  for (int i = threadIdx.x; i < width; i += THREADS) {
    const int node = near[i] = w.near[(long long)blockIdx.x * width + i];
    detours[i] = node < 0 ? width : 0;
    for (int tries = 0; node >= 0 && tries < PLACES && atomicCAS(&ranks[place(node, tries)], -1, i) != -1;) tries++;
  }
  __syncthreads();
  for (int rank = threadIdx.x / 32; rank < width - 1; rank += WARPS) {
    const int via = near[rank];
    if (via < 0) continue;
    const int* onward = via < w.first ? w.links + (long long)via * degree : w.near + (via - w.first) * width;
    for (int i = threadIdx.x % 32; i < (via < w.first ? degree : width); i += 32) {
      const int node = onward[i];
      for (int tries = 0; node >= 0 && tries < PLACES; tries++) {
        const int direct = ranks[place(node, tries)];
        if (direct >= 0 && near[direct] != node) continue;
        if (direct > max(rank, i)) atomicAdd(&detours[direct], 1);
        break;
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < width; i += THREADS) {
    int better = 0;
    for (int j = 0; j < width; j++) better += detours[j] < detours[i] + (j < i);
    if (better < degree) w.links[(w.first + blockIdx.x) * degree + better] = near[i];
  }
}

// A warp for each new node. An offer sinks through its target's list, and carries on with any that it displaces, so the
// list ends the same in whatever order they come.
extern "C" __global__ void __launch_bounds__(THREADS) walk_offer(const Weave w) {
  const long long node = w.first + warp_number();
  if (node >= w.end) return;
  const int room = w.degree / 2, fixed = w.degree - room;
  for (int rank = threadIdx.x % 32; rank < w.degree; rank += 32) {
    const int target = w.links[node * w.degree + rank];
    if (target < 0 || (target < w.first && rank >= fixed)) continue;
    bool mutual = false;
    for (int i = 0; i < fixed; i++) mutual |= w.links[target * w.degree + i] == node;
    unsigned long long offer = mutual ? 0 : ~((unsigned long long)rank << 32 | node);
    unsigned long long* const list = w.offered + (long long)target * room;
    for (int i = 0; i < room && offer != 0; i++)
      if (__ldcg(list + i) < offer) offer = min(offer, atomicMax(list + i, offer));
  }
}

// A warp for each node, old or new. It leaves no offers behind.
extern "C" __global__ void __launch_bounds__(THREADS) walk_accept(const Weave w) {
  __shared__ int all[WARPS][MOST_DEGREE];
  const long long node = warp_number();
  const int room = w.degree / 2, lane = threadIdx.x % 32;
  if (node >= w.end) return;
  unsigned long long* const list = w.offered + node * room;
  if (list[0] == 0) return;
  __syncwarp();
  int *const loose = w.links + (node + 1) * w.degree - room, *const chosen = all[threadIdx.x / 32], offers = 0;
  for (int first = 0; first < room; first += 32) {
    const unsigned long long offer = first + lane < room ? list[first + lane] : 0;
    if (offer != 0) chosen[first + lane] = int(~offer), list[first + lane] = 0;
    offers += __popc(__ballot_sync(~0u, offer != 0));
  }
  __syncwarp();
  int count = offers;
  for (int first = 0; first < room; first += 32) {
    const int old = first + lane < room ? loose[first + lane] : -1;
    bool stays = old >= 0;
    for (int i = 0; i < offers; i++) stays &= chosen[i] != old;
    const unsigned staying = __ballot_sync(~0u, stays);
    __syncwarp();  // the compiler's wide reads can reach past the offers
    if (stays) chosen[count + __popc(staying & (1u << lane) - 1)] = old;
    count += __popc(staying);
    __syncwarp();
  }
  for (int i = lane; i < room; i += 32) loose[i] = i < count ? chosen[i] : -1;
}

// A warp for each old node. `fates` has 0 for a node that keeps its number, -1 for one that goes, and else 1 + its new number.
extern "C" __global__ void __launch_bounds__(THREADS)
    walk_mend(int* mended, const int* links, const int* fates, long long degree, long long nodes) {
  __shared__ int all[WARPS][MOST_DEGREE];
  const auto renumbered = [&](int node) { return node < 0 ? -1 : fates[node] == 0 ? node : max(fates[node], 0) - 1; };
  const long long node = warp_number();
  const int own = node < nodes ? renumbered(node) : -1, lane = threadIdx.x % 32;
  if (own < 0) return;
  int* const row = all[threadIdx.x / 32];
  for (int i = lane; i < degree; i += 32) row[i] = renumbered(links[node * degree + i]);
  __syncwarp();
  for (int i = 0; i < degree; i++) {
    const int gone = row[i] < 0 ? links[node * degree + i] : -1;
    for (int first = 0; gone >= 0 && first < degree; first += 32) {
      const int heir = first + lane < degree ? renumbered(links[gone * degree + first + lane]) : -1;
      bool fits = heir >= 0 && heir != own;
      for (int j = 0; j < degree; j++) fits &= row[j] != heir;
      const unsigned fitting = __ballot_sync(~0u, fits);
      __syncwarp();
      if (lane + 1 == __ffs(fitting)) row[i] = heir;
      __syncwarp();
      if (fitting) break;
    }
  }
  for (int i = lane; i < degree; i += 32) mended[own * degree + i] = row[i];
}
