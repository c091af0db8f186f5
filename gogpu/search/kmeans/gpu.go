package kmeans

import (
	"context"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

// chunkBytes holds the float16 copy and the scores of the rows that are multiplied at once.
const chunkBytes = 192 << 20

func builtin(name string) *dispatch.Builtin[tensor.DType] {
	return &dispatch.Builtin[tensor.DType]{File: "search/kmeans_" + name + ".cu", Entry: "kmeans_" + name, Defines: func(dtype tensor.DType) []compile.Define {
		var d dispatch.Defines
		d.DType("T", dtype)
		return d
	}}
}

var centreKernel, prepareKernel, nearestKernel, averageKernel = builtin("centre"), builtin("prepare"), builtin("nearest"), builtin("average")

type onGPU struct {
	problem
	chunk, pitch int64 // rows in a product, and halves in each
	product      *dispatch.Call
	free         func()

	// Addresses. Those that the metric does not use stay null.
	addresses, labels, weights, members, starts int64
	centre, listHalves, listScales, biases      int64
	rowHalves, rowScales, scores                int64
}

func openGPU(p problem, rows int64) (engine, error) {
	e := &onGPU{problem: p, pitch: dispatch.RoundUp(p.dim, 8)}
	// Every chunk has one size, so that one version of the product serves them all.
	e.chunk = dispatch.CeilDiv(rows, dispatch.CeilDiv(rows, max(1, chunkBytes/(2*e.pitch+4*p.lists))))
	sizes := map[*int64]int64{
		&e.addresses: 8 * rows, &e.labels: 4 * rows, &e.members: 4 * max(rows, p.lists), &e.starts: 4 * (p.lists + 1),
		&e.centre: 4 * p.dim, &e.listHalves: 2 * p.lists * e.pitch, &e.listScales: 4 * p.lists,
		&e.rowHalves: 2 * e.chunk * e.pitch, &e.scores: 4 * e.chunk * p.lists,
	}
	switch p.metric {
	case L2:
		sizes[&e.biases], sizes[&e.rowScales] = 4*p.lists, 4*e.chunk
	case Cosine:
		sizes[&e.weights] = 8 * rows
	}
	var layout dispatch.Target
	for address, bytes := range sizes {
		*address = layout.Reserve(bytes)
	}
	base, free, err := p.Scratch(layout.SpareBytes)
	if err != nil {
		return nil, err
	}
	for address := range sizes {
		*address += int64(base)
	}
	if e.product, err = e.planProduct(); err != nil {
		free()
		return nil, err
	}
	e.free = free
	return e, nil
}

// planProduct scores a row x against a centroid c by x·c, less |c|²/2 under L2.
func (e *onGPU) planProduct() (*dispatch.Call, error) {
	operand := func(address int64, dtype tensor.DType, shape ...int64) *dispatch.Operand {
		if address == 0 {
			return nil
		}
		o := &dispatch.Operand{Tensor: tensor.Dense(uintptr(address), e.GPU.Index(), dtype, shape...), Name: "scratch", Producer: e.Stream}
		if dtype == tensor.Float16 {
			o.Strides[0] = 2 * e.pitch
		}
		return o
	}
	const f16, f32 = tensor.Float16, tensor.Float32
	return ops.PlanProduct(dispatch.Request{Device: e.GPU.Index(), StreamDevice: dispatch.Auto, Stream: e.Stream, HasStream: true}, ops.Product{
		A: operand(e.rowHalves, f16, e.chunk, e.dim), ScaleA: operand(e.rowScales, f32, e.chunk),
		B: operand(e.listHalves, f16, e.lists, e.dim), ScaleB: operand(e.listScales, f32, e.lists),
		Bias: operand(e.biases, f32, e.lists), Out: operand(e.scores, f32, e.chunk, e.lists),
		Linear: true, Scaled: true, Alpha: 1, OutDType: f32.String(),
	})
}

// release waits even after a cancellation, because queued kernels read the caller's memory.
func (e *onGPU) release() {
	_ = device.Drain(context.Background(), e.GPU, e.Stream) // fails only when the GPU is lost, and then nothing runs
	e.free()
}

func (e *onGPU) use(ctx context.Context, addresses []uintptr) error {
	return e.GPU.Upload(ctx, uintptr(e.addresses), cuda.BytesOf(addresses), e.Stream)
}

func (e *onGPU) assign(ctx context.Context, labels []int32) error {
	if err := centreKernel.Launch(e.Target, tensor.Float32, dispatch.Warps(e.dim), int64(e.centroids), e.lists, e.dim, e.centre); err != nil {
		return err
	}
	if err := prepareKernel.Launch(e.Target, tensor.Float32, dispatch.Warps(e.lists),
		0, int64(e.centroids), e.lists, e.dim, e.centre, e.listHalves, e.pitch, e.listScales, e.biases, 0); err != nil {
		return err
	}
	for first, rows := int64(0), int64(len(labels)); first < rows; first += e.chunk {
		if err := e.assignChunk(ctx, first, min(e.chunk, rows-first)); err != nil {
			return err
		}
	}
	return e.GPU.Download(ctx, cuda.BytesOf(labels), uintptr(e.labels), e.Stream)
}

func (e *onGPU) assignChunk(ctx context.Context, first, count int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Moving the centroids changes all of a row's inner products alike, but moving the row would not.
	var centre, weights int64
	switch e.metric {
	case L2:
		centre = e.centre
	case Cosine:
		weights = e.weights + 8*first
	}
	if err := prepareKernel.Launch(e.Target, e.dtype, dispatch.Warps(count),
		e.addresses+8*first, 0, count, e.dim, centre, e.rowHalves, e.pitch, e.rowScales, 0, weights); err != nil {
		return err
	}
	if err := e.product.Run(ctx); err != nil {
		return err
	}
	return nearestKernel.Launch(e.Target, tensor.Float32, dispatch.Warps(count), e.scores, count, e.lists, e.labels+4*first)
}

func (e *onGPU) average(ctx context.Context, g *groups, weighted bool) error {
	members, starts := make([]int32, 0, g.rows), make([]int32, e.lists+1)
	for list := range e.lists {
		members = append(members, g.averaged(list)...)
		starts[list+1] = int32(len(members))
	}
	for address, values := range map[int64][]int32{e.members: members, e.starts: starts} {
		if err := e.GPU.Upload(ctx, uintptr(address), cuda.BytesOf(values), e.Stream); err != nil {
			return err
		}
	}
	var weights, toUnitLength int64
	if weighted {
		weights = e.weights
	}
	if e.metric != L2 {
		toUnitLength = 1
	}
	return averageKernel.Launch(e.Target, e.dtype, cuda.Config{Grid: cuda.Dim{e.lists, 1, 1}, Block: cuda.Dim{256, 1, 1}},
		e.addresses, weights, e.members, e.starts, e.dim, toUnitLength, int64(e.centroids))
}
