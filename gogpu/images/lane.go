package images

import (
	"golang.org/x/sys/unix"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

// A lane is one stream of a GPU, with the memory for a batch. While it is in one stage, the worker's other lanes use
// the engines of the others.
type lane struct {
	*worker
	on    dispatch.Target
	arena device.Buffer
	room  int64
	steps []step
}

// A step is queued work between two events.
type step struct {
	stage        string
	row          trackKey
	calls, bytes int64
	queuedAt     float64
	start, end   device.Event
}

const maxBatch = 64

func (w *worker) runLane(gpu *cuda.Device, _ int) (err error) {
	l := &lane{worker: w, on: dispatch.Target{Op: op, Device: gpu, GPU: gpu}}
	if l.on.Stream, err = gpu.NewStream(); err != nil {
		return err
	}
	defer gpu.ReleaseStream(l.on.Stream)
	defer l.dropArena()
	return w.serve(nil, maxBatch, l.process)
}

func (l *lane) dropArena() {
	if l.arena != nil {
		l.arena.Release()
	}
	l.arena, l.room = nil, 0
}

// place returns where each image is before and after the filter.
func (l *lane) place(batch []*task) (in, out []uintptr, err error) {
	half := int64(0)
	for _, t := range batch {
		in = append(in, uintptr(half))
		half += padded(t.Header.Bytes())
	}
	if half > l.room {
		l.dropArena()
		room := max(half, batchBytes*5/4)
		if l.arena, err = l.on.Alloc(2 * room); err != nil {
			return nil, nil, err
		}
		if err := l.arena.Acquire(l.on.Stream, true); err != nil {
			return nil, nil, err
		}
		l.room = room
	}
	for i := range in {
		in[i] += l.arena.Ptr()
		out = append(out, in[i]+uintptr(half))
	}
	return in, out, nil
}

func (l *lane) process(batch []*task) (err error) {
	// Queued copies cannot be called off, so their memory is held until they end, whatever else has happened.
	defer func() {
		if ended := l.settle(); err == nil {
			err = ended
		}
	}()
	in, out, err := l.place(batch)
	if err != nil {
		return err
	}
	err = l.each(stageUpload, ofTransfer, stageUpload, batch, func(i int, t *task) error {
		return l.on.GPU.Copy(in[i], t.decoded.Ptr, t.decoded.Len, l.on.Stream)
	})
	if err != nil {
		return err
	}
	err = l.each(stageFilter, ofKernel, l.job.filter.name(), batch, func(i int, t *task) error {
		t.Worker = l.index
		return l.job.filter.apply(l.ctx, &l.on, out[i], in[i], t.Header.Shape)
	})
	if err != nil {
		return err
	}
	return l.each(stageDownload, ofTransfer, stageDownload, batch, func(i int, t *task) error {
		if err := l.job.needPixels(t); err != nil {
			return err
		}
		return l.on.GPU.Copy(t.Pixels.Ptr, out[i], t.Pixels.Len, l.on.Stream)
	})
}

func (l *lane) each(stage string, kind trackKind, name string, batch []*task, queue func(int, *task) error) error {
	s := step{stage: stage, row: trackKey{kind, name, l.tally.Device}, queuedAt: l.job.meter.now()}
	return inRange(stage, func() (err error) {
		if s.start, err = device.Mark(l.device, l.on.Stream, true); err != nil {
			return err
		}
		for i, t := range batch {
			s.calls, s.bytes = s.calls+1, s.bytes+t.Header.Bytes()
			if err = queue(i, t); err != nil {
				break
			}
		}
		if err == nil {
			s.end, err = device.Mark(l.device, l.on.Stream, true)
		}
		if err != nil {
			s.start.Release()
			return err
		}
		l.steps = append(l.steps, s)
		return nil
	})
}

// wait naps between polls. Many lanes that spun would take the cores from the decoders, and Go's own sleep is too coarse.
func (l *lane) wait() error {
	for nap := (unix.Timespec{Nsec: 20_000}); ; _ = unix.Nanosleep(&nap, nil) {
		if idle, err := l.on.GPU.Idle(l.on.Stream); idle || err != nil {
			return err
		}
	}
}

// settle waits for the stream, and gives the meter its steps. The first began as it was queued, since the stream was idle.
func (l *lane) settle() error {
	steps, err := l.steps, l.wait()
	l.steps = l.steps[:0]
	for _, s := range steps {
		defer s.start.Release()
		defer s.end.Release()
		var from, to float64
		if err == nil {
			from, err = s.start.Since(steps[0].start)
		}
		if err == nil {
			to, err = s.end.Since(steps[0].start)
		}
		if err == nil {
			at := span{steps[0].queuedAt + from/1e3, steps[0].queuedAt + to/1e3}
			l.job.meter.add(trackKey{ofStage, s.stage, s.row.device}, 0, at, s.calls, 0)
			l.job.meter.add(s.row, 0, at, s.calls, s.bytes)
		}
	}
	return err
}
