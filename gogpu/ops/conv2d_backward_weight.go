package ops

import (
	"context"

	"gonum.org/v1/gonum/blas/gonum"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

var weightBlocked, weightSliding, weightTotal = convKernel("weight_blocked"), convKernel("weight_sliding"), convKernel("weight_total")

// convWeight sums in parts that the shapes alone decide, and then adds those in order, so that results repeat exactly.
// Its weight is the result.
type convWeight struct {
	conv
	grad  *dispatch.Operand
	parts int64    // on the GPU, each of the weight's size
	tile  convTile // unset for the sliding kernel
	grid  cuda.Dim
}

// PlanConv2dBackwardWeight plans the gradient of conv2d's filter, whose shape and type are out's.
func PlanConv2dBackwardWeight(r dispatch.Request, grad, x, out *dispatch.Operand, o Conv2dOptions) (*dispatch.Call, error) {
	const op = "conv2d_backward_weight"
	c := &convWeight{conv: conv{x: x, weight: out, operands: [3]*dispatch.Operand{grad, x, out}}, grad: grad}
	c.Operands, c.Run = c.operands[:], c.run
	if !out.DType.IsFloat() {
		return nil, fault.Type.Errorf("%s: expected out to hold floats, got %s", op, out.DType)
	}
	err := placeAlike(op, r, &c.Call, grad, x)
	if err == nil {
		err = c.readProblem(o)
	}
	if err == nil && c.GPU != nil && x.Len() > 0 {
		c.divide()
		c.SpareBytes = 4 * c.parts * out.Len()
	}
	return &c.Call, err
}

func (c *convWeight) sets() int64 { return min(c.step, c.filters) }

// channels counts those that are summed apart, even if they then share a filter.
func (c *convWeight) channels() int64 { return max(c.step, c.filters) }

// lines counts the rows of one of those.
func (c *convWeight) lines() int64 { return c.planes * c.step / c.channels() * c.height }

func weightTile(length int64) convTile {
	t := convTile{v: 4, r: 8, tx: 32, ty: 4, band: 1, minBlocks: 1}
	if length <= 64 {
		t.tx = 8
	}
	return t
}

func (c *convWeight) divide() {
	const enoughBlocks, enoughThreads, sumRegisters = 4096, 1 << 19, 64
	length, planeFilters := c.width*c.step, c.filters/c.sets()
	if c.step > fewChannels || c.sets()*int64(c.kw) > sumRegisters || planeFilters > maxGridYZ {
		threads := c.channels() * int64(c.kh)
		parts := min(c.lines(), dispatch.CeilDiv(enoughThreads, threads))
		c.grid, c.parts = cuda.Dim{dispatch.CeilDiv(parts*threads, 128), 1, 1}, parts*c.channels()/c.filters
		return
	}
	c.tile = weightTile(length)
	across := dispatch.CeilDiv(length, c.tile.advance(convKey{aligned: c.aligned()}))
	wanted := dispatch.CeilDiv(enoughBlocks, across*planeFilters)
	images := min(c.planes/planeFilters, wanted, maxGridYZ/planeFilters)
	bands := min(dispatch.CeilDiv(c.height, int64(c.tile.ty*c.tile.r)), dispatch.CeilDiv(wanted, images))
	c.grid, c.parts = cuda.Dim{across, bands, images * planeFilters}, across*bands*images*int64(c.tile.tx*c.tile.ty/32)
}

// aligned gives the same answer before and after staging, since a staged copy is aligned.
func (c *convWeight) aligned() bool {
	bits := c.width * c.step * c.x.ItemSize
	for _, o := range c.Operands[:2] {
		if c.Direct(o) {
			bits |= int64(o.Ptr)
		}
	}
	return bits%16 == 0
}

func (c *convWeight) run(ctx context.Context) error {
	c.Count(2*float64(c.kh*c.kw)*float64(c.x.Len()), float64(2*c.x.Bytes()+c.weight.Bytes()))
	if c.weight.Len() == 0 {
		return nil
	}
	return c.Target.Run(ctx, c.Operands, func() error {
		if c.GPU == nil {
			return c.sumOnCPU(ctx)
		}
		if err := c.launchParts(); err != nil {
			return err
		}
		taps, across := c.weight.Len(), int64(1)
		for across < 32 && (taps > 256*across || c.parts*across < 1024) {
			across *= 2
		}
		config := cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(taps, across), 1, 1}, Block: cuda.Dim{across, 1024 / across, 1}}
		k := convKey{dtype: tensor.Float32, weight: c.weight.DType, kh: 1, kw: 1}
		return weightTotal.Launch(&c.Target, k, config, int64(c.Spare), int64(c.weight.Ptr), c.parts, taps)
	})
}

func (c *convWeight) launchParts() error {
	k, x, grad, partial := c.key(), int64(c.x.Ptr), int64(c.grad.Ptr), int64(c.Spare)
	k.weight = tensor.Float32
	switch {
	case c.parts == 0:
		return nil
	case c.tile.v == 0:
		return weightSliding.Launch(&c.Target, k, cuda.Config{Grid: c.grid, Block: cuda.Dim{128, 1, 1}}, x, grad, partial,
			c.planes, c.height, c.width, c.step, c.channels(), c.parts*c.filters/c.channels(), int64(c.border))
	}
	k.step, k.sets, k.aligned, k.tile = int(c.step), int(c.sets()), c.aligned(), c.tile
	f, err := weightBlocked.On(c.GPU, k)
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(x, grad, partial)
	p.Bytes(cuda.BytesOf([]convImage{{height: c.height, length: c.width * c.step, filters: int32(c.filters), border: int32(c.border)}}))
	p.Ints(c.planes)
	return c.Launch(f, cuda.Config{Grid: c.grid, Block: cuda.Dim{int64(k.tile.tx), int64(k.tile.ty), 1}, Shared: k.tile.sharedBytes(k)}, p)
}

// sumOnCPU deals the patches out to lanes whose number does not depend on that of the cores.
func (c *convWeight) sumOnCPU(ctx context.Context) error {
	const mostLanes = 32
	columns := max(1, min(c.width, cpuPatchElements/max(c.step, 1)))
	across, down := dispatch.CeilDiv(c.width, columns), dispatch.CeilDiv(c.height, cpuPatchRows)
	tasks := c.planes * down * across
	lanes := make([][]float64, max(1, min(tasks, mostLanes)))
	patches := make([]*convPatch, cpu.Workers())
	err := cpu.For(ctx, len(patches), int64(len(lanes)), func(worker int, lane int64) error {
		if patches[worker] == nil {
			patches[worker] = c.newPatch(columns)
		}
		lanes[lane] = make([]float64, c.weight.Len())
		for task := lane; task < tasks && ctx.Err() == nil; task += int64(len(lanes)) {
			left, top := task%across*columns, task/across%down*cpuPatchRows
			c.addPatch(lanes[lane], patches[worker], task/across/down, top, min(top+cpuPatchRows, c.height), left, min(left+columns, c.width))
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, lane := range lanes[1:] {
		gonum.Implementation{}.Daxpy(len(lane), 1, lane, 1, lanes[0], 1)
	}
	tensor.Store(c.weight.Ptr, c.weight.DType, lanes[0])
	return nil
}

func (c *convWeight) addPatch(sums []float64, p *convPatch, plane, top, bottom, left, right int64) {
	n, kh, kw := right-left, int64(c.kh), int64(c.kw)
	for row := range bottom - top + kh - 1 {
		p.readRow(row, plane, top+row-kh/2, left, right)
		first := row - kh + 1
		if first < 0 {
			continue
		}
		tensor.Load(p.pixels[:n*c.step], c.address(&c.grad.Tensor, plane, top+first, left), c.grad.DType)
		for channel := range c.step {
			for i := range n {
				p.sums[i] = p.pixels[i*c.step+channel]
			}
			filter := sums[(plane*c.step+channel)%c.filters*kh*kw:]
			for tap := range kh * kw {
				filter[tap] += float64(gonum.Implementation{}.Sdot(int(n), p.sums, 1, p.line(first+tap/kw, channel)[tap%kw:], 1))
			}
		}
	}
}
