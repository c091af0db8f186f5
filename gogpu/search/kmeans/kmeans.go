// Package kmeans clusters rows into lists, on a GPU or the CPU.
//
// Rows come as parts: matrices on the target's device, of one width and one type (float32, float16 or bfloat16), with
// a dense last axis and finite values. Centroids are a dense float32 matrix there. Both must be ready on the target's
// stream, and no work is left on it when a call returns.
package kmeans

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Metric says which centroid is a row's own.
type Metric int

// Under Cosine and IP, centroids have unit length and a row goes to its largest inner product. Without that length,
// the longest centroid would take most rows. They differ in training, where under IP a long row weighs more.
const (
	L2 Metric = iota
	Cosine
	IP
)

// MaxLists is the most centroids.
const MaxLists = 1 << 20

const (
	defaultIterations = 16
	rowsPerList       = 128     // in the sample
	batchRows         = 1 << 20 // that Assign labels at once
)

// Options steer training. The same options, rows and device give the same centroids.
type Options struct {
	Metric     Metric
	Seed       uint64
	Iterations int // at most; 0 chooses the default
}

// SampleSize is the most rows that Train uses.
func SampleSize(lists int64) int64 { return min(max(rowsPerList*lists, 4096), 8*MaxLists) }

// problem is what the two back ends are given.
type problem struct {
	*dispatch.Target
	metric     Metric
	dtype      tensor.DType
	dim, lists int64
	centroids  uintptr
	total      int64 // rows in all the parts
}

// engine does the arithmetic, on the rows that it was last given.
type engine interface {
	use(ctx context.Context, addresses []uintptr) error
	assign(ctx context.Context, labels []int32) error
	// average moves each centroid to the mean of its members. Cosine weighs them by the lengths that assign found.
	average(ctx context.Context, g *groups, weighted bool) error
	release()
}

func describe(t *dispatch.Target, parts []tensor.Tensor, centroids *tensor.Tensor, metric Metric) (p problem, err error) {
	c := centroids
	if len(c.Shape) != 2 || c.DType != tensor.Float32 || !c.Contiguous() || c.Device != t.Device.Index() || c.Len() == 0 || c.Shape[0] > MaxLists {
		return p, fault.Value.Errorf("%s: expected 1 to %d dense float32 centroids on %s, got %s of shape %s on %s",
			t.Op, MaxLists, tensor.DeviceName(t.Device.Index()), c.DType, tensor.FormatShape(c.Shape), tensor.DeviceName(c.Device))
	}
	p = problem{Target: t, metric: metric, dim: c.Shape[1], lists: c.Shape[0], centroids: c.Ptr}
	for _, part := range parts {
		p.dtype = parts[0].DType
		floating := slices.Contains([]tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}, part.DType)
		if !floating || part.DType != p.dtype || part.Device != c.Device || len(part.Shape) != 2 || part.Shape[1] != p.dim ||
			p.dim > 1 && part.Strides[1] != part.ItemSize {
			return p, fault.Value.Errorf("%s: expected dense rows of %d values on %s, all float32, float16 or bfloat16, got %s of shape %s on %s",
				t.Op, p.dim, tensor.DeviceName(c.Device), part.DType, tensor.FormatShape(part.Shape), tensor.DeviceName(part.Device))
		}
		p.total += part.Shape[0]
	}
	return p, nil
}

// open returns an engine for up to so many rows at once.
func (p problem) open(rows int64) (engine, error) {
	if p.GPU == nil {
		return &onCPU{problem: p}, nil
	}
	return openGPU(p, rows)
}

// locator returns the addresses of rows, which must be asked for in rising order.
func locator(parts []tensor.Tensor) func(row int64) uintptr {
	var passed int64
	return func(row int64) uintptr {
		for row >= passed+parts[0].Shape[0] {
			passed, parts = passed+parts[0].Shape[0], parts[1:]
		}
		return parts[0].Ptr + uintptr((row-passed)*parts[0].Strides[0])
	}
}

// sample draws one row from each of `count` equal stretches, and shuffles them.
func sample(parts []tensor.Tensor, total, count int64, seed uint64) []uintptr {
	random, locate, rows := rand.New(rand.NewPCG(seed, 0)), locator(parts), make([]uintptr, count)
	for i := range count {
		first := i * total / count
		rows[i] = locate(first + random.Int64N((i+1)*total/count-first))
	}
	random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	return rows
}

// Train fills the centroids by Lloyd's method, on a sample of the rows. With too few distinct rows, some repeat.
func Train(ctx context.Context, t *dispatch.Target, parts []tensor.Tensor, centroids *tensor.Tensor, o Options) error {
	p, err := describe(t, parts, centroids, o.Metric)
	if err != nil {
		return err
	}
	if p.total == 0 {
		return fault.Value.Errorf("%s: expected at least one row to train on, got none", t.Op)
	}
	count := min(p.total, SampleSize(p.lists))
	e, err := p.open(count)
	if err != nil {
		return err
	}
	defer e.release()
	if err := e.use(ctx, sample(parts, p.total, count, o.Seed)); err != nil {
		return err
	}
	g := seeds(p.lists, count)
	if err := e.average(ctx, g, false); err != nil {
		return err
	}
	labels, earlier, iterations := make([]int32, count), make([]int32, count), cmp.Or(o.Iterations, defaultIterations)
	for i := range iterations {
		if err := e.assign(ctx, labels); err != nil {
			return err
		}
		g.collect(labels)
		// The halves of a list need a few iterations to part.
		moved := i < iterations*3/4 && g.balance()
		if err := e.average(ctx, g, o.Metric == Cosine); err != nil {
			return err
		}
		if i > 0 && !moved && slices.Equal(labels, earlier) {
			break
		}
		labels, earlier = earlier, labels
	}
	return nil
}

// Assign returns the list of each row, in the order of the parts. A GPU multiplies in float16, so a row that is as
// good as midway between two centroids may go to either.
func Assign(ctx context.Context, t *dispatch.Target, parts []tensor.Tensor, centroids *tensor.Tensor, metric Metric) ([]int32, error) {
	p, err := describe(t, parts, centroids, metric)
	if err != nil || p.total == 0 {
		return nil, err
	}
	addresses := make([]uintptr, dispatch.CeilDiv(p.total, dispatch.CeilDiv(p.total, batchRows)))
	e, err := p.open(int64(len(addresses)))
	if err != nil {
		return nil, err
	}
	defer e.release()
	labels, locate, next := make([]int32, p.total), locator(parts), int64(0)
	for batch := range slices.Chunk(labels, len(addresses)) {
		for i := range batch {
			addresses[i] = locate(next)
			next++
		}
		if err := e.use(ctx, addresses[:len(batch)]); err != nil {
			return nil, err
		}
		if err := e.assign(ctx, batch); err != nil {
			return nil, err
		}
	}
	return labels, nil
}
