package graph

import (
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

const pathOp = "path"

// tracePath lists the vertices from source to target, both included, or none if the source's predecessors do not reach the target.
func tracePath(predecessors []int32, source, target int64) ([]int32, error) {
	nodes := int64(len(predecessors))
	for i, v := range []int64{source, target} {
		if v < 0 || v >= nodes {
			return nil, fault.Value.Errorf("%s: expected %s to be %s, got %d", pathOp, []string{"source", "target"}[i], Indices(nil, nodes).Want, v)
		}
	}
	if before := predecessors[source]; before != -1 {
		return nil, fault.Value.Errorf("%s: expected the predecessors of a search from %d, but that vertex comes after %d", pathOp, source, before)
	}
	if target != source && predecessors[target] == -1 {
		return nil, nil
	}
	path := []int32{int32(target)}
	for v := target; v != source; {
		before := int64(predecessors[v])
		if before < 0 || before >= nodes || int64(len(path)) == nodes {
			return nil, fault.Value.Errorf("%s: expected the predecessors of a search from %d, but those of %d do not lead there", pathOp, source, target)
		}
		path, v = append(path, int32(before)), before
	}
	slices.Reverse(path)
	return path, nil
}

// Path is tracePath for an array on any device.
func Path(ctx context.Context, predecessors *dispatch.Operand, source, target int64) (path []int32, err error) {
	if err := CheckVector(pathOp, predecessors, true); err != nil {
		return nil, err
	}
	if predecessors.DType != tensor.Int32 {
		return nil, fault.Type.Errorf("%s: expected predecessors to be int32, as sssp gives them, got %s", pathOp, predecessors.DType)
	}
	err = dispatch.OnHost(ctx, pathOp, predecessors, func(dense *tensor.Tensor) (err error) {
		path, err = tracePath(tensor.Slice[int32](dense.Ptr, dense.Len()), source, target)
		return err
	})
	return path, err
}
