package graph

import (
	"context"
	"fmt"
	"math"
	"math/bits"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Seed is a vertex that walks jump to, in proportion to its weight. The weights of a repeated vertex add up.
type Seed struct {
	Vertex int64
	Weight float64
}

var (
	totalsKernel = plainKernel("pagerank_totals")
	rowsKernel   = plainKernel("pagerank_rows")
	seedsKernel  = plainKernel("pagerank_seeds")
)

// inRanking names a ranking of a batch, for an error.
func (p *pageRank) inRanking(ranking int) string {
	if len(p.out.Shape) == 1 {
		return ""
	}
	return fmt.Sprintf(" in ranking %d", ranking)
}

func (p *pageRank) checkTotal(ranking int, total float64) error {
	if total > 0 {
		return nil
	}
	return fault.Value.Errorf("%s: expected a vertex with a personalization above 0%s, got none", pageRankOp, p.inRanking(ranking))
}

func (p *pageRank) checkSeeds() error {
	for ranking, seeds := range p.Seeds {
		for _, s := range seeds {
			if s.Vertex < 0 || s.Vertex >= p.g.Nodes {
				return fault.Value.Errorf("%s: expected a vertex from 0 to %d%s, got %d", pageRankOp, p.g.Nodes-1, p.inRanking(ranking), s.Vertex)
			}
			if !(s.Weight >= 0 && s.Weight <= math.MaxFloat32) {
				return fault.Value.Errorf("%s: expected the personalization of vertex %d%s to be %s, got %v",
					pageRankOp, s.Vertex, p.inRanking(ranking), validJump, s.Weight)
			}
		}
		if err := p.checkTotal(ranking, seedTotal(seeds)); err != nil {
			return err
		}
	}
	return nil
}

const validJump = "at least 0, and finite as a float32"

func seedTotal(seeds []Seed) (total float64) {
	for _, s := range seeds {
		total += s.Weight
	}
	return total
}

// jumps writes the chances of jumping to each vertex, for `count` rankings from `first` on. They lie side by side, with
// zeros up to a width that on a GPU is a power of two. It is nil when all vertices are equally likely.
type jumps func(teleport uintptr, first, count, width int64) error

func (p *pageRank) jumps(ctx context.Context, keep Keep) (jumps, error) {
	switch {
	case p.Seeds != nil:
		return func(teleport uintptr, first, count, width int64) error {
			return p.scatter(ctx, teleport, p.Seeds[first:first+count], width)
		}, nil
	case p.Personalization == nil:
		return nil, nil
	}
	values := Values{Of: p.Personalization, High: math.MaxFloat32, Want: validJump, AsFloat: true}
	rows := values.Of.Ptr
	var err error
	if values.Of.DType != tensor.Float32 {
		if rows, err = keep(4 * values.Of.Len()); err != nil {
			return nil, err
		}
		values.Into = rows
	}
	if err := Check(ctx, &p.Target, values); err != nil {
		return nil, err
	}
	totals, err := p.rowTotals(ctx, keep, rows)
	if err != nil {
		return nil, err
	}
	for ranking, total := range totals {
		if err := p.checkTotal(ranking, total); err != nil {
			return nil, err
		}
	}
	return p.fromRows(ctx, keep, rows, totals)
}

func (p *pageRank) rowTotals(ctx context.Context, keep Keep, rows uintptr) ([]float64, error) {
	n, totals := p.g.Nodes, make([]float64, p.rankings)
	if p.GPU == nil {
		return totals, cpu.Chunks(ctx, p.rankings, 1, func(row, _ int64) {
			for _, value := range tensor.Slice[float32](rows+uintptr(4*row*n), n) {
				totals[row] += float64(value)
			}
		})
	}
	blocks := min(dispatch.CeilDiv(n, 4096), 256)
	room, err := keep(8 * p.rankings * blocks)
	if err != nil {
		return nil, err
	}
	config := cuda.Config{Grid: cuda.Dim{p.rankings, blocks, 1}, Block: cuda.Dim{256, 1, 1}}
	if err := totalsKernel.Launch(&p.Target, struct{}{}, config, int64(rows), int64(room), n); err != nil {
		return nil, err
	}
	sums := make([]float64, p.rankings*blocks)
	err = dispatch.Fetch(ctx, &p.Target, sums, room)
	for i, sum := range sums {
		totals[int64(i)/blocks] += sum
	}
	return totals, err
}

func (p *pageRank) fromRows(ctx context.Context, keep Keep, rows uintptr, totals []float64) (jumps, error) {
	n := p.g.Nodes
	if p.GPU == nil {
		return func(teleport uintptr, first, count, width int64) error {
			from, to := tensor.Slice[float32](rows, p.rankings*n), tensor.Slice[float32](teleport, n*width)
			return cpu.Chunks(ctx, n, cpuTask/width, func(start, end int64) {
				for row := first; row < first+count; row++ {
					for v := start; v < end; v++ {
						to[v*width+row-first] = float32(float64(from[row*n+v]) / totals[row])
					}
				}
			})
		}, nil
	}
	onGPU, err := keepCopy(ctx, &p.Target, keep, totals)
	return func(teleport uintptr, first, count, width int64) error {
		return rowsKernel.Launch(&p.Target, struct{}{}, dispatch.Flat(n*width),
			int64(rows)+4*first*n, int64(onGPU)+8*first, int64(teleport), n, count, int64(bits.TrailingZeros64(uint64(width))))
	}, err
}

func (p *pageRank) scatter(ctx context.Context, teleport uintptr, rankings [][]Seed, width int64) error {
	var placed []Seed // whose vertices are places in teleport
	seen := map[int64]int{}
	for column, seeds := range rankings {
		total := seedTotal(seeds)
		for _, s := range seeds {
			place := s.Vertex*width + int64(column)
			if _, ok := seen[place]; !ok {
				seen[place], placed = len(placed), append(placed, Seed{Vertex: place})
			}
			placed[seen[place]].Weight += s.Weight / total
		}
	}
	if err := p.Device.Zero(teleport, 4*p.g.Nodes*width, p.Stream); err != nil {
		return err
	}
	if p.GPU == nil {
		for _, s := range placed {
			tensor.Slice[float32](teleport, p.g.Nodes*width)[s.Vertex] = float32(s.Weight)
		}
		return nil
	}
	scratch := arena{target: &p.Target}
	defer scratch.release()
	onGPU, err := keepCopy(ctx, &p.Target, scratch.take, placed)
	if err != nil {
		return err
	}
	count := int64(len(placed))
	return seedsKernel.Launch(&p.Target, struct{}{}, dispatch.Flat(count), int64(onGPU), int64(teleport), count)
}
