package gpu

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
)

const (
	groupRows = 128 // BM in kernels/encode/attend.cu
	// Batches of up to so many tokens are replayed as CUDA graphs. The portable products multiply a bucket's padding too.
	mostReplayed, mostReplayedPortably = 4096, 512
)

// shape is all that a batch's launches depend on. For a graph, its sizes are bounds.
type shape struct {
	tokens, texts int
	longest       int  // of the texts, or 0 for a graph
	fused         bool // attention runs inside the product before it
}

// The input is int32s: Batch of kernels/encode/batch.cuh, and then these arrays.
const headerWords = 6

func (s shape) starts() int    { return headerWords }
func (s shape) groups() int    { return s.starts() + s.texts + 1 }
func (s shape) ids() int       { return s.groups() + s.texts + 1 }
func (s shape) positions() int { return s.ids() + s.tokens }
func (s shape) end() int       { return s.positions() + s.tokens }

// bucket rounds up to a power of two, or to halfway between two.
func bucket(n int) int {
	return dispatch.RoundUp(n, max(64, int(dispatch.PowerOfTwo(int64(n)))/4))
}

// stage lays a batch out for one copy to the GPU.
func (p *pass) stage(b *model.Batch, out uintptr) (s shape, replayed bool) {
	s = shape{tokens: len(b.IDs), texts: b.Texts(), longest: b.Longest}
	if replayed = s.tokens <= mostReplayedPortably || p.hopper && s.tokens <= mostReplayed; replayed {
		s = shape{tokens: bucket(s.tokens), texts: int(dispatch.PowerOfTwo(int64(s.texts)))}
	}
	p.staged = slices.Grow(p.staged[:0], s.end())[:s.end()]
	copy(p.staged[s.ids():], b.IDs)
	copy(p.staged[s.positions():], b.Positions)
	for i := range s.texts + 1 {
		p.staged[s.starts()+i] = b.Starts[min(i, b.Texts())] // a bucket's other texts are empty
	}
	groups := 0
	if p.canFuse() && b.Longest <= groupRows {
		groups = len(appendGroups(p.staged[:s.groups()], b.Starts)) - s.groups() - 1
		s.fused = worthFusing(groups, b.Texts(), len(b.IDs))
	}
	copy(p.staged, []int32{int32(out), int32(out >> 32), int32(len(b.IDs)), int32(b.Texts()), int32(groups), int32(b.Skip)})
	return s, replayed
}

// appendGroups packs neighbouring texts into groups of at most groupRows tokens. It adds each group's first text, and
// then the number of texts.
func appendGroups(to, starts []int32) []int32 {
	first := 0
	for text, end := range starts[1:] {
		if end-starts[first] > groupRows {
			to, first = append(to, int32(first)), text
		}
	}
	return append(to, int32(first), int32(len(starts)-1))
}
