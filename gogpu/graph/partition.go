package graph

import (
	"context"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

const partitionOp = "Partition"

// Partition gives each vertex of a graph to one of some devices. It has its own copy of the graph, on the host.
// A device gets the edges of its own vertices, when an algorithm first needs them. The other ends of those that are cut
// are its ghosts, whose values the owners send.
type Partition struct {
	host    *Graph
	devices []device.Device
	owners  []int32
	// order lists the vertices part by part, and each part's in rising order, from firsts[part] on.
	order  []int32
	firsts []int64
	ranges bool // order is 0, 1, 2 and so on
	// Facts has an entry for each part.
	Facts []PartFacts
}

// PartFacts describe a part. Cut counts those of its Edges, the outgoing ones, that end in another part.
// Ghosts are its out-neighbours there, and InGhosts its in-neighbours.
type PartFacts struct{ Vertices, Edges, Cut, Ghosts, InGhosts, Work int64 }

// bothWays is a graph on the host.
type bothWays struct{ offsets, targets [2][]int32 }

func (g *Graph) bothWays(ctx context.Context) (b bothWays, err error) {
	for _, d := range []Direction{Forward, Reverse} {
		c, err := g.CSR(ctx, Host(partitionOp), d)
		if err != nil {
			return b, err
		}
		b.offsets[d], b.targets[d], _ = c.Host()
	}
	return b, nil
}

func (b *bothWays) neighbours(d Direction, v int32) []int32 {
	return b.targets[d][b.offsets[d][v]:b.offsets[d][v+1]]
}

// work is what a vertex adds to the load of its part: itself and its edges, for a walk in each direction.
func (b *bothWays) work(v int32) int64 {
	return int64(2 + len(b.neighbours(Forward, v)) + len(b.neighbours(Reverse, v)))
}

// NewPartition returns a partition that has yet to be assigned.
func NewPartition(ctx context.Context, g *Graph, devices []int) (_ *Partition, err error) {
	p := &Partition{}
	if p.devices, err = dispatch.OpenAll(partitionOp, devices); err != nil {
		return nil, err
	}
	if len(devices) == 0 {
		return nil, fault.Value.Errorf("%s: expected at least one device", partitionOp)
	}
	p.host, err = g.To(ctx, Host(partitionOp))
	return p, err
}

// Close frees the memory on every device, once the calls that use it have returned. It may be called more than once.
func (p *Partition) Close() { p.host.Close() }

func (p *Partition) onHost(ctx context.Context, use func(b *bothWays) error) error {
	return p.host.Run(ctx, Host(partitionOp), nil, func() error {
		b, err := p.host.bothWays(ctx)
		if err != nil {
			return err
		}
		return use(&b)
	})
}

// Undirected writes the graph as METIS needs it: each edge both ways, with no loops or repeats. The offsets need room for
// one more than the vertices, the weights for the vertices, and the targets for twice the edges.
func (p *Partition) Undirected(ctx context.Context, offsets, targets, weights []int64) error {
	if n := p.host.Nodes; int64(len(offsets)) != n+1 || int64(len(weights)) != n || int64(len(targets)) < 2*p.host.Edges {
		return fault.Value.Errorf("%s: expected room for the graph's edges both ways", partitionOp)
	}
	return p.onHost(ctx, func(b *bothWays) error {
		var both []int32
		offsets[0] = 0
		for v := range int32(p.host.Nodes) {
			if v%(1<<16) == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			both = append(append(both[:0], b.neighbours(Forward, v)...), b.neighbours(Reverse, v)...)
			slices.Sort(both)
			end := offsets[v]
			for _, u := range slices.Compact(both) {
				if u != v {
					targets[end], end = int64(u), end+1
				}
			}
			offsets[v+1], weights[v] = end, b.work(v)
		}
		return nil
	})
}

// Assign gives each vertex to the part that `owners` names. With `ranges`, it first fills that with runs of about equal work.
// It must be called once, before any other use.
func (p *Partition) Assign(ctx context.Context, owners []int32, ranges bool) error {
	parts := int64(len(p.devices))
	if int64(len(owners)) != p.host.Nodes {
		return fault.Value.Errorf("%s: expected a part for each of %d vertices, got %d", partitionOp, p.host.Nodes, len(owners))
	}
	return p.onHost(ctx, func(b *bothWays) error {
		total, before := 2*(p.host.Nodes+p.host.Edges), int64(0)
		p.firsts = make([]int64, parts+1)
		for v := range owners {
			if work := b.work(int32(v)); ranges {
				owners[v], before = int32((before+work/2)*parts/total), before+work
			}
			if owners[v] < 0 || int64(owners[v]) >= parts {
				return fault.Value.Errorf("%s: expected a part from 0 to %d for vertex %d, got %d", partitionOp, parts-1, v, owners[v])
			}
			p.firsts[owners[v]+1]++
		}
		for part := range parts {
			p.firsts[part+1] += p.firsts[part]
		}
		p.owners, p.order, p.ranges = slices.Clone(owners), make([]int32, len(owners)), slices.IsSorted(owners)
		next := slices.Clone(p.firsts)
		for v, part := range p.owners {
			p.order[next[part]] = int32(v)
			next[part]++
		}
		p.Facts = make([]PartFacts, parts)
		return cpu.Chunks(ctx, parts, 1, func(part, _ int64) { p.Facts[part] = p.survey(b, int32(part)) })
	})
}

func (p *Partition) members(part int32) []int32 { return p.order[p.firsts[part]:p.firsts[part+1]] }

func (p *Partition) survey(b *bothWays, part int32) (f PartFacts) {
	for _, v := range p.members(part) {
		f.Vertices, f.Work = f.Vertices+1, f.Work+b.work(v)
		for _, u := range b.neighbours(Forward, v) {
			if f.Edges++; p.owners[u] != part {
				f.Cut++
			}
		}
	}
	f.Ghosts, f.InGhosts = int64(len(p.ghosts(b, Forward, part))), int64(len(p.ghosts(b, Reverse, part)))
	return f
}

// ghosts lists a part's neighbours in other parts, as `order` does.
func (p *Partition) ghosts(b *bothWays, d Direction, part int32) (ghosts []int32) {
	seen := make([]bool, len(p.owners))
	for _, v := range p.members(part) {
		for _, u := range b.neighbours(d, v) {
			seen[u] = true
		}
	}
	for _, u := range p.order {
		if seen[u] && p.owners[u] != part {
			ghosts = append(ghosts, u)
		}
	}
	return ghosts
}

func refuseCaptureOfParts(t *dispatch.Target) error {
	if t.Capturing() {
		return fault.Value.Errorf("%s: a CUDA graph cannot capture a call on a partition, which waits for its devices", t.Op)
	}
	return nil
}

// place runs a call where its arrays are. The parts' devices get only their own rows of those.
func (p *Partition) place(op string, r dispatch.Request, operands []*dispatch.Operand) (t dispatch.Target, err error) {
	if r.Device, err = dispatch.Home(op, operands); err != nil {
		return t, err
	}
	if r.Device == dispatch.Auto {
		r.Device = tensor.Host
	}
	if t, err = dispatch.Place(op, r, operands); err == nil {
		err = refuseCaptureOfParts(&t)
	}
	return t, err
}
