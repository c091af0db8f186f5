package encode

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/gpu"
	"gogpu/gogpu/encode/host"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/tensor"
)

// slotsOnGPU lets one batch be queued while another runs.
const slotsOnGPU = 2

// lane is the model on one device, with a stream of its own.
type lane struct {
	dispatch.Target
	dtype   tensor.DType
	pass    model.Pass
	queuing sync.Mutex
	slots   []*slot
	buffers []device.Buffer
	texts   atomic.Int64

	maxTokens, maxTexts int // in a batch
}

// slot is the right to run one batch, and room for its rows.
type slot struct {
	*lane
	batch         model.Batch
	onGPU, onHost uintptr
}

// open may leave the lane half made, for close.
func (l *lane) open(ctx context.Context, index int, m *model.Model, dtype tensor.DType) (err error) {
	if l.Target, err = dispatch.Place("Encoder", dispatch.Request{Device: index, StreamDevice: dispatch.Auto}, nil); err != nil {
		return err
	}
	if l.Stream, err = l.Device.NewStream(); err != nil {
		return err
	}
	if l.dtype = dtype; l.GPU == nil {
		l.dtype = tensor.Float32
	}
	pass, err := l.newPass(ctx, m)
	if err != nil {
		return err
	}
	l.pass = pass
	l.maxTokens, l.maxTexts = pass.Limits()
	for len(l.slots) == 0 || l.GPU != nil && len(l.slots) < slotsOnGPU {
		s, bytes := &slot{lane: l}, int64(l.maxTexts*m.Hidden*4)
		if l.GPU == nil {
			s.onHost, err = l.alloc(l.Device.Memory(), bytes)
		} else if s.onGPU, err = l.alloc(l.GPU.Memory(), bytes); err == nil {
			s.onHost, err = l.alloc(l.GPU.Pinned(), bytes)
		}
		if l.slots = append(l.slots, s); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) newPass(ctx context.Context, m *model.Model) (model.Pass, error) {
	if l.GPU == nil {
		return host.New(ctx, m)
	}
	return gpu.New(ctx, &l.Target, m, l.dtype)
}

func (l *lane) alloc(pool device.Pool, bytes int64) (uintptr, error) {
	buffer, err := pool.Alloc(bytes, l.Stream)
	if err != nil {
		return 0, err
	}
	l.buffers = append(l.buffers, buffer)
	return buffer.Ptr(), buffer.Acquire(l.Stream, true)
}

func (l *lane) close() {
	if l.Device == nil {
		return
	}
	_ = device.Drain(context.Background(), l.Device, l.Stream) // fails only when the GPU is lost, and then nothing runs
	if l.pass != nil {
		l.pass.Close()
	}
	for _, buffer := range l.buffers {
		buffer.Release()
	}
	if l.Stream != device.Legacy {
		l.Device.ReleaseStream(l.Stream)
	}
}

// queue starts the slot's batch after an event, if there is one, and returns its end. With `fetch` the rows go on from
// `out` to onHost. Whatever it has queued lies before the event that it returns, even if it fails.
func (s *slot) queue(ctx context.Context, after device.Event, out uintptr, fetch int64) (end device.Event, err error) {
	s.queuing.Lock()
	defer s.queuing.Unlock()
	if after != nil {
		err = after.Block(s.Stream)
	}
	if err == nil {
		err = s.pass.Run(ctx, &s.batch, out)
	}
	if err == nil && fetch > 0 {
		err = s.GPU.Copy(s.onHost, out, fetch, s.Stream)
	}
	end, lost := device.Mark(s.Device, s.Stream, false)
	if lost != nil {
		return nil, cmp.Or(err, lost)
	}
	return end, err
}
