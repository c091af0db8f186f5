package pq

import (
	"context"
	"math"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/search/kmeans"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// Widen turns stored vectors into float32 rows of Width, as training takes them. Under cosine they get a length of 1.
func (s *Shape) Widen(ctx context.Context, t *dispatch.Target, to uintptr, rows scan.Rows) error {
	if t.GPU == nil {
		return s.widenOnCPU(ctx, to, rows)
	}
	return widenKernel.Launch(t, rows.DType, dispatch.Warps(rows.Count), int64(to), int64(rows.Values), when(s.Metric == scan.Cosine, rows.Norms),
		rows.Count, s.Dim, scan.Pitch(s.Dim, rows.DType)/rows.DType.Size(), s.Width())
}

// Encode writes a dense record for each of at most ChunkRows vectors, which have ids, and returns their lists.
func (c *Coder) Encode(ctx context.Context, t *dispatch.Target, records uintptr, rows scan.Rows) ([]int32, error) {
	var wide uintptr
	b := batch{Coder: c, Target: t, count: rows.Count}
	release, err := scratch(t, append(b.pieces(), piece{&wide, 4 * b.count * c.Width()})...)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := c.Widen(ctx, t, wide, rows); err != nil {
		return nil, err
	}
	labels, err := b.subtract(ctx, wide, c.Width())
	if err != nil {
		return nil, err
	}
	if err := b.turn(ctx); err != nil {
		return nil, err
	}
	if err := b.choose(ctx, records+4*codeWords, c.RecordBytes()); err != nil {
		return nil, err
	}
	if t.GPU == nil {
		return labels, b.completeOnCPU(ctx, records, rows)
	}
	return labels, termKernel.Launch(t, struct{}{}, dispatch.Warps(b.count), int64(records), int64(rows.IDs), int64(b.turned), int64(b.labels),
		when(c.distance(), c.on.turned), int64(c.on.books), when(c.Metric == scan.Cosine, rows.Norms), b.count, c.Bytes, c.part(), int64(math.Float32bits(*c.mostGap())))
}

// batch is some vectors on their way to codes.
type batch struct {
	*Coder
	*dispatch.Target
	count int64
	// A residual is its scale times values of at most 1, which the tensor cores can take. `turned` has it rotated.
	labels, residuals, scales, turned uintptr
}

func (b *batch) pieces() []piece {
	return []piece{
		{&b.labels, 4 * b.count}, {&b.residuals, lowType(b.Target).Size() * b.count * b.Width()},
		{&b.scales, 4 * b.count}, {&b.turned, 4 * b.count * b.components()},
	}
}

func (b *batch) array(at uintptr, dtype tensor.DType, shape ...int64) *dispatch.Operand {
	return &dispatch.Operand{Tensor: tensor.Dense(at, b.Device.Index(), dtype, shape...), Name: "scratch", Producer: b.Stream}
}

// subtract finds the list and the residual of rows of Width, which are `stride` floats apart.
func (b *batch) subtract(ctx context.Context, wide uintptr, stride int64) ([]int32, error) {
	rows, centroids := b.array(wide, tensor.Float32, b.count, b.Width()).Tensor, b.array(b.on.centroids, tensor.Float32, b.Lists, b.Width())
	rows.Strides[0] = 4 * stride
	labels, err := kmeans.Assign(ctx, b.Target, []tensor.Tensor{rows}, &centroids.Tensor, kmeans.L2)
	if err != nil {
		return nil, err
	}
	if err := dispatch.Send(ctx, b.Target, b.labels, labels); err != nil {
		return nil, err
	}
	if b.GPU == nil {
		return labels, b.subtractOnCPU(ctx, wide, stride)
	}
	return labels, residualKernel.Launch(b.Target, struct{}{}, dispatch.Warps(b.count),
		int64(b.residuals), int64(b.scales), int64(wide), stride, int64(b.labels), int64(b.on.centroids), b.count, b.Width())
}

func (b *batch) multiply(ctx context.Context, p ops.Product) error {
	p.Alpha, p.OutDType = 1, tensor.Float32.String()
	call, err := ops.PlanProduct(dispatch.Request{Device: b.Device.Index(), StreamDevice: dispatch.Auto, Stream: b.Stream, HasStream: b.GPU != nil}, p)
	if err != nil {
		return err
	}
	return call.Run(ctx)
}

func (b *batch) turn(ctx context.Context) error {
	low := lowType(b.Target)
	return b.multiply(ctx, ops.Product{
		A: b.array(b.residuals, low, b.count, b.Width()), ScaleA: b.array(b.scales, tensor.Float32, b.count), Scaled: true,
		B: b.array(b.on.rotation, low, b.components(), b.Width()), Linear: true,
		Out: b.array(b.turned, tensor.Float32, b.count, b.components()),
	})
}

// choose writes the code of each rotated residual, `pitch` bytes apart.
func (b *batch) choose(ctx context.Context, codes uintptr, pitch int64) error {
	if b.GPU == nil {
		return b.chooseOnCPU(ctx, codes, pitch)
	}
	config := cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(b.count, encodeRows), b.Bytes, 1}, Block: cuda.Dim{Entries, 1, 1}}
	return encodeKernel.Launch(b.Target, b.part(), config, int64(codes), pitch, int64(b.turned), int64(b.on.books), b.count)
}

// rotate takes the centre from rows of Width, and rotates them in float32.
func (c *Coder) rotate(ctx context.Context, t *dispatch.Target, turned, rows uintptr, count int64) error {
	if t.GPU == nil {
		return c.rotateOnCPU(ctx, turned, rows, count)
	}
	return rotateKernel.Launch(t, struct{}{}, dispatch.Warps(dispatch.CeilDiv(count, rotateRows)*c.components()),
		int64(turned), int64(rows), int64(c.on.centre), int64(c.on.rotation), count, c.Width(), c.components())
}
