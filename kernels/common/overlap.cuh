// A kernel may be launched early, while the one before it still runs. In other launches these do nothing.

__device__ inline void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The compiler may move reads through const __restrict__ pointers above this, so do not use those for the earlier kernel's results.
__device__ inline void wait_for_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
