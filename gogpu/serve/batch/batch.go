// Package batch gathers waiting items into batches, and runs them on a pool of devices.
//
// No timer is involved. A free lane takes whatever waits, so a lone item starts at once, and batches grow only
// while every lane is busy.
package batch

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"gogpu/gogpu/fault"
)

// ErrNoDevice is what items get once every device is retired.
var ErrNoDevice = errors.New("no device is working")

// Run does a batch's work. Its context ends once nobody waits for any of the items.
type Run[T any] func(ctx context.Context, device, group int, items []T)

// Ride says how an item was run.
type Ride struct {
	Device int
	Size   int // of its batch, or 0 if it was in none
	Waited time.Duration
}

type ticket[T any] struct {
	ctx    context.Context
	item   T
	group  int
	alone  bool
	since  time.Time
	place  *list.Element // while it waits
	flight *flight       // once it runs
	done   chan struct{}
	ride   Ride
	err    error
}

// flight is a batch that runs.
type flight struct {
	since  time.Time
	wanted int // items that somebody waits for
	cancel context.CancelFunc
}

// Pool is a queue and the lanes that empty it.
type Pool[T any] struct {
	most  []int
	run   Run[T]
	lanes sync.WaitGroup

	mu      sync.Mutex
	arrived sync.Cond
	waiting list.List
	flights [][]*flight // by device and lane
	retired []bool
	working int
}

// Start takes the largest batch of each device, and the number of batches that one runs at once.
func Start[T any](most []int, lanes int, run Run[T]) *Pool[T] {
	p := &Pool[T]{most: most, run: run, retired: make([]bool, len(most)), working: len(most)}
	p.arrived.L = &p.mu
	for range most {
		p.flights = append(p.flights, make([]*flight, lanes))
	}
	for lane := range lanes {
		for device := range most {
			p.lanes.Go(func() {
				for p.turn(device, lane) {
				}
			})
		}
	}
	return p
}

// Do runs an item beside others of its group, or alone. If ctx ends first, an item that waits is dropped, and one that
// runs is left to its batch, so the caller must not touch it again.
func (p *Pool[T]) Do(ctx context.Context, item T, group int, alone bool) (Ride, error) {
	t := &ticket[T]{ctx: ctx, item: item, group: group, alone: alone, since: time.Now(), done: make(chan struct{})}
	p.mu.Lock()
	if p.working == 0 {
		p.mu.Unlock()
		return Ride{}, ErrNoDevice
	}
	t.place = p.waiting.PushBack(t)
	p.mu.Unlock()
	p.arrived.Signal()
	select {
	case <-t.done:
		return t.ride, t.err
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.flight == nil {
		p.waiting.Remove(t.place) // does nothing if it has left the list
		return Ride{Waited: time.Since(t.since)}, ctx.Err()
	}
	if t.flight.wanted--; t.flight.wanted == 0 {
		t.flight.cancel()
	}
	return t.ride, ctx.Err()
}

// turn runs one batch, and reports whether the lane should go on.
func (p *Pool[T]) turn(device, lane int) bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	tickets := p.take(device, lane, cancel)
	if tickets == nil {
		return false
	}
	items := make([]T, len(tickets))
	for i, t := range tickets {
		items[i] = t.item
	}
	err := func() (err error) {
		defer fault.Recover(&err)
		p.run(ctx, device, tickets[0].group, items)
		return nil
	}()
	for _, t := range tickets {
		t.err = err
		close(t.done)
	}
	return true
}

// take waits for a batch. It is nil once the device is retired.
func (p *Pool[T]) take(device, lane int, cancel context.CancelFunc) (tickets []*ticket[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flights[device][lane] = nil
	for {
		if p.retired[device] {
			return nil
		}
		if tickets = p.gather(p.most[device]); tickets != nil {
			break
		}
		p.arrived.Wait()
	}
	f := &flight{since: time.Now(), wanted: len(tickets), cancel: cancel}
	p.flights[device][lane] = f
	for _, t := range tickets {
		t.flight, t.ride = f, Ride{Device: device, Size: len(tickets), Waited: f.since.Sub(t.since)}
	}
	return tickets
}

// gather takes the oldest item, and those that may go with it.
func (p *Pool[T]) gather(most int) (tickets []*ticket[T]) {
	for next := p.waiting.Front(); next != nil && len(tickets) < most; {
		t := next.Value.(*ticket[T])
		next = next.Next()
		if t.ctx.Err() != nil || tickets != nil && (t.alone || t.group != tickets[0].group) {
			continue // Do removes one that has expired
		}
		p.waiting.Remove(t.place)
		if tickets = append(tickets, t); t.alone {
			break
		}
	}
	return tickets
}

// Waiting counts the items that are in no batch yet.
func (p *Pool[T]) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting.Len()
}

// Longest is the age of the oldest batch that a device is running.
func (p *Pool[T]) Longest(device int) (age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.flights[device] {
		if f != nil {
			age = max(age, time.Since(f.since))
		}
	}
	return age
}

// Retire gives a device no more batches.
func (p *Pool[T]) Retire(device int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired[device] {
		return
	}
	p.retired[device] = true
	p.working--
	p.arrived.Broadcast()
	for p.working == 0 && p.waiting.Len() > 0 {
		t := p.waiting.Remove(p.waiting.Front()).(*ticket[T])
		t.err = ErrNoDevice
		close(t.done)
	}
}

// Close retires every device, and waits for the batches that run.
func (p *Pool[T]) Close() {
	for device := range p.retired {
		p.Retire(device)
	}
	p.lanes.Wait()
}
