package ops

import "gogpu/gogpu/dispatch"

// convTile is the shape of a block's work, named as in kernels/conv2d/tile.cuh.
type convTile struct {
	v, r, tx, ty, band, minBlocks int
}

// sharedBytes is ROWS * PITCH elements.
func (t convTile) sharedBytes(k convKey) int {
	size := int(k.dtype.Size())
	pitch := dispatch.RoundUp(k.kw/2*k.step*size, 16) + t.tx*t.v*size + dispatch.RoundUp((k.kw-1)/2*k.step*size, 16)
	return (t.ty*t.r + k.kh - 1) * pitch
}

// advance is ADVANCE.
func (t convTile) advance(k convKey) int64 {
	if k.aligned {
		return int64(t.tx * t.v)
	}
	return int64((t.tx - 1) * t.v)
}

// chooseTile keeps the sums and a band of weights within the registers, and the tile within shared memory.
// The shapes are the winners of sweeps on an H100.
func chooseTile(k convKey, separable bool, length int64, sharedLimit int) convTile {
	const weightRegisters = 49
	size := int(k.dtype.Size())
	t := convTile{v: 4, r: 8, tx: 32, ty: 4, minBlocks: 1}
	t.band = min(k.kh, max(1, weightRegisters/(k.kw*k.sets)))
	small := k.kh <= 3 && k.kw <= 3
	switch {
	case separable:
		t.r = 16
	case small && size == 4 && k.aligned && length >= 2048:
		t.r, t.tx = 2, 64 // at the speed of memory, long runs within a row count for more than reuse
	case small && size == 2:
		t.v, t.r = 8, 4
	case small && size == 1 && k.sets == 1 && !k.aligned:
		t.v, t.r, t.minBlocks = 16, 6, 7
	case small && size == 1 && k.sets != 4 && !k.aligned:
		t.v, t.r, t.minBlocks = 16, 7, 5
	case small && size == 1 && k.sets != 4:
		t.v, t.minBlocks = 16, 5
	case t.band == k.kh && k.kh*k.kw <= maxMemoryBound:
		t.v = 16 / size
	case size == 4 && k.step == 1 && k.kw <= 15:
		t.minBlocks = 5 // left alone, the compiler spends registers that would hold a fifth block
	case k.sets == 1 && k.kw <= 15 && (k.kw-1)*k.step <= 42:
		t.minBlocks = 4
	}
	if length <= int64(16*t.v) {
		t.tx = 8
	}
	staticBytes := 4*k.sets*k.kh*dispatch.RoundUp(k.kw, 4) + 2*t.ty*t.r*t.v*size
	for t.r > 1 && t.sharedBytes(k)+staticBytes > sharedLimit {
		t.r /= 2
	}
	return t
}
