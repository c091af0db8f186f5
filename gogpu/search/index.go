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
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// The kinds of index.
const (
	Flat    = "flat"
	IVFFlat = "ivf_flat"
)

const maxLists = 1 << 16

var (
	kinds       = []string{Flat, IVFFlat}
	laterKinds  = []string{"ivf_pq", "graph"}
	metrics     = []string{scan.Cosine: "cosine", scan.InnerProduct: "ip", scan.L2: "l2"}
	storedTypes = map[string]tensor.DType{"float32": tensor.Float32, "float16": tensor.Float16, "bfloat16": tensor.BFloat16}
)

// Options describe an index. The names in the tags are those of its file.
type Options struct {
	Kind   string `json:"kind"`
	Metric string `json:"metric"`
	DType  string `json:"dtype"`
	Dim    int64  `json:"dim"`
	// Lists and Probes are for IVFFlat. With 0, they follow the size of the index.
	Lists  int64 `json:"lists,omitempty"`
	Probes int64 `json:"probes,omitempty"`
}

// format is the part of the options that says how rows are stored and scored.
type format struct {
	dim, pitch int64
	dtype      tensor.DType
	metric     scan.Metric
}

func (o *Options) format(op string) (format, error) {
	if slices.Contains(laterKinds, o.Kind) {
		return format{}, fault.Value.Errorf("%s: this version of gogpu has no %q index: expected a kind among %s", op, o.Kind, dispatch.Quoted(kinds))
	}
	_, badKind := dispatch.Choose(op, "kind", o.Kind, kinds)
	metric, badMetric := dispatch.Choose(op, "metric", o.Metric, metrics)
	dtype, known := storedTypes[o.DType]
	err := cmp.Or(badKind, badMetric)
	switch {
	case err != nil:
	case !known:
		err = fault.Type.Errorf("%s: expected a dtype of float32, float16 or bfloat16, got %q", op, o.DType)
	case o.Dim < 1 || o.Dim > scan.MaxDim:
		err = fault.Value.Errorf("%s: expected a dim from 1 to %d, got %d", op, scan.MaxDim, o.Dim)
	case o.Lists != 0 && o.Kind != IVFFlat:
		err = fault.Value.Errorf("%s: lists is for the kind %q, got %q", op, IVFFlat, o.Kind)
	case o.Lists < 0 || o.Lists > maxLists:
		err = fault.Value.Errorf("%s: expected from 1 to %d lists, got %d", op, maxLists, o.Lists)
	default:
		err = o.checkProbes(op, o.Probes)
	}
	return format{o.Dim, scan.Pitch(o.Dim, dtype), dtype, scan.Metric(metric)}, err
}

func (o *Options) checkProbes(op string, probes int64) error {
	if probes != 0 && o.Kind != IVFFlat {
		return fault.Value.Errorf("%s: probes is for the kind %q, got %q", op, IVFFlat, o.Kind)
	}
	if probes < 0 {
		return fault.Value.Errorf("%s: expected at least 1 probe, got %d", op, probes)
	}
	return nil
}

// Index is a set of vectors, each with an id. Any number of goroutines may use it.
type Index struct {
	options Options
	format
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
	// ownProbes is Options.Probes, which alone may change.
	ownProbes atomic.Int64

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
}

// New returns an empty index. Without devices, it is on the default one.
func New(o Options, devices []int) (*Index, error) { return newIndex("Index", o, devices) }

func newIndex(op string, o Options, devices []int) (*Index, error) {
	f, err := o.format(op)
	if err != nil {
		return nil, err
	}
	if len(devices) > 1 {
		return nil, fault.Value.Errorf("%s: this version of gogpu keeps an index on one device, got %d devices", op, len(devices))
	}
	x := &Index{options: o, format: f, contents: &contents{}}
	if x.device, err = dispatch.Open(append(devices, dispatch.Auto)[0]); err != nil {
		return nil, err
	}
	x.ownProbes.Store(o.Probes)
	x.publish()
	return x, nil
}

// Info does not wait for a write that is under way.
func (x *Index) Info() Info {
	info := *x.info.Load()
	info.Probes = x.probes(0, info.Lists, info.Size)
	return info
}

// SetProbes changes the number of lists that a search looks in by default. With 0, that follows the size of the index.
func (x *Index) SetProbes(probes int64) error {
	err := x.options.checkProbes("Index", probes)
	if err == nil {
		x.ownProbes.Store(probes)
	}
	return err
}

func (x *Index) publish() {
	info := Info{Options: x.options, Devices: []int{x.device.Index()}, Size: x.size}
	info.Lists = int64(len(x.lists))
	for _, b := range x.blocks() {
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
	for _, b := range x.blocks() {
		b.release()
	}
	x.contents, x.slots = &contents{}, nil
	x.publish()
}
