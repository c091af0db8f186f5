package cpu

import (
	"context"

	"gogpu/gogpu/tensor"
)

// Copy copies between host tensors of one shape and item size, with any strides. They must not overlap.
func Copy(ctx context.Context, dst, src *tensor.Tensor) error {
	if dst.Len() == 0 {
		return nil
	}
	walk := tensor.NewWalk(dst, src, 8)
	if m, ok := walk.Transposition(); ok && min(m.Rows, m.Columns) >= tileSide/4 {
		return transpose(ctx, dst.Ptr, src.Ptr, m)
	}
	last := len(walk.Shape) - 1
	width := walk.Shape[last]
	move := movers[walk.Word]
	return Chunks(ctx, dst.Bytes()/walk.Word, 1<<20/walk.Word, func(position, end int64) {
		for position < end {
			to, from := dst.Ptr, src.Ptr
			for axis, rest := last, position; axis >= 0; axis-- {
				i := rest % walk.Shape[axis]
				to += uintptr(i * walk.Dst[axis])
				from += uintptr(i * walk.Src[axis])
				rest /= walk.Shape[axis]
			}
			n := min(end-position, width-position%width)
			if walk.Dst[last] == walk.Word && walk.Src[last] == walk.Word {
				copy(tensor.Slice[byte](to, n*walk.Word), tensor.Slice[byte](from, n*walk.Word))
			} else {
				move(to, from, uintptr(walk.Dst[last]), uintptr(walk.Src[last]), n)
			}
			position += n
		}
	})
}

const tileSide = 64

// transpose works a tile at a time, so that each cache line is used up before it is evicted.
func transpose(ctx context.Context, dst, src uintptr, m tensor.Transposition) error {
	down, across, move := (m.Rows+tileSide-1)/tileSide, (m.Columns+tileSide-1)/tileSide, movers[m.Word]
	return Chunks(ctx, m.Count*down*across, 16, func(tile, end int64) {
		for ; tile < end; tile++ {
			matrix, top, left := tile/down/across, tile%down*tileSide, tile/down%across*tileSide
			for column := left; column < min(m.Columns, left+tileSide); column++ {
				to, from := matrix*m.DstStep+column*m.DstPitch+top*m.Word, matrix*m.SrcStep+top*m.SrcPitch+column*m.Word
				move(dst+uintptr(to), src+uintptr(from), uintptr(m.Word), uintptr(m.SrcPitch), min(tileSide, m.Rows-top))
			}
		}
	})
}

var movers = map[int64]func(to, from, toStep, fromStep uintptr, n int64){
	1: moveWords[uint8], 2: moveWords[uint16], 4: moveWords[uint32], 8: moveWords[uint64],
}

func moveWords[T any](to, from, toStep, fromStep uintptr, n int64) {
	for range n {
		tensor.Slice[T](to, 1)[0] = tensor.Slice[T](from, 1)[0]
		to += toStep
		from += fromStep
	}
}
