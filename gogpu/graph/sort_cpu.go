package graph

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

const (
	hostDigitBits = 11
	arcsPerTask   = 1 << 18
)

func (a arcs) host(n int64) (rows, columns []int32, weights []float32) {
	if a.weights != 0 {
		weights = tensor.Slice[float32](a.weights, n)
	}
	return tensor.Slice[int32](a.rows, n), tensor.Slice[int32](a.columns, n), weights
}

func (s *sorter) mirrorOnHost(ctx context.Context, nodes int64) error {
	rows, columns, weights := s.arcs.host(s.n)
	toRows, toColumns, toWeights := s.spare.host(s.n)
	return cpu.Chunks(ctx, s.n/2, arcsPerTask, func(start, end int64) {
		for i := start; i < end; i++ {
			u, v := rows[i], columns[i]
			toRows[2*i], toColumns[2*i], toRows[2*i+1], toColumns[2*i+1] = u, v, v, u
			if u == v {
				toRows[2*i+1] = int32(nodes)
			}
			if weights != nil {
				toWeights[2*i], toWeights[2*i+1] = weights[i], weights[i]
			}
		}
	})
}

func (s *sorter) passOnHost(ctx context.Context, key uintptr, shift int) error {
	const digits = 1 << hostDigitBits
	keys, places := tensor.Slice[int32](key, s.n), make([][digits]int32, dispatch.CeilDiv(s.n, arcsPerTask))
	if err := cpu.Chunks(ctx, s.n, arcsPerTask, func(start, end int64) {
		counts := &places[start/arcsPerTask]
		for _, k := range keys[start:end] {
			counts[k>>shift&(digits-1)]++
		}
	}); err != nil {
		return err
	}
	var total int32
	for digit := range digits {
		for task := range places {
			places[task][digit], total = total, total+places[task][digit]
		}
	}
	rows, columns, weights := s.arcs.host(s.n)
	toRows, toColumns, toWeights := s.spare.host(s.n)
	return cpu.Chunks(ctx, s.n, arcsPerTask, func(start, end int64) {
		next := &places[start/arcsPerTask]
		for i := start; i < end; i++ {
			digit := keys[i] >> shift & (digits - 1)
			at := next[digit]
			next[digit]++
			toRows[at], toColumns[at] = rows[i], columns[i]
			if weights != nil {
				toWeights[at] = weights[i]
			}
		}
	})
}

func (s *sorter) compressOnHost(ctx context.Context, keep Keep, nodes int64, rule merging) (CSR, error) {
	rows, columns, weights := s.arcs.host(s.n)
	kept, _ := slices.BinarySearch(rows, int32(nodes))
	n := int64(kept)
	repeats := func(i int64) bool {
		return rule != mergeNone && i > 0 && i < n && rows[i] == rows[i-1] && columns[i] == columns[i-1]
	}
	firsts := make([]int64, dispatch.CeilDiv(n, arcsPerTask)+1)
	if err := cpu.Chunks(ctx, n, arcsPerTask, func(start, end int64) {
		count := end - start
		for i := start; i < end; i++ {
			if repeats(i) {
				count--
			}
		}
		firsts[start/arcsPerTask+1] = count
	}); err != nil {
		return CSR{}, err
	}
	for i := 1; i < len(firsts); i++ {
		firsts[i] += firsts[i-1]
	}
	c, err := newCSR(keep, nodes, firsts[len(firsts)-1], s.arcs.weights != 0)
	if err != nil {
		return c, err
	}
	offsets, targets, merged := c.Host()
	fill := func(afterArc int64, lastRow int32, edge int64) {
		var row int32
		if afterArc >= 0 {
			row = rows[afterArc] + 1
		}
		for ; row <= lastRow && (row&(1<<20-1) != 0 || ctx.Err() == nil); row++ {
			offsets[row] = int32(edge)
		}
	}
	fill(n-1, int32(nodes), c.Edges)
	err = cpu.Chunks(ctx, n, arcsPerTask, func(start, end int64) {
		edge := firsts[start/arcsPerTask]
		for i := start; i < end; i++ {
			if repeats(i) {
				continue
			}
			fill(i-1, rows[i], edge)
			if targets[edge] = columns[i]; weights != nil {
				weight := float64(weights[i])
				for j := i + 1; repeats(j); j++ {
					weight = rule.apply(weight, float64(weights[j]))
				}
				merged[edge] = float32(weight)
			}
			edge++
		}
	})
	return c, cmp.Or(err, ctx.Err()) // fill may have stopped short
}

func (m merging) apply(a, b float64) float64 {
	switch m {
	case mergeMin:
		return min(a, b)
	case mergeMax:
		return max(a, b)
	}
	return a + b
}

func expandOnHost(ctx context.Context, c CSR, into arcs) error {
	offsets, targets, weights := c.Host()
	rows, columns, toWeights := into.host(c.Edges)
	return cpu.Chunks(ctx, c.Edges, arcsPerTask, func(start, end int64) {
		row, _ := slices.BinarySearch(offsets[1:], int32(start+1))
		for i := start; i < end; i++ {
			for int64(offsets[row+1]) <= i {
				row++
			}
			rows[i] = int32(row)
		}
		copy(columns[start:end], targets[start:])
		if toWeights != nil {
			copy(toWeights[start:end], weights[start:])
		}
	})
}
