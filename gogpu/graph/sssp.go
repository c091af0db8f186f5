package graph

import (
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// PathVariants names the GPU's ways to find shortest paths.
var PathVariants = []string{nearFar, lanes}

const (
	nearFar = "near_far"
	lanes   = "lanes"
)

// Up to so many vertices and edges, Dijkstra ends before an H100's answer would be back.
const smallSearch = 7000

// pathFinder finds shortest paths along one direction of a graph, inside its Run.
//
// A path's length is the float32 sum of its weights, in order. Rounding never makes a longer start end shorter,
// so every method, in whatever order it works, arrives at the same least lengths.
type pathFinder struct {
	*dispatch.Target
	graph     *Graph
	direction Direction
	variant   string
	deep      bool // it has been found that paths have many edges
}

// PlanSSSP plans the distances from a source, or a row of them for each of a vector of sources. predecessors may be nil.
func (g *Graph) PlanSSSP(r dispatch.Request, source, distances, predecessors *dispatch.Operand, variant string) (c *dispatch.Call, err error) {
	const op = "sssp"
	c = &dispatch.Call{Operands: []*dispatch.Operand{source, distances}}
	if predecessors != nil {
		c.Operands = append(c.Operands, predecessors)
	}
	if err := g.checkSSSP(op, c.Operands, variant); err != nil {
		return nil, err
	}
	home, err := dispatch.Home(op, c.Operands)
	if err != nil {
		return nil, err
	}
	free := g.Portable && home == dispatch.Auto && r == dispatch.Anywhere && variant == ""
	if free && g.Nodes+g.Edges <= smallSearch/max(1, dispatch.CeilDiv(source.Len(), int64(cpu.Workers()))) {
		r.Device = tensor.Host
	}
	if c.Target, err = g.Place(op, r, c.Operands); err != nil {
		return nil, err
	}
	c.Run = func(ctx context.Context) error {
		sources, err := g.readVertices(ctx, &c.Target, source)
		if err != nil {
			return err
		}
		c.Count(float64(g.Edges)*float64(len(sources)), float64(g.bytes()+distances.Bytes()*int64(len(c.Operands)-1)))
		return g.Run(ctx, &c.Target, c.Operands[1:], func() error {
			if len(sources) == 0 {
				return nil
			}
			f := &pathFinder{Target: &c.Target, graph: g, variant: variant}
			if err := f.distances(ctx, sources, f.rows(distances.Ptr, len(sources))); err != nil || predecessors == nil {
				return err
			}
			return f.trees(ctx, sources, distances.Ptr, predecessors.Ptr)
		})
	}
	return c, RefuseCapture(&c.Target)
}

func (g *Graph) bytes() int64 {
	if g.Weighted {
		return 4*g.Nodes + 8*g.Edges
	}
	return 4*g.Nodes + 4*g.Edges
}

func (g *Graph) checkSSSP(op string, operands []*dispatch.Operand, variant string) error {
	source := operands[0]
	source.Read = true
	if len(source.Shape) > 1 {
		return fault.Value.Errorf("%s: expected source to be a vertex or a vector of them, got shape %s", op, tensor.FormatShape(source.Shape))
	}
	if err := checkIntegers(op, source); err != nil {
		return err
	}
	for i, o := range operands[1:] {
		if err := checkOutput(op, o, []tensor.DType{tensor.Float32, tensor.Int32}[i], slices.Concat(source.Shape, []int64{g.Nodes})); err != nil {
			return err
		}
	}
	if variant != "" {
		if _, err := dispatch.Choose(op, "variant", variant, PathVariants); err != nil {
			return err
		}
	}
	return g.CheckWeights(op)
}

// checkOutput marks an operand as written, and requires a type and a shape.
func checkOutput(op string, o *dispatch.Operand, dtype tensor.DType, shape []int64) error {
	o.Write = true
	if err := dispatch.CheckResult(op, o, dtype, shape); err != nil {
		return err
	}
	return dispatch.CheckWrites(op, []*dispatch.Operand{o})
}

// readVertices checks vertices where they are, in the order of the target's stream, and brings them to the host.
func (g *Graph) readVertices(ctx context.Context, on *dispatch.Target, o *dispatch.Operand) ([]int32, error) {
	if o.Device == tensor.Host {
		on = Host(on.Op)
	}
	ptr, release, err := on.Scratch(4 * o.Len())
	if err != nil {
		return nil, err
	}
	defer release()
	vertices, rule := make([]int32, o.Len()), Indices(o, g.Nodes)
	rule.Into = ptr
	return vertices, on.Run(ctx, []*dispatch.Operand{o}, func() error {
		if err := Check(ctx, on, rule); err != nil {
			return err
		}
		return dispatch.Fetch(ctx, on, vertices, ptr)
	})
}

// rows describes distances that are stored as [source][vertex].
func (f *pathFinder) rows(ptr uintptr, sources int) tensor.Tensor {
	return tensor.Dense(ptr, f.Device.Index(), tensor.Float32, int64(sources), f.graph.Nodes)
}

// columns describes distances that are stored as [vertex][source], with each vertex's starting a sector.
func (f *pathFinder) columns(ptr uintptr, sources int) tensor.Tensor {
	t := f.rows(ptr, sources)
	t.Strides = []int64{4, 4 * pitchOf(sources)}
	return t
}

func pitchOf(sources int) int64 { return dispatch.RoundUp(int64(sources), 8) }

// distances fills `out`, which is rows or columns.
func (f *pathFinder) distances(ctx context.Context, sources []int32, out tensor.Tensor) error {
	for batch := range slices.Chunk(sources, maxLanes) {
		part, done, err := out.Clone(), false, error(nil)
		part.Shape[0], out.Ptr = int64(len(batch)), out.Ptr+uintptr(int64(len(batch))*out.Strides[0])
		if f.GPU != nil && (f.variant == lanes || f.variant == "" && f.suitsLanes(len(batch))) {
			done, err = f.inColumns(ctx, batch, part)
			f.deep = !done
		}
		if err == nil && !done {
			err = f.inRows(ctx, batch, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *pathFinder) inRows(ctx context.Context, sources []int32, out tensor.Tensor) error {
	c, err := f.graph.CSR(ctx, f.Target, f.direction)
	if err != nil {
		return err
	}
	find := func(rows uintptr) error {
		if f.GPU == nil {
			return dijkstras(ctx, c, sources, rows)
		}
		return f.nearFar(ctx, c, sources, 0, rows)
	}
	if out.Contiguous() {
		return find(out.Ptr)
	}
	ptr, release, err := f.Scratch(out.Bytes())
	if err != nil {
		return err
	}
	defer release()
	if err := find(ptr); err != nil {
		return err
	}
	rows := f.rows(ptr, len(sources))
	return f.Move(ctx, &out, &rows)
}

func (f *pathFinder) inColumns(ctx context.Context, sources []int32, out tensor.Tensor) (done bool, err error) {
	if out.Strides[1] != 4 {
		return f.sweepLanes(ctx, sources, out)
	}
	ptr, release, err := f.Scratch(4 * pitchOf(len(sources)) * f.graph.Nodes)
	if err != nil {
		return false, err
	}
	defer release()
	columns := f.columns(ptr, len(sources))
	if done, err = f.sweepLanes(ctx, sources, columns); !done {
		return false, err
	}
	return true, f.Move(ctx, &out, &columns)
}
