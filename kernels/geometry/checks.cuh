// An array of int32 or int64. Few are read, so the choice need not be a version of the kernel.
struct Integers {
  const void* values;
  long long bytes_each;

  __device__ long long operator[](long long i) const {
    return bytes_each == 8 ? __ldg((const long long*)values + i) : __ldg((const int*)values + i);
  }
};

// Keeps the lowest position of a bad value, inverted so that zero means none.
__device__ inline void refuse(unsigned long long* verdict, long long position) {
  const unsigned long long inverted = ~position;
  if (inverted > __ldcg(verdict)) atomicMax(verdict, inverted);
}
