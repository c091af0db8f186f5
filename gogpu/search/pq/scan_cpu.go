package pq

import (
	"context"
	"math"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/search/pairs"
	"gogpu/gogpu/tensor"
)

// mostCost also stands for NaN, as in pq_scan.cu.
const mostCost = 3e38

func bounded(cost float32) float32 {
	if cost < mostCost {
		return cost
	}
	return mostCost
}

// nearestLists ranks them by the part of the cost that all their vectors share.
func (s *Search) nearestLists(query []float32) []cpu.Ranked[float32] {
	scorer, nearest := pairs.New(s.Width(), 4*s.Width(), tensor.Float32, s.distance()), cpu.Leaders[float32]{K: int(s.Probes)}
	numbers := make([]int32, s.Lists)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	for lists := range slices.Chunk(numbers, pairs.MaxRows) {
		for i, cost := range scorer.Sums(cuda.BytesOf(s.centroids), lists, query, numbers[:1])[:len(lists)] {
			if !s.distance() {
				cost = -cost
			}
			nearest.Offer(cpu.Ranked[float32]{Key: bounded(cost), ID: int64(lists[i])})
		}
	}
	return nearest.Best()
}

func (s *Search) onCPU(ctx context.Context, query, turned []float32) (hits []Hit, err error) {
	table, factor := make([][Entries]float32, s.Bytes), float32(-1)
	if s.distance() {
		factor = -2
	}
	for i, value := range turned {
		blas.Saxpy(Entries, factor*value, s.books[i*Entries:], 1, table[int64(i)/s.part()][:], 1)
	}
	limit := float32(mostCost)
	for _, visit := range s.nearestLists(query) {
		own := &s.In.lists[visit.ID]
		for i, page := range own.pages {
			if i%1024 == 0 && ctx.Err() != nil {
				return nil, ctx.Err()
			}
			words := tensor.Slice[[PageSlots]uint32](s.In.addresses[page], s.In.words)
			idAt := func(lane int) int64 { return int64(words[idHigh][lane])<<32 | int64(words[idLow][lane]) }
			var costs [PageSlots]float32
			used := costs[:min(PageSlots, own.count-int64(i)*PageSlots)]
			for s.Allowed != 0 && len(used) > 0 && !s.Allows(idAt(len(used)-1)) { // most pages have none of a few ids
				used = used[:len(used)-1]
			}
			for w := range words[codeWords:] {
				books, codes := (*[4][Entries]float32)(table[4*w:]), &words[codeWords+w]
				for lane, four := range codes[:len(used)] {
					used[lane] += (books[0][byte(four)] + books[1][byte(four>>8)]) + (books[2][byte(four>>16)] + books[3][four>>24])
				}
			}
			for lane, sum := range used {
				cost, id := bounded(sum+math.Float32frombits(words[termWord][lane])+visit.Key), idAt(lane)
				if cost <= limit && (s.Allowed == 0 || s.Allows(id)) {
					hits = append(hits, Hit{id, cost, page*PageSlots + int32(lane)})
				}
			}
			if int64(len(hits)) >= 2*s.Keep {
				hits = Best(hits, s.Keep)
				limit = hits[s.Keep-1].Cost
			}
		}
	}
	return slices.Clone(Best(hits, s.Keep)), nil // a large batch would otherwise keep the room of every query's losers
}
