package graph

import (
	"context"
	"math"
	"math/bits"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

var unreached = float32(math.Inf(1))

// A search looks for cancellation after so many vertices.
const verticesPerPoll = 1 << 12

// reached is a vertex and the bits of a distance to it, which order as the distance does.
type reached struct {
	key    uint32
	vertex int32
}

// radixHeap is a priority queue whose least key never falls. A bucket holds the keys that first differ from the last
// one taken at a given bit, so entries move through memory in order, and at most 32 times.
type radixHeap struct {
	last    uint32
	buckets [33][]reached
	// soon, if set, is shown the next few entries, whose keys are at most `shown`, and returns those still wanted.
	soon  func([]reached) []reached
	shown uint32
}

func (h *radixHeap) push(r reached) {
	i := bits.Len32(r.key ^ h.last)
	h.buckets[i] = append(h.buckets[i], r)
}

func (h *radixHeap) pop() (r reached, ok bool) {
	for i := 1; len(h.buckets[0]) == 0; i++ {
		if i == len(h.buckets) {
			return r, false
		}
		bucket := h.buckets[i]
		if len(bucket) == 0 {
			continue
		}
		// Keys in the high buckets are far apart, and many more will come between them.
		if h.soon != nil && i <= 20 && len(bucket) <= 256 && bucket[0].key > h.shown {
			h.shown = h.last | (1<<i - 1)
			bucket = h.soon(bucket)
		}
		if h.buckets[i] = bucket[:0]; len(bucket) > 0 {
			h.last = math.MaxUint32
		}
		for _, r := range bucket {
			h.last = min(h.last, r.key)
		}
		for _, r := range bucket {
			h.push(r)
		}
	}
	top := len(h.buckets[0]) - 1
	r, h.buckets[0] = h.buckets[0][top], h.buckets[0][:top]
	return r, true
}

func weightAt(weights []float32, edge int32) float32 {
	if weights == nil {
		return 1
	}
	return weights[edge]
}

func rowAt[T any](rows uintptr, c CSR, row int64) []T {
	return tensor.Slice[T](rows, (row+1)*c.Nodes)[row*c.Nodes:]
}

// dijkstras fills a row of distances for each source, on a core each.
func dijkstras(ctx context.Context, c CSR, sources []int32, rows uintptr) error {
	heaps := make([]radixHeap, min(cpu.Workers(), len(sources)))
	return cpu.For(ctx, len(heaps), int64(len(sources)), func(worker int, i int64) error {
		return dijkstra(ctx, c, sources[i], rowAt[float32](rows, c, i), &heaps[worker])
	})
}

func dijkstra(ctx context.Context, c CSR, source int32, distances []float32, heap *radixHeap) error {
	offsets, targets, weights := c.Host()
	for v := range distances {
		distances[v] = unreached
	}
	distances[source], heap.last, heap.shown = 0, 0, 0
	// Taken one by one, each vertex would wait for memory in turn. Go has no prefetch, but these reads overlap.
	var touched float32
	heap.soon = func(next []reached) []reached {
		kept, sum := 0, touched
		for _, r := range next {
			if next[kept] = r; math.Float32bits(distances[r.vertex]) == r.key {
				kept++
			}
		}
		for _, r := range next[:kept] {
			if first, last := offsets[r.vertex], offsets[r.vertex+1]-1; first <= last {
				sum += float32(targets[first]^targets[last]) + weightAt(weights, first) + weightAt(weights, last)
			}
		}
		touched = sum
		return next[:kept]
	}
	heap.push(reached{0, source})
	for taken := 1; taken%verticesPerPoll != 0 || ctx.Err() == nil; taken++ {
		nearest, ok := heap.pop()
		if !ok {
			return nil
		}
		from := distances[nearest.vertex]
		if math.Float32bits(from) != nearest.key {
			continue // a shorter way has been found since
		}
		for e, end := offsets[nearest.vertex], offsets[nearest.vertex+1]; e < end; e++ {
			if v, offer := targets[e], from+weightAt(weights, e); offer < distances[v] {
				distances[v] = offer
				heap.push(reached{math.Float32bits(offer), v})
			}
		}
	}
	return ctx.Err()
}
