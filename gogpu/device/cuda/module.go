package cuda

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"gorgonia.org/cu"
)

// Module is compiled code loaded on one GPU. It stays loaded for the life of the process: a CUDA
// graph may still refer to its kernels, and unloading waits for the whole device.
type Module struct {
	device *Device
	handle cu.Module
}

// Load loads a cubin.
func (d *Device) Load(cubin []byte) (*Module, error) {
	m := &Module{device: d}
	err := d.do("loading a kernel", func() (err error) {
		m.handle, err = cu.LoadData(string(cubin))
		return err
	})
	return m, err
}

// Global returns the address and size of a __constant__ or __device__ variable.
func (m *Module) Global(symbol string) (ptr uintptr, bytes int64, err error) {
	err = m.device.do("finding "+symbol, func() error {
		address, size, err := m.handle.Global(symbol)
		ptr, bytes = uintptr(address), size
		return err
	})
	return ptr, bytes, err
}

// Function is a kernel of a loaded module.
type Function struct {
	Name         string
	MaxThreads   int // in a block, given its registers and launch bounds
	StaticShared int
	// Registers, and bytes of Stack and of Spills, are each thread's. They come from the compiler, by way of the loader.
	Registers, Stack, Spills int

	device          *Device
	function        cu.Function
	context, handle uintptr
	sharedAllowed   atomic.Int64
}

// Function looks a kernel up by its symbol. Errors call it name.
func (m *Module) Function(symbol, name string) (*Function, error) {
	f := &Function{Name: name, device: m.device}
	err := m.device.do("loading "+name, func() (err error) {
		if f.function, err = m.handle.Function(symbol); err != nil {
			return err
		}
		if f.MaxThreads, err = f.function.Attribute(cu.FnMaxThreadsPerBlock); err != nil {
			return err
		}
		if f.StaticShared, err = f.function.Attribute(cu.SharedSizeBytes); err != nil {
			return err
		}
		f.handle = handleOf(f.function)
		f.context, err = m.device.context()
		return err
	})
	const withoutOptIn = 48 << 10
	f.sharedAllowed.Store(int64(max(0, withoutOptIn-f.StaticShared)))
	return f, err
}

// MaxDynamicShared is the most dynamic shared memory that a block of this kernel can have.
func (f *Function) MaxDynamicShared() int { return f.device.SharedMemoryPerBlock - f.StaticShared }

func (f *Function) allowAllShared() error {
	err := f.device.do("launching "+f.Name, func() error { return allowShared(f.handle, f.MaxDynamicShared()) })
	if err == nil {
		f.sharedAllowed.Store(math.MaxInt64)
	}
	return err
}

// BlocksPerSM is the driver's count of the blocks that can be resident on one SM.
func (f *Function) BlocksPerSM(threads, shared int) (blocks int, err error) {
	if int64(shared) > f.sharedAllowed.Load() {
		if err := f.allowAllShared(); err != nil {
			return 0, err
		}
	}
	err = f.device.do("computing occupancy", func() (err error) {
		blocks, err = f.function.MaxActiveBlocksPerMultiProcessor(threads, int64(shared))
		return err
	})
	return blocks, err
}

// Dim is a size along x, y and z.
type Dim [3]int64

// Count is the product of the three sizes.
func (d Dim) Count() int64 { return d[0] * d[1] * d[2] }

// Config is the shape of a launch.
type Config struct {
	Grid, Block Dim
	Shared      int // bytes of dynamic shared memory
	// Early lets the kernel start while the one before it still runs, from Hopper on, which hides the gap between
	// them. It must call wait_for_earlier_kernel, of kernels/common/overlap.cuh, before it uses that one's results.
	Early bool
	// Cooperative starts the kernel only once all its blocks can be resident, so that they may wait for each other.
	Cooperative bool
}

// Params collects a kernel's arguments in order.
type Params struct {
	values  []byte
	offsets []int32
}

var spareParams = sync.Pool{New: func() any { return new(Params) }}

// NewParams returns an empty list. Releasing it keeps launches free of allocation.
func NewParams() *Params { return spareParams.Get().(*Params) }

// Release gives the list back. The driver has copied it by the time that Launch returns.
func (p *Params) Release() {
	p.values, p.offsets = p.values[:0], p.offsets[:0]
	spareParams.Put(p)
}

// Bytes adds an argument of any size.
func (p *Params) Bytes(value []byte) {
	p.offsets = append(p.offsets, int32(len(p.values)))
	p.values = append(p.values, value...)
}

// Word adds a pointer, or a scalar of at most 8 bytes: the driver reads as many low bytes as the parameter has.
func (p *Params) Word(value uint64) {
	p.offsets = append(p.offsets, int32(len(p.values)))
	p.values = binary.LittleEndian.AppendUint64(p.values, value)
}

// Ints adds integer arguments.
func (p *Params) Ints(values ...int64) {
	for _, v := range values {
		p.Word(uint64(v))
	}
}

// BytesOf views values without pointers as the bytes of a struct argument.
func BytesOf[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}
