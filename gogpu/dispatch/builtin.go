package dispatch

import (
	"path"
	"sync"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/kernels"
)

// Builtin is one of the embedded kernels. It is compiled for each key and GPU on first use.
type Builtin[K comparable] struct {
	File, Entry string
	Defines     func(K) []compile.Define // nil for a kernel with one version

	mu     sync.RWMutex
	loaded map[onDevice[K]]*cuda.Function
}

type onDevice[K comparable] struct {
	key K
	gpu *cuda.Device
}

// Compile builds one version. It needs no GPU.
func (b *Builtin[K]) Compile(key K, capability, driver int) (*compile.Program, error) {
	source, err := kernels.Source(b.File)
	if err != nil {
		return nil, err
	}
	request := compile.Request{File: path.Base(b.File), Source: source, Arch: compile.Arch(capability), Driver: driver}
	if b.Defines != nil {
		request.Defines = b.Defines(key)
	}
	return compile.Compile(request)
}

// On returns one version, loaded on a GPU.
func (b *Builtin[K]) On(gpu *cuda.Device, key K) (*cuda.Function, error) {
	b.mu.RLock()
	f := b.loaded[onDevice[K]{key, gpu}]
	b.mu.RUnlock()
	if f != nil {
		return f, nil
	}
	// Two goroutines may both compile a new version, which is better than stalling every other launch.
	program, err := b.Compile(key, gpu.Capability(), cuda.DriverVersion())
	if err != nil {
		return nil, err
	}
	module, err := gpu.Load(program.Cubin)
	if err != nil {
		return nil, err
	}
	if f, err = Function(module, program, b.Entry, b.Entry); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.loaded == nil {
		b.loaded = map[onDevice[K]]*cuda.Function{}
	}
	b.loaded[onDevice[K]{key, gpu}] = f
	return f, nil
}

// Function looks a kernel up in a loaded program, and notes what the compiler said of it.
func Function(module *cuda.Module, program *compile.Program, symbol, name string) (*cuda.Function, error) {
	f, err := module.Function(symbol, name)
	if err != nil {
		return nil, err
	}
	r := program.Resources(symbol)
	f.Registers, f.Stack, f.Spills = r.Registers, r.Stack, r.SpillStores
	return f, nil
}
