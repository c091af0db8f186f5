package measure

import (
	"context"
	"hash/maphash"
	"math"
	"sync/atomic"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

// mix is a 64-bit hash, which gives each position its own random number on any number of cores.
func mix(x uint64) uint64 {
	for range 2 {
		x = (x ^ x>>32 + 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93
	}
	return x ^ x>>32
}

// Variation is a way to change an input without leaving its range: signs, zeros and infinities stay.
type Variation int

const (
	// Scale multiplies all values by one factor, which keeps any order, symmetry or rank.
	Scale Variation = iota
	// Jitter multiplies each by its own factor, from 0.5 to 1.
	Jitter
	// Nudge moves each by about one rounding error, up or down, so that a sum of them does not drift.
	Nudge
	// Fill ignores the values, and draws new ones from 0.25 to 1.
	Fill
	// Push is eight times Nudge. A smooth function's response grows with it, and a jump does not.
	Push
	// Shove is 128 times Push in float32 and float64, so that it shows through the rounding of a long sum.
	Shove
)

// nudged neither moves nor crosses a power of two, where a domain such as [0, 1] may end.
func nudged(v, by float64) float64 {
	fraction, exponent := math.Frexp(math.Abs(v))
	if !(fraction > 0.5 && fraction < 1) {
		return v
	}
	return math.Copysign(math.Ldexp(min(max(fraction*(1+by), 0.5), 1), exponent), v)
}

// Vary writes changed values of src to dst. Both are dense host tensors of one floating-point type.
func Vary(ctx context.Context, dst, src *tensor.Tensor, how Variation, seed uint64) error {
	epsilon := src.DType.Format().Epsilon()
	push := 24 * epsilon
	if how == Shove && wide(src.DType) {
		push *= 128
	}
	seed = mix(seed)
	uniform := func(i int64) float64 { return math.Float64frombits(mix(seed+uint64(i))>>12|1023<<52) - 1 }
	return cpu.Chunks(ctx, src.Len(), chunk, func(start, end int64) {
		var buffer [512]float64
		for ; start < end; start += int64(len(buffer)) {
			values := buffer[:min(int64(len(buffer)), end-start)]
			tensor.Load(values, src.At(start), src.DType)
			for i := range values {
				switch at := start + int64(i); how {
				case Scale:
					values[i] *= 0.55 + 0.3*uniform(0)
				case Jitter:
					values[i] *= 1 - 0.5*uniform(at)
				case Nudge:
					values[i] = nudged(values[i], 3*epsilon*(uniform(at)-0.5))
				case Push, Shove:
					values[i] = nudged(values[i], push*(uniform(at)-0.5))
				case Fill:
					values[i] = 1 - 0.75*uniform(at)
				}
			}
			tensor.Store(dst.At(start), dst.DType, values)
		}
	})
}

var hashSeed = maphash.MakeSeed()

// Fingerprint hashes the bytes of a dense host tensor. It is 0 when they are all zero, and means nothing to another process.
func Fingerprint(ctx context.Context, t *tensor.Tensor) (int64, error) {
	var sum atomic.Uint64
	var zeros [chunk]byte
	err := cpu.Chunks(ctx, t.Bytes(), chunk, func(start, end int64) {
		if part := tensor.Slice[byte](t.Ptr+uintptr(start), end-start); string(part) != string(zeros[:len(part)]) {
			sum.Add(mix(maphash.Bytes(hashSeed, part) + uint64(start)))
		}
	})
	return int64(sum.Load()), err
}
