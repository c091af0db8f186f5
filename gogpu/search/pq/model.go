// Package pq compresses vectors by product quantisation, keeps their codes in lists, and scans them, on a GPU or the CPU.
//
// A vector x is its nearest centroid c, plus a residual r. The residual is rotated onto its principal axes, which are
// dealt out so that equal parts of it vary about equally. One byte then names the nearest of 256 entries in each part's
// book, and together those entries are r'. With q and c taken from the centroids' mean, the cost of x to a query q is
//
//	-q·c - q·r'                                     under the inner product, where there is no mean
//	|q-c|² - 2q·r' + (2c·r' + |r'|² + gap/2)        under L2, and under cosine, where q and x have a length of 1
//
// So one table of q·r' serves every list, and the last term is stored. The gap is |r|² - |r'|². All of it would be right
// if q were unrelated to x, and none flatters vectors that are badly coded. Half ranks true neighbours better than either.
// It is limited to twice its mean in training, or else a vector unlike the sample could not even find itself.
//
// Calls queue their work on the target's stream, and the caller waits for it.
package pq

import (
	"context"
	"math"

	"gonum.org/v1/gonum/blas/gonum"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

const (
	// Entries is the number in a book, and so the fewest vectors to train on.
	Entries = 256
	// MaxBytes limits a code.
	MaxBytes = 256
	// MaxDim limits a vector, whose principal axes take dim³ steps to find.
	MaxDim = 4096

	// A byte says next to nothing about more components than this, so the weakest are left out.
	mostPart = 16
)

// The words of a record, as in pq_layout.cuh.
const (
	idLow = iota
	idHigh
	termWord
	codeWords
)

var blas gonum.Implementation

// Shape is the sizes of a model. Bytes is that of a code, and a multiple of 4.
type Shape struct {
	Dim, Bytes, Lists int64
	Metric            scan.Metric
}

// DefaultBytes gives a byte to every 12 values or so.
func DefaultBytes(dim int64) int64 {
	return min(dispatch.RoundUp(dispatch.CeilDiv(dim, 12), 16), MaxBytes)
}

// Width is the length of a row of floats, with its padding of zeros.
func (s *Shape) Width() int64 { return dispatch.RoundUp(s.Dim, 32) }

// RecordBytes is the size of a vector's id (int64), term (float32) and code.
func (s *Shape) RecordBytes() int64 { return 4*codeWords + s.Bytes }

// Floats is the number of values in a model.
func (s *Shape) Floats() int64 {
	return (s.Lists+s.components())*s.Width() + s.components()*Entries + 1
}

// ChunkRows is the most vectors to encode at once.
func (s *Shape) ChunkRows() int64 { return min(1<<16, (128<<20)/(4*max(s.Width(), s.components()))) }

func (s *Shape) part() int64       { return min(dispatch.CeilDiv(s.Dim, s.Bytes), mostPart) }
func (s *Shape) components() int64 { return s.Bytes * s.part() }
func (s *Shape) distance() bool    { return s.Metric != scan.InnerProduct }

// Model is what training finds. It is on the host.
type Model struct {
	Shape
	// Values are the centroids and the rotation, both as rows of Width, then the entries of each component, and the
	// limit of the gap. Those of the rotation fit float16.
	Values                     []float32
	centroids, rotation, books []float32
}

// NewModel returns one whose values are zero.
func NewModel(s Shape) *Model {
	v, rotation, books := make([]float32, s.Floats()), s.Lists*s.Width(), (s.Lists+s.components())*s.Width()
	return &Model{s, v, v[:rotation], v[rotation:books], v[books : len(v)-1]}
}

func (m *Model) mostGap() *float32 { return &m.Values[len(m.Values)-1] }

// Plausible reports whether a model's values are such as training gives.
func (m *Model) Plausible() bool {
	within := func(values []float32, size int64, most float64) bool {
		for ; len(values) > 0; values = values[size:] {
			if !(float64(blas.Sdot(int(size), values, 1, values, 1)) <= most) {
				return false
			}
		}
		return true
	}
	return within(m.centroids, m.Width(), 1.01*scan.MaxNorm) && within(m.rotation, m.Width(), 2) && within(m.books, 1, 5*scan.MaxNorm) &&
		*m.mostGap() >= 0 && *m.mostGap() <= 10*scan.MaxNorm
}

// Decode gives the vector that a record of a list stands for, in `to`, which has room for Width values.
func (m *Model) Decode(to []float32, list int32, record []byte) {
	width, part := m.Width(), m.part()
	copy(to, m.centroids[int64(list)*width:][:width])
	for i := range m.components() {
		blas.Saxpy(int(width), m.books[i*Entries+int64(record[4*codeWords+i/part])], m.rotation[i*width:], 1, to, 1)
	}
}

// Coder is a model, with its copy on a device.
type Coder struct {
	*Model
	on struct{ centroids, norms, centre, turned, rotation, books uintptr }
}

// Alloc returns memory on the target that outlives the call.
type Alloc func(bytes int64) (uintptr, error)

// lowType is that of the factors of the rotation.
func lowType(t *dispatch.Target) tensor.DType {
	if t.GPU != nil {
		return tensor.Float16
	}
	return tensor.Float32
}

// piece is an address that layOut fills in, and the bytes needed there.
type piece struct {
	at    *uintptr
	bytes int64
}

func layOut(alloc Alloc, pieces ...piece) error {
	var total int64
	for _, p := range pieces {
		total += dispatch.Padded(p.bytes)
	}
	next, err := alloc(total)
	for _, p := range pieces {
		*p.at, next = next, next+uintptr(dispatch.Padded(p.bytes))
	}
	return err
}

// scratch is layOut in memory that the caller releases, unless there is an error.
func scratch(t *dispatch.Target, pieces ...piece) (release func(), err error) {
	err = layOut(func(bytes int64) (at uintptr, err error) {
		at, release, err = t.Scratch(bytes)
		return at, err
	}, pieces...)
	return release, err
}

// Open copies a model to the target.
func Open(ctx context.Context, t *dispatch.Target, m *Model, alloc Alloc) (*Coder, error) {
	c, err := place(t, m, alloc)
	if err != nil {
		return nil, err
	}
	if err := dispatch.Send(ctx, t, c.on.centroids, m.centroids); err != nil {
		return nil, err
	}
	if err := dispatch.Send(ctx, t, c.on.books, m.books); err != nil {
		return nil, err
	}
	return c, c.sendRotation(ctx, t)
}

func place(t *dispatch.Target, m *Model, alloc Alloc) (*Coder, error) {
	c, width := &Coder{Model: m}, m.Width()
	turned := 4 * m.Lists * m.components()
	if !m.distance() {
		turned = 0
	}
	return c, layOut(alloc, piece{&c.on.centroids, 4 * m.Lists * width}, piece{&c.on.norms, 4 * m.Lists}, piece{&c.on.centre, 4 * width},
		piece{&c.on.turned, turned}, piece{&c.on.rotation, lowType(t).Size() * m.components() * width}, piece{&c.on.books, 4 * m.components() * Entries})
}

// sendRotation also sends all that follows from it and the centroids, which are on the target already.
func (c *Coder) sendRotation(ctx context.Context, t *dispatch.Target) error {
	width := c.Width()
	norms, centre := make([]float32, c.Lists), make([]float32, width)
	for list := range c.Lists {
		centroid := c.centroids[list*width:][:width]
		if norms[list] = blas.Sdot(int(width), centroid, 1, centroid, 1); c.distance() {
			blas.Saxpy(int(width), 1/float32(c.Lists), centroid, 1, centre, 1)
		}
	}
	if err := dispatch.Send(ctx, t, c.on.norms, norms); err != nil {
		return err
	}
	if err := dispatch.Send(ctx, t, c.on.centre, centre); err != nil {
		return err
	}
	err := onHost(2*int64(len(c.rotation)), func(halves uintptr) error {
		tensor.Store(halves, tensor.Float16, c.rotation)
		if tensor.Load(c.rotation, halves, tensor.Float16); t.GPU == nil {
			return dispatch.Send(ctx, t, c.on.rotation, c.rotation)
		}
		return dispatch.Send(ctx, t, c.on.rotation, tensor.Slice[uint16](halves, int64(len(c.rotation))))
	})
	if err != nil || !c.distance() {
		return err
	}
	return c.rotate(ctx, t, c.on.turned, c.on.centroids, c.Lists)
}

// ExactScale turns an estimated cost into the terms of an exact search, where that of cosine is the score negated.
func (s *Shape) ExactScale(cost float32) float32 {
	switch s.Metric {
	case scan.L2:
		return max(cost, 0)
	case scan.Cosine:
		return max(-1, min(1, cost/2-1))
	default:
		return max(cost, -math.MaxFloat32)
	}
}

// Head reads the id and the term of a dense record.
func Head(record []uint32) (id int64, term float64) {
	return int64(record[idHigh])<<32 | int64(record[idLow]), float64(math.Float32frombits(record[termWord]))
}
