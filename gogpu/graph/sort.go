package graph

import (
	"context"
	"math/bits"

	"gogpu/gogpu/dispatch"
)

// arcs are int32 sources and targets, and float32 weights or null.
type arcs struct{ rows, columns, weights uintptr }

// sorter turns arcs into a CSR by a stable radix sort, whose time and result do not depend on the degrees.
type sorter struct {
	arena
	n           int64
	arcs, spare arcs
}

// newSorter returns room for n arcs, which must be released even after an error.
func newSorter(t *dispatch.Target, n int64, weighted bool) (s *sorter, err error) {
	s = &sorter{arena: arena{target: t}, n: n}
	parts := []*uintptr{&s.arcs.rows, &s.arcs.columns, &s.spare.rows, &s.spare.columns}
	if weighted {
		parts = append(parts, &s.arcs.weights, &s.spare.weights)
	}
	for _, part := range parts {
		if *part, err = s.take(4 * n); err != nil {
			break
		}
	}
	return s, err
}

func (s *sorter) swap() { s.arcs, s.spare = s.spare, s.arcs }

// mirror follows each arc of the first half with its reverse. A loop's gets the row `nodes`, which compress drops.
func (s *sorter) mirror(ctx context.Context, nodes int64) error {
	defer s.swap()
	if s.target.GPU != nil {
		return s.mirrorOnGPU(nodes)
	}
	return s.mirrorOnHost(ctx, nodes)
}

func byRow(a arcs) uintptr    { return a.rows }
func byColumn(a arcs) uintptr { return a.columns }

// sort orders the arcs by each key in turn, so that the last matters most.
func (s *sorter) sort(ctx context.Context, nodes int64, keys ...func(arcs) uintptr) error {
	pass, width := s.passOnHost, hostDigitBits
	if s.target.GPU != nil {
		pass, width = s.passOnGPU, gpuDigitBits
	}
	for _, key := range keys {
		for shift := 0; s.n > 1 && shift < bits.Len64(uint64(nodes)); shift += width {
			if err := pass(ctx, key(s.arcs), shift); err != nil {
				return err
			}
			s.swap()
		}
	}
	return nil
}

// compress makes a CSR of sorted arcs.
func (s *sorter) compress(ctx context.Context, keep Keep, nodes int64, rule merging) (CSR, error) {
	if s.target.GPU != nil {
		return s.compressOnGPU(ctx, keep, nodes, rule)
	}
	return s.compressOnHost(ctx, keep, nodes, rule)
}

// expand lists a CSR's arcs.
func expand(ctx context.Context, t *dispatch.Target, c CSR, into arcs) error {
	if t.GPU != nil {
		return expandOnGPU(t, c, into)
	}
	return expandOnHost(ctx, c, into)
}

func reversed(ctx context.Context, t *dispatch.Target, keep Keep, c CSR) (CSR, error) {
	s, err := newSorter(t, c.Edges, c.Weights != 0)
	defer s.release()
	if err == nil {
		err = expand(ctx, t, c, arcs{s.arcs.columns, s.arcs.rows, s.arcs.weights})
	}
	if err == nil {
		err = s.sort(ctx, c.Nodes, byRow)
	}
	if err != nil {
		return CSR{}, err
	}
	return s.compress(ctx, keep, c.Nodes, mergeNone)
}
