package serve

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/monitor"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/serve/ab"
	"gogpu/gogpu/tensor"
)

// Source is what a server answers from.
type Source struct {
	Folder  string
	Live    *recommend.Recommender // in place of a folder. It stays its owner's.
	Devices []int                  // none means every GPU, or else the default device
}

// catalog is a recommender on each worker.
type catalog interface {
	prepare(ctx context.Context, worker int, r *recommend.Request) (query, error)
	retrieve(ctx context.Context, worker int, queries []query)
}

type query interface {
	// err is why it was not retrieved.
	err() error
	rank(ctx context.Context, spent *times) (results, error)
}

type configuration struct {
	name     string // empty without a test
	settings recommend.Settings
	catalog  catalog
}

// worker is a place in the pool. Several may name one device.
type worker struct {
	name    string
	most    int // requests in a batch, or 0 for the server's limit
	probe   func() error
	held    func() int64
	status  func() (monitor.Status, error) // nil on the CPU
	failure atomic.Pointer[error]
}

type backend struct {
	workers        []*worker
	configurations []configuration
	releases       []func()
}

func (b *backend) close() {
	for _, release := range slices.Backward(b.releases) {
		release()
	}
}

func open(ctx context.Context, source Source, o Options) (*backend, error) {
	b := &backend{}
	if err := b.fill(ctx, source, o); err != nil {
		b.close()
		return nil, err
	}
	b.releases = append(b.releases, boundGarbage())
	return b, nil
}

func (b *backend) fill(ctx context.Context, source Source, o Options) (err error) {
	defer fault.Recover(&err)
	devices, err := source.devices()
	if err != nil {
		return err
	}
	for _, index := range devices {
		if err := b.addWorker(index); err != nil {
			return err
		}
	}
	own := slices.Repeat(replicas{source.Live}, len(devices))
	if source.Live == nil {
		own, err = b.load(ctx, source.Folder, devices)
	} else {
		err = b.borrow(source.Live)
	}
	if err != nil {
		return err
	}
	if o.Test == nil {
		b.configurations = []configuration{{catalog: own}}
		return own.warm(ctx, recommend.Settings{}, o.Batch)
	}
	loaded := map[string]replicas{"": own}
	for _, c := range o.Test.Configurations {
		if err := b.addConfiguration(ctx, c, loaded, devices, o.Batch); err != nil {
			return fault.KindOf(err).Errorf("the configuration %q: %w", c.Name, err)
		}
	}
	return nil
}

// borrow makes the workers fail with a recommender that its owner may close at any time.
func (b *backend) borrow(r *recommend.Recommender) error {
	check := func() error { return r.Check(context.Background(), recommend.Settings{}) }
	for _, w := range b.workers {
		device := w.probe
		w.probe = func() error { return cmp.Or(device(), check()) }
	}
	return check()
}

func (b *backend) addConfiguration(ctx context.Context, c ab.Configuration, loaded map[string]replicas, devices []int, batch int) (err error) {
	if loaded[c.Catalog] == nil {
		if loaded[c.Catalog], err = b.load(ctx, c.Catalog, devices); err != nil {
			return err
		}
	}
	each := loaded[c.Catalog]
	if err := each[0].Check(ctx, c.Settings); err != nil {
		return err
	}
	b.configurations = append(b.configurations, configuration{c.Name, c.Settings, each})
	return each.warm(ctx, c.Settings, batch)
}

// load puts one copy on each device, however often it is named.
func (b *backend) load(ctx context.Context, folder string, devices []int) (each replicas, err error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(devices)))
	loaded, err := recommend.LoadEach(ctx, folder, distinct)
	if err != nil {
		return nil, err
	}
	for _, r := range loaded {
		b.releases = append(b.releases, r.Close)
	}
	for _, index := range devices {
		each = append(each, loaded[slices.Index(distinct, index)])
	}
	return each, nil
}

func (s Source) devices() ([]int, error) {
	if s.Live != nil {
		home := s.Live.Info().DeviceIndex
		if slices.ContainsFunc(s.Devices, func(index int) bool { return index != home }) {
			return nil, fault.Value.Errorf("the recommender is on %s: to use other devices, save it and serve its folder", tensor.DeviceName(home))
		}
		return slices.Repeat([]int{home}, max(len(s.Devices), 1)), nil
	}
	return dispatch.OrEvery(s.Devices)
}

func (b *backend) addWorker(index int) error {
	d, err := dispatch.Open(index)
	if err != nil {
		return err
	}
	w := &worker{name: tensor.DeviceName(index), probe: func() error { return nil }}
	w.held = func() int64 {
		stats := d.Memory().Stats()
		return stats.InUse + stats.Cached
	}
	if gpu, ok := d.(*cuda.Device); ok {
		stream, err := gpu.NewStream()
		if err != nil {
			return err
		}
		b.releases = append(b.releases, func() { gpu.ReleaseStream(stream) })
		// Asking about a stream with no work waits for nothing, and fails only if the context is lost.
		w.probe = func() error {
			_, err := gpu.Idle(stream)
			return err
		}
		w.status = func() (monitor.Status, error) { return monitor.Default().Status(gpu.UUID) }
	} else {
		w.most = mostOnCPU
	}
	b.workers = append(b.workers, w)
	return nil
}
