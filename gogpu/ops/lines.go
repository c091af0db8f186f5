package ops

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// MaxLine is the longest axis that softmax and layer_norm take.
const MaxLine = 1 << 27

// lines sees a dense array as (outer, length, inner). An op works along the middle axis, on outer × inner lines.
// They are rows when inner is 1, and otherwise columns.
type lines struct{ outer, length, inner int64 }

// linesOf takes the axes from first to last as one.
func linesOf(shape []int64, first, last int) lines {
	l := lines{1, 1, 1}
	for axis, n := range shape {
		switch {
		case axis < first:
			l.outer *= n
		case axis <= last:
			l.length *= n
		default:
			l.inner *= n
		}
	}
	return l
}

func (l lines) count() int64 { return l.outer * l.inner }

// lineAxis counts an axis from the front.
func lineAxis(op string, x *dispatch.Operand, axis int64) (int, error) {
	rank := int64(len(x.Shape))
	if axis < -rank || axis >= rank {
		return 0, fault.Value.Errorf("%s: %s of shape %s has no axis %d", op, x.Name, tensor.FormatShape(x.Shape), axis)
	}
	return int((axis + rank) % rank), nil
}

// linesAlong checks the input of an op that rescales each line.
func linesAlong(op string, x *dispatch.Operand, axis int64) (lines, error) {
	if err := lineCheckFloat(op, x); err != nil {
		return lines{}, err
	}
	at, err := lineAxis(op, x, axis)
	if err != nil {
		return lines{}, err
	}
	if x.Shape[at] > MaxLine {
		return lines{}, fault.Value.Errorf("%s: expected an axis of at most %d elements, got %d", op, MaxLine, x.Shape[at])
	}
	return linesOf(x.Shape, at, at), nil
}

var lineFloats = []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}

func lineCheckFloat(op string, x *dispatch.Operand) error {
	if !slices.Contains(lineFloats, x.DType) {
		return fault.Type.Errorf("%s: expected %s to be float16, bfloat16, float32 or float64, got %s", op, x.Name, x.DType)
	}
	return nil
}

// lineReal is the type in which sums of d are kept.
func lineReal(d tensor.DType) tensor.DType {
	switch {
	case d == tensor.Float64 || d == tensor.Uint64:
		return d
	case d.IsFloat():
		return tensor.Float32
	}
	return tensor.Int64
}

// lineCall is what the memory-bound ops have in common.
type lineCall struct {
	dispatch.Call
	operands [6]*dispatch.Operand
}

// reads and writes list the operands, of which some may be absent.
func (c *lineCall) reads(operands ...*dispatch.Operand) {
	c.Operands = c.operands[:0]
	for _, o := range operands {
		if o != nil {
			o.Read, c.Operands = true, append(c.Operands, o)
		}
	}
}

func (c *lineCall) writes(operands ...*dispatch.Operand) {
	for _, o := range operands {
		o.Write, c.Operands = true, append(c.Operands, o)
	}
}

// place refuses outputs that overlap an input, unless it is one of `reusable` and they are the same view.
func (c *lineCall) place(op string, r dispatch.Request, reusable ...*dispatch.Operand) (err error) {
	if err := dispatch.CheckWrites(op, c.Operands); err != nil {
		return err
	}
	if c.Target, err = dispatch.Place(op, r, c.Operands); err != nil {
		return err
	}
	if c.Operands[0].DType == tensor.Float64 {
		c.Precision = "float64"
	}
	for i, out := range c.Operands {
		if !out.Write {
			continue
		}
		for _, in := range c.Operands[:i] {
			if err := dispatch.CheckOverlap(op, out, in, slices.Contains(reusable, in)); err != nil {
				return err
			}
		}
	}
	return nil
}

// report counts the arithmetic for each element of the first operand, and one pass over them all.
func (c *lineCall) report(flopsEach float64) {
	var bytes int64
	for _, o := range c.Operands {
		bytes += o.Bytes()
	}
	c.Count(flopsEach*float64(c.Operands[0].Len()), float64(bytes))
}
