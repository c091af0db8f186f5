package ops

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

var (
	sumLadder  = newReductionLadder("sum")
	sumColumns = newLineKernel("sum", "columns")
)

func init() { sumLadder.register() }

// sumSteps are the launches of one sum. Each but the last leaves the sums of its pieces for the next.
type sumSteps []sumStep

type sumStep struct {
	lines
	kernel *lineKernel
	shape  lineLaunch
	result int64 // an offset in the spare memory
}

// planSum plans the sum of each line of an array that is aligned like `address`.
func (c *lineCall) planSum(rung *lineKernel, l lines, from, to tensor.DType, address int64) (steps sumSteps) {
	for {
		step := sumStep{lines: l, kernel: rung}
		switch {
		case rung != sumLadder.last():
			piece := int64(16 * lineThreads)
			if rung == sumLadder.rungs[0] {
				piece = 256
			}
			pieces := dispatch.CeilDiv(l.length, piece)
			step.shape = linePlain(sumLadder, rung, from, l.count()*pieces)
			step.shape.piece, step.shape.pieces = piece, pieces
		case l.inner == 1:
			step.shape = rowNeeds{dtype: from, rows: l.outer, width: l.length, arrays: 1, apart: true}.launch(&c.GPU.Properties)
			step.shape.skew(0, address, from.Size())
		default:
			// Rows of odd length can be taken several at a time, as one that holds whole packs.
			fold := linePack(from) / min(linePack(from), l.inner&-l.inner)
			if len(steps) == 0 && l.length%fold == 0 && l.length >= 64*fold && l.count()*l.length >= 1<<20 {
				step.length, step.inner = l.length/fold, l.inner*fold
			}
			step.kernel, step.shape = sumColumns, columnsLaunch(&c.GPU.Properties, from, step.lines, 0, 1)
			step.shape.skew(0, address, from.Size())
		}
		left := step.shape.pieces / int64(max(1, step.shape.key.cluster)) * step.inner / l.inner
		if left == 1 {
			step.shape.key.out = to
			return append(steps, step)
		}
		l.length, from, address = left, lineReal(from), 0
		step.shape.key.out, step.result = from, c.Reserve(l.count()*l.length*from.Size())
		steps = append(steps, step)
	}
}

func (c *lineCall) startSum(steps sumSteps, from, out int64) (err error) {
	for i, s := range steps {
		to := out
		if i < len(steps)-1 {
			to = int64(c.Spare) + s.result
		}
		switch s.kernel {
		case sumLadder.last():
			err = c.start(s.kernel, s.shape, from, to, s.outer, s.length, s.shape.pieces)
		case sumColumns:
			err = c.start(s.kernel, s.shape, from, to, s.outer, s.length, s.inner, s.shape.piece)
		default:
			err = c.start(s.kernel, s.shape, from, to, s.count()*s.shape.pieces, s.length, s.inner, s.shape.piece)
		}
		if from = to; err != nil {
			return err
		}
	}
	return nil
}
