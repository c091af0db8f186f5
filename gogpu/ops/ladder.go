// Package ops holds the built-in operations. Each has a ladder of CUDA kernels and a CPU version.
package ops

import (
	"maps"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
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
		return nil, fault.Value.Errorf("expected an op among %s, got %q", dispatch.Quoted(slices.Sorted(maps.Keys(ladders))), op)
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
	i, err := dispatch.Choose(op, "variant", variant, names)
	if err != nil {
		return "", err
	}
	return kernels.Source(ladders[op][i].File)
}
