package graph

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

var componentsKernel = plainKernel("landmarks_components")

// component is a set of vertices that edges connect, whatever their direction. Its label is its lowest vertex.
type component struct{ label, size int32 }

// components writes each vertex's label, and lists the components that have several vertices, the largest first.
func (f *pathFinder) components(ctx context.Context, c CSR, labels uintptr) (found []component, err error) {
	if f.GPU == nil {
		found, err = componentsOnHost(ctx, c, tensor.Slice[int32](labels, c.Nodes))
	} else {
		found, err = f.componentsOnGPU(ctx, c, labels)
	}
	slices.SortFunc(found, func(a, b component) int { return cmp.Or(cmp.Compare(b.size, a.size), cmp.Compare(a.label, b.label)) })
	return found, err
}

func componentsOnHost(ctx context.Context, c CSR, labels []int32) (found []component, err error) {
	offsets, targets, _ := c.Host()
	root := func(v int32) int32 {
		for labels[v] != v {
			labels[v] = labels[labels[v]]
			v = labels[v]
		}
		return v
	}
	for v := range labels {
		labels[v] = int32(v)
	}
	for u := range int32(c.Nodes) {
		if u%verticesPerPoll == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		for _, v := range targets[offsets[u]:offsets[u+1]] {
			a, b := root(u), root(v)
			labels[max(a, b)] = min(a, b)
		}
	}
	sizes := make([]int32, c.Nodes)
	for v, lower := range labels {
		labels[v] = labels[lower]
		sizes[labels[v]]++
	}
	for label, size := range sizes {
		if size > 1 {
			found = append(found, component{int32(label), size})
		}
	}
	return found, nil
}

func (f *pathFinder) componentsOnGPU(ctx context.Context, c CSR, labels uintptr) ([]component, error) {
	tails, err := f.graph.edgeRows(ctx, f.Target, Forward)
	if err != nil {
		return nil, err
	}
	parents, release, err := f.Scratch(12*c.Nodes + 8)
	if err != nil {
		return nil, err
	}
	defer release()
	sizes, listed := parents+uintptr(4*c.Nodes), parents+uintptr(8*c.Nodes)
	for stage, count := range []int64{c.Nodes, c.Edges, c.Nodes, c.Nodes} {
		if err := componentsKernel.Launch(f.Target, struct{}{}, dispatch.Flat(max(count, 1)),
			int64(tails), int64(c.Targets), int64(parents), int64(labels), int64(sizes), int64(listed), count, int64(stage)); err != nil {
			return nil, err
		}
	}
	count := []int32{0}
	if err := dispatch.Fetch(ctx, f.Target, count, listed); err != nil {
		return nil, err
	}
	found := make([]component, count[0])
	return found, dispatch.Fetch(ctx, f.Target, found, listed+8)
}
