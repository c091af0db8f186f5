package kernel

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
)

// Occupancy is how much of one SM a launch can fill.
type Occupancy struct {
	Block       int
	BlocksPerSM int
	WarpsPerSM  int
	MaxWarps    int
	Limiter     string
	// Limits holds the blocks that each resource would allow alone.
	Limits map[string]int
}

// multiprocessor is what one SM has. All have 65,536 registers, in four equal parts.
type multiprocessor struct{ warps, blocks, shared int }

// Architectures whose occupancy can be computed without the GPU.
var multiprocessors = map[int]multiprocessor{
	70: {64, 32, 96 << 10}, 75: {32, 16, 64 << 10}, 80: {64, 32, 164 << 10}, 86: {48, 16, 100 << 10},
	87: {48, 16, 164 << 10}, 89: {48, 24, 100 << 10}, 90: {64, 32, 228 << 10}, 100: {64, 32, 228 << 10},
}

func multiprocessorOf(capability int) (multiprocessor, error) {
	if gpu, err := cuda.Get(dispatch.FirstGPU()); err == nil && gpu.Capability() == capability {
		return multiprocessor{gpu.MaxThreadsPerSM / warp, gpu.MaxBlocksPerSM, gpu.SharedMemoryPerSM}, nil
	}
	sm, ok := multiprocessors[capability]
	if !ok {
		return sm, fault.NoDevice.Errorf("occupancy on sm_%d needs such a GPU", capability)
	}
	return sm, nil
}

// OccupancyOf computes the occupancy of blocks of `threads` threads with `dynamic` bytes of dynamic shared memory.
func OccupancyOf(capability int, r compile.Resources, threads, dynamic int) (Occupancy, error) {
	sm, err := multiprocessorOf(capability)
	if err != nil {
		return Occupancy{}, err
	}
	warps := dispatch.RoundUp(threads, warp) / warp
	shared := dispatch.RoundUp(r.StaticShared+dynamic, 256)
	if capability >= 80 {
		shared = dispatch.RoundUp(r.StaticShared+dynamic+1024, 128) // the driver keeps 1 KiB of each block's
	}
	o := Occupancy{Block: threads, MaxWarps: sm.warps, Limits: map[string]int{
		"warps":         sm.warps / warps,
		"blocks":        sm.blocks,
		"registers":     16384 / dispatch.RoundUp(max(r.Registers, 1)*warp, 256) * 4 / warps,
		"shared memory": sm.shared / max(shared, 128),
	}}
	// On a tie, the limit that the programmer cannot lift is the one named.
	for _, name := range []string{"warps", "blocks", "registers", "shared memory"} {
		if o.Limiter == "" || o.Limits[name] < o.BlocksPerSM {
			o.Limiter, o.BlocksPerSM = name, o.Limits[name]
		}
	}
	if r.MaxThreads > 0 && threads > r.MaxThreads {
		o.Limiter, o.BlocksPerSM = "launch bounds", 0
	}
	o.WarpsPerSM = o.BlocksPerSM * warps
	return o, nil
}

// Occupancy computes the kernel's occupancy on its architecture.
func (k *Kernel) Occupancy(block []int64, dynamic int) (Occupancy, error) {
	if err := k.Named(); err != nil {
		return Occupancy{}, err
	}
	dim, err := k.checkBlock(block, dynamic)
	if err != nil {
		return Occupancy{}, err
	}
	capability, _ := compile.Capability(k.Arch)
	return OccupancyOf(capability, k.Resources, int(dim.Count()), dynamic)
}

// Large blocks leave SMs idle at the end of a grid, and small ones are slow to schedule.
const preferredBlock = 256

// SuggestBlock returns a block size with the highest occupancy, and among those the nearest to 256.
// Powers of two come first, because reductions often assume one.
func (k *Kernel) SuggestBlock(dynamic int) (int, error) {
	var best Occupancy
	for _, threads := range []int{preferredBlock, 128, 512, 64, 1024, 192, 384, 96, 768, 32} {
		o, err := k.Occupancy([]int64{int64(threads)}, dynamic)
		if err != nil {
			return 0, err
		}
		if o.WarpsPerSM > best.WarpsPerSM {
			best = o
		}
	}
	if best.Block == 0 {
		return 0, fault.Value.Errorf("%s: no block fits on an SM with %d bytes of dynamic shared memory", k.Name, dynamic)
	}
	return best.Block, nil
}
