package graph

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/internal/buildkit"
)

func init() {
	graphBuilds = append(graphBuilds, func(capability int) []buildkit.Build {
		builds := []buildkit.Build{buildkit.Of(&nearFarKernel, false, capability), buildkit.Of(&nearFarKernel, true, capability)}
		for _, k := range []*dispatch.Builtin[struct{}]{treeKernel, lanesKernel, lanesStartKernel, componentsKernel, pickKernel, weightsKernel, boundsKernel} {
			builds = append(builds, buildkit.Of(k, struct{}{}, capability))
		}
		return builds
	})
}

func TestTheRadixHeapTakesTheLeastKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var heap radixHeap
		var keys []uint32
		for _, rises := range rapid.SliceOf(rapid.SliceOf(rapid.Uint32())).Draw(t, "rises") {
			for _, rise := range rises {
				key := heap.last + min(rise, math.MaxUint32-heap.last)
				heap.push(reached{key: key})
				keys = append(keys, key)
			}
			slices.Sort(keys)
			got, ok := heap.pop()
			if ok != (len(keys) > 0) || ok && got.key != keys[0] {
				t.Fatalf("got %v, %v from %v", got, ok, keys)
			}
			keys = keys[min(1, len(keys)):]
		}
	})
}

func TestNoPathHasMoreHopsThanTheCensusAllows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOf(rapid.Float32Range(math.SmallestNonzeroFloat32, 1e30)).Draw(t, "weights")
		weights = slices.Repeat(weights, 20)
		var c census
		for _, weight := range weights {
			c.add(weight, 1)
		}
		r, length := c.rounding(MaxNodes), 0.0
		slices.Sort(weights)
		for i, weight := range weights {
			length += float64(weight)
			if hops := r.hops[math.Float32bits(float32(length))>>binShift]; hops < float32(i+1) {
				t.Fatalf("%d edges have length %g, but the bound is %g", i+1, length, hops)
			}
			if float32(length) < r.exactBelow && float64(float32(length)) != length {
				t.Fatalf("%g is below %g, but is rounded", length, r.exactBelow)
			}
		}
	})
}
