// What the tensor cores multiply. float means TF32.
#ifndef TA
#define TA __half
#define WITH_FP16
#define ELEMENT_BYTES 2
#define PTX_K "k16"  // an instruction always takes 32 bytes along k
#define PTX_FACTORS "f16.f16"
#endif
#ifdef INTEGER
#define PTX_SUM "s32"
#define SUM_REGISTER "+r"
#else
#define PTX_SUM "f32"
#define SUM_REGISTER "+f"
#endif

#include "matmul/epilogue.cuh"

// fp8 instructions keep too few bits in their sums, so short runs of those are added up in true float32.
#if ELEMENT_BYTES == 1 && !defined(INTEGER)
#define PROMOTE 1
#else
#define PROMOTE 0
#endif
