package host

// #cgo CFLAGS: -O2
// #include "loops.h"
import "C"

import (
	"golang.org/x/sys/cpu"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
)

const tileRows, tileColumns = C.TILE_ROWS, C.TILE_COLUMNS

var avx2 = map[bool]C.int{true: 1}[cpu.X86.HasAVX2 && cpu.X86.HasFMA]

// matrix is rows of values, with room after them for any tile that starts inside. What lies there means nothing.
type matrix struct {
	values               []float32
	rows, columns, pitch int
}

func (m *matrix) resize(rows, columns int) {
	m.rows, m.columns, m.pitch = rows, columns, dispatch.RoundUp(columns, tileColumns)
	if size := (rows + tileRows) * m.pitch; size > len(m.values) {
		m.values = make([]float32, size)
	}
}

func (m *matrix) row(i int) []float32 { return m.values[i*m.pitch:][:m.columns] }

func (m *matrix) part(row, column, rows, columns int) matrix {
	return matrix{m.values[row*m.pitch+column:], rows, columns, m.pitch}
}

func (m *matrix) first() *C.float { return (*C.float)(&m.values[0]) }

// factor is the right side of a product, in panels of tileColumns that lie `panel` values apart.
type factor struct {
	matrix
	panel int
	bias  []float32 // or nil
}

// transpose makes f the transpose of m, panel by panel.
func (f *factor) transpose(m *matrix) {
	f.resize(dispatch.CeilDiv(m.rows, tileColumns)*m.columns, tileColumns)
	f.rows, f.columns, f.panel = m.columns, m.rows, m.columns*tileColumns
	for j := range m.rows {
		to := f.values[j/tileColumns*f.panel+j%tileColumns:]
		for k, v := range m.row(j) {
			to[k*tileColumns] = v
		}
	}
}

func pack(l model.Linear) (f factor) {
	f.transpose(&matrix{l.Weight, l.Out, l.In, l.In})
	f.bias = make([]float32, dispatch.RoundUp(l.Out, tileColumns))
	copy(f.bias, l.Bias)
	return f
}

// multiply makes m the product of a and b, plus b's bias.
func (m *matrix) multiply(a *matrix, b *factor) {
	m.resize(a.rows, b.columns)
	var bias *C.float
	if b.bias != nil {
		bias = (*C.float)(&b.bias[0])
	}
	C.encode_multiply(avx2, C.struct_product{
		rows: C.int64_t(a.rows), columns: C.int64_t(b.columns), depth: C.int64_t(a.columns),
		a_pitch: C.int64_t(a.pitch), b_pitch: C.int64_t(b.pitch), b_panel: C.int64_t(b.panel), out_pitch: C.int64_t(m.pitch),
	}, a.first(), b.first(), bias, m.first())
}

func (m *matrix) gelu() { C.encode_gelu(avx2, m.first(), C.int64_t(m.rows*m.pitch)) }

func (m *matrix) softmax(scale float64) {
	C.encode_softmax(avx2, m.first(), C.int64_t(m.rows), C.int64_t(m.columns), C.int64_t(m.pitch), C.float(scale))
}
