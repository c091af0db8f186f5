package geometry

import (
	"slices"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
)

var (
	penaltyKernel  = teamKernel("penalty", "ontology_penalty")
	gradientKernel = teamKernel("penalty_gradient", "ontology_gradient")
	familyKernels  = []*dispatch.Builtin[struct{}]{familyKernel("count"), familyKernel("claim"), familyKernel("place")}
)

func familyKernel(step string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "geometry/families.cu", Entry: "families_" + step, Defines: func(struct{}) []compile.Define { return nil }}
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

func (p *penalty) launch() error {
	spare, parents := int64(p.Spare), []int64{p.Parents.Address(), p.Parents.ItemSize}
	var order, slopes, weightBytes int64
	tree := slices.Clone(parents)
	for _, offset := range p.families {
		tree = append(tree, spare+offset)
	}
	if p.families != nil {
		order = spare + p.families[4]
		for _, k := range familyKernels {
			if err := k.Launch(&p.Target, struct{}{}, dispatch.Flat(p.rows+1), append(tree, p.rows)...); err != nil {
				return err
			}
		}
	}
	if p.gradient != nil {
		slopes = spare + p.slopes
	}
	if p.Weights != nil {
		weightBytes = p.Weights.ItemSize
	}
	key := teamFor(p.Coords)
	config, steps := key.pairs(p.rows)
	err := penaltyKernel.Launch(&p.Target, key, config, p.Coords.Address(), parents[0], parents[1], p.Levels.Address(), p.Levels.ItemSize,
		p.Weights.Address(), weightBytes, p.levels, order, p.out.Address(), p.grad.Address(), slopes, p.rows, p.width, steps, spare)
	if p.gradient == nil {
		return err
	}
	for later, count := range []int64{p.rows, p.rows / piece} {
		if err == nil && count > 0 {
			err = gradientKernel.Launch(&p.Target, key, teams(count, key.lanes),
				slices.Concat([]int64{p.Coords.Address()}, tree, []int64{slopes, p.gradient.Address(), p.rows, p.width, int64(later)})...)
		}
	}
	return err
}
