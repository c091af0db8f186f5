package pybind

import (
	"context"
	"sync"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/nvjpeg"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

// Memory is a buffer. ID is its handle's number, for use in a Value.
type Memory struct {
	Handle          Handle
	ID, Ptr, Device int64
}

func keepBuffer(b device.Buffer, index int) Memory {
	h := keep(b, b.Release)
	return Memory{h, int64(h), int64(b.Ptr()), int64(index)}
}

// Allocate returns memory from a device's pool.
func Allocate(bytes int64, zeroed bool, placement []int64) (Memory, error) {
	t, err := dispatch.Place("allocating an array", request(placement), nil)
	if err != nil {
		return Memory{}, err
	}
	buffer, err := t.Alloc(bytes)
	if err != nil {
		return Memory{}, err
	}
	if zeroed && bytes > 0 {
		o := dispatch.Operand{Tensor: tensor.Tensor{Device: t.Device.Index()}, Buffer: buffer, Write: true}
		if err := t.Ordered([]*dispatch.Operand{&o}, func() error { return t.Device.Zero(buffer.Ptr(), bytes, t.Stream) }); err != nil {
			buffer.Release()
			return Memory{}, err
		}
	}
	return keepBuffer(buffer, t.Device.Index()), nil
}

// pinnedPool is ordinary memory where there is no GPU to pin it for.
func pinnedPool() (device.Pool, error) {
	index, err := dispatch.DefaultDevice()
	if err != nil {
		return nil, err
	}
	gpu, err := cuda.Get(max(index, 0))
	if err != nil && index == tensor.Host {
		return unpinned(), nil
	}
	if err != nil {
		return nil, err
	}
	return gpu.Pinned(), nil
}

var unpinned = sync.OnceValue(cpu.Get().NewPool)

// AllocatePinned returns page-locked host memory.
func AllocatePinned(bytes int64) (Memory, error) {
	pool, err := pinnedPool()
	if err != nil {
		return Memory{}, err
	}
	buffer, err := pool.Alloc(bytes, device.Legacy)
	if err != nil {
		return Memory{}, err
	}
	return keepBuffer(buffer, tensor.Host), nil
}

// Borrow starts tracking the streams that use another library's array, from the one on which it is being filled.
func Borrow(x *Value) (Memory, error) {
	o, err := arrays("asarray", named{"x", x})
	if err != nil {
		return Memory{}, err
	}
	d, err := dispatch.Open(o[0].Device)
	if err != nil {
		return Memory{}, err
	}
	buffer := d.Memory().Borrow(o[0].Ptr)
	if err := buffer.Mark(o[0].Producer, true); err != nil {
		buffer.Release()
		return Memory{}, err
	}
	return keepBuffer(buffer, d.Index()), nil
}

// Export hands a buffer to a library that will use it on a stream, which is made to wait for earlier work.
// A negative stream asks for no wait. With anyStream, the library may also use others.
func Export(h Handle, stream int64, anyStream bool) error {
	buffer, err := lookUp[device.Buffer](h)
	if err != nil {
		return err
	}
	s := device.StreamOf(uint64(stream))
	if stream >= 0 {
		if err := buffer.Acquire(s, true); err != nil {
			return err
		}
	}
	buffer.Share(s == device.Legacy && !anyStream)
	return nil
}

// Copy copies x to out, in any direction.
func Copy(op string, x, out *Value, placement []int64) (Pending, error) {
	return CopyVariant(op, x, out, "", placement)
}

// CopyVariant is Copy, with a choice of the kernel for dense copies within a GPU.
func CopyVariant(op string, x, out *Value, variant string, placement []int64) (Pending, error) {
	o, err := arrays(op, named{"x", x}, named{"out", out})
	if err != nil {
		return 0, err
	}
	call, err := ops.PlanCopy(op, request(placement), &o[0], &o[1], variant)
	if err != nil {
		return 0, err
	}
	out.Flags |= flagWritten
	return submit(call, o)
}

// PoolStats describes a device's pool and the pinned pool.
type PoolStats struct {
	Device, Pinned device.MemoryStats
}

// MemoryStats reads the pools' counters.
func MemoryStats(index int64) (PoolStats, error) {
	d, err := dispatch.Open(int(index))
	if err != nil {
		return PoolStats{}, err
	}
	pinned, err := pinnedPool()
	if err != nil {
		return PoolStats{}, err
	}
	return PoolStats{d.Memory().Stats(), pinned.Stats()}, nil
}

// EmptyCache returns every pool's cached memory to the system, which waits for the GPU.
func EmptyCache() Pending {
	return job(func(context.Context) error {
		pinned, err := pinnedPool()
		if err != nil {
			return err
		}
		pools := []device.Pool{cpu.Get().Memory(), pinned}
		nvjpeg.EmptyCache()
		gpus, _ := cuda.Devices()
		for _, gpu := range gpus {
			gpu.ReleaseStaging()
			pools = append(pools, gpu.Memory())
		}
		for _, pool := range pools {
			if err := pool.Empty(); err != nil {
				return err
			}
		}
		return nil
	})
}
