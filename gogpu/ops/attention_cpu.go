package ops

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

// attentionSide is the queries of a task on the CPU, and the keys that it widens at once.
const attentionSide = 32

// attentionRoom is one worker's float64 rows.
type attentionRoom struct {
	queries, keys, values, sums [attentionSide][MaxHeadDim]float64
	peaks, totals, scores       [attentionSide]float64
}

// onCPU gives each task some queries of one head.
func (a *Attention) onCPU(ctx context.Context, starts []int64) error {
	var tiles [][3]int64 // a sequence's first token, the tile's, and the sequence's end
	for s, end := range starts[1:] {
		for first := starts[s]; first < end; first += attentionSide {
			tiles = append(tiles, [3]int64{starts[s], first, end})
		}
	}
	rooms := make([]*attentionRoom, cpu.Workers())
	return cpu.For(ctx, len(rooms), int64(len(tiles))*a.Heads, func(worker int, task int64) error {
		if rooms[worker] == nil {
			rooms[worker] = new(attentionRoom)
		}
		tile := tiles[task/a.Heads]
		return rooms[worker].attend(ctx, a, task%a.Heads, tile[0], tile[1], tile[2])
	})
}

func (r *attentionRoom) attend(ctx context.Context, a *Attention, head, begin, first, end int64) error {
	row := func(array uintptr, token int64) uintptr {
		return array + uintptr((token*a.Heads+head)*a.Dim*a.DType.Size())
	}
	count := min(attentionSide, end-first)
	for i := range count {
		tensor.Load(r.queries[i][:a.Dim], row(a.Q, first+i), a.DType)
		clear(r.sums[i][:a.Dim])
		r.peaks[i], r.totals[i] = -math.MaxFloat64, 0
	}
	if a.Causal {
		end = first + count
	}
	for key := begin; key < end; key += attentionSide {
		if err := ctx.Err(); err != nil {
			return err
		}
		keys := min(attentionSide, end-key)
		for j := range keys {
			tensor.Load(r.keys[j][:a.Dim], row(a.K, key+j), a.DType)
			tensor.Load(r.values[j][:a.Dim], row(a.V, key+j), a.DType)
		}
		for i := range count {
			if a.Causal && key == first {
				keys = i + 1
			}
			r.add(a, i, keys)
		}
	}
	for i := range count {
		floats.Scale(1/r.totals[i], r.sums[i][:a.Dim])
		tensor.Store(row(a.Out, first+i), a.DType, r.sums[i][:a.Dim])
	}
	return nil
}

// add brings some keys into a query's sums, which it rescales as the peak rises.
func (r *attentionRoom) add(a *Attention, query, keys int64) {
	peak, sums := r.peaks[query], r.sums[query][:a.Dim]
	for j := range keys {
		r.scores[j] = a.Scale * floats.Dot(r.queries[query][:a.Dim], r.keys[j][:a.Dim])
		peak = max(peak, r.scores[j])
	}
	kept := math.Exp(r.peaks[query] - peak)
	r.peaks[query], r.totals[query] = peak, r.totals[query]*kept
	floats.Scale(kept, sums)
	for j, score := range r.scores[:keys] {
		weight := math.Exp(score - peak)
		r.totals[query] += weight
		floats.AddScaled(sums, weight, r.values[j][:a.Dim])
	}
}
