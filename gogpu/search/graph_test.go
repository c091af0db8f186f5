package search

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

func TestAGraphsWriteThatFailsAnywhereLeavesNoTrace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		interrupts bool
		bits       int64
	}{{true, 0}, {false, 8}} {
		x, err := New(Options{Kind: Graph, Metric: "l2", DType: "float16", Dim: 2, Degree: 2, Bits: c.bits}, []int{tensor.Host})
		testkit.Must(t, err)
		defer x.Close()
		add := func(count int64) func(context.Context) error {
			vectors := normalRows(t, random, count, 2)
			return func(ctx context.Context) error { return x.Add(ctx, dispatch.Anywhere, vectors, nil) }
		}
		remove := func(first, end int64) func(context.Context) error { return removal(t, x, first, end) }
		train := func(ctx context.Context) error { return x.Train(ctx, dispatch.Anywhere, nil) }
		// These build it, leave nodes waiting, link those and mend, and build it again for an add and for a removal.
		for _, write := range []func(context.Context) error{add(100), train, add(5), remove(0, 9), add(60), remove(9, 120)} {
			failEverywhere(t, x, c.interrupts, write)
		}
		if info := x.Info(); info.Size != 45 || info.Degree != 2 {
			t.Errorf("got %+v", info)
		}
	}
}

// cramped is a device with so many bytes for all that is in use.
type cramped struct {
	device.Device
	device.Pool
	bytes int64
}

func (d cramped) Memory() device.Pool { return d }

func (d cramped) Alloc(bytes int64, s device.Stream) (device.Buffer, error) {
	if d.Pool.Stats().InUse+bytes > d.bytes {
		return nil, fault.OutOfMemory.Errorf("no room")
	}
	return d.Pool.Alloc(bytes, s)
}

func TestAGraphChangesWithoutTheMemoryToBuildItAgain(t *testing.T) {
	ctx, random := context.Background(), rand.New(rand.NewPCG(1, 2))
	x, err := New(Options{Kind: Graph, Metric: "l2", DType: "float32", Dim: 64, Degree: 8}, []int{tensor.Host})
	testkit.Must(t, err)
	defer x.Close()
	testkit.Must(t, x.Add(ctx, dispatch.Anywhere, normalRows(t, random, 4000, 64), nil))
	testkit.Must(t, x.Train(ctx, dispatch.Anywhere, nil))
	testkit.Must(t, removal(t, x, 0, 100)(ctx))
	one, whole := normalRows(t, random, 1, 64), x.device
	add := func(ctx context.Context) error { return x.Add(ctx, dispatch.Anywhere, one, nil) }
	// A build needs more than any of these. With some, one that fails holds too much for the write to go on beside it.
	for spare := int64(600_000); spare < 1_400_000; spare += 100_000 {
		x.device = cramped{whole, whole.Memory(), whole.Memory().Stats().InUse + spare}
		for _, write := range []func(context.Context) error{add, removal(t, x, x.nextID, x.nextID+1)} {
			x.trainAfter = 1
			testkit.Must(t, write(ctx))
			if x.trainAfter <= 1 || x.trainAfter >= lifeOf(x.size) {
				t.Fatalf("with %d bytes to spare, the next build is %d changes away", spare, x.trainAfter)
			}
		}
	}
}

func TestAGraphsFileCannotLeadOutOfBounds(t *testing.T) {
	// The fixture has 12 vectors of 3 values in 8 bits, of which 11 have 4 links each.
	var header, sections []byte
	for _, parts := range fixtures(t) {
		if bytes.Contains(parts[0], []byte(`"bits":8`)) {
			header, sections = parts[0], parts[1]
		}
	}
	vectors := len(sections) - 12*(8+3)
	lastLink := vectors - 12*8 - 4
	number := func(n int32) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }
	step := func(s float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(s)) }
	for _, c := range []struct {
		at    int
		put   []byte
		words string
	}{
		{0, number(-1), "its entries"}, {4, sections[:4], "its entries"}, {lastLink - 11*4*4, number(11), "its entries"},
		{lastLink, number(11), "its links"}, {lastLink, number(-2), "its links"},
		{vectors, step(math.NaN()), "impossible step"}, {vectors, step(-1), "impossible step"}, {vectors, step(1.001), "impossible step"},
		{vectors, step(1024), "row 0 of its vectors holds NaN or infinity"},
	} {
		forged := bytes.Clone(sections)
		copy(forged[c.at:], c.put)
		_, err := open(sealed(header, forged))
		testkit.Fails(t, err, fault.Value, c.words)
	}
	for _, counts := range []string{`"linked":13`, `"linked":-1`, `"linked":0`, `"entries":0`, `"entries":12`, `"entries":-1`} {
		_, err := open(sealed(append(bytes.Clone(header[:len(header)-1]), `,"counts":{`+counts+"}}"...), sections))
		testkit.Fails(t, err, fault.Value, "impossible sizes")
	}
}
