package ops

import (
	"math"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

const (
	longestShuffled = 256
	shortestPiece   = 8 * MaxK
	longestPiece    = 1 << 30 // positions within a piece are 32 bits
)

type topkKey struct {
	dtype          tensor.DType
	largest        bool
	threads, items int // 0 for a rung that has no choice
}

func (k topkKey) defines() []compile.Define {
	var d dispatch.Defines
	d.Flag("LARGEST", k.largest)
	if d.DType("T", k.dtype); k.threads > 0 {
		d.Number("BLOCK", k.threads)
	}
	if k.items > 0 {
		d.Number("ITEMS", k.items)
	}
	return d
}

type topkKernel = dispatch.Builtin[topkKey]

var (
	topkLadder                           = newLadderOf("topk", topkKey.defines, "radix", "filtered", "shuffle")
	topkRadix, topkFiltered, topkShuffle = topkLadder.rungs[0], topkLadder.rungs[1], topkLadder.rungs[2]
)

func init() { topkLadder.register() }

// topkStage is one launch. With several pieces to a row, its results go to the spare memory, for the next to pick from.
type topkStage struct {
	key                 topkKey
	config              cuda.Config
	length, pieces      int64
	most, room          int64 // entries that are sorted, and that shared memory holds
	valuesAt, indicesAt int64
}

func (t *topk) planGPU(variant string) (err error) {
	if t.kernel, err = topkLadder.choose(variant); err != nil {
		return err
	}
	if variant == "" && t.length > longestShuffled {
		t.kernel = topkFiltered
	}
	if longest := map[*topkKernel]int64{topkShuffle: longestShuffled, topkRadix: longestPiece}[t.kernel]; longest > 0 && t.length > longest {
		return fault.Value.Errorf("%s: the %s variant takes an axis of at most %d elements, got %d", t.Op, variant, longest, t.length)
	}
	if t.GPU == nil || t.values.Len() == 0 {
		return nil
	}
	for length := t.length; ; {
		s := t.stage(&t.GPU.Properties, length)
		if s.config.Grid[0] > math.MaxInt32 {
			return fault.Value.Errorf("%s: %d rows need more than the 2**31 blocks that a GPU can launch", t.Op, t.rows)
		}
		if length = s.pieces * t.k; s.pieces > 1 {
			s.valuesAt, s.indicesAt = t.Reserve(t.rows*length*t.x.ItemSize), t.Reserve(t.rows*length*8)
		}
		if t.stages = append(t.stages, s); s.pieces == 1 {
			return nil
		}
	}
}

func (t *topk) stage(gpu *cuda.Properties, length int64) topkStage {
	s := topkStage{key: topkKey{dtype: t.x.DType, largest: t.largest}, length: length, pieces: 1, most: max(32, dispatch.PowerOfTwo(t.k))}
	blocks, threads, entryBytes := t.rows, int64(256), max(8, 2*t.x.ItemSize)
	switch t.kernel {
	case topkRadix:
		s.room = s.most
	case topkShuffle:
		blocks, s.key.items = dispatch.CeilDiv(t.rows, 8), int(dispatch.PowerOfTwo(dispatch.CeilDiv(length, 32)))
	case topkFiltered:
		s.pieces, threads = t.share(int64(gpu.SMCount), length)
		blocks *= s.pieces
		s.key.threads, s.room = int(threads), min(max(4*threads, 4*s.most), 48<<10/entryBytes)
	}
	s.config = cuda.Config{Grid: cuda.Dim{blocks, 1, 1}, Block: cuda.Dim{threads, 1, 1}, Shared: int(s.room * entryBytes)}
	return s
}

// share cuts each row into pieces, and sizes the block that takes one.
func (t *topk) share(sms, length int64) (pieces, threads int64) {
	// Every block pays for a sort. So one large block for each SM is best, unless that leaves many SMs idle.
	if pieces = sms / t.rows; 4*pieces*t.rows < 3*sms {
		pieces = 3 * sms / t.rows
	}
	if pieces = max(1, min(pieces, length/shortestPiece), dispatch.CeilDiv(length, longestPiece)); length < 3*shortestPiece {
		pieces = 1 // a second launch would cost more than it saves
	}
	switch blocks := t.rows * pieces; {
	case blocks <= sms && length > 4096:
		return pieces, 512
	case blocks < 16*sms || t.k > 256:
		return pieces, 256
	case t.k > 16: // with rows enough to fill the GPU, fewer threads pay less for each selection
		return pieces, 64
	}
	return pieces, 32
}

func (t *topk) launch() error {
	x, origins := t.x.Address(), int64(0)
	for _, s := range t.stages {
		values, indices := t.values.Address(), t.indices.Address()
		if s.pieces > 1 {
			values, indices = int64(t.Spare)+s.valuesAt, int64(t.Spare)+s.indicesAt
		}
		args := []int64{x, values, indices, s.length, t.k, s.most, s.room, s.pieces, origins}
		switch t.kernel {
		case topkRadix:
			args = args[:6]
		case topkShuffle:
			args = append(args[:5], t.rows)
		}
		if err := t.kernel.Launch(&t.Target, s.key, s.config, args...); err != nil {
			return err
		}
		x, origins = values, indices
	}
	return nil
}
