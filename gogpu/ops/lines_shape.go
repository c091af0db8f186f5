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

// launch chooses a team of threads that can hold a row. Its numbers were tuned on an H100.
func (n rowNeeds) launch(gpu *cuda.Properties) lineLaunch {
	size, vec := n.dtype.Size(), linePack(n.dtype)
	l := lineLaunch{key: lineKey{dtype: n.dtype, cluster: 1, bound: 1024 / int(n.arrays), blocks: 1}, pieces: 1}
	// A short row is mostly loose ends, and does better in narrower packs.
	if whole := min(vec, dispatch.Alike(n.anchor|n.width*size)/size); n.width < 16*vec {
		vec = whole
	} else {
		l.key.peel = whole < vec
	}
	packs, chunks := n.width/vec, 4/n.arrays
	if vec*size <= 4 {
		chunks *= 2
	}
	if l.key.vec = int(vec); packs <= lineWarp*chunks {
		n.inWarp(&l, packs, chunks)
	} else {
		n.inBlocks(&l, packs, chunks, gpu)
	}
	return l
}

func (n rowNeeds) inWarp(l *lineLaunch, packs, chunks int64) {
	lanes, vec := dispatch.PowerOfTwo(dispatch.CeilDiv(packs, chunks)), int64(l.key.vec)
	if l.key.peel {
		lanes = max(lanes, 2*vec)
	} else if vec*n.dtype.Size() == dispatch.PackBytes {
		// With fewer, each load would take only part of the sectors that it touches.
		lanes = max(lanes, min(dispatch.PowerOfTwo(packs), 4))
	}
	l.key.lanes, l.key.chunks = int(lanes), int(dispatch.CeilDiv(packs, lanes))
	l.config = cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(n.rows, lineThreads/lanes), 1, 1}, Block: cuda.Dim{lanes, lineThreads / lanes, 1}}
}

func (n rowNeeds) inBlocks(l *lineLaunch, packs, chunks int64, gpu *cuda.Properties) {
	const piece = 512 // threads, so that two blocks share an SM, and one loads while the other waits
	block, blocks := int64(l.key.bound), int64(1)
	// A few rows want many SMs. Many rows want many bytes in each, because large teams wait longer for each other.
	few := n.rows*packs <= int64(gpu.SMCount)*piece*chunks
	if gpu.Major >= 9 && (few || !n.apart) {
		blocks = lineCluster
	}
	if !few && gpu.Major >= 9 && n.arrays == 1 && packs > piece*chunks && (n.apart || packs <= blocks*block*2*chunks) {
		chunks *= 2
	}
	threads := dispatch.CeilDiv(packs, chunks)
	switch {
	case threads > blocks*block:
		l.pieces, l.key.split = dispatch.CeilDiv(threads, piece), 1
	case threads > block || few && !n.apart && threads > piece:
		l.pieces = min(blocks, dispatch.PowerOfTwo(dispatch.CeilDiv(threads, piece)))
		l.key.cluster = int(l.pieces)
	}
	l.key.lanes, l.key.chunks, l.key.wide = lineWarp, int(chunks), true
	l.config = cuda.Config{Grid: cuda.Dim{n.rows * l.pieces, 1, 1}, Block: cuda.Dim{dispatch.CeilDiv(threads, l.pieces*lineWarp) * lineWarp, 1, 1}}
}

// columnsLaunch shapes a kernel built on kernels/rows/columns.cuh, that reads so many arrays, and whose
// output is aligned like anchor.
func columnsLaunch(gpu *cuda.Properties, dtype tensor.DType, s lines, anchor, arrays int64) lineLaunch {
	const shortestRun, longestRun = 16, 2048 // of a thread's rows: enough to be worth its while, and few enough to be accurate
	size := dtype.Size()
	vec := min(linePack(dtype), dispatch.Alike(anchor|s.inner*size)/size)
	// A block is 256 bytes across. Narrow packs need more loads in flight, and more and shorter blocks.
	across, batch, waves := min(128, 256/(vec*size)), int64(4), int64(1)
	if vec*size <= 4 && s.length > batch {
		batch, waves = 8, across/16
	}
	resident := 5 - arrays // blocks on an SM, which leaves each enough registers
	// A block takes whole rows that are short, so that its loads are one run.
	packs := s.inner / vec
	across = min(across, packs)
	down := max(1, min(lineThreads/across, s.length/shortestRun))
	across *= lineThreads / (across * down)
	blocks := dispatch.CeilDiv(s.outer*packs, across)

	// Pieces fill the GPU, but each costs a summary, and any cost another launch.
	pieces := dispatch.CeilDiv(s.length, down*longestRun)
	if runs := s.length / (down * shortestRun); runs >= 4 {
		pieces = max(pieces, min(waves*resident*int64(gpu.SMCount)/blocks, runs, int64(math.Sqrt(float64(s.length)))))
	}
	l := lineLaunch{key: lineKey{dtype: dtype, vec: int(vec), batch: int(batch), bound: lineThreads, blocks: int(resident)}}
	l.piece = dispatch.CeilDiv(s.length, min(pieces, maxGridYZ)*down*batch) * down * batch
	l.pieces = dispatch.CeilDiv(s.length, l.piece)
	l.config = cuda.Config{Grid: cuda.Dim{blocks, l.pieces, 1}, Block: cuda.Dim{across, down, 1}}
	return l
}

// skew notes an input whose packs are not aligned when those of the anchor are.
func (l *lineLaunch) skew(anchor, input, itemSize int64) {
	l.key.skewed = l.key.skewed || (input-anchor)%min(dispatch.PackBytes, int64(l.key.vec)*itemSize) != 0
}
