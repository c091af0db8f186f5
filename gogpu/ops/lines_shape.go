package ops

import (
	"math"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

const (
	lineThreads = 256
	lineWarp    = 32
	// lineCluster is the most blocks that every GPU with clusters allows in one.
	lineCluster = 8
)

var rowChunks, rowBlock, rowPiece, rowMost, rowClusterMost, rowBlocks, rowBound, rowSpan, rowPeelAt int64 = 4, 128, 256, 512, 512, 0, 0, 64, 16
var columnWaves, columnBatch, columnAcross, columnEach int64 = 8, 4, 32, 16

// linePack is the elements that move together where they can. More than 8 would take too many registers, once widened.
func linePack(d tensor.DType) int64 { return min(8, dispatch.PackBytes/d.Size()) }

// rowNeeds is what a kernel built on kernels/rows/share.cuh asks of its launch.
type rowNeeds struct {
	dtype       tensor.DType
	rows, width int64
	anchor      int64 // the address in which packs are aligned
	arrays      int64 // that a thread holds in registers at once
	apart       bool  // pieces need not meet
}

// launch chooses a team of threads that can hold a row.
func (n rowNeeds) launch(gpu *cuda.Properties) lineLaunch {
	size, vec := n.dtype.Size(), linePack(n.dtype)
	k := lineKey{dtype: n.dtype, cluster: 1, bound: 1024 / int(n.arrays), blocks: 1}
	if whole := min(vec, dispatch.Alike(n.anchor|n.width*size)/size); whole < vec && n.width < rowPeelAt*vec {
		vec = whole
	} else {
		k.peel = whole < vec
	}
	if rowBound > 0 {
		k.bound, k.blocks = int(rowBound), int(rowBlocks)
	}
	packs, chunks := n.width/vec, rowChunks/n.arrays
	if vec*size <= 4 {
		chunks *= 2
	}
	threads := ceilDiv(packs, chunks)
	l := lineLaunch{pieces: 1}
	if threads <= lineWarp {
		// Fewer lanes would use only part of each sector that they touch.
		lanes := max(dispatch.PowerOfTwo(threads), min(dispatch.PowerOfTwo(packs), rowSpan/dispatch.PackBytes))
		if k.peel {
			lanes = max(lanes, 2*vec)
		}
		k.vec, k.lanes, k.chunks = int(vec), int(lanes), int(ceilDiv(packs, lanes))
		l.config = cuda.Config{Grid: cuda.Dim{ceilDiv(n.rows, rowBlock/lanes), 1, 1}, Block: cuda.Dim{lanes, rowBlock / lanes, 1}}
		l.key = k
		return l
	}
	if threads > min(rowMost, int64(k.bound)) {
		l.pieces, k.split = ceilDiv(threads, rowPiece), 1
		if !n.apart && gpu.Major >= 9 && threads <= lineCluster*min(rowClusterMost, int64(k.bound)) {
			l.pieces, k.split = min(lineCluster, dispatch.PowerOfTwo(l.pieces)), 0
			k.cluster = int(l.pieces)
		}
	}
	threads = ceilDiv(threads, l.pieces*lineWarp) * lineWarp
	k.vec, k.lanes, k.chunks, k.wide = int(vec), lineWarp, int(chunks), true
	l.key, l.config = k, cuda.Config{Grid: cuda.Dim{n.rows * l.pieces, 1, 1}, Block: cuda.Dim{threads, 1, 1}}
	return l
}

// columnsLaunch shapes a kernel built on kernels/rows/columns.cuh, for an output that is aligned like anchor.
func columnsLaunch(gpu *cuda.Properties, dtype tensor.DType, s lines, anchor int64) lineLaunch {
	size := dtype.Size()
	vec := min(linePack(dtype), dispatch.Alike(anchor|s.inner*size)/size)
	batch := columnBatch
	if vec*size <= 4 {
		batch *= 2
	}
	batch = min(batch, dispatch.PowerOfTwo(s.length))
	// A block takes whole rows that are short, so that its loads are one run.
	packs := s.inner / vec
	across := min(packs, columnAcross*max(1, 4/(vec*size)))
	down := max(1, min(lineThreads/across, s.length/columnEach))
	across *= lineThreads / (across * down)
	blocks := ceilDiv(s.outer*packs, across)

	// Pieces fill the GPU, and keep a thread's run of additions short, and so accurate. But each costs a summary.
	const longestRun = 2048
	pieces := min(ceilDiv(columnWaves*int64(gpu.SMCount), blocks), s.length/(down*columnEach), int64(math.Sqrt(float64(s.length))))
	if s.length < 4*down*columnEach {
		pieces = 1 // another launch would take longer than it saved
	}
	pieces = min(max(pieces, ceilDiv(s.length, down*longestRun)), maxGridYZ)
	piece := ceilDiv(s.length, pieces*down*batch) * down * batch
	l := lineLaunch{key: lineKey{dtype: dtype, vec: int(vec), batch: int(batch)}, pieces: ceilDiv(s.length, piece), piece: piece}
	l.config = cuda.Config{Grid: cuda.Dim{blocks, l.pieces, 1}, Block: cuda.Dim{across, down, 1}}
	return l
}

// skew notes an input whose packs are not aligned when those of the anchor are.
func (l *lineLaunch) skew(anchor, input, itemSize int64) {
	l.key.skewed = l.key.skewed || (input-anchor)%min(dispatch.PackBytes, int64(l.key.vec)*itemSize) != 0
}
