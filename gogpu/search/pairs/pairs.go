// Package pairs scores rows against queries on the CPU's vector units. Its loop is portable C, because Go's compiler
// does not use them.
package pairs

// #cgo CFLAGS: -O2
// #include "pairs.h"
import "C"

import (
	"golang.org/x/sys/cpu"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// The most rows and queries in one call.
const (
	MaxRows    = 16 * C.PAIRS_ROWS
	MaxQueries = 64
)

var types = map[tensor.DType]C.int64_t{tensor.Float32: C.PAIRS_FLOAT32, tensor.Float16: C.PAIRS_FLOAT16, tensor.BFloat16: C.PAIRS_BFLOAT16}

// Width is the length of a query, once it is padded with zeros.
func Width(dim int64) int64 { return dispatch.RoundUp(dim, C.PAIRS_LANES) }

// Scorer is one goroutine's space.
type Scorer struct {
	problem    C.struct_pairs
	tile, sums []float32
}

// New returns a scorer of finite rows that are `pitch` bytes apart. Those of float16 or bfloat16 must be padded with
// zeros to Width. With `distance` it sums squared differences, and else products.
func New(dim, pitch int64, dtype tensor.DType, distance bool) *Scorer {
	s := &Scorer{tile: make([]float32, C.PAIRS_ROWS*Width(dim)), sums: make([]float32, MaxRows*MaxQueries)}
	s.problem = C.struct_pairs{pitch: C.int64_t(pitch), dim: C.int64_t(dim), _type: types[dtype], width: C.int64_t(Width(dim))}
	if distance {
		s.problem.distance = 1
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		s.problem.avx2 = 1
	}
	return s
}

// Sums scores some rows of a matrix against some queries, at least one of each. The result for rows[i] and chosen[j]
// is at i*len(chosen)+j until the next call. Its bits depend on that pair alone.
func (s *Scorer) Sums(matrix []byte, rows []int32, queries []float32, chosen []int32) []float32 {
	if len(rows) > MaxRows || len(chosen) > MaxQueries {
		panic("pairs: too many at once")
	}
	s.problem.rows, s.problem.queries = C.int64_t(len(rows)), C.int64_t(len(chosen))
	C.score_pairs(s.problem, (*C.uint8_t)(&matrix[0]), (*C.int32_t)(&rows[0]), (*C.float)(&queries[0]), (*C.int32_t)(&chosen[0]), (*C.float)(&s.tile[0]), (*C.float)(&s.sums[0]))
	return s.sums
}
