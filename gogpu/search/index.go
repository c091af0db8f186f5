// Package search keeps vectors on a device, and finds those most like a query.
//
// Every call returns with its work finished, so locks order all the users of an index, whatever their streams.
// A write prepares all that can fail before it changes anything. So one that is refused leaves no trace, and
// searches go on while it prepares.
package search

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
)

// Index is a set of vectors, each with an id. Any number of goroutines may use it.
type Index struct {
	options Options
	format
	kind   kind
	device device.Device
	// info is replaced after each write, so that reading it never waits for one.
	info atomic.Pointer[Info]

	// A write holds `writing` from start to end, and `mu` only while it makes its change. Either is enough to read.
	writing sync.Mutex
	mu      sync.RWMutex
	closed  bool
	*contents
	// These two are only for those who hold `writing`.
	nextID     int64 // above every id that there has been
	trainAfter int64 // so many more vectors, a trained index trains again; 0 if its user chose the centroids
	// These are Options.Probes and Options.Candidates, which alone may change.
	ownProbes, ownCandidates atomic.Int64

	// slots finds an id. Many indexes never need it, so the first reader that does makes it, under `finding`.
	slots   map[int64]int32
	finding sync.Mutex
}

// Info describes an index at one moment.
type Info struct {
	// Lists is 0 until the index is trained, and so is Probes, the default of a search.
	Options
	Devices     []int
	Size, Bytes int64
	// ShardSizes has the vectors on each of the devices, if there are several.
	ShardSizes []int64
}

// New returns an empty index. Without devices, it is on the default one.
func New(o Options, devices []int) (*Index, error) { return newIndex("Index", o, devices) }

func newIndex(op string, o Options, devices []int) (*Index, error) {
	f, err := o.format(op)
	if err != nil {
		return nil, err
	}
	x := &Index{options: o, format: f, contents: &contents{}}
	if x.device, err = dispatch.Open(append(slices.Clip(devices), dispatch.Auto)[0]); err != nil {
		return nil, err
	}
	if len(devices) <= 1 {
		x.kind = makers[o.Kind](x)
	} else if err := x.shard(op, devices); err != nil {
		return nil, err
	}
	x.ownProbes.Store(o.Probes)
	x.ownCandidates.Store(o.Candidates)
	x.publish()
	return x, nil
}

// Info does not wait for a write that is under way.
func (x *Index) Info() Info {
	info := *x.info.Load()
	listed := info.Size
	if len(info.ShardSizes) > 0 && !sharesLists(info.Kind) { // each shard has its own lists
		listed = slices.Max(info.ShardSizes)
	}
	info.Probes, info.Candidates = x.probes(0, info.Lists, listed), x.ownCandidates.Load()
	return info
}

// SetProbes changes the number of lists that a search looks in by default. With 0, that follows the size of the index.
func (x *Index) SetProbes(probes int64) error {
	err := x.options.checkEffort("Index", probes, 0)
	if err == nil {
		x.ownProbes.Store(probes)
	}
	return err
}

// SetCandidates changes the number of candidates that a search keeps by default. With 0, that follows its k.
func (x *Index) SetCandidates(candidates int64) error {
	err := x.options.checkEffort("Index", 0, candidates)
	if err == nil {
		x.ownCandidates.Store(candidates)
	}
	return err
}

// candidates is the number that the user chose for a search, or 0.
func (x *Index) candidates(q *Query) int64 { return cmp.Or(q.Candidates, x.ownCandidates.Load()) }

func (x *Index) publish() {
	info := Info{Options: x.options, Devices: []int{x.device.Index()}, Size: x.size}
	x.kind.describe(&info)
	for _, b := range x.kind.blocks() {
		info.Bytes += b.bytes
	}
	x.info.Store(&info)
}

// Close waits for calls that are under way, and frees the memory. It may be called more than once.
func (x *Index) Close() {
	x.writing.Lock()
	defer x.writing.Unlock()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closed = true
	for _, b := range x.kind.blocks() {
		b.release()
	}
	x.kind.drop()
	x.contents, x.slots = &contents{}, nil
	x.publish()
}
