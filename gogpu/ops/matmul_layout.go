package ops

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// gemmFactor is a or b as the kernels see it: a batch of matrices, each a set of lines of k elements.
type gemmFactor struct {
	*dispatch.Operand
	gemmStrides
	alongK        bool  // its stored rows are the lines
	rows, columns int64 // as stored

	shape, strides [tensor.MaxRank]int64 // of the operand's new view
}

// gemmStrides is Factor in kernels/matmul/problem.cuh. It counts elements, and 0 repeats a matrix.
type gemmStrides struct {
	pitch int64
	batch [2]int64
}

// arrange views each factor so that its last axis is the one along which it is stored. Transposed, sliced and
// broadcast arrays are then read where they are, and only others need a dense copy.
func (g *gemm) arrange() {
	batched := len(g.B.Shape) > 2
	g.a.view(g.A, len(g.A.Shape)-1, !batched)
	g.b.view(g.B, g.inner(), false)
	if g.k == 0 { // nothing is read, and an empty array's strides mean nothing
		g.batch = [2]int64{1, g.Out.Len() / (g.m * g.n)}
	} else if !g.readStrides() {
		// Two axes cannot express this batch, but one can once both factors are written out in full.
		batch := slices.Clone(g.Out.Shape[:max(len(g.A.Shape), len(g.B.Shape))-2])
		g.a.broadcastTo(batch)
		g.b.broadcastTo(batch)
		g.readStrides()
	}
}

func (f *gemmFactor) view(o *dispatch.Operand, kAxis int, fold bool) {
	f.Operand = o
	shape, strides := append(f.shape[:0], o.Shape...), append(f.strides[:0], o.Strides...)
	if len(shape) == 1 {
		shape, strides, kAxis = append(shape, 1), append(strides, 0), 0
	}
	last := len(shape) - 1
	turn := func() {
		shape[last-1], shape[last] = shape[last], shape[last-1]
		strides[last-1], strides[last] = strides[last], strides[last-1]
	}
	if kAxis != last {
		turn()
	}
	// All of a's rows may form one matrix. If they are not evenly spaced, a dense copy makes them so.
	even := true
	if fold {
		var lines, stride int64
		if lines, stride, even = collapse(shape[:last], strides[:last]); even {
			shape, strides, last = append(shape[:0], lines, shape[last]), append(strides[:0], stride, strides[last]), 1
		}
	}
	f.alongK = !even || shape[last-1] == 1 || strides[last-1] != o.ItemSize || strides[last] == o.ItemSize && shape[last] > 1
	if !f.alongK {
		turn()
	}
	f.rows, f.columns = shape[last-1], shape[last]
	o.Strided = even && (f.columns == 1 || strides[last] == o.ItemSize) && (f.rows == 1 || strides[last-1] >= f.columns*o.ItemSize)
	for axis, stride := range strides {
		o.Strided = o.Strided && (shape[axis] == 1 || stride >= 0 && stride%o.ItemSize == 0)
		if !even && axis < last-1 {
			f.rows *= shape[axis]
		}
	}
	o.Shape, o.Strides = shape, strides
}

// collapse merges axes into one, if a single stride visits the same places.
func collapse(shape, strides []int64) (size, stride int64, ok bool) {
	size = 1
	for axis, n := range slices.Backward(shape) {
		switch {
		case n == 1:
		case size == 1:
			stride = strides[axis]
		case strides[axis] != size*stride:
			return 0, 0, false
		}
		size *= n
	}
	return size, stride, true
}

func (f *gemmFactor) broadcastTo(batch []int64) {
	shape := append(slices.Clone(batch), f.Shape[len(f.Shape)-2:]...)
	strides := make([]int64, len(shape))
	for back := 1; back <= len(f.Shape); back++ {
		if sizeFromEnd(f.Shape, back) > 1 {
			strides[len(shape)-back] = f.Strides[len(f.Shape)-back]
		}
	}
	f.Shape, f.Strides, f.Strided = shape, strides, false
}

// stride is that of an axis counted from the end, in elements, as it will be after staging.
func (f *gemmFactor) stride(t *dispatch.Target, back int) int64 {
	switch {
	case sizeFromEnd(f.Shape, back) == 1:
		return 0
	case t.Direct(f.Operand):
		return f.Strides[len(f.Shape)-back] / f.ItemSize
	}
	stride := int64(1)
	for _, n := range f.Shape[len(f.Shape)-back+1:] {
		stride *= n
	}
	return stride
}

// readStrides reports whether the batch collapses to two axes.
func (g *gemm) readStrides() bool {
	for _, f := range [...]*gemmFactor{g.a, g.b} {
		f.gemmStrides = gemmStrides{pitch: f.columns}
		if f.rows == 1 {
			f.pitch = dispatch.CeilDiv(f.columns, 16) * 16 // never followed, so it may as well be aligned
		} else if g.Direct(f.Operand) && f.Strided {
			f.pitch = f.stride(&g.Target, 2)
		}
	}
	g.batch = [2]int64{1, 1}
	if len(g.B.Shape) == 2 {
		return true
	}
	level := 1
	for back := 3; back <= max(len(g.A.Shape), len(g.B.Shape)); back++ {
		size := max(sizeFromEnd(g.A.Shape, back), sizeFromEnd(g.B.Shape, back))
		ofA, ofB := g.a.stride(&g.Target, back), g.b.stride(&g.Target, back)
		if size == 1 {
			continue
		}
		if n := g.batch[level]; n > 1 && (ofA != n*g.a.batch[level] || ofB != n*g.b.batch[level]) {
			if level--; level < 0 {
				return false
			}
		}
		if g.batch[level] == 1 {
			g.a.batch[level], g.b.batch[level] = ofA, ofB
		}
		g.batch[level] *= size
	}
	return true
}

// start is the position of one product's matrix.
func (g *gemm) start(f *gemmFactor, product int64) int64 {
	return product/g.batch[1]*f.batch[0] + product%g.batch[1]*f.batch[1]
}

// distinct counts a factor's own matrices along each axis of the batch.
func (g *gemm) distinct(s gemmStrides) [2]int64 {
	counts := g.batch
	for level, stride := range s.batch {
		if stride == 0 {
			counts[level] = 1
		}
	}
	return counts
}

func (g *gemm) products() int64 { return g.batch[0] * g.batch[1] }
