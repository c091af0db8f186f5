package pybind

import (
	"context"
	"sync"
	"time"
)

// closing is a handle's object that must be closed. A job fills it, and may do so after Ctrl-C has released the handle.
type closing[T interface{ Close() }] struct {
	mu               sync.Mutex
	object           T
	filled, released bool
}

func (c *closing[T]) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.released = true; c.filled {
		c.object.Close()
	}
}

func (c *closing[T]) fill(object T, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		return err
	}
	if c.object, c.filled = object, true; c.released {
		object.Close()
	}
	return nil
}

// hasty closes without waiting long for a job that was interrupted and has yet to stop: the collector must not hang.
type hasty[T interface{ Close() }] struct{ object T }

func (h hasty[T]) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		h.object.Close()
	}()
	select {
	case <-closed:
	case <-time.After(100 * time.Millisecond):
	}
}

// keepOpen builds, in a job, an object whose Close waits for the calls on it.
func keepOpen[T interface{ Close() }](build func(context.Context) (T, error)) (Handle, Pending) {
	slot := &closing[hasty[T]]{}
	return keep(slot, slot.release), job(func(ctx context.Context) error {
		object, err := build(ctx)
		return slot.fill(hasty[T]{object}, err)
	})
}

func openOf[T interface{ Close() }](h Handle) (object T, err error) {
	slot, err := lookUp[*closing[hasty[T]]](h)
	if err != nil {
		return object, err
	}
	return slot.object.object, nil
}
