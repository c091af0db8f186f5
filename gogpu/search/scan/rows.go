// Package scan finds the best rows for each query on a GPU, among all rows or among the lists nearest to the query.
//
// A fast pass over the rows keeps only an upper bound on the best scores of each small group. The few rows whose bounds
// can reach the top are then scored directly, in float32, against the query as it was given. So results do not depend
// on the order of the rows, on the batch, or on the kernel that made the bounds.
package scan

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// The limits of a search.
const (
	MaxK    = 2048 // also of probes
	MaxDim  = 1 << 16
	MaxRows = 1<<31 - 1<<10
	// MaxNorm limits the squared length of rows and queries, so that no score overflows float32.
	MaxNorm = 1e37
)

// Metric says how a row is scored.
type Metric int

// The metrics. Under Cosine, a vector of no length scores 0.
const (
	Cosine Metric = iota
	InnerProduct
	L2 // squared
)

// Rows is a matrix of vectors on the GPU.
type Rows struct {
	DType      tensor.DType // Float32, Float16 or BFloat16
	Dim, Count int64
	// Values has the rows, Pitch bytes apart, with zeros after Dim.
	Values uintptr
	// Norms has the squared length of each row as stored, in float32. NaN marks a slot that is unused, which may hold anything.
	Norms uintptr
	// IDs has an int64 for each row. Without it, a row's id is its number.
	IDs uintptr
}

// Pitch is the distance between rows in bytes. Long rows take whole cache lines.
func Pitch(dim int64, dtype tensor.DType) int64 {
	bytes := dim * dtype.Size()
	if bytes > 512 {
		return dispatch.RoundUp(bytes, 128)
	}
	return dispatch.RoundUp(bytes, 16)
}

// Span is a run of rows.
type Span struct{ First, Count int32 }

// Lists divides rows among centroids.
type Lists struct {
	Centroids Rows    // of the rows' type, and without IDs
	Spans     uintptr // a Span for each centroid, on the GPU. They must not overlap.
	Reach     Reach
}

// Reach says, at i, how many tiles the i+1 longest lists have.
type Reach []int64

// ReachOf summarises spans. It must be called again when one grows.
func ReachOf(spans []Span) Reach {
	reach := make(Reach, len(spans))
	for i, s := range spans {
		reach[i] = dispatch.CeilDiv(int64(s.Count), tileRows)
	}
	slices.Sort(reach)
	slices.Reverse(reach)
	for i := 1; i < len(reach); i++ {
		reach[i] += reach[i-1]
	}
	return reach
}

const tileRows = 256

// Search is a batch of queries. All its addresses are on the GPU, and its arrays are dense.
type Search struct {
	Rows   Rows
	Metric Metric
	// Allow, if set, has a bit for each row: bit row%32 of the uint32 at row/32.
	Allow uintptr
	// Lists, if set, limits each query to the lists of its Probes best centroids.
	Lists  *Lists
	Probes int64

	Queries   uintptr
	QueryType tensor.DType // Float64, Float32, Float16 or BFloat16
	Count, K  int64
	FirstRow  int64 // the number by which errors name the first query
	// Scores and IDs receive Count×K float32 and int64. Unfilled places get -1, and -Inf or, under L2, +Inf.
	Scores, IDs uintptr

	// Portable keeps to the kernels that every GPU has.
	Portable bool
}
