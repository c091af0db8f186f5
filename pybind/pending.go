package pybind

import (
	"context"
	"sync"
	"time"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
)

// Pending is work that goes on after a function returns, or 0. Python never sees one. The C layer
// waits for its host part in slices, so that Ctrl-C works, and holds the call's arguments until all of it is done.
type Pending int64

type task struct {
	cancel context.CancelFunc
	done   chan struct{} // closed when the host part ends, after which the rest may be read
	err    error
	event  device.Event // the end of GPU work that still uses the arguments
	bytes  int64        // that they hold, if the work was queued without a job
}

var tasks = struct {
	sync.Mutex
	last  Pending
	open  map[Pending]*task
	bytes int64
}{open: map[Pending]*task{}}

func track(t *task) Pending {
	tasks.Lock()
	defer tasks.Unlock()
	tasks.last++
	tasks.bytes += t.bytes
	tasks.open[tasks.last] = t
	return tasks.last
}

func start(work func(context.Context, *task) error) Pending {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		defer fault.Recover(&t.err)
		t.err = work(ctx, t)
	}()
	return track(t)
}

func job(work func(context.Context) error) Pending {
	return start(func(ctx context.Context, _ *task) error { return work(ctx) })
}

// endOf returns an event after the target's work, if the operands must be kept alive until then.
func endOf(t *dispatch.Target, operands []*dispatch.Operand) device.Event {
	if !t.Outlives(operands) {
		return nil
	}
	event, _ := device.Mark(t.Device, t.Stream, false) // fails only when the GPU is lost, and then nothing runs
	return event
}

// background runs an op that may take long on the host. Its operands must be detached.
func background(t *dispatch.Target, operands []*dispatch.Operand, run func(context.Context) error) Pending {
	return start(func(ctx context.Context, own *task) error {
		err := run(ctx)
		own.event = endOf(t, operands)
		return err
	})
}

// queued follows an op that has been queued from the calling thread.
func queued(t *dispatch.Target, operands []*dispatch.Operand) Pending {
	event := endOf(t, operands)
	if event == nil {
		return 0
	}
	own := &task{cancel: func() {}, done: make(chan struct{}), event: event}
	close(own.done)
	for _, o := range operands {
		own.bytes += o.Bytes()
	}
	if !crowded(t.GPU.Properties.Memory / 8) {
		return track(own)
	}
	// Held results cannot be reused, so a loop that ran far ahead of the GPU would fill it with them.
	return start(func(ctx context.Context, waiting *task) error {
		if err := event.Wait(ctx); err != nil {
			waiting.event = event
			return err
		}
		event.Release()
		return nil
	})
}

func crowded(maxBytes int64) bool {
	const maxTasks = 4096
	tasks.Lock()
	defer tasks.Unlock()
	return tasks.bytes > maxBytes || len(tasks.open) > maxTasks
}

// submit runs a planned op, whose operands are all among `all`.
func submit(c *dispatch.Call, all []dispatch.Operand) (Pending, error) {
	if c.Waits || c.Blocks(c.Operands) {
		detach(all)
		return background(&c.Target, c.Operands, c.Run), nil
	}
	err := c.Run(context.Background())
	return queued(&c.Target, c.Operands), err
}

// The states of pending work.
const (
	pendingFinished = iota
	pendingRunning
	pendingHeld
)

func taskOf(p int64) *task {
	tasks.Lock()
	defer tasks.Unlock()
	return tasks.open[Pending(p)]
}

func forget(p int64) {
	tasks.Lock()
	defer tasks.Unlock()
	if t := tasks.open[Pending(p)]; t != nil {
		tasks.bytes -= t.bytes
	}
	delete(tasks.open, Pending(p))
}

// PendingWait waits up to ms for the host part. It returns the state, or the work's own error,
// in which case the arguments must be held as for pendingHeld.
func PendingWait(p, ms int64) (int64, error) {
	t := taskOf(p)
	select {
	case <-t.done:
	case <-time.After(time.Duration(ms) * time.Millisecond):
		return pendingRunning, nil
	}
	if t.event != nil || t.err != nil {
		return pendingHeld, t.err
	}
	forget(p)
	return pendingFinished, nil
}

// PendingCancel asks the work to stop, and gives it up to ms to do so. The arguments must then be held.
func PendingCancel(p, ms int64) {
	t := taskOf(p)
	t.cancel()
	select {
	case <-t.done:
	case <-time.After(time.Duration(ms) * time.Millisecond):
	}
}

// PendingOver reports whether held work has finished, and if so forgets it.
func PendingOver(p int64) bool {
	t := taskOf(p)
	if t == nil {
		return true
	}
	select {
	case <-t.done:
	default:
		return false
	}
	if t.event != nil {
		if done, err := t.event.Done(); !done && err == nil {
			return false
		}
		t.event.Release()
	}
	forget(p)
	return true
}
