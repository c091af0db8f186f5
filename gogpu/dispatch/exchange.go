package dispatch

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/tensor"
)

// Beside returns a target with a stream of its own, and the function that gives the stream back.
func Beside(op string, d device.Device) (t Target, release func(), err error) {
	t = Target{Op: op, Device: d}
	t.GPU, _ = d.(*cuda.Device)
	if t.Stream, err = d.NewStream(); err != nil {
		return t, nil, err
	}
	stream := t.Stream
	return t, func() { d.ReleaseStream(stream) }, nil
}

// Transfer is a copy of dense bytes between the memories of two targets.
type Transfer struct {
	To, From *Target
	Dst, Src uintptr
	Bytes    int64
}

// Exchange makes transfers side by side, each by its route. One comes after the work now on both its streams, and before
// later work on either. Host memory is done with when it returns. No transfer may write what another one uses.
func Exchange(ctx context.Context, transfers ...Transfer) error {
	routes := map[Route][]Transfer{}
	for _, each := range transfers {
		if each.Bytes == 0 {
			continue
		}
		route, err := each.To.RouteFrom(each.From)
		if err != nil {
			return err
		}
		routes[route] = append(routes[route], each)
	}
	var onHost, direct []Transfer
	for _, each := range append(routes[Local], routes[Bus]...) {
		if each.To.GPU == nil || each.From.GPU == nil {
			onHost = append(onHost, each)
		} else {
			direct = append(direct, each)
		}
	}
	e := exchange{ready: map[*Target]device.Event{}, outlets: map[*Target]*Target{}}
	if err := cmp.Or(e.queue(ctx, append(direct, routes[Peer]...), routes[Staged]), e.finish()); err != nil {
		return err
	}
	for _, each := range onHost {
		dst := tensor.Dense(each.Dst, each.To.Device.Index(), tensor.Uint8, each.Bytes)
		src, mover := dst.DenseAt(each.Src, each.From.Device.Index()), each.To
		if mover.GPU == nil {
			mover = each.From
		}
		if err := mover.Move(ctx, &dst, &src); err != nil {
			return err
		}
	}
	return nil
}

// exchange is transfers among GPUs. Every source is marked before any copy is queued, and waits for its readers only
// after the last. Otherwise each copy would wait for all those before it.
type exchange struct {
	ready   map[*Target]device.Event
	outlets map[*Target]*Target // streams on which sources send to the host, while their own receive
	reads   [][2]*Target        // a source, and a stream that reads it
	cleanup []func()
}

func (e *exchange) queue(ctx context.Context, direct, staged []Transfer) error {
	for _, each := range slices.Concat(direct, staged) {
		if e.ready[each.From] == nil {
			event, err := device.Mark(each.From.GPU, each.From.Stream, false)
			if err != nil {
				return err
			}
			e.ready[each.From], e.cleanup = event, append(e.cleanup, event.Release)
		}
	}
	for _, each := range direct {
		if err := e.read(each.From, each.To); err != nil {
			return err
		}
		if err := each.To.GPU.CopyFromPeer(each.Dst, each.From.GPU, each.Src, each.Bytes, each.To.Stream); err != nil {
			return err
		}
	}
	// The pieces take turns, so that every link is busy however long one transfer is.
	for done, more := int64(0), true; more; done += cuda.RelayBytes {
		more = false
		for _, each := range staged {
			if left := each.Bytes - done; left > 0 {
				out, err := e.outlet(each.From)
				if err != nil {
					return err
				}
				dst, src := each.Dst+uintptr(done), each.Src+uintptr(done)
				if err := each.To.GPU.Relay(ctx, dst, out.GPU, src, min(left, cuda.RelayBytes), out.Stream, each.To.Stream); err != nil {
					return err
				}
				more = true
			}
		}
	}
	return nil
}

func (e *exchange) read(source, reader *Target) error {
	pair := [2]*Target{source, reader}
	if source.GPU == reader.GPU && source.Stream == reader.Stream || slices.Contains(e.reads, pair) {
		return nil
	}
	e.reads = append(e.reads, pair)
	return reader.GPU.Follow(reader.Stream, e.ready[source])
}

func (e *exchange) outlet(source *Target) (*Target, error) {
	if out := e.outlets[source]; out != nil {
		return out, nil
	}
	out, release, err := Beside(source.Op, source.Device)
	if err != nil {
		return nil, err
	}
	e.outlets[source], e.cleanup = &out, append(e.cleanup, release)
	return &out, e.read(source, &out)
}

// finish follows a failure too, since some copies may have been queued.
func (e *exchange) finish() error {
	defer func() {
		for _, release := range e.cleanup {
			release()
		}
	}()
	ends := map[*Target]device.Event{}
	for _, pair := range e.reads {
		if reader := pair[1]; ends[reader] == nil {
			event, err := device.Mark(reader.GPU, reader.Stream, false)
			if err != nil {
				return err
			}
			ends[reader], e.cleanup = event, append(e.cleanup, event.Release)
		}
	}
	for _, pair := range e.reads {
		if err := pair[0].GPU.Follow(pair[0].Stream, ends[pair[1]]); err != nil {
			return err
		}
	}
	return nil
}
