// What PageRank's kernels share.
//
// Between steps, a vertex holds its rank over its `parts`: its out-degree, or 1 where edges carry probabilities. So an
// edge costs one read. A dangling vertex has 0 parts, and holds its rank. Several rankings lie side by side.

// Sums over all vertices are in fixed point, in which the order of atomic additions does not matter.
using Fixed = unsigned long long;
constexpr float FIXED_ONE = 1ull << 60;
constexpr int MAX_WIDTH = 32;

struct Sums {
  Fixed dangling[MAX_WIDTH];  // the rank of dangling vertices
  Fixed change[MAX_WIDTH];    // the L1 distance from the step before
};

struct Step {
  const float* parts;
  const float* chances;   // of following each edge, or null
  const float* teleport;  // the chance of jumping to each vertex, or null if they are equal
  const float* from;
  float* to;
  const Sums* before;
  Sums *sums, *next;  // a step clears the next one's
  long long last;     // whether to leave ranks, not their parts
  float damping, rest, uniform, unused;  // rest is 1 - damping, and uniform is 1 / vertices

  // All the rank that jumps in this step.
  __device__ float jumping(int column) const { return rest + damping * (before->dangling[column] / FIXED_ONE); }

  __device__ void clear_next() const {
    if (blockIdx.x == 0 && threadIdx.x < MAX_WIDTH) next->dangling[threadIdx.x] = next->change[threadIdx.x] = 0;
  }
};

// One thread's share of a ranking's Sums.
struct Tally {
  float dangling = 0, change = 0;

  // Returns what the vertex is to hold.
  __device__ float settle(const Step& step, float rank, float held, float parts) {
    if (parts == 0) dangling += rank, parts = 1;
    const float part = rank / parts;
    change += fabsf(part - held) * parts;
    return step.last ? rank : part;
  }

  // Thread t of the block holds column t % LANES_ * VEC_ + i in tallies[i]. The whole block must call it.
  template <int THREADS_, int LANES_, int VEC_>
  __device__ static void add(const Tally (&tallies)[VEC_], Sums* sums) {
    __shared__ float2 warps[THREADS_ / 32][LANES_ * VEC_];
#pragma unroll
    for (int i = 0; i < VEC_; i++) {
      float2 sum = {tallies[i].dangling, tallies[i].change};
#pragma unroll
      for (int distance = 16; distance >= LANES_; distance /= 2)
        sum.x += __shfl_xor_sync(~0u, sum.x, distance), sum.y += __shfl_xor_sync(~0u, sum.y, distance);
      if (threadIdx.x % 32 < LANES_) warps[threadIdx.x / 32][threadIdx.x % 32 * VEC_ + i] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= LANES_ * VEC_) return;
    float2 sum = {};
    for (const auto& warp : warps) sum.x += warp[threadIdx.x].x, sum.y += warp[threadIdx.x].y;
    if (sum.x > 0) atomicAdd(sums->dangling + threadIdx.x, Fixed(sum.x * FIXED_ONE));
    if (sum.y > 0) atomicAdd(sums->change + threadIdx.x, Fixed(sum.y * FIXED_ONE));
  }
};
