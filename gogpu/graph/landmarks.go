package graph

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// MaxLandmarks limits the time that choosing them takes.
const MaxLandmarks = 1024

var boundsKernel = plainKernel("landmarks_bounds")

// Landmarks holds the distances between a few vertices and all the others, and from those bounds any distance.
// It does not need its graph once it is built, and may be used from any goroutine and stream.
type Landmarks struct {
	Vertices []int32

	owner    *Graph  // has no edges; it holds the memory
	from, to uintptr // as [vertex][landmark]; one table if the graph is undirected
	labels   uintptr // each vertex's component
	rounding uintptr
}

// Landmarks chooses `count` vertices, or all if there are fewer, and measures their distances on the target.
// The choice depends on the graph and the seed alone.
func (g *Graph) Landmarks(ctx context.Context, t *dispatch.Target, count int64, seed uint64) (*Landmarks, error) {
	if count < 1 || count > MaxLandmarks {
		return nil, fault.Value.Errorf("%s: expected count to be from 1 to %d, got %d", t.Op, MaxLandmarks, count)
	}
	if err := cmp.Or(g.CheckWeights(t.Op), RefuseCapture(t)); err != nil {
		return nil, err
	}
	l := &Landmarks{owner: &Graph{Nodes: g.Nodes, Device: t.Device.Index()}}
	err := g.Run(ctx, t, nil, func() error {
		if g.Nodes == 0 {
			return nil
		}
		return l.owner.keeping(ctx, t, func(keep Keep) error {
			return l.build(ctx, &pathFinder{Target: t, graph: g}, keep, int(min(count, g.Nodes)), seed)
		})
	})
	return l, err
}

func (l *Landmarks) build(ctx context.Context, f *pathFinder, keep Keep, count int, seed uint64) (err error) {
	g, tables := f.graph, []*uintptr{&l.from}
	if g.Directed {
		tables = append(tables, &l.to)
	}
	searches := float64(len(tables) * count)
	f.Count(searches*float64(g.Edges), float64(g.bytes())+4*searches*float64(g.Nodes))
	// Tables that do not fit are refused before any work is done.
	for _, table := range tables {
		if *table, err = keep(4 * pitchOf(count) * g.Nodes); err != nil {
			return err
		}
	}
	if !g.Directed {
		l.to = l.from
	}
	if l.labels, err = keep(4 * g.Nodes); err != nil {
		return err
	}
	c, err := g.CSR(ctx, f.Target, Forward)
	if err != nil {
		return err
	}
	if l.rounding, err = keepRounding(ctx, f.Target, keep, c); err != nil {
		return err
	}
	if l.Vertices, err = f.chooseLandmarks(ctx, c, l.labels, count, seed); err != nil {
		return err
	}
	for i, table := range tables {
		f.direction = Direction(i)
		if err := f.distances(ctx, l.Vertices, f.columns(*table, count)); err != nil {
			return err
		}
	}
	return nil
}

// Device is where the distances are.
func (l *Landmarks) Device() int { return l.owner.Device }

// Fetch copies the distances from the landmarks to the host, as rows of `width` for each vertex. The width is a multiple
// of 8 that holds the landmarks, and places past them are infinite. The target must be on the landmarks' device.
func (l *Landmarks) Fetch(ctx context.Context, t *dispatch.Target, into []float32, width int) error {
	count, pitch := len(l.Vertices), int(pitchOf(len(l.Vertices)))
	return l.owner.Run(ctx, t, nil, func() error {
		err := dispatch.Fetch(ctx, t, into[:pitch*int(l.owner.Nodes)], l.from)
		for v := int(l.owner.Nodes) - 1; v >= 0 && count < width; v-- {
			row := into[v*width:][:width]
			for i := copy(row, into[v*pitch:][:count]); i < width; i++ {
				row[i] = unreached
			}
		}
		return err
	})
}

// Close frees the memory, once the calls that use it have returned. It may be called more than once.
func (l *Landmarks) Close() { l.owner.Close() }

// PlanBounds plans bounds on the distances from each u to its v. Both are broadcast to the shape of the results.
func (l *Landmarks) PlanBounds(r dispatch.Request, u, v, lower, upper *dispatch.Operand) (c *dispatch.Call, err error) {
	const op = "bounds"
	c = &dispatch.Call{Operands: []*dispatch.Operand{u, v, lower, upper}}
	for _, o := range c.Operands {
		if o.Device != tensor.Host && o.Device != l.Device() {
			return nil, fault.Value.Errorf("%s: the landmarks are on %s, but %s is on %s",
				op, tensor.DeviceName(l.Device()), o.Name, tensor.DeviceName(o.Device))
		}
		if o == lower || o == upper {
			err = checkOutput(op, o, tensor.Float32, lower.Shape)
		} else if o.Read, err = true, checkIntegers(op, o); err == nil {
			err = broadcast(op, o, lower.Shape)
		}
		if err != nil {
			return nil, err
		}
	}
	r.Device = l.Device()
	c.Run = func(ctx context.Context) error {
		pairs := float64(lower.Len())
		c.Count(6*pairs*float64(len(l.Vertices)), 16*pairs*float64(len(l.Vertices)+1))
		return l.owner.Run(ctx, &c.Target, c.Operands, func() error { return l.bounds(ctx, &c.Target, u, v, lower.Ptr, upper.Ptr) })
	}
	if c.Target, err = dispatch.Place(op, r, c.Operands); err != nil {
		return nil, err
	}
	return c, RefuseCapture(&c.Target)
}

func broadcast(op string, o *dispatch.Operand, shape []int64) error {
	strides, added := make([]int64, len(shape)), len(shape)-len(o.Shape)
	for i, n := range o.Shape {
		if added < 0 || n != 1 && n != shape[added+i] {
			return fault.Value.Errorf("%s: expected %s to broadcast to %s, got %s", op, o.Name, tensor.FormatShape(shape), tensor.FormatShape(o.Shape))
		}
		if n != 1 {
			strides[added+i] = o.Strides[i]
		}
	}
	o.Shape, o.Strides = slices.Clone(shape), strides
	return nil
}

func (l *Landmarks) bounds(ctx context.Context, t *dispatch.Target, u, v *dispatch.Operand, lowers, uppers uintptr) error {
	pairs, nodes := u.Len(), l.owner.Nodes
	if pairs == 0 {
		return nil
	}
	ptr, release, err := t.Scratch(8 * pairs)
	if err != nil {
		return err
	}
	defer release()
	us, vs := Indices(u, nodes), Indices(v, nodes)
	us.Into, vs.Into = ptr, ptr+uintptr(4*pairs)
	if err := Check(ctx, t, us, vs); err != nil {
		return err
	}
	count, pitch := int64(len(l.Vertices)), pitchOf(len(l.Vertices))
	if t.GPU != nil {
		return boundsKernel.Launch(t, struct{}{}, dispatch.Blocks(dispatch.CeilDiv(8*pairs, 256), 256), int64(l.from), int64(l.to), int64(l.labels),
			int64(l.rounding), int64(us.Into), int64(vs.Into), int64(lowers), int64(uppers), pairs, count, pitch)
	}
	ends, labels, r := tensor.Slice[int32](ptr, 2*pairs), tensor.Slice[int32](l.labels, nodes), &tensor.Slice[rounding](l.rounding, 1)[0]
	row := func(table uintptr, v int32) []float32 {
		return tensor.Slice[float32](table+uintptr(4*pitch*int64(v)), count)
	}
	return cpu.Chunks(ctx, pairs, 1024, func(start, end int64) {
		for i := start; i < end; i++ {
			u, v := ends[i], ends[pairs+i]
			lower, detour := float32(0), unreached
			if labels[u] != labels[v] {
				lower = unreached
			} else if u == v {
				detour = 0
			}
			fromV, toU, toV := row(l.from, v), row(l.to, u), row(l.to, v)
			for k, fromU := range row(l.from, u) {
				lower, detour = r.raise(r.raise(lower, fromV[k], fromU), toU[k], toV[k]), min(detour, toU[k]+fromV[k])
			}
			tensor.Slice[float32](lowers, pairs)[i], tensor.Slice[float32](uppers, pairs)[i] = lower, r.widen(detour)
		}
	})
}
