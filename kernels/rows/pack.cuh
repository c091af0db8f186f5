#include "rows/real.cuh"

// Neighbouring elements that move together, in 16 bytes where the shape allows.
#ifndef VEC
#define VEC (16 / int(sizeof(T)))
#endif
// Whether an input may lie off the boundaries of its packs, as a view such as x[1:] does.
#ifndef SKEWED
#define SKEWED 0
#endif

template <int BYTES> struct WordOf { using Type = uint4; };
template <> struct WordOf<8> { using Type = uint2; };
template <> struct WordOf<4> { using Type = unsigned; };
template <> struct WordOf<2> { using Type = unsigned short; };
template <> struct WordOf<1> { using Type = unsigned char; };

template <class U, int N>
struct Pack {
  using Word = typename WordOf<N * sizeof(U)>::Type;
  static constexpr int WORDS = N * sizeof(U) / sizeof(Word);
  Word words[WORDS];

  template <bool ANYWHERE>
  __device__ void load(const U* from) {
    const unsigned long long address = (unsigned long long)from;
    if (!ANYWHERE || N == 1 || address % sizeof(Word) == 0) {
      UNROLLED for (int i = 0; i < WORDS; i++) words[i] = ((const Word*)from)[i];
    } else if constexpr (sizeof(U) == 2 && N >= 4) {
      // The four-byte words inside the pack, and if they leave a half at each end, those.
      const unsigned short* halves = (const unsigned short*)from;
      const int odd = address / 2 % 2;
      unsigned pairs[N / 2];
      UNROLLED for (int i = 0; i < N / 2 - 1; i++) pairs[i] = ((const unsigned*)(halves + odd))[i];
      pairs[N / 2 - 1] = odd ? halves[N - 1] : *(const unsigned*)(halves + N - 2);
      const unsigned before = odd ? halves[0] << 16 : 0;
      UNROLLED for (int i = N / 2 - 1; i >= 0; i--) pairs[i] = __funnelshift_l(i ? pairs[i - 1] : before, pairs[i], 16 * odd);
      memcpy(words, pairs, sizeof words);
    } else {
      U items[N];
      UNROLLED for (int i = 0; i < N; i++) items[i] = from[i];
      memcpy(words, items, sizeof words);
    }
  }

  __device__ void store(U* to) const {
    UNROLLED for (int i = 0; i < WORDS; i++) ((Word*)to)[i] = words[i];
  }

  __device__ U item(int i) const {
    U items[N];
    memcpy(items, words, sizeof words);
    return items[i];
  }

  __device__ REAL operator[](int i) const { return (REAL)item(i); }

  // Rounds value(0) to value(N - 1).
  template <class Value>
  __device__ static Pack of(Value value) {
    U items[N];
    UNROLLED for (int i = 0; i < N; i++) items[i] = U(value(i));
    Pack pack;
    memcpy(pack.words, items, sizeof items);
    return pack;
  }
};
