package graph

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// purpose chooses the edges that the parts get. Aggregation follows those that go out, in the graph's order, and so adds
// as one device does. PageRank follows those that come in, and needs them sorted by the part's own numbers.
type purpose struct{ ranking, weighted bool }

// share is what a part's device holds. Its vertices are numbered from 0 in rising order, and then come its ghosts.
type share struct {
	*Graph // whose edges may end beyond its Nodes
	// The ghosts from part i start at ghostsFrom[i]. The vertices that part i needs start at sendsTo[i] in `sends`.
	ghostsFrom, sendsTo []int64
	sends               uintptr
	// These are for PageRank.
	parts    uintptr
	dangling bool
}

func (s *share) ghosts() int64 { return s.ghostsFrom[len(s.ghostsFrom)-1] }

// shares returns those of every part, which are made on first use. Call it inside the host graph's Run.
func (p *Partition) shares(ctx context.Context, op string, use purpose) ([]*share, error) {
	host := Host(op)
	return Cached(ctx, p.host, host, use, func(Keep) (shares []*share, err error) {
		b, err := p.host.bothWays(ctx)
		if err != nil {
			return nil, err
		}
		d, rules := Forward, transitions{}
		if use.ranking {
			d = Reverse
			whole := pageRank{Call: dispatch.Call{Target: *host}, PageRankOptions: PageRankOptions{Weighted: use.weighted}, g: p.host}
			if rules, err = whole.transitions(ctx); err != nil {
				return nil, err
			}
		}
		ghosts := make([][]int32, len(p.devices))
		if err := cpu.Chunks(ctx, int64(len(ghosts)), 1, func(part, _ int64) { ghosts[part] = p.ghosts(&b, d, int32(part)) }); err != nil {
			return nil, err
		}
		for part, target := range p.devices {
			s := &share{Graph: &Graph{Device: target.Index(), home: target.Index()}}
			shares = append(shares, s)
			if err := p.fill(ctx, op, s, int32(part), &b, d, rules, ghosts); err != nil {
				for _, s := range shares {
					s.Close()
				}
				return nil, err
			}
		}
		p.host.mu.Lock()
		defer p.host.mu.Unlock()
		for _, s := range shares {
			p.host.dependants = append(p.host.dependants, s.Graph)
		}
		return shares, nil
	})
}

type arc struct {
	target int32
	chance float32
}

func (p *Partition) fill(ctx context.Context, op string, s *share, part int32, b *bothWays, d Direction, rules transitions, ghosts [][]int32) error {
	members, numbers := p.members(part), make([]int32, len(p.owners))
	for i, v := range slices.Concat(members, ghosts[part]) {
		numbers[v] = int32(i)
	}
	startOf := func(owner int32, list []int32) int {
		at, _ := slices.BinarySearchFunc(list, owner, func(v, owner int32) int { return cmp.Compare(p.owners[v], owner) })
		return at
	}
	var sends []int32
	s.ghostsFrom, s.sendsTo = []int64{0}, []int64{0}
	for other, theirs := range ghosts {
		for _, v := range theirs[startOf(part, theirs):startOf(part+1, theirs)] {
			sends = append(sends, numbers[v])
		}
		s.sendsTo, s.ghostsFrom = append(s.sendsTo, int64(len(sends))), append(s.ghostsFrom, int64(startOf(int32(other+1), ghosts[part])))
	}

	offsets := make([]int32, len(members)+1)
	for i, v := range members {
		offsets[i+1] = offsets[i] + int32(len(b.neighbours(d, v)))
	}
	s.Nodes, s.Edges = int64(len(members)), int64(offsets[len(members)])
	targets := make([]int32, s.Edges)
	var chances, parts []float32
	if rules.chances != 0 {
		chances = make([]float32, s.Edges)
	}
	err := cpu.Chunks(ctx, s.Nodes, 1<<12, func(i, end int64) {
		var row []arc
		for ; i < end; i++ {
			row = row[:0]
			for edge := b.offsets[d][members[i]]; edge < b.offsets[d][members[i]+1]; edge++ {
				if row = append(row, arc{target: numbers[b.targets[d][edge]]}); chances != nil {
					row[len(row)-1].chance = tensor.Slice[float32](rules.chances, p.host.Edges)[edge]
				}
			}
			if rules.parts != 0 {
				slices.SortStableFunc(row, func(a, b arc) int { return cmp.Compare(a.target, b.target) })
			}
			for j, a := range row {
				if targets[int(offsets[i])+j] = a.target; chances != nil {
					chances[int(offsets[i])+j] = a.chance
				}
			}
		}
	})
	if err != nil {
		return err
	}
	if rules.parts != 0 {
		for _, v := range members {
			parts = append(parts, tensor.Slice[float32](rules.parts, p.host.Nodes)[v])
		}
		s.dangling = slices.Contains(parts, 0)
	}

	t, release, err := dispatch.Beside(op, p.devices[part])
	if err != nil {
		return err
	}
	defer release()
	return s.keeping(ctx, &t, func(keep Keep) error {
		s.forward = CSR{Nodes: s.Nodes, Edges: s.Edges}
		var errs [5]error
		s.forward.Offsets, errs[0] = keepCopy(ctx, &t, keep, offsets)
		s.forward.Targets, errs[1] = keepCopy(ctx, &t, keep, targets)
		s.forward.Weights, errs[2] = keepCopy(ctx, &t, keep, chances)
		s.sends, errs[3] = keepCopy(ctx, &t, keep, sends)
		s.parts, errs[4] = keepCopy(ctx, &t, keep, parts)
		return cmp.Or(errs[:]...)
	})
}
