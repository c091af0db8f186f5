// Include this after STAGES, STAGE_BYTES, BARRIERS_AT and CLUSTER are defined.

// A place in the ring. Each stage has a barrier that says it is full, and one that says it is empty.
struct Ring {
  unsigned base;
  int stage = 0, phase = 0;

  __device__ unsigned slice() const { return base + stage * STAGE_BYTES; }
  __device__ Barrier full() const { return {base + BARRIERS_AT + 16 * stage}; }
  __device__ Barrier empty() const { return {base + BARRIERS_AT + 16 * stage + 8}; }
  __device__ void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
  __device__ void skip(unsigned count) { count += stage, phase ^= count / STAGES & 1, stage = count % STAGES; }

  // The whole cluster calls this first. `warps` of each block read every stage.
  __device__ void set_up(int warps) const {
    if (threadIdx.x < STAGES) {
      const Ring own{base, (int)threadIdx.x};
      own.full().init(1), own.empty().init(warps * CLUSTER);
      if (CLUSTER > 1) asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
      publish_shared();
    }
    __syncthreads();
    if (CLUSTER > 1) sync_cluster();
  }

  // Every producer in the cluster writes to this block's stage, so each must hear that it is free.
  __device__ void release(int lane) const {
    if (lane < CLUSTER) CLUSTER == 1 ? empty().arrive() : empty().arrive_in_block(lane);
  }
};
