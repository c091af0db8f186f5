package pybind

import "sync"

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
