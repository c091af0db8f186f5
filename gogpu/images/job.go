// Package images filters a stream of image files on any number of devices.
//
//	read ─ admit ─┬─ forEngines, forCUDA ─────────────────┬─ a worker's lanes ─ filtered ─ encode, write ─ Next
//	              └─ undecoded ─ Go's decoders ─ decoded ─┘
//
// Readers prefetch within one byte budget. Images are admitted, in input order, within another. Workers pull
// from shared queues, so a faster device takes more, and what a lost one held goes back for the others.
package images

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/fault"
)

// Job is a running pipeline. It must be closed.
type Job struct {
	options Options
	sources []Source
	filter  *filter
	meter   *meter
	workers []*worker
	hasGPU  bool

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	stopped chan struct{} // closed when the last goroutine has ended
	reading sync.RWMutex  // held while a Source's Data is read

	fileBudget, pixelBudget budget
	files, pixels, encoded  *ring

	undelivered, unread, unadmitted                   queue // each has every task, in input order
	forEngines, forCUDA, undecoded, decoded, filtered queue
	// Closed once Go's decoders are to take from forEngines and forCUDA too.
	shareJPEGs chan struct{}

	mu       sync.Mutex
	tally    Report
	finished int

	delivery struct {
		sync.Mutex
		head   *task
		count  int
		left   float64 // when the caller last went away with items
		closed bool
	}
}

const (
	readers   = 8
	fileSlab  = 8 << 20
	pixelSlab = 32 << 20
)

var errClosed = fault.Value.Errorf("%s: the job has been closed", op)

// Start checks the options and begins at once.
func Start(sources []Source, o Options) (*Job, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	devices, err := openDevices(o.Devices)
	if err != nil {
		return nil, err
	}
	f, err := newFilter(o.Weight, o.Border)
	if err != nil {
		return nil, err
	}
	if o.Weight = nil; o.Memory == 0 {
		o.Memory = defaultMemory(len(devices))
	}
	j := &Job{
		options: o, sources: sources, filter: f, meter: newMeter(), tally: Report{Total: int64(len(sources))},
		stopped: make(chan struct{}), shareJPEGs: make(chan struct{}),
		fileBudget: newBudget(o.Memory / 5), pixelBudget: newBudget(o.Memory - o.Memory/5),
	}
	j.ctx, j.stop = context.WithCancelCause(context.Background())
	window := min(maxInFlight(devices), len(sources))
	j.undelivered = make(queue, window)
	for _, q := range []*queue{&j.unread, &j.unadmitted, &j.forEngines, &j.forCUDA, &j.undecoded, &j.decoded, &j.filtered} {
		*q = make(queue, window+1) // Next holds one more
	}
	pinned := cpu.Get().Memory()
	for i, d := range devices {
		if gpu, ok := d.(*cuda.Device); ok {
			pinned, j.hasGPU = gpu.Pinned(), true
		}
		j.workers = append(j.workers, j.newWorker(i, d))
	}
	lent := new(atomic.Int64)
	j.files, j.encoded = &ring{pool: pinned, maxSlab: fileSlab, lent: lent}, &ring{pool: pinned, maxSlab: fileSlab, lent: lent}
	j.pixels = &ring{pool: pinned, maxSlab: pixelSlab, lent: lent}
	j.launch()
	return j, nil
}

func (j *Job) launch() {
	j.routeJPEGs()
	if len(j.sources) == 0 {
		j.stop(nil)
	}
	j.spawn(1, j.issue)
	j.spawn(readers, j.prefetch)
	j.spawn(1, j.admit)
	j.spawn(cpu.Workers(), j.decodeOnHost)
	for _, w := range j.workers {
		j.spawn(1, w.run)
	}
	j.spawn(cpu.Workers(), j.store)
	go func() {
		j.running.Wait()
		for _, r := range []*ring{j.files, j.encoded, j.pixels} {
			r.close()
		}
		j.filter.taps.Release()
		close(j.stopped)
	}()
}

// spawn runs copies of a loop that ends with the job's context. A panic in one fails the job.
func (j *Job) spawn(copies int, loop func()) {
	for range copies {
		j.running.Go(func() {
			if err := guarded(func() error { loop(); return nil }); err != nil {
				j.stop(err)
			}
		})
	}
}

func guarded(work func() error) (err error) {
	defer fault.Recover(&err)
	return work()
}

// finish ends a task, well or with an error of its own. Work that the job's end cut short stays unfinished.
func (j *Job) finish(t *task, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	t.Err = err
	t.dropInputs()
	written := int64(0)
	if t.Encoded != nil && j.options.Sink != nil {
		written = t.Encoded.Len
	}
	if err != nil || !j.options.Pixels {
		t.Pixels.Release()
		t.Pixels = nil
	}
	if err != nil || !j.options.Encoded {
		t.Encoded.Release()
		t.Encoded = nil
	}
	if t.Pixels == nil && t.Encoded == nil {
		t.pixelShare.release()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case err != nil:
		j.tally.Failed++
	case t.Skipped:
		j.tally.Skipped++
	default:
		megapixels, w := float64(t.Header.Width)*float64(t.Header.Height)/1e6, &j.workers[t.Worker].tally
		j.tally.Images, j.tally.Megapixels, j.tally.BytesWritten = j.tally.Images+1, j.tally.Megapixels+megapixels, j.tally.BytesWritten+written
		w.Images, w.Megapixels = w.Images+1, w.Megapixels+megapixels
		w.Decoders[t.Decoder]++
	}
	close(t.done)
	if j.finished++; j.finished == len(j.sources) {
		j.stop(nil)
	}
}

func (j *Job) note(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Contains(j.tally.Notes, text) {
		j.tally.Notes = append(j.tally.Notes, text)
	}
}

func (j *Job) stopClock() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.tally.Seconds == 0 {
		j.tally.Seconds = j.meter.now()
	}
}

// Cancel stops the job without waiting for it. Close must still follow.
func (j *Job) Cancel() {
	j.stop(errClosed)
	j.stopClock()
	j.reading.Lock()
	j.reading.Unlock() //nolint:staticcheck // taking the lock waits out the readers, and later ones see the context
}

// Close stops the job, waits for it, and frees all but the items that were delivered. It may be called more than once.
func (j *Job) Close() {
	j.Cancel()
	<-j.stopped
	d := &j.delivery
	d.Lock()
	defer d.Unlock()
	for d.closed = true; d.head != nil || len(j.undelivered) > 0; d.head = nil {
		if d.head == nil {
			d.head = <-j.undelivered
		}
		d.head.dropInputs()
		d.head.Release()
	}
}
