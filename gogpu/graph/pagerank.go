package graph

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// PageRankOptions are the settings of a ranking, or of a batch of them.
type PageRankOptions struct {
	Damping float64
	// Iterations is the exact number of steps from equal ranks, unless it is UntilSettled.
	Iterations int64
	// Tolerance ends UntilSettled, once a step changes every ranking by less, in the L1 norm.
	Tolerance float64
	Weighted  bool
	// At most one of these says where walks jump to, also from dangling vertices. Each ranking's are scaled to sum to 1.
	// Personalization has out's shape, and Seeds a list for each ranking.
	Personalization *dispatch.Operand
	Seeds           [][]Seed
}

// UntilSettled stands for as many iterations as the tolerance needs.
const UntilSettled = -1

const pageRankOp = "pagerank"

type pageRank struct {
	dispatch.Call
	PageRankOptions
	g        *Graph
	out      *dispatch.Operand
	rankings int64
	// Up to `widest` rankings go side by side. If they are padded, zeros fill them up to a width that a GPU takes.
	widest int64
	padded bool
	// vertices are those of the whole graph, of which g may be only a share. Then there is no out.
	vertices int64
	share    *share
}

// PlanPageRank plans PageRank into out, which is float32, of shape (vertices) or, for a batch, (rankings, vertices).
func PlanPageRank(r dispatch.Request, g *Graph, options PageRankOptions, out *dispatch.Operand) (_ *dispatch.Call, err error) {
	p := &pageRank{PageRankOptions: options, g: g, out: out, rankings: 1, vertices: g.Nodes}
	if err := p.check(); err != nil {
		return nil, err
	}
	p.Run = p.run
	if p.Target, err = g.Place(pageRankOp, r, p.Operands); err == nil && p.Capturing() {
		err = fault.Value.Errorf("%s: a CUDA graph cannot capture it, since it allocates memory and may wait for the GPU", pageRankOp)
	}
	return &p.Call, err
}

func (p *pageRank) check() error {
	for _, check := range []func() error{p.checkNumbers, p.checkArrays, p.checkSeeds} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pageRank) checkNumbers() error {
	switch {
	case !(p.Damping >= 0 && p.Damping <= 1):
		return fault.Value.Errorf("%s: expected damping from 0 to 1, got %v", pageRankOp, p.Damping)
	case p.Iterations < UntilSettled:
		return fault.Value.Errorf("%s: expected iterations to be at least 0, got %d", pageRankOp, p.Iterations)
	case p.Damping == 1 && p.Iterations == UntilSettled:
		return fault.Value.Errorf("%s: expected damping below 1, or a number of iterations: at 1 the ranks may never settle", pageRankOp)
	case !(p.Tolerance >= 0):
		return fault.Value.Errorf("%s: expected tol to be at least 0, got %v", pageRankOp, p.Tolerance)
	case p.Weighted:
		return p.g.CheckWeights(pageRankOp)
	}
	return nil
}

func (p *pageRank) checkArrays() error {
	n, rows := p.g.Nodes, p.Personalization
	shape := []int64{n}
	switch {
	case rows != nil && p.Seeds != nil:
		return fault.Value.Errorf("%s: expected a personalization or seeds, got both", pageRankOp)
	case rows != nil && !rows.DType.IsReal():
		return fault.Type.Errorf("%s: expected real numbers in %s, got %s", pageRankOp, rows.Name, rows.DType)
	case rows != nil:
		if shape = rows.Shape; len(shape) < 1 || len(shape) > 2 || shape[len(shape)-1] != n {
			return fault.Value.Errorf("%s: expected %s to have shape (%d,) or (rankings, %d), got %s",
				pageRankOp, rows.Name, n, n, tensor.FormatShape(shape))
		}
		if err := dispatch.CheckOverlap(pageRankOp, p.out, rows, false); err != nil {
			return err
		}
		rows.Read, p.Operands = true, append(p.Operands, rows)
	case p.Seeds != nil && (len(p.Seeds) != 1 || len(p.out.Shape) == 2):
		shape = []int64{int64(len(p.Seeds)), n}
	}
	if len(shape) == 2 {
		p.rankings = shape[0]
	}
	p.Operands = append(p.Operands, p.out)
	return checkOutput(pageRankOp, p.out, tensor.Float32, shape)
}

func (p *pageRank) run(ctx context.Context) error {
	if p.out.Len() == 0 {
		return nil
	}
	return p.g.Run(ctx, &p.Target, p.Operands, func() error {
		scratch := arena{target: &p.Target}
		defer scratch.release()
		keep := scratch.take
		jumps, err := p.jumps(ctx, keep)
		if err != nil {
			return err
		}
		begin := p.onGPU
		if p.widest, p.padded = gpuWidth, true; p.GPU == nil {
			begin, p.widest, p.padded = p.onCPU, cpuWidth, false
		}
		w, err := begin(ctx, keep, jumps)
		if err != nil {
			return err
		}
		return p.rank(ctx, w)
	})
}

func (p *pageRank) rank(ctx context.Context, w walker) (err error) {
	for first, count := int64(0), int64(0); first < p.rankings && err == nil; first += count {
		if count, err = w.start(ctx, first, p.Iterations == 0); err == nil {
			err = p.iterate(ctx, w, count)
		}
	}
	return err
}

// group returns how many rankings from `first` on go together, and the width that they take.
func (p *pageRank) group(first int64) (count, width int64) {
	if count = min(p.rankings-first, p.widest); p.padded {
		return count, groupWidth(count)
	}
	return count, count
}

// held is the number of vertices that have values on the device.
func (p *pageRank) held() int64 {
	if p.share == nil {
		return p.g.Nodes
	}
	return p.g.Nodes + p.share.ghosts()
}
