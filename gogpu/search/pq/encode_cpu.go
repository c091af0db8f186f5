package pq

// #cgo CFLAGS: -O2
// #include "nearest.h"
import "C"

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// Each of these does what the kernel of its step does.

const cpuRows = 256 // in a task

func floatRow(matrix uintptr, row, width int64) []float32 {
	return tensor.Slice[float32](matrix+uintptr(4*row*width), width)
}

func eachRow(ctx context.Context, count int64, body func(row int64)) error {
	return cpu.Chunks(ctx, count, cpuRows, func(row, end int64) {
		for ; row < end; row++ {
			body(row)
		}
	})
}

func (s *Shape) widenOnCPU(ctx context.Context, to uintptr, rows scan.Rows) error {
	pitch, norms := scan.Pitch(s.Dim, rows.DType), tensor.Slice[float32](rows.Norms, rows.Count)
	return eachRow(ctx, rows.Count, func(row int64) {
		wide := floatRow(to, row, s.Width())
		tensor.Load(wide[:s.Dim], rows.Values+uintptr(row*pitch), rows.DType)
		if clear(wide[s.Dim:]); s.Metric == scan.Cosine && norms[row] > 0 {
			blas.Sscal(len(wide), float32(1/math.Sqrt(float64(norms[row]))), wide, 1)
		}
	})
}

func (b *batch) subtractOnCPU(ctx context.Context, wide uintptr, stride int64) error {
	width, labels, scales := b.Width(), tensor.Slice[int32](b.labels, b.count), tensor.Slice[float32](b.scales, b.count)
	return eachRow(ctx, b.count, func(row int64) {
		residual := floatRow(b.residuals, row, width)
		copy(residual, tensor.Slice[float32](wide+uintptr(4*row*stride), width))
		blas.Saxpy(len(residual), -1, floatRow(b.on.centroids, int64(labels[row]), width), 1, residual, 1)
		largest := residual[blas.Isamax(len(residual), residual, 1)]
		scales[row] = max(largest, -largest, 1e-37)
		blas.Sscal(len(residual), 1/scales[row], residual, 1)
	})
}

func (b *batch) chooseOnCPU(ctx context.Context, codes uintptr, pitch int64) error {
	part, components := b.part(), b.components()
	return cpu.Chunks(ctx, b.count, cpuRows, func(first, end int64) {
		rows, code := floatRow(b.turned, first, components), tensor.Slice[byte](codes+uintptr(first*pitch), b.Bytes)
		for book := range b.Bytes {
			C.nearest_entries((*C.float)(&b.books[book*part*Entries]), C.int64_t(part), (*C.float)(&rows[book*part]), C.int64_t(components),
				C.int64_t(end-first), (*C.uint8_t)(&code[book]), C.int64_t(pitch))
		}
	})
}

func (b *batch) completeOnCPU(ctx context.Context, records uintptr, rows scan.Rows) error {
	ids, labels, norms := tensor.Slice[uint64](rows.IDs, b.count), tensor.Slice[int32](b.labels, b.count), tensor.Slice[float32](rows.Norms, b.count)
	return eachRow(ctx, b.count, func(row int64) {
		record := records + uintptr(row*b.RecordBytes())
		var term, gap float32
		if b.distance() {
			whole, centroid, i := floatRow(b.turned, row, b.components()), floatRow(b.on.turned, int64(labels[row]), b.components()), 0
			for _, code := range tensor.Slice[byte](record+4*codeWords, b.Bytes) {
				for end := i + int(b.part()); i < end; i++ {
					coded := b.books[i*Entries+int(code)]
					term, gap = term+(coded+2*centroid[i])*coded, gap+whole[i]*whole[i]-coded*coded
				}
			}
		}
		if term += min(gap, *b.mostGap()) / 2; b.Metric == scan.Cosine && norms[row] == 0 {
			term++ // it is at a distance of 1 from every query, but has the score that goes with 2
		}
		copy(tensor.Slice[uint32](record, codeWords), []uint32{idLow: uint32(ids[row]), idHigh: uint32(ids[row] >> 32), termWord: math.Float32bits(term)})
	})
}

func (c *Coder) rotateOnCPU(ctx context.Context, turned, rows uintptr, count int64) error {
	width := c.Width()
	return cpu.Chunks(ctx, count, 16, func(row, end int64) {
		centred := make([]float32, width)
		for ; row < end; row++ {
			copy(centred, floatRow(rows, row, width))
			blas.Saxpy(len(centred), -1, floatRow(c.on.centre, 0, width), 1, centred, 1)
			to := floatRow(turned, row, c.components())
			for i := range to {
				to[i] = blas.Sdot(len(centred), centred, 1, c.rotation[i*len(centred):], 1)
			}
		}
	})
}
