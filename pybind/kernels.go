package pybind

import (
	"context"
	"slices"
	"sync"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/kernel"
)

// CompileKernel compiles a source. defines alternates names and values.
func CompileKernel(source, name string, defines, options, includeDirs []string, arch string) (Handle, Pending) {
	r := compile.Request{File: "kernel.cu", Source: source, Options: options, IncludeDirs: includeDirs, Arch: arch}
	for pair := range slices.Chunk(defines, 2) {
		r.Defines = append(r.Defines, compile.Define{Name: pair[0], Value: pair[1]})
	}
	return later(func(context.Context) (*kernel.Kernel, error) {
		s, err := kernel.NewSource(r)
		if err != nil {
			return nil, err
		}
		return s.Kernel(name)
	})
}

// SiblingKernel compiles another kernel of the same source.
func SiblingKernel(h Handle, name string) (Handle, Pending, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return 0, 0, err
	}
	sibling, pending := later(func(context.Context) (*kernel.Kernel, error) { return k.Source.Kernel(name) })
	return sibling, pending, nil
}

// KernelInfo is what the compiler says of a kernel. Problem is set when the handle stands for a whole source.
type KernelInfo struct {
	Name, Arch, Warnings, Problem string
	Signature, Siblings           []string
	Resources                     compile.Resources
}

// DescribeKernel reads it.
func DescribeKernel(h Handle) (KernelInfo, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return KernelInfo{}, err
	}
	info := KernelInfo{k.Name, k.Arch, k.Program.Warnings(), problem(k.Named()), nil, k.Siblings, k.Resources}
	for _, p := range k.Params {
		info.Signature = append(info.Signature, p.Type)
	}
	return info, nil
}

// KernelPTX returns a kernel's PTX.
func KernelPTX(h Handle) (string, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return "", err
	}
	return k.Program.UserPTX(), nil
}

// KernelOccupancy computes a block's occupancy. Without a block, it uses the suggested one.
func KernelOccupancy(h Handle, block []int64, shared int64) (kernel.Occupancy, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return kernel.Occupancy{}, err
	}
	if block == nil {
		threads, err := k.SuggestBlock(int(shared))
		if err != nil {
			return kernel.Occupancy{}, err
		}
		block = []int64{int64(threads)}
	}
	return k.Occupancy(block, int(shared))
}

// SetConstant fills a __constant__ variable.
func SetConstant(h Handle, name string, value *Value) (Pending, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return 0, err
	}
	var a kernel.Arg
	if err := value.read(&a); err != nil {
		return 0, err
	}
	a.Array.Tensor, a.Array.Name = a.Array.Clone(), name // the job outlasts the value
	return job(func(ctx context.Context) error { return k.Source.SetConstant(ctx, name, &a) }), nil
}

var spareLaunches = sync.Pool{New: func() any { return new(kernel.Launch) }}

// Launch checks and queues a kernel.
func Launch(h Handle, args []Value, grid, block, threads []int64, shared int64, placement []int64) (Pending, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return 0, err
	}
	l := spareLaunches.Get().(*kernel.Launch)
	l.Args = slices.Grow(l.Args[:0], len(args))[:len(args)]
	for i := range args {
		if err := args[i].read(&l.Args[i]); err != nil {
			return 0, err
		}
	}
	if err := l.Plan(k, kernel.Geometry{Grid: grid, Block: block, Threads: threads, Shared: int(shared)}, request(placement)); err != nil {
		return 0, err
	}
	for i := range args {
		if l.Args[i].Kind == kernel.Array && l.Args[i].Array.Write {
			args[i].Flags |= flagWritten
		}
	}
	if l.Staged() {
		for i := range l.Args {
			if l.Args[i].Kind == kernel.Array {
				l.Args[i].Array.Tensor = l.Args[i].Array.Clone()
			}
		}
		return background(&l.Target, l.Operands, l.Run), nil
	}
	defer spareLaunches.Put(l)
	err = l.Run(context.Background())
	return queued(&l.Target, l.Operands), err
}
