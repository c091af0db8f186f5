package cuda

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gorgonia.org/cu"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
)

// spares holds released handles for reuse.
type spares[T any] struct {
	mu    sync.Mutex
	items []T
}

func (s *spares[T]) take() (item T, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.items); n > 0 {
		item, s.items = s.items[n-1], s.items[:n-1]
		return item, true
	}
	return item, false
}

func (s *spares[T]) put(item T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, item)
}

// NewStream returns a stream that does not synchronise with the legacy one.
func (d *Device) NewStream() (device.Stream, error) {
	s, ok := d.streams.take()
	if ok {
		return s, nil
	}
	err := d.do("creating a stream", func() error {
		made, err := cu.MakeStream(cu.NonBlocking)
		s = device.Stream(handleOf(made))
		return err
	})
	return s, err
}

// ReleaseStream keeps s for reuse. Destroying it would be unsafe, since torch's allocator remembers streams.
func (d *Device) ReleaseStream(s device.Stream) { d.streams.put(s) }

// Idle reports whether s has no unfinished work.
func (d *Device) Idle(s device.Stream) (bool, error) { return d.ready(streamOf(s).Query) }

// Await waits until s is idle, and cannot be interrupted. It naps between polls, so that many goroutines can wait
// without taking the cores. Go's own sleep is too coarse for that.
func (d *Device) Await(s device.Stream) error {
	for nap := (unix.Timespec{Nsec: 20_000}); ; _ = unix.Nanosleep(&nap, nil) {
		if idle, err := d.Idle(s); idle || err != nil {
			return err
		}
	}
}

func (d *Device) ready(query func() error) (ready bool, err error) {
	err = d.do("waiting for the GPU", func() error {
		err := query()
		if errors.Is(err, cu.NotReady) {
			return nil
		}
		ready = err == nil
		return err
	})
	return ready, err
}

type event struct {
	device   *Device
	handle   cu.Event
	home     *spares[cu.Event]
	released atomic.Bool
}

// NewEvent implements device.Device.
func (d *Device) NewEvent(timed bool) (device.Event, error) {
	e, flags := &event{device: d, home: &d.events[0]}, cu.DisableTiming
	if timed {
		e.home, flags = &d.events[1], cu.DefaultEvent
	}
	var ok bool
	if e.handle, ok = e.home.take(); ok {
		return e, nil
	}
	err := d.do("creating an event", func() (err error) {
		e.handle, err = cu.MakeEvent(flags)
		return err
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (e *event) Record(s device.Stream) error {
	return e.device.do("recording an event", func() error { return e.handle.Record(streamOf(s)) })
}

func (e *event) Block(s device.Stream) error {
	return e.device.do("ordering streams", func() error { return streamOf(s).Wait(e.handle, 0) })
}

func (e *event) Done() (bool, error) { return e.device.ready(e.handle.Query) }

// Wait polls, because the driver's own wait cannot be interrupted. A sleep can overshoot by a
// millisecond, so short waits spin.
func (e *event) Wait(ctx context.Context) error {
	for start := time.Now(); ; {
		if done, err := e.Done(); done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if time.Since(start) > 20*time.Millisecond {
			time.Sleep(200 * time.Microsecond)
		}
	}
}

func (e *event) Since(start device.Event) (ms float64, err error) {
	first, ok := start.(*event)
	if !ok || first.device != e.device {
		return 0, fault.Value.Errorf("the two events are on different devices")
	}
	err = e.device.do("reading an event", func() (err error) {
		ms, err = first.handle.Elapsed(e.handle)
		return err
	})
	return ms, err
}

func (e *event) Release() {
	if !e.released.Swap(true) {
		e.home.put(e.handle)
	}
}

// WaitForFlag holds s until the 32-bit word at flag, in pinned memory, reaches value.
func (d *Device) WaitForFlag(s device.Stream, flag uintptr, value uint32) error {
	const atLeast = 0 // CU_STREAM_WAIT_VALUE_GEQ, which allows for wrapping
	return d.do("holding a stream", func() error { return streamOf(s).WaitOnValue32(cu.DevicePtr(flag), value, atLeast) })
}
