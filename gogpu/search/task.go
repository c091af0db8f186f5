package search

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// task is one call on an index. It owns the memory that it allocates, unless the index takes that over.
type task struct {
	dispatch.Target
	format
	ctx   context.Context
	owned []block
	// committed says that it has shut searches out, to change the index.
	committed bool

	// The rest are for shards. firstRow is the place of a shard's rows among those of the call.
	firstRow int64
	// agree waits until every shard can commit, or one cannot.
	agree func() error
	// recluster stands in for Index.cluster.
	recluster func(sample []tensor.Tensor, fresh batch) error
}

// begin places a call. Operands may be nil.
func (x *Index) begin(ctx context.Context, op string, r dispatch.Request, operands ...*dispatch.Operand) (*task, error) {
	operands = slices.DeleteFunc(operands, func(o *dispatch.Operand) bool { return o == nil })
	here, err := x.home(op, r, operands)
	if err != nil {
		return nil, err
	}
	for _, o := range operands {
		if o.Device != tensor.Host && o.Device != here {
			return nil, fault.Value.Errorf("%s: the index is on %s, but got %s on %s; move them with gogpu.asarray",
				op, tensor.DeviceName(here), o.Name, tensor.DeviceName(o.Device))
		}
	}
	r.Device = here
	target, err := dispatch.Place(op, r, operands)
	if err != nil {
		return nil, err
	}
	if target.Capturing() {
		return nil, fault.Value.Errorf("%s: a CUDA graph cannot capture a call on an index, which waits for the GPU", op)
	}
	if here == x.device.Index() {
		target.Device = x.device
	}
	return &task{Target: target, format: x.format, ctx: ctx}, nil
}

// perform runs work for a caller that holds the lock, and waits for the device even if the work fails.
func (x *Index) perform(t *task, work func() error) error {
	if x.closed {
		return fault.Value.Errorf("%s: the index is closed", t.Op)
	}
	defer func() {
		for _, b := range t.owned {
			b.release()
		}
	}()
	return cmp.Or(work(), t.wait())
}

func (x *Index) read(t *task, work func() error) error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.perform(t, work)
}

// write lets work change the index, after a commit, and then frees the memory that the index has let go of.
func (x *Index) write(t *task, work func() error) error {
	x.writing.Lock()
	defer x.writing.Unlock()
	defer func() {
		if t.committed {
			x.mu.Unlock()
		}
	}()
	return x.perform(t, func() error {
		t.owned = append(t.owned, x.kind.blocks()...)
		defer func() {
			kept := make(map[device.Buffer]bool)
			for _, b := range x.kind.blocks() {
				kept[b.buffer] = true
			}
			t.owned = slices.DeleteFunc(t.owned, func(b block) bool { return kept[b.buffer] })
			x.publish()
		}()
		if err := t.ctx.Err(); err != nil {
			return err
		}
		return work()
	})
}

// wait cannot be interrupted, because queued work uses memory that is freed next.
func (t *task) wait() error {
	if t.GPU == nil {
		return nil
	}
	if idle, err := t.GPU.Idle(t.Stream); idle || err != nil {
		return err
	}
	return device.Drain(context.WithoutCancel(t.ctx), t.GPU, t.Stream)
}

// commit is the last chance to stop before a change. It then shuts searches out until the write ends.
func (x *Index) commit(t *task) error {
	if err := t.wait(); err != nil {
		return err
	}
	if t.agree != nil {
		if err := t.agree(); err != nil {
			return err
		}
	}
	if !t.committed {
		x.mu.Lock()
		t.committed = true
	}
	return t.ctx.Err()
}

// alloc returns memory with unknown contents.
func (t *task) alloc(bytes int64) (block, error) {
	buffer, err := t.Device.Memory().Alloc(bytes, t.Stream)
	if err != nil {
		return block{}, fault.KindOf(err).Errorf("%s: %w", t.Op, err)
	}
	b := block{buffer: buffer, bytes: bytes, values: buffer.Ptr()}
	t.owned = append(t.owned, b)
	return b, buffer.Acquire(t.Stream, true)
}

// upload returns new memory that holds a slice.
func upload[T any](t *task, values []T) (block, error) {
	b, err := t.alloc(int64(len(cuda.BytesOf(values))))
	if err != nil {
		return b, err
	}
	return b, dispatch.Send(t.ctx, &t.Target, b.values, values)
}
