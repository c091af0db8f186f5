// Moves a tile between global and shared memory, 16 bytes at a time, for the register-blocked rungs.
//
// A row is a run of elements with a filter's taps STEP apart, which covers both layouts. Each thread
// owns V elements in each of R rows. Borders and alignment end here: the arithmetic sees a whole tile.

#include "conv2d/pixel.cuh"

#ifndef STEP
#define STEP 1  // the number of channels when they come last
#endif
#ifndef SETS
#define SETS 1  // STEP when those channels have a filter each
#endif
#ifndef ALIGNED
#define ALIGNED 0  // 1 when every row of x and out starts on 16 bytes
#endif
#ifndef V
#define V 4
#endif
#ifndef R
#define R 8
#endif
#ifndef TX
#define TX 32  // threads along a row
#endif
#ifndef TY
#define TY 4
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 1  // per SM, which caps the registers
#endif

constexpr int round_up(int n, int to) { return (n + to - 1) / to * to; }

constexpr int SIZE = sizeof(T), CHUNK = 16 / SIZE, THREADS = TX * TY;
constexpr int TILE_W = TX * V, TILE_H = TY * R, ROWS = TILE_H + KH - 1;
// Tiles of unaligned rows overlap by a thread, so that each aligned store lies within one of them.
constexpr int ADVANCE = ALIGNED ? TILE_W : TILE_W - V;
constexpr int HALO_LEFT = LEFT * STEP, HALO_RIGHT = (KW - 1 - LEFT) * STEP;
constexpr int PAD = round_up(HALO_LEFT, CHUNK), PITCH = PAD + TILE_W + round_up(HALO_RIGHT, CHUNK);
constexpr int WINDOW = HALO_LEFT + V + HALO_RIGHT;  // the inputs of one thread's row
constexpr int BODY = TILE_W / CHUNK, HALO = (PITCH - TILE_W) / CHUNK;  // chunks in a row
constexpr int WORDS = V * SIZE / 4;
static_assert(HALO <= THREADS, "the block is too small for this filter");
static_assert(WORDS > 0 && CHUNK % V == 0 && TILE_W % CHUNK == 0, "V must span 4, 8 or 16 bytes");
static_assert(ALIGNED || 32 % TX == 0 && THREADS % 32 == 0, "an unaligned row must lie within a whole warp");

struct alignas(4 * WORDS) Pack {
  unsigned word[WORDS];
};

// The compiler would split a plain assignment into a store for each word.
template <int N> __device__ void store_global(T* to, const unsigned (&w)[N]) {
  if constexpr (N == 4)
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
  else if constexpr (N == 2) asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(w[0]), "r"(w[1]));
  else asm volatile("st.global.b32 [%0], %1;" ::"l"(to), "r"(w[0]));
}

// Dynamic shared memory must hold ROWS * PITCH elements.
extern __shared__ uint4 shared[];
__device__ inline T* tile_at(int row, int column) { return (T*)shared + row * PITCH + PAD + column; }

// Reads 16 bytes from any address by whole words. It may touch 3 bytes before them and 4 after.
__device__ inline uint4 read_unaligned(const T* from) {
  const int skew = SIZE == 4 ? 0 : (size_t)from & 3;
  const unsigned* w = (const unsigned*)((const char*)from - skew);
  if (SIZE == 4) return {w[0], w[1], w[2], w[3]};
  return {__funnelshift_r(w[0], w[1], 8 * skew), __funnelshift_r(w[1], w[2], 8 * skew),
          __funnelshift_r(w[2], w[3], 8 * skew), __funnelshift_r(w[3], w[4], 8 * skew)};
}

__device__ inline void copy_chunk(T* to, const T* __restrict__ from) {
  if (!ALIGNED) {
    *(uint4*)to = read_unaligned(from);
  } else {
#if __CUDA_ARCH__ >= 800
    // Straight to shared memory, so that loads in flight take no registers.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(to)), "l"(from));
#else
    *(uint4*)to = *(const uint4*)from;
#endif
  }
}

// Element i of a pack as a float, divided by GAIN. Integer conversions run at an eighth of the rate of additions.
// So bytes are read as subnormal halves, two at a time, and 16 bits are placed in the mantissa of 2^23.
constexpr float GAIN = SIZE == 1 ? 0x1p24f : 1;
template <class Pixel> __device__ float unpack(const Pack& p, int i) { return float(((const Pixel*)p.word)[i]); }
template <> __device__ inline float unpack<unsigned char>(const Pack& p, int i) {
  const unsigned two = __byte_perm(p.word[i / 4], 0, i % 4 < 2 ? 0x4140 : 0x4342);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)(two >> 16 * (i % 2))));
  return value;
}
template <> __device__ inline float unpack<unsigned short>(const Pack& p, int i) {
  return __uint_as_float(__byte_perm(p.word[i / 2], 0x4b000000, i % 2 ? 0x7432 : 0x7410)) - 0x1p23f;
}

__device__ inline Pack pack(const float (&v)[V]) {
  Pack p;
  if constexpr (SIZE == 1) {
#pragma unroll
    for (int i = 0; i < V; i += 4)
      asm("{ .reg .b32 high; cvt.pack.sat.u8.s32.b32 high, %4, %3, 0; cvt.pack.sat.u8.s32.b32 %0, %2, %1, high; }"
          : "=r"(p.word[i / 4])
          : "r"(__float2int_rn(v[i])), "r"(__float2int_rn(v[i + 1])), "r"(__float2int_rn(v[i + 2])),
            "r"(__float2int_rn(v[i + 3])));
  } else {
#pragma unroll
    for (int i = 0; i < V; i++) ((T*)p.word)[i] = to_pixel<T>(v[i]);
  }
  return p;
}

// Reads the inputs that this thread's V outputs take from one row, counted from the thread's first.
__device__ inline void read_window(float (&window)[WINDOW], int row) {
  constexpr int BEFORE = round_up(HALO_LEFT, V), PACKS = (BEFORE + V + round_up(HALO_RIGHT, V)) / V;
  const Pack* from = (const Pack*)tile_at(threadIdx.y * R + row, (int)threadIdx.x * V - BEFORE);
#pragma unroll
  for (int p = 0; p < PACKS; p++) {
    const Pack loaded = from[p];
#pragma unroll
    for (int i = 0; i < V; i++) {
      const int at = p * V + i - (BEFORE - HALO_LEFT);
      if (at >= 0 && at < WINDOW) window[at] = unpack<T>(loaded, i);
    }
  }
}

// This lane's pack from byte `skip` on, filled up from the next lane's.
__device__ inline Pack with_next(const Pack& own, unsigned skip) {
  unsigned w[2 * WORDS];
#pragma unroll
  for (int i = 0; i < WORDS; i++) w[i] = own.word[i], w[WORDS + i] = __shfl_down_sync(~0u, own.word[i], 1);
#pragma unroll
  for (int by = WORDS / 2; by > 0; by /= 2)  // an index that is not constant would put w in local memory
#pragma unroll
    for (int i = 0; i < WORDS + by; i++) w[i] = skip & 4 * by ? w[i + by] : w[i];
  Pack p;
#pragma unroll
  for (int i = 0; i < WORDS; i++) p.word[i] = SIZE == 4 ? w[i] : __funnelshift_r(w[i], w[i + 1], 8 * skip);
  return p;
}

// The elements from here to the next address that is aligned for a pack.
__device__ inline int head_of(const T* row) { return -(unsigned)(size_t)row % sizeof(Pack) / SIZE; }

// Fewer than V elements at each end of an unaligned row fill no pack, and wait here.
__shared__ Pack ends[TILE_H][2];

struct Image {
  long long height, length;         // rows, and elements in a row
  long long first_band, first_plane;  // of this launch: a grid has at most 65,535 blocks along y and z
  int filters, border;
};

struct Tile {
  const Image& image;
  const unsigned thread = threadIdx.y * TX + threadIdx.x;
  const long long plane = image.first_plane + blockIdx.z;
  const long long top = (image.first_band + blockIdx.y) * TILE_H, left = (long long)blockIdx.x * ADVANCE;
  // Of outputs, which are fewer in the last tiles.
  const int rows = min(image.height - top, (long long)TILE_H), columns = min(image.length - left, (long long)TILE_W);
  const bool inner = top > ABOVE && top - ABOVE + ROWS < image.height;  // rows lie above and below its halo
  T* cursor;  // the last row stored

  __device__ explicit Tile(const Image& image) : image(image) {}

  // The filter for this block when planes have one each, and for this thread's element j when channels do.
  __device__ int plane_filter() const { return STEP > 1 || image.filters == 1 ? 0 : plane % image.filters; }
  __device__ int set_of(int j) const { return (blockIdx.x % SETS * ADVANCE + threadIdx.x * V + j) % SETS; }

  // Starts the loads. wait() completes them.
  __device__ void load(const T* __restrict__ x) const {
    // An unaligned read touches bytes beside its own, which must not lie outside the array.
    const int margin = ALIGNED || SIZE == 4 || inner ? 0 : CHUNK;
    const T* origin = x + plane * image.height * image.length + left;
    // Columns in [begin, end) lie inside the image and move as chunks.
    const int begin = (max(margin - left, (long long)-PAD) + CHUNK - 1) & -CHUNK;
    const int end = max(min(image.length - left - margin, (long long)(PITCH - PAD)) & -CHUNK, (long long)begin);

    if (const int column = thread % BODY * CHUNK; column >= begin && column < end) load_column<BODY>(origin, column);
    constexpr int ACROSS = HALO > 0 ? HALO : 1;
    const int offset = thread % ACROSS * CHUNK - PAD, column = offset < 0 ? offset : TILE_W + offset;
    if (HALO > 0 && thread < THREADS / ACROSS * ACROSS && column >= begin && column < end) load_column<ACROSS>(origin, column);
    if (begin > -HALO_LEFT) load_strip(origin - left, -HALO_LEFT, min(begin, columns + HALO_RIGHT));
    if (end < columns + HALO_RIGHT) load_strip(origin - left, end, columns + HALO_RIGHT);
  }

  // ACROSS threads lie along a row, and each walks down one column of chunks, so that an address costs one addition.
  template <int ACROSS> __device__ void load_column(const T* __restrict__ origin, int column) const {
    constexpr int DOWN = THREADS / ACROSS;
    const int first = thread / ACROSS;
    T* to = tile_at(first, column);
    if (inner) {
      const T* from = origin + (top - ABOVE + first) * image.length + column;
#pragma unroll
      for (int row = 0; row < ROWS; row += DOWN, from += DOWN * image.length) {
        const bool wanted = row + DOWN <= ROWS || first + row < ROWS;
        // Behind a branch, an unaligned read would wait for the others to arrive. So a spare turn repeats the one before.
        const int back = wanted ? 0 : DOWN;
        if (wanted || !ALIGNED && row > 0) copy_chunk(to + (row - back) * PITCH, from - back * image.length);
      }
      return;
    }
#pragma unroll 1
    for (int row = first; row < rows + KH - 1; row += DOWN, to += DOWN * PITCH) {
      const long long y = inside(top + row - ABOVE, image.height, image.border);
      if (y < 0) *(uint4*)to = uint4{};
      else copy_chunk(to, origin + y * image.length + column);
    }
  }

  // Loads the columns at an edge of the image, one element at a time.
  __device__ void load_strip(const T* __restrict__ pixels, int begin, int end) const {
    const unsigned width = end - begin;
#pragma unroll 1
    for (unsigned i = thread; i < (rows + KH - 1) * width; i += THREADS) {
      const int row = i / width, column = begin + i % width;
      const unsigned long long element = left + column + KW * STEP;  // shifted, so that division rounds down
      const long long y = inside(top + row - ABOVE, image.height, image.border);
      const long long at = inside((long long)(element / STEP) - KW, image.length / STEP, image.border);
      *tile_at(row, column) = y < 0 || at < 0 ? to_pixel<T>(0) : pixels[y * image.length + at * STEP + element % STEP];
    }
  }

  __device__ void wait() const {
#if __CUDA_ARCH__ >= 800
    if (ALIGNED) asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
  }

  __device__ T* output_row(T* out, int row) const { return out + (plane * image.height + top + row) * image.length + left; }

  // Takes the finished sums of this thread's rows, in order. Every thread must call it.
  __device__ void emit(T* __restrict__ out, int r, const float (&sums)[V]) {
    const int row = threadIdx.y * R, column = threadIdx.x * V;
    const Pack own = pack(sums);
    cursor = r == 0 ? output_row(out, row) + column : cursor + image.length;
    if (ALIGNED) {
      if (r < (column < columns ? rows - row : 0)) store_global(cursor, own.word);
      return;
    }
    const int head = head_of(cursor), count = (threadIdx.x < TX - 1 ? columns - column : 0) - head;
    const Pack moved = with_next(own, head * SIZE);
    if (count >= V && r < rows - row) store_global(cursor + head, moved.word);
    if (threadIdx.x == 0) ends[row + r][0] = own;
    if (count > 0 && count < V) ends[row + r][1] = moved;
  }

  // Stores the ends. Within emit, this would be repeated R times and outgrow the instruction cache.
  __device__ void finish(T* __restrict__ out) const {
    if (ALIGNED || left > 0 && columns == TILE_W) return;
    __syncthreads();
#pragma unroll 1
    for (unsigned i = thread; i < rows * V; i += THREADS) {
      const int row = i / V, j = i % V;
      T* const to = output_row(out, row);
      const int head = min(head_of(to), columns), tail = head + ((columns - head) & -V);
      if (left == 0 && j < head) to[j] = ((const T*)&ends[row][0])[j];
      if (tail - head < ADVANCE && tail + j < columns) to[tail + j] = ((const T*)&ends[row][1])[j];
    }
  }
};
