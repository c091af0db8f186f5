package geometry

import (
	"context"

	"gogpu/gogpu/dispatch"
)

var (
	penaltyKernel  = teamKernel("penalty", "ontology_penalty")
	gradientKernel = teamKernel("penalty_gradient", "ontology_gradient")
	familyKernels  = []*dispatch.Builtin[struct{}]{familyKernel("count"), familyKernel("claim"), familyKernel("place")}
)

func familyKernel(step string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "geometry/families.cu", Entry: "families_" + step}
}

const (
	piece = 64 // PIECE in families.cuh
	// Grouping siblings saves reading a parent again for each. It pays for wide rows that do not fit in L2.
	groupedFromRow, groupedFromAll = 512, 128 << 20
)

// penaltySpare holds offsets from Spare.
type penaltySpare struct {
	families []int64 // in the order of struct Families, or nil
	slopes   int64
}

func (p *penalty) reserve() {
	if p.gradient == nil && (p.width*p.Coords.ItemSize < groupedFromRow || p.Coords.Bytes() < groupedFromAll) {
		return
	}
	each := 4 * (p.rows + 1)
	p.families = []int64{p.Reserve(8), p.Reserve(each)}
	p.cleared = p.SpareBytes
	p.families = append(p.families, p.Reserve(each), p.Reserve(each), p.Reserve(each), p.Reserve(8*(p.rows/piece)))
	if p.gradient != nil {
		p.slopes = p.Reserve(24 * p.rows)
	}
}

func (p *penalty) launch(ctx context.Context) (int64, error) {
	spare := int64(p.Spare)
	var families []int64
	for _, offset := range p.families {
		families = append(families, spare+offset)
	}
	tree, weights := [][]int64{typed(p.Parents), families}, []int64{0, 0, p.levels}
	var order, slopes int64
	if families != nil {
		order = families[4]
		for _, k := range familyKernels {
			if err := k.LaunchStructs(&p.Target, struct{}{}, dispatch.Flat(p.rows+1), tree, p.rows); err != nil {
				return 0, err
			}
		}
	}
	if p.gradient != nil {
		slopes = spare + p.slopes
	}
	if p.Weights != nil {
		copy(weights, typed(p.Weights))
	}
	key := teamFor(p.Coords)
	config, steps := key.pairs(p.rows)
	err := penaltyKernel.LaunchStructs(&p.Target, key, config, [][]int64{typed(p.Parents), typed(p.Levels), weights},
		p.Coords.Address(), order, p.out.Address(), p.grad.Address(), slopes, p.rows, p.width, steps, spare)
	for later, count := range []int64{p.rows, p.rows / piece} {
		if err == nil && p.gradient != nil && count > 0 {
			err = gradientKernel.LaunchStructs(&p.Target, key, teams(count, key.lanes), tree,
				p.Coords.Address(), slopes, p.gradient.Address(), p.rows, p.width, int64(later))
		}
	}
	return p.judged(ctx, err)
}
