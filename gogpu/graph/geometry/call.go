// Package geometry holds the graph ops that take arrays and no Graph: forces between embeddings, and distances,
// maps and penalties on the hyperboloid.
//
// Each checks its values in the pass that uses them, and waits once for the verdict. After an error, outputs are unspecified.
package geometry

import (
	"context"
	"slices"
	"sync/atomic"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/graph"
)

// longWork is more operations and bytes than a GPU gets through in a moment. A job costs a tenth of a millisecond or
// more, so shorter calls wait on the caller's thread.
const longWork = 1 << 35

// problem is one call's work. Its methods run with every operand dense and on the target.
type problem interface {
	onCPU(ctx context.Context) error
	// launch queues the work, and returns the result of `judged` once the part that checks values is among it.
	launch(ctx context.Context) (verdict int64, err error)
	// explain words the error for a position that either of them refused.
	explain(ctx context.Context, position int64) error
}

// call is what the ops have in common.
type call struct {
	dispatch.Call
	// verdict is the inverse of the lowest position refused, or 0. A GPU keeps its own at the start of Spare.
	verdict atomic.Uint64
	// flops and bytes are the work to report. cleared is how much of Spare starts as zeros.
	flops, bytes, cleared int64
}

// plan places a call. Absent operands are nil.
func (c *call) plan(op string, r dispatch.Request, p problem, rows int64, reads, writes []*dispatch.Operand) (err error) {
	for i, o := range slices.Concat(reads, writes) {
		if o == nil {
			continue
		}
		if i < len(reads) {
			o.Read = true
		} else {
			o.Write = true
			for _, earlier := range c.Operands {
				if err := dispatch.CheckOverlap(op, o, earlier, false); err != nil {
					return err
				}
			}
		}
		c.Operands, c.bytes = append(c.Operands, o), c.bytes+o.Bytes()
	}
	if err := dispatch.CheckWrites(op, c.Operands); err != nil {
		return err
	}
	if c.Target, err = dispatch.Place(op, r, c.Operands); err != nil {
		return err
	}
	if c.GPU != nil {
		if err := graph.RefuseCapture(&c.Target); err != nil {
			return err
		}
		c.Reserve(16) // the verdict, and a counter
		c.cleared = c.SpareBytes
	}
	c.Waits = c.flops+c.bytes > longWork
	c.Run = func(ctx context.Context) error {
		c.Count(float64(c.flops), float64(c.bytes))
		if rows == 0 {
			return nil
		}
		return c.Target.Run(ctx, c.Operands, func() error { return c.solve(ctx, p) })
	}
	return nil
}

func (c *call) solve(ctx context.Context, p problem) (err error) {
	var verdict int64
	if c.GPU == nil {
		c.verdict.Store(0)
		err = p.onCPU(ctx)
		verdict = int64(c.verdict.Load())
	} else if err = c.GPU.Zero(c.Spare, c.cleared, c.Stream); err == nil {
		verdict, err = p.launch(ctx)
	}
	if err != nil || verdict == 0 {
		return err
	}
	return p.explain(ctx, ^verdict)
}

// judged waits for the GPU's verdict, unless the launch failed.
func (c *call) judged(ctx context.Context, launched error) (int64, error) {
	if launched != nil {
		return 0, launched
	}
	return graph.Integer(ctx, &c.Target, c.Spare, 8)
}
