package dispatch

import (
	"cmp"
	"sync"
	"sync/atomic"
	"syscall"

	"gogpu/gogpu/device/cuda"
)

// Work is what an op must do at the least: its arithmetic, and one pass over its arrays.
type Work struct {
	Op, Precision string
	Device        int
	Flops, Bytes  float64
}

// Launched is one kernel on a GPU's queue.
type Launched struct {
	GPU      *cuda.Device
	Function *cuda.Function
	Config   cuda.Config
}

// Record is what a tally collected.
type Record struct {
	Works    []Work
	Launches []Launched
	Guarded  int      // launches of users' kernels that ran between guard bands
	Breaches []string // what those wrote outside their arrays
}

// Tally collects the work of the ops that run while it is open, on any thread. It lets a
// measurement find the work behind a callable that it cannot see into.
type Tally struct {
	// Guard chooses the contents of guard bands, counting from 1. With 0 there are none.
	Guard int

	thread int
	mu     sync.Mutex
	record Record
}

var openTally atomic.Pointer[Tally]

// OpenTally starts collecting, in place of any tally that is open. Guard bands apply to the calling thread alone.
func OpenTally(guard int) *Tally {
	t := &Tally{Guard: guard, thread: syscall.Gettid()}
	openTally.Store(t)
	return t
}

// Close stops collecting and returns the record. It may be called more than once.
func (t *Tally) Close() Record {
	openTally.CompareAndSwap(t, nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.record
}

func (t *Tally) update(change func(*Record)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.record)
}

// Count reports an op's work.
func (t *Target) Count(flops, bytes float64) {
	if tally := openTally.Load(); tally != nil {
		work := Work{t.Op, cmp.Or(t.Precision, "float32"), t.Device.Index(), flops, bytes}
		tally.update(func(r *Record) { r.Works = append(r.Works, work) })
	}
}

// Launch queues a kernel on the target's stream.
func (t *Target) Launch(f *cuda.Function, config cuda.Config, p *cuda.Params) error {
	if t.Graph != nil {
		return t.Graph.Add(f, config, p)
	}
	if tally := openTally.Load(); tally != nil {
		tally.update(func(r *Record) { r.Launches = append(r.Launches, Launched{t.GPU, f, config}) })
	}
	return f.Launch(config, p, t.Stream)
}

// Each guarded launch copies its arrays twice, so a long loop of them is guarded only at its start.
const maxGuarded = 64

// Guarding returns the tally that wants guard bands around the next launch, or nil.
func (t *Target) Guarding() (guarding *Tally) {
	tally := openTally.Load()
	if tally == nil || tally.Guard == 0 || tally.thread != syscall.Gettid() || t.Capturing() {
		return nil
	}
	tally.update(func(r *Record) {
		if r.Guarded < maxGuarded {
			r.Guarded++
			guarding = tally
		}
	})
	return guarding
}

// Breach reports a write to a guard band.
func (t *Tally) Breach(what string) {
	t.update(func(r *Record) { r.Breaches = append(r.Breaches, what) })
}
