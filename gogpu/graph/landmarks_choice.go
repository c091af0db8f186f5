package graph

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// Landmarks are chosen among a sample of the vertices:
//
//  1. the best connected of each component that is large enough;
//  2. hubs, which many shortest paths cross, and so make upper bounds tight;
//  3. then, one by one, the farthest from all those before, which make lower bounds tight.
//
// A search for each would cost more than measuring them all together does. So "farthest" is judged by the distances
// from a few pivots, whose largest difference between two vertices estimates the distance between them.
const (
	leastCandidates = 1024
	pivotsEach      = 4 // for a component with at least 1/8 of the vertices; others have one
	hubFactor       = 4 // times the mean degree
)

var pickKernel = plainKernel("landmarks_gather")

type candidate struct {
	vertex, degree, label int32
	place                 [pivotsEach]float32 // distances from its component's pivots
	gap                   float32             // to the nearest landmark, or -1 if it is one
}

// chooseLandmarks returns `count` distinct vertices, and writes each vertex's component to labels.
func (f *pathFinder) chooseLandmarks(ctx context.Context, c CSR, labels uintptr, count int, seed uint64) ([]int32, error) {
	components, err := f.components(ctx, c, labels)
	if err != nil {
		return nil, err
	}
	// Beyond half of the landmarks, a component must have half of an even share of the vertices.
	covered := 0
	for covered < min(count, len(components)) && (2*covered < count || 2*int64(count)*int64(components[covered].size) >= c.Nodes) {
		covered++
	}
	components = components[:covered]
	candidates, err := f.drawCandidates(ctx, c, labels, components, max(leastCandidates, 4*count), seed)
	if err != nil {
		return nil, err
	}
	members := map[int32][]*candidate{}
	for _, one := range candidates {
		members[one.label] = append(members[one.label], one)
	}
	if err := f.placeCandidates(ctx, components, candidates, members); err != nil {
		return nil, err
	}

	var chosen []int32
	choose := func(landmark *candidate) {
		chosen, landmark.gap = append(chosen, landmark.vertex), -1
		for _, other := range members[landmark.label] {
			other.approach(landmark)
		}
	}
	for _, component := range components {
		choose(members[component.label][0])
	}
	for _, one := range candidates {
		if 2*len(chosen) < count && one.gap >= 0 && int64(one.degree)*c.Nodes >= hubFactor*c.Edges {
			choose(one)
		}
	}
	for len(chosen) < min(count, len(candidates)) {
		farthest := candidates[0]
		for _, one := range candidates {
			if one.gap > farthest.gap {
				farthest = one
			}
		}
		choose(farthest)
	}
	for v := int32(0); len(chosen) < count; v++ {
		if !slices.Contains(chosen, v) {
			chosen = append(chosen, v)
		}
	}
	return chosen, nil
}

// approach narrows the gap, if a new landmark is nearer than those before.
func (c *candidate) approach(landmark *candidate) {
	var gap float32
	for i := range c.place {
		// The difference is NaN, and so ignored, if the pivot reaches neither.
		difference := math.Float32frombits(math.Float32bits(c.place[i]-landmark.place[i]) & math.MaxInt32)
		if difference >= c.gap {
			return
		}
		if difference > gap {
			gap = difference
		}
	}
	c.gap = min(c.gap, gap)
}

// drawCandidates returns distinct vertices of the components, at least one of each, the best connected first.
// Half are the ends of random edges, so that hubs are among them.
func (f *pathFinder) drawCandidates(ctx context.Context, c CSR, labels uintptr, components []component, n int, seed uint64) ([]*candidate, error) {
	if len(components) == 0 {
		return nil, nil
	}
	random, edges := rand.New(rand.NewPCG(seed, 0)), make([]int32, n/2)
	for i := range edges {
		edges[i] = random.Int32N(int32(c.Edges))
	}
	vertices, err := pick[int32](ctx, f.Target, c.Targets, 1, 0, edges)
	if err != nil {
		return nil, err
	}
	// One from each stretch of numbers, which is every vertex of a small graph.
	for i := range int64(n / 2) {
		low, high := i*c.Nodes/int64(n/2), (i+1)*c.Nodes/int64(n/2)
		vertices = append(vertices, int32(low+random.Int64N(max(high-low, 1))))
	}
	wanted := map[int32]bool{}
	for _, component := range components {
		wanted[component.label], vertices = true, append(vertices, component.label)
	}
	slices.Sort(vertices)
	vertices = slices.Compact(vertices)
	random.Shuffle(len(vertices), func(i, j int) { vertices[i], vertices[j] = vertices[j], vertices[i] })

	ends, err := pick[int32](ctx, f.Target, c.Offsets, 2, 1, vertices)
	if err != nil {
		return nil, err
	}
	theirs, err := pick[int32](ctx, f.Target, labels, 1, 0, vertices)
	if err != nil {
		return nil, err
	}
	var candidates []*candidate
	for i, v := range vertices {
		if wanted[theirs[i]] {
			candidates = append(candidates, &candidate{vertex: v, degree: ends[len(vertices)+i] - ends[i], label: theirs[i], gap: unreached})
		}
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(b.degree, a.degree) })
	return candidates, nil
}

func (f *pathFinder) placeCandidates(ctx context.Context, components []component, candidates []*candidate, members map[int32][]*candidate) error {
	var pivots, vertices []int32
	rowsOf := map[int32][]int{}
	for _, component := range components {
		for i, pivot := range members[component.label] {
			if i == pivotsEach || i > 0 && 8*int64(component.size) < f.graph.Nodes {
				break
			}
			rowsOf[component.label], pivots = append(rowsOf[component.label], len(pivots)), append(pivots, pivot.vertex)
		}
	}
	if len(pivots) == 0 {
		return nil
	}
	rows, release, err := f.Scratch(4 * f.graph.Nodes * int64(len(pivots)))
	if err != nil {
		return err
	}
	defer release()
	if err := f.distances(ctx, pivots, f.rows(rows, len(pivots))); err != nil {
		return err
	}
	for _, one := range candidates {
		vertices = append(vertices, one.vertex)
	}
	distances, err := pick[float32](ctx, f.Target, rows, int64(len(pivots)), f.graph.Nodes, vertices)
	if err != nil {
		return err
	}
	for i, one := range candidates {
		for axis, row := range rowsOf[one.label] {
			one.place[axis] = distances[row*len(candidates)+i]
		}
	}
	return nil
}

// pick brings the same places of each of several rows to the host.
func pick[T int32 | float32](ctx context.Context, t *dispatch.Target, words uintptr, rows, pitch int64, places []int32) ([]T, error) {
	count := int64(len(places))
	picked := make([]T, rows*count)
	if t.GPU == nil {
		for i := range rows * count {
			picked[i] = tensor.Slice[T](words+uintptr(4*(i/count*pitch+int64(places[i%count]))), 1)[0]
		}
		return picked, nil
	}
	memory := arena{target: t}
	defer memory.release()
	listed, err := keepCopy(ctx, t, memory.take, places)
	if err != nil {
		return nil, err
	}
	into, err := memory.take(4 * rows * count)
	if err != nil {
		return nil, err
	}
	if err := pickKernel.Launch(t, struct{}{}, dispatch.Flat(rows*count), int64(words), int64(listed), int64(into), pitch, count, rows*count); err != nil {
		return nil, err
	}
	return picked, dispatch.Fetch(ctx, t, picked, into)
}
