package images

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// A worker drives one device, through lanes that each pull a batch, see it through, and pull the next.
type worker struct {
	job    *Job
	index  int
	device device.Device
	ctx    context.Context
	stop   context.CancelFunc

	filling sync.Mutex // held by the lane that is gathering a batch for the engines

	// Guarded by the job's lock.
	tally       DeviceReport
	decodesJPEG bool
}

func (j *Job) newWorker(index int, d device.Device) *worker {
	w := &worker{job: j, index: index, device: d, decodesJPEG: d.Index() != tensor.Host}
	w.tally = DeviceReport{Device: tensor.DeviceName(d.Index()), Name: d.Name(), Streams: j.options.Streams, Decoders: map[string]int64{}}
	w.ctx, w.stop = context.WithCancel(j.ctx)
	return w
}

// routeJPEGs lets Go's decoders at the JPEGs once a worker depends on them. The job's lock must be held, once it runs.
func (j *Job) routeJPEGs() {
	needed := slices.ContainsFunc(j.workers, func(w *worker) bool { return w.tally.Error == "" && !w.decodesJPEG })
	if needed && !isClosed(j.shareJPEGs) {
		close(j.shareJPEGs)
	}
}

func (w *worker) withoutNVJPEG(why error) {
	w.job.note(fmt.Sprintf("JPEGs are decoded and encoded on the CPU, which is many times slower. %v", why))
	w.job.mu.Lock()
	defer w.job.mu.Unlock()
	w.decodesJPEG = false
	w.job.routeJPEGs()
}

func (w *worker) run() {
	defer w.stop()
	lanes, lane := cpu.Workers(), func(int) error { w.serve(w.pullOne, w.filterOnHost); return nil }
	if gpu, ok := w.device.(*cuda.Device); ok {
		roles := laneRoles(w.job.options.Streams)
		lanes, lane = len(roles), func(i int) error { return w.runLane(gpu, roles[i], len(roles) == 1) }
	}
	var running sync.WaitGroup
	for i := range lanes {
		running.Go(func() {
			if err := guarded(func() error { return lane(i) }); err != nil {
				w.lose(err)
			}
		})
	}
	running.Wait()
}

// lose gives the device up. The job fails with its last.
func (w *worker) lose(err error) {
	j := w.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if w.ctx.Err() != nil {
		return
	}
	w.stop()
	w.tally.Error = err.Error()
	j.routeJPEGs()
	if !slices.ContainsFunc(j.workers, func(w *worker) bool { return w.tally.Error == "" }) {
		j.stop(fmt.Errorf("%s: %s failed, and no device is left: %w", op, w.tally.Device, err))
	}
}

// serve is a lane's loop. process leaves a task's Worker unset to decline it, and sets its Err to fail it alone.
func (w *worker) serve(pull func() []*task, process func([]*task) error) {
	j := w.job
	for w.ctx.Err() == nil {
		batch := pull()
		if batch == nil {
			break
		}
		start := j.meter.now()
		err := guarded(func() error {
			if j.options.beforeBatch != nil {
				if err := j.options.beforeBatch(w.index); err != nil {
					return err
				}
			}
			return process(batch)
		})
		j.meter.add(workerKey(w.index), 0, span{start, j.meter.now()}, 0, 0)
		// One huge image is no reason to give up a device that has room for the others.
		huge := slices.IndexFunc(batch, func(t *task) bool { return t.Header.Bytes() > hugeBytes })
		if fault.KindOf(err) == fault.OutOfMemory && huge >= 0 {
			j.finish(batch[huge], err)
			j.requeue(slices.Delete(batch, huge, huge+1))
			continue
		}
		if err != nil {
			w.lose(err) // first, so that its other lanes stop pulling
			j.requeue(batch)
			break
		}
		for _, t := range batch {
			switch {
			case t.Err != nil:
				j.finish(t, t.Err)
			case t.Worker < 0:
				j.undecoded <- t
			default:
				j.forward(t)
			}
		}
	}
}

func (j *Job) requeue(batch []*task) {
	for _, t := range batch {
		t.Encoded.Release()
		if t.Worker, t.Encoded, t.Err = -1, nil, nil; t.decoded != nil {
			j.decoded <- t
		} else {
			j.route(t) <- t
		}
	}
}

func (w *worker) pullOne() []*task {
	select {
	case t := <-w.job.decoded:
		return []*task{t}
	case <-w.ctx.Done():
		return nil
	}
}

func (w *worker) filterOnHost(batch []*task) error {
	j, t := w.job, batch[0]
	if t.Err = j.needPixels(t); t.Err != nil {
		return nil
	}
	t.Worker = w.index
	start := j.meter.now()
	defer func() {
		j.meter.add(trackKey{ofKernel, j.filter.name(), "cpu"}, 0, span{start, j.meter.now()}, 1, t.Header.Bytes())
	}()
	lanes := 0
	for _, other := range j.workers {
		if other.device == w.device {
			lanes += cpu.Workers()
		}
	}
	return j.meter.onHost(stageFilter, lanes, func() error {
		return t.absorb(j.filter.apply(w.ctx, &dispatch.Target{Op: op, Device: w.device}, t.Pixels.Ptr, t.decoded.Ptr, t.Header.Shape))
	})
}

// absorb keeps an error that is about the image, which would otherwise cost the job one device after another.
func (t *task) absorb(err error) error {
	if kind := fault.KindOf(err); kind == fault.Value || kind == fault.Type || kind == fault.Compile {
		t.Err, err = err, nil
	}
	return err
}
