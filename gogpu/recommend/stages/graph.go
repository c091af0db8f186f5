package stages

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/graph"
	"gogpu/gogpu/tensor"
)

// landmarks is as many as have their distances from an item in one cache line.
const landmarks = 16

// MaxLinks limits the neighbours of all items together, since a link is an edge from either end.
const MaxLinks = graph.MaxEdges / 2

// Graph links two items if either is among the other's neighbours. A link's length is the distance between their unit vectors.
type Graph struct {
	// K is the number of neighbours that each item was given.
	K int64

	// The links, in compressed rows, each once from either end.
	Offsets, Targets []int32
	Lengths          []float32
	Distances        []float32 // as [item][landmark], and infinite where there is no path

	buffer device.Buffer // holds the arrays, once they are settled
}

// Link makes the graph of some neighbours, and measures the distances from its landmarks.
func Link(ctx context.Context, on int, n *Neighbors) (*Graph, error) {
	s := begin(ctx, on)
	defer s.end()
	src, dst, lengths := make([]int32, 0, len(n.Rows)), make([]int32, 0, len(n.Rows)), make([]float32, 0, len(n.Rows))
	for at, row := range n.Rows {
		if row >= 0 {
			src, dst = append(src, int32(int64(at)/n.K)), append(dst, row)
			lengths = append(lengths, float32(math.Sqrt(float64(2-2*n.Similarities[at]))))
		}
	}
	b, err := graph.FromEdges(op, s.request, lend(s, src, tensor.Int32), lend(s, dst, tensor.Int32), lend(s, lengths, tensor.Float32), graph.Options{Nodes: n.Items})
	if err != nil {
		return nil, err
	}
	whole, err := b.Build(ctx)
	if err != nil {
		return nil, err
	}
	defer whole.Close()
	g := &Graph{n.K, make([]int32, n.Items+1), make([]int32, whole.Edges), make([]float32, whole.Edges), make([]float32, n.Items*landmarks), nil}
	return g, g.fetch(ctx, &b.Target, whole)
}

func (g *Graph) fetch(ctx context.Context, t *dispatch.Target, whole *graph.Graph) error {
	marks, err := whole.Landmarks(ctx, t, landmarks, 0)
	if err != nil {
		return err
	}
	defer marks.Close()
	if err := marks.Fetch(ctx, t, g.Distances, landmarks); err != nil {
		return err
	}
	return whole.Run(ctx, t, nil, func() error {
		c, err := whole.CSR(ctx, t, graph.Forward)
		if err != nil {
			return err
		}
		return cmp.Or(dispatch.Fetch(ctx, t, g.Offsets, c.Offsets), dispatch.Fetch(ctx, t, g.Targets, c.Targets), dispatch.Fetch(ctx, t, g.Lengths, c.Weights))
	})
}

// Settle moves the arrays off Go's heap, where the collector would let a server grow by their size again. The graph
// must then be released.
func (g *Graph) Settle() (err error) {
	words := len(g.Distances) + len(g.Offsets) + len(g.Targets) + len(g.Lengths)
	if g.buffer, err = cpu.Get().Memory().Alloc(4*int64(words), device.Legacy); err == nil {
		move(&g.Lengths, move(&g.Targets, move(&g.Offsets, move(&g.Distances, g.buffer.Ptr()))))
	}
	return err
}

func move[T int32 | float32](values *[]T, to uintptr) (end uintptr) {
	moved := tensor.Slice[T](to, int64(len(*values)))
	*values = moved[:copy(moved, *values)]
	return to + 4*uintptr(len(moved))
}

// Release frees a settled graph, which nothing may be using. The graph may be nil.
func (g *Graph) Release() {
	if g != nil && g.buffer != nil {
		g.buffer.Release()
	}
}

// Fits reports whether a graph that was read from a file is safe to use on so many items.
func (g *Graph) Fits(items int) bool {
	return g.K > 0 && g.K <= MaxNeighbors && len(g.Offsets) == items+1 && g.Offsets[0] == 0 && slices.IsSorted(g.Offsets) &&
		int(g.Offsets[items]) == len(g.Targets) && len(g.Lengths) == len(g.Targets) && len(g.Distances) == items*landmarks &&
		!slices.ContainsFunc(g.Targets, func(row int32) bool { return row < 0 || int(row) >= items || g.degree(row) == 0 }) &&
		!slices.ContainsFunc(g.Lengths, func(length float32) bool { return !(length >= 0 && length <= 2) })
}

func (g *Graph) degree(row int32) int32 { return g.Offsets[row+1] - g.Offsets[row] }

func (g *Graph) marks(row int32) *[landmarks]float32 {
	return (*[landmarks]float32)(g.Distances[int(row)*landmarks:])
}

// apart is a lower bound on the length of any path between two items, by the triangle inequality.
func apart(a, b *[landmarks]float32) (bound float32) {
	for i := range a {
		// A landmark that reaches neither gives NaN, which fails the test.
		if gap := math.Float32frombits(math.Float32bits(a[i]-b[i]) &^ (1 << 31)); gap > bound {
			bound = gap
		}
	}
	return bound
}

// Closeness scores each row by the seeds' mean of 1 / (1 + the landmarks' lower bound on their distance). A seed that no
// landmark reaches says nothing, and counts as far from everything.
func (g *Graph) Closeness(seeds []Seed, rows []int32, scores []float32) {
	clear(scores)
	for _, seed := range seeds {
		from := g.marks(seed.Row)
		if !reached(from) {
			continue
		}
		for i, row := range rows {
			scores[i] += seed.Weight / (1 + apart(from, g.marks(row)))
		}
	}
}

func reached(marks *[landmarks]float32) bool {
	for _, distance := range marks {
		if distance <= math.MaxFloat32 {
			return true
		}
	}
	return false
}
