package search

import (
	"math"
	"sync"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// chunkBytes bounds the copies through which host arrays and files reach an index.
const chunkBytes = 64 << 20

// minNorm is the least squared length that has a direction in float32.
const minNorm = 1e-30

// flaw is a row's number, times flawKinds, plus what is wrong with it. So the least is the first.
type flaw uint64

// These are also in index_ingest.cu.
const (
	notFinite flaw = iota
	outOfRange
	tooLong
	tooShort
	flawKinds
	flawless flaw = math.MaxUint64
)

func (t *task) refuse(name string, f flaw) error {
	if f == flawless {
		return nil
	}
	return fault.Value.Errorf("%s: row %d of %s %s", t.Op, t.firstRow+int64(f/flawKinds), name, [...]string{
		notFinite:  "holds NaN or infinity",
		outOfRange: "holds a value too large for " + t.dtype.String(),
		tooLong:    "is too long to score in float32: its squared length is above 1e37",
		tooShort:   "is not zero, but too short to have a direction as " + t.dtype.String() + ": scale it up",
	}[f%flawKinds])
}

// asMatrix checks an array of vectors. One vector alone becomes a matrix of one row.
func (f *format) asMatrix(op string, o *dispatch.Operand) error {
	if !o.DType.IsReal() || o.DType == tensor.Bool {
		return fault.Type.Errorf("%s: expected real numbers for %s, got %s", op, o.Name, o.DType)
	}
	rank := len(o.Shape)
	if rank < 1 || rank > 2 || o.Shape[rank-1] != f.dim {
		return fault.Value.Errorf("%s: expected %s of shape (n, %d) or (%[3]d,), got %s", op, o.Name, f.dim, tensor.FormatShape(o.Shape))
	}
	if rank == 1 {
		o.Shape, o.Strides = []int64{1, f.dim}, []int64{0, o.Strides[0]}
	}
	o.Read = true
	return nil
}

func someRows(m tensor.Tensor, first, count int64) tensor.Tensor {
	m.Ptr, m.Shape = m.Ptr+uintptr(first*m.Strides[0]), []int64{count, m.Shape[1]}
	return m
}

// ingest checks vectors of any type and strides, and stores them with their norms in dst's first slots.
// Errors count rows from `numbered`.
func (t *task) ingest(dst block, o *dispatch.Operand, numbered int64) error {
	count := o.Shape[0]
	if count == 0 {
		return nil
	}
	var first flaw
	var err error
	if t.GPU != nil {
		first, err = t.ingestOnGPU(dst, o)
	} else {
		first, err = t.ingestOnCPU(dst, o.Tensor)
	}
	if err != nil || first == flawless {
		return err
	}
	return t.refuse(o.Name, first+flaw(numbered)*flawKinds)
}

// inChunks hands out a host matrix as dense pieces on the task's device. Each is valid until the next.
func (t *task) inChunks(m tensor.Tensor, use func(first int64, chunk tensor.Tensor) error) error {
	count := m.Shape[0]
	step := min(count, max(1, chunkBytes/(t.dim*m.ItemSize)))
	room, release, err := t.Scratch(step * t.dim * m.ItemSize)
	if err != nil {
		return err
	}
	defer release()
	for first := int64(0); first < count; first += step {
		part := someRows(m, first, min(step, count-first))
		chunk := part.DenseAt(room, t.Device.Index())
		if t.Direct(&dispatch.Operand{Tensor: part}) {
			chunk = part
		} else if err := t.Move(t.ctx, &chunk, &part); err != nil {
			return err
		}
		if err := use(first, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (t *task) ingestOnGPU(dst block, o *dispatch.Operand) (flaw, error) {
	first := []flaw{flawless}
	verdict, err := upload(t, first)
	if err != nil {
		return 0, err
	}
	launch := func(row int64, m tensor.Tensor) error {
		to, directed := t.from(dst, row), int64(0)
		if t.metric == scan.Cosine {
			directed = 1
		}
		return ingestRows.Launch(&t.Target, conversion{m.DType, t.dtype}, dispatch.Warps(m.Shape[0]),
			int64(to.values), int64(to.norms), int64(m.Ptr), m.Strides[0], m.Strides[1],
			m.Shape[0], t.dim, t.pitch/t.dtype.Size(), directed, row, int64(verdict.values))
	}
	if o.Device == tensor.Host {
		err = t.inChunks(o.Tensor, launch)
	} else {
		o.Strided = (o.Strides[0]|o.Strides[1])%o.ItemSize == 0
		err = t.Run(t.ctx, []*dispatch.Operand{o}, func() error { return launch(0, o.Tensor) })
	}
	if err == nil {
		err = dispatch.Fetch(t.ctx, &t.Target, first, verdict.values)
	}
	return first[0], err
}

func (t *task) ingestOnCPU(dst block, m tensor.Tensor) (flaw, error) {
	var mu sync.Mutex
	first := flawless
	err := t.inChunks(m, func(top int64, chunk tensor.Tensor) error {
		return cpu.Chunks(t.ctx, chunk.Shape[0], t.rowsIn(1<<18), func(row, end int64) {
			given, stored := make([]float64, t.dim), make([]float64, t.dim)
			for ; row < end; row++ {
				to, from := t.from(dst, top+row), chunk.At(row*t.dim)
				tensor.Load(given, from, chunk.DType)
				bytes, width := tensor.Slice[byte](to.values, t.pitch), t.dim*t.dtype.Size()
				if clear(bytes[width:]); chunk.DType == t.dtype {
					copy(bytes, tensor.Slice[byte](from, width))
				} else {
					tensor.Store(to.values, t.dtype, given)
				}
				tensor.Load(stored, to.values, t.dtype)
				norm, f := t.judge(given, stored)
				tensor.Slice[float32](to.norms, 1)[0] = float32(norm)
				if f != flawless {
					mu.Lock()
					first = min(first, flaw(top+row)*flawKinds+f)
					mu.Unlock()
					return
				}
			}
		})
	})
	return first, err
}

func squaredLength(v []float64) (sum float64) {
	for _, x := range v {
		sum += x * x
	}
	return sum
}

func (f *format) judge(given, stored []float64) (norm float64, _ flaw) {
	if norm = squaredLength(stored); norm <= scan.MaxNorm && (norm >= minNorm || f.metric != scan.Cosine) {
		return norm, flawless
	}
	worst := flawless
	for i, x := range given {
		switch {
		case x-x != 0:
			worst = notFinite
		case math.IsInf(stored[i], 0):
			worst = min(worst, outOfRange)
		case norm > scan.MaxNorm:
			worst = min(worst, tooLong)
		case x != 0:
			worst = min(worst, tooShort)
		}
	}
	return norm, worst
}

// ingestAs is ingest, into another format than the index's.
func (t *task) ingestAs(f format, dst block, o *dispatch.Operand, numbered int64) error {
	defer func(own format) { t.format = own }(t.format)
	t.format = f
	return t.ingest(dst, o, numbered)
}

// floats returns a dense float32 matrix, which is followed by room for its norms.
func (t *task) floats(count int64) (tensor.Tensor, error) {
	room, err := t.alloc(count * (t.dim + 1) * 4)
	return tensor.Dense(room.values, t.Device.Index(), tensor.Float32, count, t.dim), err
}

// widened returns a checked copy of a matrix as dense float32.
func (t *task) widened(o *dispatch.Operand) (tensor.Tensor, error) {
	wide, err := t.floats(o.Shape[0])
	if err != nil {
		return wide, err
	}
	return wide, t.ingestAs(format{t.dim, t.dim * 4, tensor.Float32, scan.L2}, block{values: wide.Ptr, norms: wide.At(wide.Len())}, o, 0)
}
