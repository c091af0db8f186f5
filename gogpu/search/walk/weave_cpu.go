package walk

import (
	"context"
	"slices"
	"sync/atomic"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

const nodesInTask = 1024

func (w *Weave) near(node int64) []int32 {
	return tensor.Slice[int32](w.Near+uintptr((node-w.Linked)*w.NearBytes()), 2*w.Degree)
}

func (w *Weave) offers(node int64) []uint64 {
	return tensor.Slice[uint64](w.Offers+uintptr(node*w.OfferBytes()), w.Degree/2)
}

// fixed is the number of a node's first links that no offer displaces.
func (g *Graph) fixed() int { return int(g.Degree - g.Degree/2) }

func (w *Weave) noteOnCPU(found, nodes uintptr, first, count int64) {
	all := tensor.Slice[int64](found, count*w.Neighbours())
	for i := range count {
		node := first + i
		if nodes != 0 {
			node = tensor.Slice[int64](nodes, count)[i]
		}
		near := w.near(node)[:0]
		for _, other := range all[i*w.Neighbours():][:w.Neighbours()] {
			if other != node && int64(len(near)) < 2*w.Degree {
				near = append(near, int32(other))
			}
		}
	}
}

func (w *Weave) finishOnCPU(ctx context.Context) error {
	for _, step := range []struct {
		first int64
		run   func(first, end int64)
	}{{w.Linked, w.prune}, {w.Linked, w.offer}, {0, w.accept}} {
		err := cpu.Chunks(ctx, w.End-step.first, nodesInTask, func(first, end int64) { step.run(step.first+first, step.first+end) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Weave) prune(first, end int64) {
	const placeBits = 12
	var ranks [1 << placeBits]uint16 // a hash table of 1 more than the rank of each neighbour
	order := make([]int, 2*w.Degree) // the detours of each, times the length, plus its rank
	for node := first; node < end; node++ {
		near := w.near(node)
		place := func(other int32) *uint16 {
			at := uint32(other) * 0x9e3779b1 >> (32 - placeBits)
			for ranks[at] != 0 && near[ranks[at]-1] != other {
				at = (at + 1) % (1 << placeBits)
			}
			return &ranks[at]
		}
		clear(ranks[:])
		for rank, other := range near {
			if order[rank] = rank; other == None {
				order[rank] += len(near) * len(near)
			} else {
				*place(other) = uint16(rank + 1)
			}
		}
		for rank, via := range near {
			var onward []int32
			if int64(via) >= w.Linked {
				onward = w.near(int64(via))
			} else if via != None {
				onward = w.row(int64(via))
			}
			for i, other := range onward {
				if direct := int(*place(other)) - 1; direct > max(rank, i) {
					order[direct] += len(near)
				}
			}
		}
		slices.Sort(order)
		for i, links := 0, w.row(node); i < len(links); i++ {
			links[i] = near[order[i]%len(near)]
		}
	}
}

func (w *Weave) offer(first, end int64) {
	for node := first; node < end; node++ {
		for rank, target := range w.row(node) {
			if target == None || int64(target) < w.Linked && rank >= w.fixed() || slices.Contains(w.row(int64(target))[:w.fixed()], int32(node)) {
				continue
			}
			offer, list := ^(uint64(rank)<<32 | uint64(node)), w.offers(int64(target))
			for i := 0; i < len(list) && offer != 0; {
				if held := atomic.LoadUint64(&list[i]); held > offer {
					i++
				} else if atomic.CompareAndSwapUint64(&list[i], held, offer) {
					offer, i = held, i+1
				}
			}
		}
	}
}

func (w *Weave) accept(first, end int64) {
	var chosen []int32
	for node := first; node < end; node++ {
		list, loose := w.offers(node), w.row(node)[w.fixed():]
		if list[0] == 0 {
			continue
		}
		chosen = chosen[:0]
		for _, offer := range list {
			if offer != 0 {
				chosen = append(chosen, int32(^offer))
			}
		}
		clear(list)
		offered := len(chosen)
		for _, old := range loose {
			if old != None && !slices.Contains(chosen[:offered], old) {
				chosen = append(chosen, old)
			}
		}
		for i := copy(loose, chosen); i < len(loose); i++ {
			loose[i] = None
		}
	}
}

// Renumbered is a node's number after a removal, or None. The fates are those of Mend.
func Renumbered(fates []int32, node int32) int32 {
	if node == None || fates[node] == 0 {
		return node
	}
	return max(fates[node], 0) - 1
}

func (g *Graph) mendOnCPU(ctx context.Context, links, address uintptr) error {
	fates, mended := tensor.Slice[int32](address, g.Linked), Graph{Links: links, Degree: g.Degree}
	return cpu.Chunks(ctx, g.Linked, 16*nodesInTask, func(node, end int64) {
		for ; node < end; node++ {
			own := Renumbered(fates, int32(node))
			if own == None {
				continue
			}
			old, row := g.row(node), mended.row(int64(own))
			for i, link := range old {
				row[i] = Renumbered(fates, link)
			}
			for i, gone := range old {
				for j := int64(0); row[i] == None && gone != None && j < g.Degree; j++ {
					if heir := Renumbered(fates, g.row(int64(gone))[j]); heir != own && !slices.Contains(row, heir) {
						row[i] = heir
					}
				}
			}
		}
	})
}
