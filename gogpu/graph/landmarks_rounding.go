package graph

import (
	"context"
	"math"
	"math/bits"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// Lengths are sorted into bins by their leading bits, as in kernels/graph/landmarks_bins.cuh.
const (
	lengthBins = 1024
	binShift   = 21
)

var weightsKernel = plainKernel("landmarks_weights")

// rounding widens bounds by the most that float32 sums can have erred, so that they hold both for the exact
// distance and for the one that a search gives. Each edge of a path errs by at most half a step of the final sum,
// and a path of some length has no more edges than the graph's lightest ones that fit into it.
type rounding struct {
	// hops bounds the positive weights on a path whose length is in each bin, and has a few to spare for the bounds' own arithmetic.
	hops [lengthBins]float32
	// Below exactBelow, float32 holds every sum of weights.
	exactBelow float32
	// ceiling is the least that an infinite distance can stand for. It is finite if sums may overflow.
	ceiling float32
}

// census counts the positive weights in each bin. Every weight is a multiple of 2^(362 - fineness).
type census struct {
	counts   [lengthBins]int32
	fineness int32
}

func (c *census) add(weight float32, times int32) {
	if word := math.Float32bits(weight); word != 0 {
		c.counts[word>>binShift] += times
		c.fineness = max(c.fineness, int32(512-max(int(word>>23), 1)-bits.TrailingZeros32(word|1<<23)))
	}
}

func takeCensus(ctx context.Context, t *dispatch.Target, c CSR) (*census, error) {
	found := make([]census, 1)
	switch {
	case c.Weights == 0 || c.Edges == 0:
		found[0].add(1, int32(c.Edges))
	case t.GPU == nil:
		for _, weight := range tensor.Slice[float32](c.Weights, c.Edges) {
			found[0].add(weight, 1)
		}
	default:
		memory := arena{target: t}
		defer memory.release()
		ptr, err := keepCopy(ctx, t, memory.take, found)
		if err != nil {
			return nil, err
		}
		config := dispatch.Blocks(min(dispatch.CeilDiv(c.Edges, 4096), 1024), 256)
		if err := weightsKernel.Launch(t, struct{}{}, config, int64(c.Weights), int64(ptr), c.Edges); err != nil {
			return nil, err
		}
		return &found[0], dispatch.Fetch(ctx, t, found, ptr)
	}
	return &found[0], nil
}

func binStart(bin int) float64 {
	return float64(math.Float32frombits(uint32(min(bin, 0x7f800000>>binShift)) << binShift))
}

func (c *census) rounding(nodes int64) rounding {
	r := rounding{exactBelow: unreached, ceiling: unreached}
	if exponent := 362 - int(c.fineness) + 24; exponent < 128 {
		r.exactBelow = float32(math.Ldexp(1, exponent))
	}
	var lightest int       // the first bin that does not fit whole
	var edges, sum float64 // of the bins before it, with each weight at its least
	for bin := range r.hops {
		length, hops := binStart(bin+1), edges
		for ; lightest < lengthBins; lightest++ {
			count, weight := float64(c.counts[lightest]), binStart(lightest)
			if count > 0 && sum+count*weight > length {
				hops += (length - sum) / weight
				break
			} else if count > 0 {
				edges, sum, hops = edges+count, sum+count*weight, edges+count
			}
		}
		r.hops[bin] = float32(math.Ceil(1.001*min(hops, float64(nodes))) + 4)
	}
	// A weight is under 1.25 times its bin's start, and rounding at most doubles it.
	if 2.5*sum >= math.MaxFloat32 {
		r.ceiling = math.MaxFloat32
	}
	return r
}

func keepRounding(ctx context.Context, t *dispatch.Target, keep Keep, c CSR) (uintptr, error) {
	found, err := takeCensus(ctx, t, c)
	if err != nil {
		return 0, err
	}
	return keepCopy(ctx, t, keep, []rounding{found.rounding(c.Nodes)})
}

func halfUlp(x float32) float32 {
	return math.Float32frombits(math.Float32bits(x)&0x7f800000) * 0x1p-24
}

// slack is the most that a path of some length errs by, while its sum stays below `sum`.
func (r *rounding) slack(length, sum float32) float32 {
	if sum < r.exactBelow {
		return 0
	}
	return r.hops[math.Float32bits(length)>>binShift] * halfUlp(sum)
}

// raise improves a lower bound with two distances to one landmark, or from one. The slack counts twice: for the
// landmark's search, and for the pair's own.
func (r *rounding) raise(lower, far, near float32) float32 {
	far = min(far, r.ceiling)
	switch gap := far - near; {
	case !(gap > lower): // or both are infinite, which says nothing
		return lower
	case gap == unreached:
		return gap
	default:
		return max(lower, gap-2*r.slack(gap, far))
	}
}

// widen makes an upper bound from the way through a landmark. The slack counts for each half, and for the pair's own search.
func (r *rounding) widen(detour float32) float32 {
	most := 1.25 * detour
	if most == unreached {
		return most
	}
	each := r.slack(most, most)
	if upper := detour + 2*each + each; upper <= most {
		return upper
	}
	// A million edges may be too light to count. No path has more than all of them, and a sum is at most twice the truth.
	return 2 * (detour + 2*(r.hops[lengthBins-1]*halfUlp(detour)))
}
