// Package ops holds the built-in operations. Each has a ladder of CUDA kernels and a CPU version.
package ops

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
	"gogpu/kernels"
)

// Rung is one variant of an op.
type Rung struct {
	Name, File string
}

// ladders is filled by each op's own file.
var ladders = map[string][]Rung{}

// Variants lists an op's rungs, from the plainest to the fastest.
func Variants(op string) ([]string, error) {
	rungs, ok := ladders[op]
	if !ok {
		return nil, fault.Value.Errorf("expected an op among %s, got %q", quoted(slices.Sorted(maps.Keys(ladders))), op)
	}
	names := make([]string, len(rungs))
	for i, rung := range rungs {
		names[i] = rung.Name
	}
	return names, nil
}

// Source returns a rung's CUDA, complete enough to compile alone.
func Source(op, variant string) (string, error) {
	names, err := Variants(op)
	if err != nil {
		return "", err
	}
	i, err := choose(op, "variant", variant, names)
	if err != nil {
		return "", err
	}
	return kernels.Source(ladders[op][i].File)
}

func choose(op, what, name string, names []string) (int, error) {
	i := slices.Index(names, name)
	if i < 0 {
		return 0, fault.Value.Errorf("%s: expected a %s among %s, got %q", op, what, quoted(names), name)
	}
	return i, nil
}

func quoted(names []string) string { return `"` + strings.Join(names, `", "`) + `"` }

func ceilDiv[T int | int64](n, by T) T { return (n + by - 1) / by }

func roundUp(n, to int) int { return ceilDiv(n, to) * to }

// addressOf is null for an operand that is absent.
func addressOf(o *dispatch.Operand) int64 {
	if o == nil {
		return 0
	}
	return int64(o.Ptr)
}

type defines []compile.Define

func (d *defines) number(name string, value int) {
	*d = append(*d, compile.Define{Name: name, Value: strconv.Itoa(value)})
}

// dtype also asks for the header that declares the type, which is too slow to include always.
func (d *defines) dtype(name string, value tensor.DType) {
	*d = append(*d, compile.Define{Name: name, Value: value.CUDA()})
	switch value {
	case tensor.Float16:
		d.number("WITH_FP16", 1)
	case tensor.BFloat16:
		d.number("WITH_BF16", 1)
	case tensor.Float8E4M3, tensor.Float8E5M2:
		d.number("WITH_FP8", 1)
	}
}
