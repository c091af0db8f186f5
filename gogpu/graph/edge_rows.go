package graph

import (
	"context"

	"gogpu/gogpu/dispatch"
)

type edgeRowsKey struct{ direction Direction }

// edgeRows returns the row of each edge of a view on a GPU.
func (g *Graph) edgeRows(ctx context.Context, t *dispatch.Target, d Direction) (uintptr, error) {
	if !g.Directed {
		d = Forward
	}
	return Cached(ctx, g, t, edgeRowsKey{d}, func(keep Keep) (uintptr, error) {
		c, err := g.CSR(ctx, t, d)
		if err != nil {
			return 0, err
		}
		rows, err := keep(4 * c.Edges)
		if err != nil {
			return 0, err
		}
		return rows, expandOnGPU(t, c, arcs{rows: rows})
	})
}
