package encode

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

const op = "Encoder.encode"

// call is one input on its way to its rows, which are on the host or else at `out` on the target.
type call struct {
	*feed
	rows   []float32
	target *dispatch.Target
	out    uintptr
	ready  device.Event // after which `out` may be written
}

// Encode returns a row of Dim values for each text, in host memory.
func (e *Encoder) Encode(ctx context.Context, in Input) ([]float32, error) {
	if err := e.check(&in); err != nil {
		return nil, err
	}
	c := &call{feed: e.newFeed(in), rows: make([]float32, in.count()*e.Dim())}
	return c.rows, c.run(ctx)
}

// Plan prepares to fill a float32 (texts, Dim) operand, on the host or a GPU. On a GPU the call may return with work
// still queued, which later work on the operand follows.
func (e *Encoder) Plan(r dispatch.Request, in Input, out *dispatch.Operand) (*dispatch.Call, error) {
	out.Write = true
	planned := &dispatch.Call{Operands: []*dispatch.Operand{out}, Waits: true}
	shape := []int64{int64(in.count()), int64(e.Dim())}
	err := cmp.Or(e.check(&in), dispatch.CheckResult(op, out, tensor.Float32, shape), dispatch.CheckWrites(op, planned.Operands))
	if err != nil {
		return nil, err
	}
	r.Device = out.Device
	if planned.Target, err = dispatch.Place(op, r, planned.Operands); err != nil {
		return nil, err
	}
	if planned.Capturing() {
		return nil, fault.Value.Errorf("%s: a CUDA graph cannot capture an encoder", op)
	}
	planned.Run = func(ctx context.Context) error {
		return planned.Target.Run(ctx, planned.Operands, func() (err error) {
			c := &call{feed: e.newFeed(in)}
			if planned.GPU == nil {
				c.rows = tensor.Slice[float32](out.Ptr, out.Len())
				return c.run(ctx)
			}
			if c.ready, err = device.Mark(planned.GPU, planned.Stream, false); err != nil {
				return err
			}
			defer c.ready.Release()
			c.target, c.out = &planned.Target, out.Ptr
			return c.run(ctx)
		})
	}
	return planned, nil
}

// run hands each batch to the next idle slot, and tokenises another while it runs.
func (c *call) run(ctx context.Context) error {
	group, inner := errgroup.WithContext(ctx)
	var err error
	for done, total := 0, c.count(); done < total && err == nil; {
		var s *slot
		if s, err = c.next(inner); err != nil {
			break
		}
		first, last := done, done+s.batch.Texts() == total
		work := func() (err error) {
			defer func() { c.idle <- s }()
			defer fault.Recover(&err)
			return c.runBatch(inner, s, first, last)
		}
		if done += s.batch.Texts(); last { // waking another thread takes tens of microseconds
			err = work()
		} else {
			group.Go(work)
		}
	}
	return cmp.Or(group.Wait(), err) // a batch's failure is why the others were cancelled
}

// next returns a slot that holds the next batch.
func (c *call) next(ctx context.Context) (*slot, error) {
	if err := cmp.Or(ctx.Err(), c.fill(ctx, c.batchTokens)); err != nil {
		return nil, err
	}
	select {
	case s := <-c.idle:
		c.take(&s.batch, s.maxTokens, s.maxTexts)
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.closed:
		return nil, fault.Value.Errorf("%s: the encoder has been closed", op)
	}
}

func (c *call) runBatch(ctx context.Context, s *slot, first int, last bool) (err error) {
	texts, dim := s.batch.Texts(), c.Dim()
	out := c.out + uintptr(first*dim*4)
	if c.target != nil && c.target.GPU == s.GPU {
		err = c.inPlace(ctx, s, out, last)
	} else {
		var rows []float32
		if rows, err = s.toHost(ctx, dim); err != nil {
			return err
		}
		if at := model.NotFinite(rows); at >= 0 {
			advice := ""
			if s.dtype != tensor.BFloat16 && s.dtype != tensor.Float32 {
				advice = `; dtype="bfloat16" has a wider range`
			}
			return fault.Value.Errorf("%s: text %d overflows %s in this model%s", op, first+at/dim, s.dtype, advice)
		}
		if c.target != nil {
			err = dispatch.Send(ctx, c.target, out, rows)
		} else {
			copy(c.rows[first*dim:], rows)
		}
	}
	if s.texts.Add(int64(texts)); err == nil && c.Progress != nil {
		c.Progress(texts)
	}
	return err
}

// inPlace writes rows on the slot's own GPU. It waits for all but the last batch, so that a long call can be stopped.
func (c *call) inPlace(ctx context.Context, s *slot, out uintptr, last bool) error {
	end, err := s.queue(ctx, c.ready, out, 0)
	if end == nil {
		return err
	}
	defer end.Release()
	if err = cmp.Or(err, end.Block(c.target.Stream)); err != nil || last {
		return err
	}
	return end.Wait(ctx)
}

// toHost runs the slot's batch, and returns rows that last until its next.
func (s *slot) toHost(ctx context.Context, dim int) ([]float32, error) {
	count := int64(s.batch.Texts() * dim)
	out, fetch := s.onGPU, 4*count
	if s.GPU == nil {
		out, fetch = s.onHost, 0
	}
	end, err := s.queue(ctx, nil, out, fetch)
	if end == nil {
		return nil, err
	}
	defer end.Release()
	if err == nil {
		err = end.Wait(ctx)
	}
	return tensor.Slice[float32](s.onHost, count), err
}
