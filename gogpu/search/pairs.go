package search

// #cgo CFLAGS: -O2
// #include "pairs.h"
import "C"

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

var pairTypes = map[tensor.DType]C.int64_t{tensor.Float32: C.PAIRS_FLOAT32, tensor.Float16: C.PAIRS_FLOAT16, tensor.BFloat16: C.PAIRS_BFLOAT16}

// width is the length of a query on the CPU, with its padding.
func (f *format) width() int64 { return dispatch.RoundUp(f.dim, C.PAIRS_LANES) }

// pairs is one goroutine's space for scoring up to tileRows rows against up to groupQueries queries.
type pairs struct{ tile, sums []float32 }

const tileRows = 16 * C.PAIRS_ROWS

func (f *format) newPairs() pairs {
	return pairs{make([]float32, C.PAIRS_ROWS*f.width()), make([]float32, tileRows*groupQueries)}
}

// sum returns, slot by slot, the inner product with each chosen query, or under L2 the squared distance.
func (p pairs) sum(f *format, rows block, slots []int32, queries []float32, chosen []int32) []float32 {
	problem := C.struct_pairs{
		values: C.uintptr_t(rows.values), pitch: C.int64_t(f.pitch), dim: C.int64_t(f.dim), _type: pairTypes[f.dtype],
		width: C.int64_t(f.width()), rows: C.int64_t(len(slots)), queries: C.int64_t(len(chosen)),
	}
	if f.metric == scan.L2 {
		problem.distance = 1
	}
	C.score_pairs(problem, (*C.int32_t)(&slots[0]), (*C.float)(&queries[0]), (*C.int32_t)(&chosen[0]), (*C.float)(&p.tile[0]), (*C.float)(&p.sums[0]))
	return p.sums
}
