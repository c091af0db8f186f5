package search

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// team is the shards at work on one call, each on a goroutine and a stream of its own.
type team struct {
	call *task
	idle bool // the call's stream had nothing left to wait for
	busy atomic.Int64
	done chan struct{}

	mu       sync.Mutex
	failures []error // by shard, so that the error is that of the first bad row
	waiting  int64
	meeting  *meeting
}

type meeting struct {
	step func() error
	over chan struct{}
	err  error
}

// member is one shard's part in a call.
type member struct {
	*task
	team   *team
	number int
	shard  *Index
}

// together runs work for every shard, after the work now on the call's stream, and waits for the shards' streams.
// The call's stream is left to the copies between shards, so that none of those waits for another shard's work.
func (x *sharded) together(t *task, work func(*member) error) error {
	return x.enlist(t, func(m *member) error { return m.shard.perform(m.task, func() error { return work(m) }) })
}

func (x *sharded) enlist(t *task, work func(*member) error) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	all := &team{call: t, done: make(chan struct{}), failures: make([]error, len(x.shards))}
	if t.GPU != nil {
		all.idle, _ = t.GPU.Idle(t.Stream) // ordering fails again with the same error
	}
	all.busy.Store(int64(len(x.shards)))
	var started atomic.Int64
	run := func(number int) {
		started.Add(1)
		var err error
		defer func() { all.leave(number, err) }()
		defer fault.Recover(&err)
		err = all.join(number, x.shards[number], work)
	}
	for number := 1; number < len(x.shards); number++ {
		go run(number)
	}
	run(0)
	// Waking from a sleep would add a tenth to a short search. So it spins, unless the others may need its core.
	spins := t.GPU != nil && started.Load() == int64(len(x.shards)) && len(x.shards) <= cpu.Workers()
	for start := time.Now(); all.busy.Load() > 0; {
		if !spins || time.Since(start) > 5*time.Millisecond {
			<-all.done
		}
	}
	return cmp.Or(all.failures...)
}

func (all *team) join(number int, shard *Index, work func(*member) error) error {
	target, release, err := dispatch.Beside(all.call.Op, shard.device)
	if err != nil {
		return err
	}
	defer release()
	if target.GPU != nil && target.GPU == all.call.GPU && !all.idle {
		if err := device.Order(target.GPU, all.call.Stream, target.Stream); err != nil {
			return err
		}
	}
	return work(&member{&task{Target: target, format: shard.format, ctx: all.call.ctx}, all, number, shard})
}

func (all *team) leave(number int, err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.failures[number] = err
	if all.busy.Add(-1) == 0 {
		close(all.done)
	}
	all.convene()
}

// meet waits until every shard has come or has left, and then takes one step for them all, unless one has failed.
func (all *team) meet(step func() error) error {
	all.mu.Lock()
	if all.waiting++; all.meeting == nil {
		all.meeting = &meeting{step: step, over: make(chan struct{})}
	}
	m := all.meeting
	all.convene()
	all.mu.Unlock()
	<-m.over
	return m.err
}

func (all *team) convene() {
	m := all.meeting
	if m == nil || all.waiting < all.busy.Load() {
		return
	}
	all.meeting, all.waiting = nil, 0
	defer close(m.over)
	defer fault.Recover(&m.err)
	if m.err = cmp.Or(all.failures...); m.err == nil {
		m.err = m.step()
	}
}

// change makes a write on every shard or on none. Each prepares, and waits in its commit for the others. Then `follow`
// brings the index itself up to date, before any search can see the shards.
func (x *sharded) change(t *task, work func(*member) error, follow func()) error {
	agreed := false
	err := x.enlist(t, func(m *member) error {
		m.agree = func() error {
			err := m.team.meet(func() error {
				err := x.commit(t)
				agreed = err == nil
				return err
			})
			if err == nil {
				m.agree, m.ctx = nil, context.WithoutCancel(m.ctx)
			}
			return err
		}
		return m.shard.write(m.task, func() error {
			if err := work(m); err != nil {
				return err
			}
			if m.agree != nil { // it has nothing to change, and perhaps none has
				return m.agree()
			}
			return nil
		})
	})
	if agreed {
		follow()
		x.sumLists()
	}
	return err
}

// near says whether the shard can use the memory of the call's device as its own.
func (m *member) near() bool {
	route, _ := m.RouteFrom(&m.team.call.Target) // a copy fails again with the same error
	return route == dispatch.Local
}

// bring returns an array that is ready on the call's stream as one that the shard can read.
func (m *member) bring(o dispatch.Operand) (*dispatch.Operand, error) {
	own := &dispatch.Operand{Tensor: o.Tensor, Name: o.Name, Producer: m.Stream, Read: true}
	if o.Device == tensor.Host || m.near() {
		return own, nil
	}
	room, err := m.alloc(o.Bytes())
	if err != nil {
		return nil, err
	}
	home, given := m.team.call.Target, *own
	given.Producer, own.Tensor = home.Stream, o.DenseAt(room.values, m.Device.Index())
	return own, home.Run(m.ctx, []*dispatch.Operand{&given}, func() error {
		return dispatch.Exchange(m.ctx, dispatch.Transfer{To: &m.Target, From: &home, Dst: room.values, Src: given.Ptr, Bytes: o.Bytes()})
	})
}

// sending is a copy of the shard's memory to that of the call's device.
func (m *member) sending(to, from uintptr, bytes int64) dispatch.Transfer {
	return dispatch.Transfer{To: &m.team.call.Target, From: &m.Target, Dst: to, Src: from, Bytes: bytes}
}

// sendRows returns a function that copies dense pieces of a matrix to the call's device.
func (m *member) sendRows(to uintptr) func(first int64, chunk tensor.Tensor) error {
	return func(first int64, chunk tensor.Tensor) error {
		part := chunk.DenseAt(to+uintptr(first*m.dim*chunk.ItemSize), m.team.call.Device.Index())
		if chunk.Device == tensor.Host {
			return m.team.call.Move(m.ctx, &part, &chunk)
		}
		return dispatch.Exchange(m.ctx, m.sending(part.Ptr, chunk.Ptr, chunk.Bytes()))
	}
}
