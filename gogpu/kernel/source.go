// Package kernel compiles users' CUDA kernels, and checks each launch against the compiler's own signature.
package kernel

import (
	"context"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// archWithoutGPU lets a source be checked on a machine that cannot run it.
const archWithoutGPU = "sm_80"

// Source is one text with its options. Its plain kernels share a module, and so their __device__
// variables. Each instance of a template has its own, and constants are copied to all.
type Source struct {
	request compile.Request
	pinned  bool // the caller chose the architecture

	mu        sync.Mutex
	units     map[[2]string]*unit // by architecture and kernel; "" is the shared one
	constants map[string][]byte
}

// unit is one compilation.
type unit struct {
	program   *compile.Program
	kernels   []string
	symbols   map[string]compile.Symbol
	variables map[string]string
	modules   map[*cuda.Device]*cuda.Module
}

// NewSource compiles nothing yet. An empty r.Arch means that of whichever GPU runs a kernel.
func NewSource(r compile.Request) (*Source, error) {
	s := &Source{request: r, pinned: r.Arch != "", units: map[[2]string]*unit{}, constants: map[string][]byte{}}
	gpu, err := cuda.Get(dispatch.FirstGPU())
	switch {
	case err == nil && !s.pinned:
		s.request.Arch = compile.Arch(gpu.Capability())
	case s.pinned:
	case fault.KindOf(err) == fault.NoDevice:
		s.request.Arch = archWithoutGPU
	default:
		return nil, err
	}
	s.request.Driver = cuda.DriverVersion()
	return s, nil
}

func (s *Source) inspect(arch string, names ...string) (*unit, error) {
	r := s.request
	r.Arch = arch
	program, symbols, err := compile.Inspect(r, names)
	if err != nil {
		return nil, err
	}
	u := &unit{program: program, symbols: map[string]compile.Symbol{}, modules: map[*cuda.Device]*cuda.Module{}}
	for _, symbol := range symbols {
		u.symbols[symbol.Name] = symbol
	}
	u.kernels, u.variables, err = program.Contents()
	return u, err
}

// shared compiles once to learn the kernels' names, and again to learn their signatures. It needs s.mu.
func (s *Source) shared(arch string) (*unit, error) {
	if u := s.units[[2]string{arch, ""}]; u != nil {
		return u, nil
	}
	u, err := s.inspect(arch)
	if err != nil {
		return nil, err
	}
	// This fails for a name that is overloaded or private. The others are then compiled one by one.
	if len(u.kernels) > 0 {
		if described, err := s.inspect(arch, u.kernels...); err == nil {
			u = described
		}
	}
	s.units[[2]string{arch, ""}] = u
	return u, nil
}

var namePattern = regexp.MustCompile(`^[A-Za-z_][\w:]*(<[^;{}\n]*>)?$`)

// unitOf needs s.mu.
func (s *Source) unitOf(arch, name string) (*unit, error) {
	for _, key := range []string{name, ""} {
		if u := s.units[[2]string{arch, key}]; u != nil && u.symbols[name].Name != "" {
			return u, nil
		}
	}
	if !namePattern.MatchString(name) {
		return nil, fault.Value.Errorf(`expected a kernel's name, such as "scale" or "scale<float>", got %q`, name)
	}
	u, err := s.inspect(arch, name)
	if err == nil && !strings.Contains(u.program.PTX, ".entry "+u.symbols[name].Lowered+"(") {
		err = fault.Compile.Errorf("it is not a __global__ function")
	}
	// The only plain kernel's unit is the shared one, which saves two compilations of a library's headers.
	if key := [2]string{arch, ""}; err == nil && s.units[key] == nil && !strings.Contains(name, "<") && slices.Equal(u.kernels, []string{name}) {
		s.units[key] = u
		return u, nil
	}
	if err != nil || len(u.variables) > 0 {
		all, broken := s.shared(arch)
		switch {
		case broken != nil:
			return nil, broken
		case err != nil:
			return nil, fault.Compile.Errorf("cannot compile the kernel %s (%s):\n%w", name, listKernels(all.kernels), err)
		case all.symbols[name].Name != "":
			return all, nil
		}
	}
	s.units[[2]string{arch, name}] = u
	return u, nil
}

func listKernels(names []string) string {
	if len(names) == 0 {
		return `the source has no __global__ function, apart from any templates, which are named as in "scale<float>"`
	}
	return "the source has " + strings.Join(names, ", ")
}

// load returns a kernel on a GPU, compiling for that GPU if it is of another kind than the first.
func (s *Source) load(gpu *cuda.Device, name string) (*cuda.Function, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	arch := compile.Arch(gpu.Capability())
	if s.pinned {
		arch = s.request.Arch
		if built, _ := compile.Capability(arch); built/10 != gpu.Major || built > gpu.Capability() {
			return nil, fault.Value.Errorf("%s: compiled for %s, which cuda:%d (sm_%d) cannot run; leave arch out",
				name, arch, gpu.Index(), gpu.Capability())
		}
	}
	u, err := s.unitOf(arch, name)
	if err != nil {
		return nil, err
	}
	if u.modules[gpu] == nil {
		module, err := gpu.Load(u.program.Cubin)
		if err == nil {
			err = u.write(gpu, module, s.constants)
		}
		if err != nil {
			return nil, err
		}
		u.modules[gpu] = module
	}
	return dispatch.Function(u.modules[gpu], u.program, u.symbols[name].Lowered, name)
}

// write waits for the values to arrive, so that a launch on any stream sees them.
func (u *unit) write(gpu *cuda.Device, module *cuda.Module, values map[string][]byte) error {
	for name, value := range values {
		if u.variables[name] == "" {
			continue
		}
		ptr, _, err := module.Global(u.variables[name])
		if err == nil {
			err = gpu.Upload(context.Background(), ptr, value, device.Legacy)
		}
		if err == nil {
			err = device.Drain(context.Background(), gpu, device.Legacy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SetConstant fills the start of a __constant__ or __device__ variable, for every kernel of the source.
// A number is converted to the variable's type, as for a kernel's parameter.
func (s *Source) SetConstant(ctx context.Context, name string, value *Arg) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !namePattern.MatchString(name) {
		return fault.Value.Errorf("set_constant: expected a variable's name, got %q", name)
	}
	probed, err := s.inspect(s.request.Arch, name)
	if err != nil || probed.variables[name] == "" {
		all, err := s.shared(s.request.Arch)
		if err != nil {
			return err
		}
		return fault.Value.Errorf("set_constant: the source has no variable %s; it has %q", name, slices.Sorted(maps.Keys(all.variables)))
	}
	data, err := constantBytes(ctx, name, probed.symbols[name].Params[0], value)
	if err != nil {
		return err
	}
	earlier := s.constants[name]
	s.constants[name] = append(data, earlier[min(len(data), len(earlier)):]...)
	for _, u := range s.units {
		for gpu, module := range u.modules {
			if err == nil {
				err = gpu.Synchronize() // earlier launches must see the old values
			}
			if err == nil {
				err = u.write(gpu, module, map[string][]byte{name: s.constants[name]})
			}
		}
	}
	return err
}

func constantBytes(ctx context.Context, name string, target compile.Param, a *Arg) (data []byte, err error) {
	switch value := &a.Array; {
	case target.Const:
		return nil, fault.Value.Errorf("set_constant: %s is declared const, so the compiler may have used its first value", name)
	case a.Kind != Array && (target.DType == tensor.Opaque || target.Size != target.DType.Size()):
		return nil, fault.Type.Errorf("set_constant: expected an array for %s, which is not a single number, got %v", name, a)
	case a.Kind != Array:
		target.Pointer = false
		setter, args := Kernel{labels: []string{name}}, []Arg{*a}
		setter.Name, setter.Params = "set_constant", []compile.Param{target}
		err := setter.checkArgs(args)
		return binary.LittleEndian.AppendUint64(nil, args[0].word)[:target.Size], err
	case !accepts(target, value.DType):
		return nil, fault.Type.Errorf("set_constant: expected %s for %s, got %s", target.DType, name, value.DType)
	case value.Bytes() > target.Size:
		return nil, fault.Value.Errorf("set_constant: %s holds %d bytes, got %d", name, target.Size, value.Bytes())
	}
	err = dispatch.OnHost(ctx, "set_constant", &a.Array, func(dense *tensor.Tensor) error {
		data = slices.Clone(tensor.Slice[byte](dense.Ptr, dense.Bytes()))
		return nil
	})
	return data, err
}
