package measure

import (
	"context"
	"math"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

// Tolerance says when an element passes: |actual - expected| <= atol + rtol*|expected|.
// The default atol is about rtol times a typical value, so with it the two are not added: the larger counts.
type Tolerance struct {
	Rtol, Atol float64 // negative for the default
	EqualNaN   bool
	// Terms estimates how many values were summed for each element. Long sums round more.
	Terms float64
	// Nudged is the reference's result on inputs moved by a rounding error, or nil. It shows where
	// large terms cancel, so that a small result honestly carries their rounding.
	Nudged *tensor.Tensor
}

// run is the number of neighbouring elements that share a default atol.
const run = 64

// meanUpTo is the mean size of the values that are not zero and at most limit. A branch here would be
// mispredicted half the time, so it compares the bits, which are in the order of the sizes.
func meanUpTo(values []float64, limit float64) (mean float64, count int) {
	most := int64(math.Float64bits(limit))
	for _, v := range values {
		size := int64(math.Float64bits(v) &^ (1 << 63))
		counts := ^((size - 1) | (most - size)) >> 63
		mean, count = mean+math.Float64frombits(uint64(size&counts))/run, count-int(counts)
	}
	return mean / float64(max(count, 1)) * run, count
}

// typical is the usual size of the values, about σ for normal ones, and 0 if too few are finite and not zero.
// It rests on the values below the mean, so that a mask of -1e9 does not hide the rest.
func typical(values []float64) float64 {
	all, count := meanUpTo(values, math.MaxFloat64)
	if count == 0 || count < len(values)/8 {
		return 0
	}
	lower, _ := meanUpTo(values, all*(1+1e-9))
	return min(1.25*all, 3.3*lower)
}

// precision is the coarser floating-point type of two, or Opaque if neither is one.
func precision(a, b tensor.DType) tensor.DType {
	switch {
	case a.IsFloat() && (!b.IsFloat() || a.Format().MantissaBits <= b.Format().MantissaBits):
		return a
	case b.IsFloat():
		return b
	}
	return tensor.Opaque
}

// epsilons is the default rtol in units of the type's epsilon, and the multiple of the nudge's effect
// that is excused. Narrow types are summed in float32 and rounded once or twice. Wide ones carry the
// rounding of the whole sum, which for terms added one by one can reach √terms.
func epsilons(d tensor.DType, terms float64) (relative, nudges float64) {
	switch d {
	case tensor.Float8E4M3, tensor.Float8E5M2:
		return 1, 1
	case tensor.BFloat16:
		return 2, 2
	case tensor.Float16:
		return 4, 2
	}
	long := min(1.5*math.Sqrt(terms), 1<<15)
	return max(128, long), max(16, long/3)
}

func wide(d tensor.DType) bool { return d == tensor.Float32 || d == tensor.Float64 }

// limits is a tolerance made concrete.
type limits struct {
	rtol, atol float64
	local      []float64 // each run's atol, in place of the one above, and then the larger term counts alone
}

func (l *limits) atolAt(position int64) float64 {
	if l.local == nil {
		return l.atol
	}
	return l.local[position/run]
}

func (t Tolerance) resolve(ctx context.Context, actual, expected *tensor.Tensor) (l limits, err error) {
	dtype := precision(actual.DType, expected.DType)
	l.rtol, l.atol = max(t.Rtol, 0), max(t.Atol, 0)
	if dtype == tensor.Opaque {
		return l, nil
	}
	if !actual.DType.IsFloat() {
		dtype = precision(dtype, tensor.Float32)
	}
	format := dtype.Format()
	k, nudges := epsilons(dtype, t.Terms)
	if t.Rtol < 0 {
		l.rtol = k * format.Epsilon()
	}
	if t.Atol >= 0 {
		return l, nil
	}
	if !actual.DType.IsFloat() && actual.DType != tensor.Bool {
		l.atol = 0.5 // an integer is right when it is the rounded value
		return l, nil
	}
	sizes, noise, largest, err := t.scan(ctx, expected)
	if err != nil {
		return l, err
	}
	overall := roughMedian(slices.DeleteFunc(slices.Clone(sizes), func(v float64) bool { return v == 0 }))
	if overall == 0 {
		overall = largest / run
	}
	// The cap keeps a result of zeros from passing. It cannot hold for sums that cancel to nothing but their rounding.
	cancels := wide(dtype) && t.Terms >= 2
	scale, floor, ceiling := max(k*format.Epsilon(), t.Rtol), format.Tiny(), largest/4
	for i, size := range sizes {
		if size == 0 {
			size = overall
		}
		sizes[i] = min(max(scale*max(size, overall/16), nudges*noise[i], floor), ceiling)
		if cancels {
			sizes[i] = max(sizes[i], nudges*noise[i])
		}
	}
	l.local, l.atol = sizes, min(max(scale*overall, floor), ceiling)
	return l, nil
}

// roughMedian rests on a sample of many values, since sorting them all would take most of a comparison's time.
func roughMedian(values []float64) float64 {
	sample := make([]float64, min(len(values), 1<<13))
	for i := range sample {
		start, end := i*len(values)/len(sample), (i+1)*len(values)/len(sample)
		sample[i] = values[start+int(mix(uint64(i))%uint64(end-start))]
	}
	slices.Sort(sample)
	return quantile(sample, 0.5)
}

// scan finds the typical size of each run, that of its change under the nudge, and the largest finite value.
func (t Tolerance) scan(ctx context.Context, expected *tensor.Tensor) (sizes, noise []float64, largest float64, err error) {
	n := expected.Len()
	sizes, noise = make([]float64, (n+run-1)/run), make([]float64, (n+run-1)/run)
	peaks := make([]float64, (n+chunk-1)/chunk+1)
	err = cpu.Chunks(ctx, n, chunk, func(start, end int64) {
		var values, moved [run]float64
		peak := 0.0
		for at := start; at < end; at += run {
			count := min(run, end-at)
			tensor.Load(values[:count], expected.At(at), expected.DType)
			sizes[at/run] = typical(values[:count])
			for _, v := range values[:count] {
				if v = math.Abs(v); v > peak && v <= math.MaxFloat64 {
					peak = v
				}
			}
			if t.Nudged != nil {
				tensor.Load(moved[:count], t.Nudged.At(at), t.Nudged.DType)
				for i := range count {
					// The rounding of a huge value, such as a mask, excuses nothing in its neighbours.
					if moved[i] -= values[i]; math.Abs(values[i]) > 64*sizes[at/run] && sizes[at/run] > 0 && math.Abs(moved[i]) < math.Abs(values[i])/16 {
						moved[i] = 0
					}
				}
				if mean, changed := meanUpTo(moved[:count], math.MaxFloat64); int64(changed) >= count/8 {
					noise[at/run] = 1.25 * mean
				}
			}
		}
		peaks[start/chunk] = peak
	})
	if last := len(noise) - 1; last > 0 && n%run != 0 && n%run < run/8 { // too few to judge by themselves
		noise[last] = max(noise[last], noise[last-1])
	}
	return sizes, noise, slices.Max(peaks), err
}
