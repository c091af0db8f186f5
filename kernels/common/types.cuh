// These headers are slow to compile, so each is included only when the build uses its type.
#ifdef WITH_FP16
#include <cuda_fp16.h>
#endif
#ifdef WITH_BF16
#include <cuda_bf16.h>
#endif
#ifdef WITH_FP8
#include <cuda_fp8.h>
#endif
