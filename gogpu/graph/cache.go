package graph

import (
	"context"
	"sync/atomic"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
)

// Keep returns memory on a target's device, with unknown contents, that is freed with the graph.
type Keep func(bytes int64) (uintptr, error)

type planKey struct {
	key    any
	device int
}

type plan struct {
	turn  chan struct{} // a lock whose wait can be cancelled
	value any
	built atomic.Bool
}

// Cached returns what build made for this key on the target's device, and calls it if it has not yet succeeded.
// The result is ready on every stream, and must only be read. Call it inside Run.
func Cached[T any](ctx context.Context, g *Graph, t *dispatch.Target, key any, build func(keep Keep) (T, error)) (value T, err error) {
	p := g.planOf(planKey{key, t.Device.Index()})
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if p.built.Load() {
		value, _ = p.value.(T)
		return value, nil
	}
	err = g.keeping(ctx, t, func(keep Keep) error {
		value, err = build(keep)
		return err
	})
	p.value = value
	p.built.Store(err == nil)
	return value, err
}

// peek returns what Cached would, if that needs no building and no wait for a build.
func peek[T any](g *Graph, t *dispatch.Target, key any) (value T, built bool) {
	if p := g.planOf(planKey{key, t.Device.Index()}); p.built.Load() {
		value, built = p.value.(T)
	}
	return value, built
}

func (g *Graph) planOf(key planKey) *plan {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.plans == nil {
		g.plans = map[planKey]*plan{}
	}
	if g.plans[key] == nil {
		g.plans[key] = &plan{turn: make(chan struct{}, 1)}
	}
	return g.plans[key]
}

// keeping calls build and waits for its work. The graph takes over the memory if both succeed.
func (g *Graph) keeping(ctx context.Context, t *dispatch.Target, build func(keep Keep) error) error {
	memory := arena{target: t}
	defer memory.release()
	if err := build(memory.take); err != nil {
		return err
	}
	if err := device.Drain(ctx, t.Device, t.Stream); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.buffers == nil {
		g.buffers = map[int][]device.Buffer{}
	}
	index := t.Device.Index()
	g.buffers[index], memory.buffers = append(g.buffers[index], memory.buffers...), nil
	return nil
}

// arena is memory on a target that is given back all at once.
type arena struct {
	target  *dispatch.Target
	buffers []device.Buffer
}

// take never returns null, which stands for an absent array.
func (a *arena) take(bytes int64) (uintptr, error) {
	buffer, err := a.target.Alloc(max(bytes, 1))
	if err != nil {
		return 0, err
	}
	a.buffers = append(a.buffers, buffer)
	return buffer.Ptr(), buffer.Acquire(a.target.Stream, true)
}

func (a *arena) release() {
	for _, buffer := range a.buffers {
		_ = buffer.Mark(a.target.Stream, true) // fails only when the GPU is lost, and then nothing runs
		buffer.Release()
	}
	a.buffers = nil
}
