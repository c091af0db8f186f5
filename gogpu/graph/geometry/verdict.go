package geometry

import (
	"context"
	"fmt"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/graph"
)

// refuse is the CPU's twin of the function in checks.cuh.
func (c *call) refuse(position int64) {
	for old := c.verdict.Load(); ^uint64(position) > old && !c.verdict.CompareAndSwap(old, ^uint64(position)); {
		old = c.verdict.Load()
	}
}

func (c *call) integer(ctx context.Context, o *dispatch.Operand, at int64) (int64, error) {
	return graph.Integer(ctx, &c.Target, o.At(at), o.ItemSize)
}

func (c *call) expected(ctx context.Context, o *dispatch.Operand, at int64, want string) error {
	return graph.Expected(ctx, &c.Target, o, at, want)
}

func (c *call) badPoint(o *dispatch.Operand, row int64, want string) error {
	return fault.Value.Errorf("%s: expected %s %s", c.Op, graph.Indexed(o.Name, o.Shape[:len(o.Shape)-1], row), want)
}

func indexOrNone(rows int64) string { return fmt.Sprintf("-1 or a row from 0 to %d", rows-1) }
