package measure

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

func probe(entry string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "measure/probes.cu", Entry: entry}
}

var (
	readMemory = probe("read_memory")
	nothing    = probe("nothing")
	fma        = map[string]*dispatch.Builtin[struct{}]{"float32": probe("fma_float32"), "float64": probe("fma_float64")}
)

func launch[K comparable](t *dispatch.Target, kernel *dispatch.Builtin[K], key K, blocks, threads int64, args ...int64) error {
	f, err := kernel.On(t.GPU, key)
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(args...)
	return f.Launch(cuda.Config{Grid: cuda.Dim{blocks, 1, 1}, Block: cuda.Dim{threads, 1, 1}}, p, t.Stream)
}

const readBlockBytes = 512 * 64

func read(t *dispatch.Target, ptr uintptr, bytes, passes int64) error {
	return launch(t, readMemory, struct{}{}, max(1, bytes/readBlockBytes), 512, int64(ptr), bytes/16, passes, 0)
}

// rate is amount over the best of a few runs, after one to warm up.
func (t *Timer) rate(ctx context.Context, amount int64, work func() error) (float64, error) {
	best := math.Inf(1)
	err := work()
	for run := 0; run < 5 && err == nil; run++ {
		var ms float64
		if ms, err = t.sample(work); ms > 0 {
			best = min(best, ms)
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	return float64(amount) / best * 1e3, err
}

func (t *Timer) sample(work func() error) (float64, error) {
	if err := t.Begin(true, true, time.Second); err != nil {
		return 0, err
	}
	err := work()
	if ended := t.End(); err == nil {
		err = ended
	}
	if err != nil {
		return 0, err
	}
	return t.Read()
}

// probeHost measures one ceiling of the CPU, on all cores. It is 0 where there is no such thing.
func (t *Timer) probeHost(ctx context.Context, name string) (float64, error) {
	switch name {
	case Memory:
		const bytes = 256 << 20
		buffer, err := cpu.Get().Memory().Alloc(bytes, device.Legacy)
		if err != nil {
			return 0, err
		}
		defer buffer.Release()
		clear(tensor.Slice[byte](buffer.Ptr(), bytes)) // untouched pages all read as one page of zeros
		src := tensor.Dense(buffer.Ptr(), tensor.Host, tensor.Uint8, bytes/2)
		dst := src.DenseAt(src.At(bytes/2), tensor.Host)
		return t.rate(ctx, bytes, func() error { return cpu.Copy(ctx, &dst, &src) })
	case "float32", "float64":
		var each atomic.Int64
		tasks := int64(16 * cpu.Workers())
		rate, err := t.rate(ctx, tasks, func() error {
			return cpu.Chunks(ctx, tasks, 1, func(int64, int64) { each.Store(int64(cpu.MultiplyAdd(1<<17, name == "float64"))) })
		})
		return rate * float64(each.Load()), err
	}
	return 0, nil
}

// probeGPU measures one ceiling of a GPU. It is 0 where there is no such thing.
func (t *Timer) probeGPU(ctx context.Context, name string) (float64, error) {
	switch name {
	case Memory:
		return t.memoryRate(ctx)
	case L2:
		return t.l2Rate(ctx)
	case Upload, Download:
		return t.busRate(ctx, name == Upload)
	case OneLaunch, ManyLaunches:
		count := map[string]int64{OneLaunch: 1, ManyLaunches: manyLaunches}[name]
		return t.rate(ctx, count, func() (err error) {
			for i := int64(0); i < count && err == nil; i++ {
				err = launch(&t.target, nothing, struct{}{}, 1, 32)
			}
			return err
		})
	}
	plain, err := t.fmaRate(ctx, name)
	if err != nil {
		return 0, err
	}
	matrix, err := t.tensorRate(ctx, instructionFor(name, t.target.GPU.Capability()))
	return max(plain, matrix), err
}

func (t *Timer) memoryRate(ctx context.Context) (float64, error) {
	target := &t.target
	free, err := target.GPU.FreeMemory()
	if err != nil {
		return 0, err
	}
	bytes := min(1<<30, free/2) &^ (1<<20 - 1)
	ptr, release, err := target.Scratch(bytes)
	if err != nil {
		return 0, err
	}
	defer release()
	reading, err := t.rate(ctx, bytes, func() error { return read(target, ptr, bytes, 1) })
	if err != nil {
		return 0, err
	}
	copying, err := t.rate(ctx, bytes, func() error { return target.GPU.Copy(ptr, ptr+uintptr(bytes/2), bytes/2, target.Stream) })
	return max(reading, copying), err
}

// l2Rate reads a part of the cache again and again, with the same number of blocks on every SM.
// Large caches are split in two, and hold a line in both halves.
func (t *Timer) l2Rate(ctx context.Context) (float64, error) {
	const passes = 256
	wave := int64(t.target.GPU.SMCount) * readBlockBytes
	bytes := max(1, int64(t.target.GPU.L2Cache)/3/wave) * wave
	return t.rate(ctx, bytes*passes, func() error { return read(&t.target, t.flush, bytes, passes) })
}

func (t *Timer) busRate(ctx context.Context, up bool) (float64, error) {
	gpu, bytes := t.target.GPU, min(64<<20, t.flushBytes)
	host, err := gpu.Pinned().Alloc(bytes, device.Legacy)
	if err != nil {
		return 0, err
	}
	defer host.Release()
	to, from := host.Ptr(), t.flush
	if up {
		to, from = from, to
	}
	return t.rate(ctx, bytes, func() error { return gpu.Copy(to, from, bytes, t.target.Stream) })
}

func (t *Timer) fmaRate(ctx context.Context, precision string) (float64, error) {
	if fma[precision] == nil {
		return 0, nil
	}
	const threads, rounds, perRound = 256, 32, 1024
	blocks := int64(32 * t.target.GPU.SMCount)
	return t.rate(ctx, blocks*threads*rounds*perRound, func() error {
		return launch(&t.target, fma[precision], struct{}{}, blocks, threads, int64(t.flush), rounds, 0)
	})
}

// instruction is a matrix product of tensor cores, as kernels/measure/tensor_cores.cu takes it.
type instruction struct {
	m, n, k         int64
	types, operands string
}

func (i instruction) warpgroup() bool { return i.m == 64 }

var tensorCores = &dispatch.Builtin[instruction]{File: "measure/tensor_cores.cu", Entry: "tensor_cores", Defines: func(i instruction) []compile.Define {
	pattern, defines := "mma.sync.aligned.m%dn%dk%d.row.col.%s", []compile.Define{{Name: "OPERANDS", Value: strconv.Quote(i.operands)}}
	if i.warpgroup() {
		pattern, defines = "wgmma.mma_async.sync.aligned.m%dn%dk%d.%s", append(defines, compile.Define{Name: "WARPGROUP"})
	}
	if i.types == "f64.f64.f64.f64" {
		defines = append(defines, compile.Define{Name: "WIDTH", Value: `"64"`})
	}
	return append(defines, compile.Define{Name: "INSTRUCTION", Value: strconv.Quote(fmt.Sprintf(pattern, i.m, i.n, i.k, i.types))})
}}

// instructionFor returns the fastest known product for a precision, with 32-bit sums for narrow ones, or none.
func instructionFor(precision string, capability int) instruction {
	const factors = "{a, a, a, a}, {a, a}"
	known := map[string]instruction{}
	switch {
	case capability == 90:
		known = map[string]instruction{
			"float64":  {16, 8, 8, "f64.f64.f64.f64", factors},
			"tf32":     {64, 128, 8, "f32.tf32.tf32", ", 1, 1"},
			"float16":  {64, 128, 16, "f32.f16.f16", ", 1, 1, 0"},
			"bfloat16": {64, 128, 16, "f32.bf16.bf16", ", 1, 1, 0"},
			"fp8":      {64, 128, 32, "f32.e4m3.e4m3", ", 1, 1"},
			"int8":     {64, 128, 32, "s32.s8.s8", ""},
		}
	case capability >= 89:
		known["fp8"] = instruction{16, 8, 32, "f32.e4m3.e4m3.f32", factors}
		fallthrough
	case capability >= 80:
		known["tf32"] = instruction{16, 8, 8, "f32.tf32.tf32.f32", factors}
		known["float16"] = instruction{16, 8, 16, "f32.f16.f16.f32", factors}
		known["bfloat16"] = instruction{16, 8, 16, "f32.bf16.bf16.f32", factors}
		known["int8"] = instruction{16, 8, 32, "s32.s8.s8.s32", factors}
	case capability >= 75:
		known["float16"] = instruction{16, 8, 8, "f32.f16.f16.f32", "{a, a}, {a}"}
	}
	return known[precision]
}

func (t *Timer) tensorRate(ctx context.Context, i instruction) (float64, error) {
	if i == (instruction{}) {
		return 0, nil
	}
	const threads, perRound = 256, 8
	blocks, issuers, rounds := int64(4*t.target.GPU.SMCount), int64(threads/32), int64(1024)
	if i.warpgroup() {
		issuers, rounds = threads/128, 256
	}
	rate, err := t.rate(ctx, blocks*issuers*rounds*perRound*2*i.m*i.n*i.k, func() error {
		return launch(&t.target, tensorCores, i, blocks, threads, int64(t.flush), rounds, 0)
	})
	if fault.KindOf(err) == fault.Compile {
		return 0, nil // an older NVRTC lacks the instruction
	}
	return rate, err
}
