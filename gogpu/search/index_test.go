package search

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

// fuse makes a call fail at its n-th chance, and at all after: by interrupting it, or else by running out of memory.
type fuse struct {
	context.Context
	interrupts bool
	left       atomic.Int64
}

func (f *fuse) Err() error {
	if f.interrupts && f.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

type fusedDevice struct {
	device.Device
	device.Pool
	fuse *fuse
}

func (d fusedDevice) Memory() device.Pool { return d }

func (d fusedDevice) Alloc(bytes int64, s device.Stream) (device.Buffer, error) {
	if !d.fuse.interrupts && d.fuse.left.Add(-1) < 0 {
		return nil, fault.OutOfMemory.Errorf("no room")
	}
	return d.Pool.Alloc(bytes, s)
}

func saved(t *testing.T, x *Index) []byte {
	var file bytes.Buffer
	task, err := x.begin(context.Background(), "save", dispatch.Anywhere)
	testkit.Must(t, err)
	testkit.Must(t, x.read(task, func() error { return x.writeTo(task, &file) }))
	return file.Bytes()
}

// failEverywhere makes a write fail at each of its chances in turn, until it succeeds. No failure may leave a trace.
func failEverywhere(t *testing.T, x *Index, interrupts bool, write func(context.Context) error) {
	t.Helper()
	whole, pool := x.device, x.device.Memory()
	use := func(d device.Device) {
		x.device = d
		if s, ok := x.kind.(*sharded); ok {
			for _, shard := range s.shards {
				shard.device = d
			}
		}
	}
	before, inUse := saved(t, x), pool.Stats().InUse
	for chance := int64(0); ; chance++ {
		f := &fuse{Context: context.Background(), interrupts: interrupts}
		f.left.Store(chance)
		use(fusedDevice{whole, pool, f})
		err := write(f)
		if use(whole); err == nil {
			if chance == 0 && interrupts {
				t.Fatal("the call never looked for an interruption")
			}
			return
		}
		if kind := fault.KindOf(err); kind != fault.Interrupted && kind != fault.OutOfMemory {
			t.Fatal(err)
		}
		if !bytes.Equal(saved(t, x), before) || pool.Stats().InUse != inUse {
			t.Fatalf("a write to %d vectors failed at chance %d with %v, and left a trace", x.size, chance, err)
		}
	}
}

// removal drops a range of ids.
func removal(t *testing.T, x *Index, first, end int64) func(context.Context) error {
	ids := &dispatch.Operand{Tensor: *testkit.Tensor(t, tensor.Float64, make([]float64, end-first), end-first)}
	ids.DType = tensor.Int64
	for i := range end - first {
		tensor.Slice[int64](ids.Ptr, ids.Len())[i] = first + i
	}
	return func(ctx context.Context) error {
		_, err := x.Remove(ctx, dispatch.Anywhere, ids)
		return err
	}
}

func normalRows(t *testing.T, random *rand.Rand, count, dim int64) *dispatch.Operand {
	values := make([]float64, count*dim)
	for i := range values {
		values[i] = random.NormFloat64()
	}
	return &dispatch.Operand{Tensor: *testkit.Tensor(t, tensor.Float32, values, count, dim)}
}

func TestAWriteThatFailsAnywhereLeavesNoTrace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		interrupts bool
		shards     int
	}{{true, 1}, {false, 1}, {true, 3}, {false, 3}} {
		x, err := New(Options{Kind: IVFFlat, Metric: "l2", DType: "float16", Dim: 5, Lists: 3}, slices.Repeat([]int{tensor.Host}, c.shards))
		testkit.Must(t, err)
		defer x.Close()
		// These sizes take it through growth, training, new layouts, lists that move, and training again.
		for _, count := range []int64{10, 2, 1, 90, 5, 1, 20, 10, 10, 100} {
			vectors := normalRows(t, random, count, 5)
			failEverywhere(t, x, c.interrupts, func(ctx context.Context) error { return x.Add(ctx, dispatch.Anywhere, vectors, nil) })
		}
		failEverywhere(t, x, c.interrupts, func(ctx context.Context) error { return x.Train(ctx, dispatch.Anywhere, nil) })
		if info := x.Info(); info.Size != 249 || info.Lists != 3 {
			t.Errorf("got %+v", info)
		}
	}
}

// stall holds a call at its first look for an interruption, which a write takes once it has the index.
type stall struct {
	context.Context
	reached, resume chan struct{}
	once            sync.Once
}

func (s *stall) Err() error {
	s.once.Do(func() { close(s.reached); <-s.resume })
	return nil
}

func TestReadersDoNotWaitForAWriteThatIsPreparing(t *testing.T) {
	x, err := New(Options{Kind: Flat, Metric: "l2", DType: "float32", Dim: 1}, []int{tensor.Host})
	testkit.Must(t, err)
	defer x.Close()
	s, done := &stall{Context: context.Background(), reached: make(chan struct{}), resume: make(chan struct{})}, make(chan error)
	vector := &dispatch.Operand{Tensor: *testkit.Tensor(t, tensor.Float32, []float64{1}, 1)}
	go func() { done <- x.Add(s, dispatch.Anywhere, vector, nil) }()
	<-s.reached
	before, _ := x.Has(context.Background(), 0)
	close(s.resume)
	testkit.Must(t, <-done)
	if after, _ := x.Has(context.Background(), 0); before || !after {
		t.Errorf("the vector was there before: %v, and after: %v", before, after)
	}
}
