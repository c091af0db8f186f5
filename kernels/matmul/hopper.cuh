// Hopper's instructions, one function each. Addresses of shared memory are 32-bit.

// The driver's CUtensorMap. It describes an array to the copy engine, which clips boxes at the edges and swizzles them.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

__device__ inline void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// Where a byte of a box lies in shared memory.
__device__ inline unsigned swizzled(unsigned row, unsigned byte) { return row * 128 + (byte ^ row % 8 * 16); }

// A barrier flips its phase once it has had all its arrivals, and all the bytes that were announced.
struct Barrier {
  unsigned address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  __device__ void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  __device__ void arrive_in_block(int rank) const {
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                 ::"r"(address), "r"(rank) : "memory");
  }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  __device__ void wait(int phase) const {
    asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra again; }"
                 ::"r"(address), "r"(phase) : "memory");
  }
};

__device__ inline void sync_cluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// Copies a box to the same place in each of BLOCKS blocks, and counts its bytes at each one's barrier.
template <int BLOCKS> __device__ void load_box(unsigned to, const TensorMap& map, int x, int y, int z, int w, Barrier barrier) {
#define LOAD_BOX "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define BOX_OPERANDS "r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w), "r"(barrier.address)
  if (BLOCKS == 1)
    asm volatile(LOAD_BOX " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::BOX_OPERANDS : "memory");
  else
    asm volatile(LOAD_BOX ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;"
                 ::BOX_OPERANDS, "h"((unsigned short)((1 << BLOCKS) - 1)) : "memory");
}

// For a box that is not needed again, so that it does not push other data out of the L2 cache.
__device__ inline void load_box_once(unsigned to, const TensorMap& map, int x, int y, int z, int w, Barrier barrier) {
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(LOAD_BOX ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::BOX_OPERANDS, "l"(policy) : "memory");
}

__device__ inline void store_box(const TensorMap& map, int x, int y, int z, unsigned from) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, 0}], [%4]; cp.async.bulk.commit_group;"
               ::"l"(&map), "r"(x), "r"(y), "r"(z), "r"(from) : "memory");
}

// Waits until at most PENDING of this thread's boxes are still to be read from shared memory.
template <int PENDING> __device__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Lets the copy engine see what this thread wrote to shared memory.
__device__ inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Describes swizzled boxes to the tensor cores: groups of 8 rows are 1 KiB apart, and boxes 8 KiB. Its unit is 16 bytes.
__device__ inline unsigned long long describe(unsigned address) {
  return (address & 0x3ffff) >> 4 | (8192ull >> 4) << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> __device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know that products finish late. This keeps it from moving uses of their sums across a wait.
template <int COUNT> __device__ void pin(TSUM (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) asm volatile("" : SUM_REGISTER(sums[i])::"memory");
}

// wgmma names every register of its sums, and a product of WIDTH columns has WIDTH / 2.
#define TEN(n) ", %" #n "0, %" #n "1, %" #n "2, %" #n "3, %" #n "4, %" #n "5, %" #n "6, %" #n "7, %" #n "8, %" #n "9"
#define NAMES_64 "%7, %8, %9" TEN(1) TEN(2) ", %30, %31, %32, %33, %34, %35, %36, %37, %38"
#define NAMES_128 NAMES_64 ", %39" TEN(4) TEN(5) TEN(6) ", %70"
#define NAMES_192 NAMES_128 ", %71, %72, %73, %74, %75, %76, %77, %78, %79" TEN(8) TEN(9) ", %100, %101, %102"
#define NAMES_256 NAMES_192 ", %103, %104, %105, %106, %107, %108, %109" TEN(11) TEN(12) ", %130, %131, %132, %133, %134"
#define FOUR(i) SUM_REGISTER(sums[i]), SUM_REGISTER(sums[i + 1]), SUM_REGISTER(sums[i + 2]), SUM_REGISTER(sums[i + 3])
#define THIRTY_TWO(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12), FOUR(i + 16), FOUR(i + 20), FOUR(i + 24), FOUR(i + 28)
#define SUMS_64 THIRTY_TWO(0)
#define SUMS_128 SUMS_64, THIRTY_TWO(32)
#define SUMS_192 SUMS_128, THIRTY_TWO(64)
#define SUMS_256 SUMS_192, THIRTY_TWO(96)

// What follows the operands: the signs of the factors, and whether each is stored across k.
#if defined(INTEGER)
#define PRODUCT_OPTIONS ""
#elif ELEMENT_BYTES != 2
#define PRODUCT_OPTIONS ", 1, 1"
#else
#define ACROSS_K_0 ", 1"
#define ACROSS_K_1 ", 0"
#define JOIN(a, b) a##b
#define ACROSS_K(along_k) JOIN(ACROSS_K_, along_k)
#define PRODUCT_OPTIONS ", 1, 1" ACROSS_K(A_ALONG_K) ACROSS_K(B_ALONG_K)
#endif

// a comes from shared memory, by its descriptor, or from four registers in each thread.
struct Source {
  unsigned long long descriptor;
  unsigned words[4];
};
#if A_IN_REGISTERS
#define SOURCE "{%3, %4, %5, %6}"
#else
#define SOURCE "%0"
#endif

// The warpgroup starts to multiply 64 lines of a by WIDTH lines of b, 32 bytes deep. Unless `add`, it overwrites the sums.
// The inputs are declared as outputs too, so that their numbers come first whatever the width.
#define DEFINE_PRODUCT(WIDTH)                                                                                   \
  __device__ inline void start_product(TSUM (&sums)[WIDTH / 2], Source a, unsigned long long b, int add) {      \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0; wgmma.mma_async.sync.aligned.m64n" #WIDTH PTX_K "." \
                 PTX_SUM "." PTX_FACTORS " {" NAMES_##WIDTH "}, " SOURCE ", %1, add" PRODUCT_OPTIONS "; }"      \
                 : "+l"(a.descriptor), "+l"(b), "+r"(add), "+r"(a.words[0]), "+r"(a.words[1]), "+r"(a.words[2]), \
                   "+r"(a.words[3]), SUMS_##WIDTH);                                                             \
  }
DEFINE_PRODUCT(64)
DEFINE_PRODUCT(128)
DEFINE_PRODUCT(192)
DEFINE_PRODUCT(256)
