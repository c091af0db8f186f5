package pq

import (
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/search/kmeans"
	"gogpu/gogpu/tensor"
)

const (
	bookRows       = 256 * Entries // the most that the rotation and the books are fitted to
	bookIterations = 16
)

// SampleRows is the most vectors that are worth training on: 64 for each list, or 32 if that takes over 2 GiB.
func (s *Shape) SampleRows() int64 {
	return max(bookRows, 32*s.Lists, min(64*s.Lists, (2<<30)/(4*s.Width())))
}

// Train fits a model to at least Entries rows that Widen made.
func Train(ctx context.Context, t *dispatch.Target, s Shape, sample uintptr, count int64, alloc Alloc) (*Coder, error) {
	c, err := place(t, NewModel(s), alloc)
	if err != nil {
		return nil, err
	}
	stride := dispatch.CeilDiv(count, bookRows)
	b := batch{Coder: c, Target: t, count: dispatch.CeilDiv(count, stride)}
	rows, centroids := b.array(sample, tensor.Float32, count, s.Width()), b.array(c.on.centroids, tensor.Float32, s.Lists, s.Width())
	if err := kmeans.Train(ctx, t, []tensor.Tensor{rows.Tensor}, &centroids.Tensor, kmeans.Options{Metric: kmeans.L2}); err != nil {
		return nil, err
	}
	if err := dispatch.Fetch(ctx, t, c.centroids, c.on.centroids); err != nil {
		return nil, err
	}
	var moments, codes uintptr
	release, err := scratch(t, append(b.pieces(), piece{&moments, 4 * s.Width() * s.Width()}, piece{&codes, b.count * s.Bytes})...)
	if err != nil {
		return nil, err
	}
	defer release()
	if _, err := b.subtract(ctx, sample, stride*s.Width()); err != nil {
		return nil, err
	}
	if err := b.fitRotation(ctx, moments); err != nil {
		return nil, err
	}
	if err := b.turn(ctx); err != nil {
		return nil, err
	}
	return c, onHost(4*b.count*s.components(), func(at uintptr) error {
		return b.fitBooks(ctx, tensor.Slice[float32](at, b.count*s.components()), codes)
	})
}

// fitRotation leaves out the residuals' scales, so that a few long ones cannot decide the axes.
func (b *batch) fitRotation(ctx context.Context, room uintptr) error {
	width, low := b.Width(), lowType(b.Target)
	across := b.array(b.residuals, low, width, b.count)
	across.Strides = []int64{low.Size(), low.Size() * width}
	if err := b.multiply(ctx, ops.Product{A: across, B: b.array(b.residuals, low, b.count, width), Out: b.array(room, tensor.Float32, width, width)}); err != nil {
		return err
	}
	moments := make([]float32, width*width)
	if err := dispatch.Fetch(ctx, b.Target, moments, room); err != nil {
		return err
	}
	axes, err := principalAxes(ctx, moments, int(width), int(b.Dim), int(min(b.Dim, b.components())))
	if err != nil {
		return err
	}
	for i, component := range deal(axes, int(b.Bytes), int(b.part())) {
		for j, value := range axes[i].direction {
			b.rotation[component*int(width)+j] = float32(value)
		}
	}
	return b.sendRotation(ctx, b.Target)
}

// fitBooks is Lloyd's method in every part at once. The target finds the nearest entries, which is nearly all the work.
func (b *batch) fitBooks(ctx context.Context, turned []float32, room uintptr) error {
	if err := dispatch.Fetch(ctx, b.Target, turned, b.turned); err != nil {
		return err
	}
	var codes []byte
	gaps := make([]float64, b.Bytes)
	for iteration := 0; ; iteration++ {
		err := cpu.For(ctx, cpu.Workers(), b.Bytes, func(_ int, book int64) error {
			gaps[book] = b.average(book, turned, codes, rand.New(rand.NewPCG(uint64(book), uint64(iteration))))
			return nil
		})
		if err == nil {
			err = dispatch.Send(ctx, b.Target, b.on.books, b.books)
		}
		if *b.mostGap() = float32(max(0, 2*floats.Sum(gaps))); err != nil || iteration == bookIterations {
			return err
		}
		if err := b.choose(ctx, room, b.Bytes); err != nil {
			return err
		}
		codes = slices.Grow(codes[:0], int(b.count*b.Bytes))[:b.count*b.Bytes]
		if err := dispatch.Fetch(ctx, b.Target, codes, room); err != nil {
			return err
		}
	}
}

// average moves each entry of a book to the mean of the rows that chose it, or else to some row. It returns the mean
// squared error, which is also the mean gap.
func (b *batch) average(book int64, turned []float32, codes []byte, random *rand.Rand) (gap float64) {
	part, components := b.part(), b.components()
	var sums [Entries][mostPart]float64
	var counts [Entries]float64
	for row := range int64(len(codes)) / b.Bytes {
		entry := codes[row*b.Bytes+book]
		counts[entry]++
		for i, value := range turned[row*components+book*part:][:part] {
			sums[entry][i] += float64(value)
			gap += float64(value) * float64(value)
		}
	}
	for entry := range int64(Entries) {
		row := (entry*b.count + random.Int64N(b.count)) / Entries // each from its own stretch, so that they differ
		for i := range part {
			value := turned[row*components+book*part+i]
			if counts[entry] > 0 {
				value = float32(sums[entry][i] / counts[entry])
				gap -= sums[entry][i] * sums[entry][i] / counts[entry]
			}
			b.books[(book*part+i)*Entries+entry] = value
		}
	}
	return gap / float64(b.count)
}
