package images

import (
	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/nvjpeg"
)

// A lane is one stream of a GPU, with the memory for a batch. While it is in one stage, the worker's other lanes use
// the engines of the others.
type lane struct {
	*worker
	on    dispatch.Target
	jpeg  *nvjpeg.Session // nil without nvJPEG
	arena device.Buffer
	room  int64
	steps []step
	// A new session's first batch mostly compiles and allocates, so its time goes to the stage of starting.
	cold bool

	forEngines, forCUDA queue // the job's, or nil for those that it leaves to other lanes
}

// A slot is a task with its two places in the arena. Each stage reads one and writes the other.
type slot struct {
	*task
	at, spare uintptr
}

func (s *slot) swap() { s.at, s.spare = s.spare, s.at }

// A step is queued work between two events.
type step struct {
	stage        string
	row          trackKey
	calls, bytes int64
	queuedAt     float64
	start, end   device.Event
}

func (w *worker) runLane(gpu *cuda.Device, role nvjpeg.Role, alone bool) (err error) {
	l := &lane{worker: w, on: dispatch.Target{Op: op, Device: gpu, GPU: gpu}}
	l.starting(func() { l.jpeg, err = nvjpeg.Open(gpu, role) })
	if err == nil {
		defer l.jpeg.Close()
		l.cold = l.jpeg.New()
		if l.on.Stream = l.jpeg.Stream; alone || role == nvjpeg.ForEngines {
			l.forEngines = w.job.forEngines
		}
		if alone || role == nvjpeg.ForCUDA {
			l.forCUDA = w.job.forCUDA
		}
	} else {
		w.withoutNVJPEG(err)
		if l.on.Stream, err = gpu.NewStream(); err != nil {
			return err
		}
		defer gpu.ReleaseStream(l.on.Stream)
	}
	defer l.dropArena()
	w.serve(l.pull, l.process)
	return nil
}

func (l *lane) starting(work func()) {
	start := l.job.meter.now()
	work()
	l.job.meter.add(trackKey{ofStage, stageStart, l.tally.Device}, 0, span{start, l.job.meter.now()}, 0, 0)
}

func (l *lane) dropArena() {
	if l.arena != nil {
		l.arena.Release()
	}
	l.arena, l.room = nil, 0
}

func (l *lane) place(batch []*task) (slots []*slot, err error) {
	half := int64(0)
	for _, t := range batch {
		half += dispatch.Padded(t.Header.Bytes())
	}
	if half > l.room {
		l.dropArena()
		room := max(half, batchBytes+batchBytes/2)
		if l.arena, err = l.on.Alloc(2 * room); err != nil {
			return nil, err
		}
		if err := l.arena.Acquire(l.on.Stream, true); err != nil {
			return nil, err
		}
		l.room = room
	}
	at := l.arena.Ptr()
	for _, t := range batch {
		slots = append(slots, &slot{t, at, at + uintptr(half)})
		at += uintptr(dispatch.Padded(t.Header.Bytes()))
	}
	return slots, nil
}

func (l *lane) process(batch []*task) (err error) {
	// Queued copies cannot be called off, so their memory is held until they end, whatever else has happened.
	defer func() {
		if ended := l.settle(); err == nil {
			err = ended
		}
		l.cold = false
	}()
	j := l.job
	slots, err := l.place(batch)
	if err != nil {
		return err
	}
	if batch[0].decoded == nil {
		slots, err = l.decode(slots)
	} else {
		err = l.each(stageUpload, ofTransfer, stageUpload, slots, func(s *slot) error {
			return l.on.GPU.Copy(s.at, s.decoded.Ptr, s.decoded.Len, l.on.Stream)
		})
	}
	if err != nil {
		return err
	}
	err = l.each(stageFilter, ofKernel, j.filter.name(), slots, func(s *slot) error {
		defer s.swap()
		s.Worker = l.index
		return s.absorb(j.filter.apply(l.ctx, &l.on, s.spare, s.at, s.Header.Shape))
	})
	slots = where(slots, func(s *slot) bool { return s.Err == nil })
	if err == nil && l.jpeg != nil && j.options.encodes() {
		err = l.encode(slots)
	}
	if err != nil {
		return err
	}
	wanted := where(slots, func(s *slot) bool { return j.options.Pixels || j.options.encodes() && s.Encoded == nil })
	return l.each(stageDownload, ofTransfer, stageDownload, wanted, func(s *slot) error {
		if s.Err = j.needPixels(s.task); s.Err != nil {
			return nil
		}
		return l.on.GPU.Copy(s.Pixels.Ptr, s.at, s.Pixels.Len, l.on.Stream)
	})
}

func where(slots []*slot, keep func(*slot) bool) (kept []*slot) {
	for _, s := range slots {
		if keep(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func pixelBytes(slots []*slot) (bytes int64) {
	for _, s := range slots {
		bytes += s.Header.Bytes()
	}
	return bytes
}

// each queues the same work for some slots, as one step.
func (l *lane) each(stage string, kind trackKind, name string, slots []*slot, queue func(*slot) error) error {
	return l.step(stage, kind, name, len(slots), pixelBytes(slots), func() error {
		for _, s := range slots {
			if err := queue(s); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *lane) step(stage string, kind trackKind, name string, calls int, bytes int64, queue func() error) error {
	if calls == 0 {
		return nil
	}
	s := step{stage: stage, row: trackKey{kind, name, l.tally.Device}, calls: int64(calls), bytes: bytes, queuedAt: l.job.meter.now()}
	return inRange(stage, func() (err error) {
		if s.start, err = device.Mark(l.device, l.on.Stream, true); err != nil {
			return err
		}
		if err = queue(); err == nil {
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

// settle waits for the stream, and gives the meter its steps. The first began as it was queued, since the stream was idle.
func (l *lane) settle() error {
	steps, err := l.steps, l.on.GPU.Await(l.on.Stream)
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
			if l.job.meter.add(s.row, 0, at, s.calls, s.bytes); l.cold {
				l.job.meter.add(trackKey{ofStage, stageStart, s.row.device}, 0, at, 0, 0)
				at = span{}
			}
			l.job.meter.add(trackKey{ofStage, s.stage, s.row.device}, 0, at, s.calls, 0)
		}
	}
	return err
}
