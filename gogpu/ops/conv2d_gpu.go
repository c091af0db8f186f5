package ops

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

type convRung struct {
	name   string
	kernel *dispatch.Builtin[convKey]
	launch func(*conv) error
	// blocked rungs share kernels/conv2d/tile.cuh, and take host weights by value.
	blocked, separable bool
}

var convRungs = []*convRung{
	{name: "naive", launch: (*conv).launchNaive},
	{name: "tiled", launch: (*conv).launchTiled},
	{name: "blocked", launch: (*conv).launchBlocked, blocked: true},
	{name: "separable", launch: (*conv).launchBlocked, blocked: true, separable: true},
}

var convVariants []string

func init() {
	for _, r := range convRungs {
		r.kernel = convKernel(r.name)
		ladders["conv2d"] = append(ladders["conv2d"], Rung{r.name, r.kernel.File})
		convVariants = append(convVariants, r.name)
	}
}

const (
	// maxByValue weights fit in the 4 KiB that every GPU allows for a kernel's parameters.
	maxByValue = 1000
	// Up to this many taps a filter runs at the speed of memory, so separating it gains nothing.
	maxMemoryBound = 25
	maxGridYZ      = 65535
)

func (c *conv) chooseRung(variant string) error {
	auto := variant == ""
	if c.taps != nil && (variant == "separable" || auto && c.kh*c.kw > maxMemoryBound && min(c.kh, c.kw) > 1) {
		c.factors = separate(c.taps, c.kh, c.kw)
	}
	manyChannels := c.GPU != nil && c.step > fewChannels
	tooManyFactors := c.GPU != nil && len(c.factors) > maxByValue
	switch {
	case !auto:
	case manyChannels:
		// Neighbouring threads take neighbouring channels, which coalesces, and the halo would not fit a tile.
		variant, c.factors = "naive", nil
	case c.factors != nil && !tooManyFactors:
		variant = "separable"
	default:
		variant, c.factors = "blocked", nil
	}
	i, err := dispatch.Choose("conv2d", "variant", variant, convVariants)
	if err != nil {
		return err
	}
	switch c.rung = convRungs[i]; {
	case c.rung.blocked && manyChannels:
		return fault.Value.Errorf("conv2d: the %s variant takes at most %d channels when they come last, got %d", variant, fewChannels, c.step)
	case !c.rung.separable:
	case c.taps == nil:
		return fault.Value.Errorf("conv2d: the separable variant needs weight on the host, where it is factored, got it on %s",
			tensor.DeviceName(c.weight.Device))
	case c.factors == nil:
		return fault.Value.Errorf("conv2d: the separable variant needs filters that are a column times a row, and weight is not")
	case tooManyFactors:
		return fault.Value.Errorf("conv2d: the separable variant takes at most %d factors over all filters, got %d", maxByValue, len(c.factors))
	}
	return nil
}

// byValue is the number of floats that travel with the launch, or 0 when the kernel reads weights from memory.
func (c *conv) byValue() int {
	switch {
	case c.rung.separable:
		return len(c.factors)
	case c.rung.blocked && len(c.taps) <= maxByValue:
		return len(c.taps)
	}
	return 0
}

// convKey is all that a kernel is specialised on.
type convKey struct {
	dtype, weight tensor.DType
	kh, kw        int
	flipped       bool
	// The rest is for the blocked rungs.
	step, sets, byValue int
	aligned             bool
	tile                convTile
}

func (k convKey) defines() []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.DType("WT", k.weight)
	d.Number("KH", k.kh)
	d.Number("KW", k.kw)
	if k.flipped {
		d.Number("FLIPPED", 1)
	}
	if k.step == 0 {
		return d
	}
	d.Number("STEP", k.step)
	d.Number("SETS", k.sets)
	d.Number("V", k.tile.v)
	d.Number("R", k.tile.r)
	d.Number("TX", k.tile.tx)
	d.Number("TY", k.tile.ty)
	d.Number("BAND", k.tile.band)
	d.Number("MIN_BLOCKS", k.tile.minBlocks)
	if k.aligned {
		d.Number("ALIGNED", 1)
	}
	if k.byValue > 0 {
		d.Number("BY_VALUE", k.byValue)
	}
	return d
}

func (c *conv) key() convKey {
	return convKey{dtype: c.x.DType, weight: c.weight.DType, kh: c.kh, kw: c.kw, flipped: c.flipped}
}

func (c *conv) launchNaive() error {
	return c.launchPlain(cuda.Dim{dispatch.CeilDiv(c.width*c.step, 32), dispatch.CeilDiv(c.height, 8), c.planes})
}

func (c *conv) launchTiled() error {
	return c.launchPlain(cuda.Dim{dispatch.CeilDiv(c.width, 32), dispatch.CeilDiv(c.height, 32), c.planes * c.step})
}

func (c *conv) launchPlain(grid cuda.Dim) error {
	f, err := c.rung.kernel.On(c.GPU, c.key())
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(c.x.Ptr), int64(c.weight.Ptr), int64(c.out.Ptr), c.planes, c.height, c.width, c.step, c.filters, int64(c.border))
	grid[1], grid[2] = min(grid[1], maxGridYZ), min(grid[2], maxGridYZ)
	return c.Launch(f, cuda.Config{Grid: grid, Block: cuda.Dim{32, 8, 1}}, p)
}

// convImage is Image in kernels/conv2d/tile.cuh.
type convImage struct {
	height, length, firstBand, firstPlane int64
	filters, border                       int32
}

func (c *conv) launchBlocked() error {
	length := c.width * c.step
	k := c.key()
	k.step, k.sets, k.byValue = int(c.step), int(min(c.step, c.filters)), c.byValue()
	k.aligned = (int64(c.x.Ptr|c.out.Ptr)|length*c.x.ItemSize)%16 == 0
	if k.byValue > 0 {
		k.weight = tensor.Float32
	}
	k.tile = chooseTile(k, c.rung.separable, length, c.GPU.SharedMemoryPerBlock)
	f, err := c.rung.kernel.On(c.GPU, k)
	if err != nil {
		return err
	}
	config := cuda.Config{Block: cuda.Dim{int64(k.tile.tx), int64(k.tile.ty), 1}, Shared: k.tile.sharedBytes(k)}
	bands := dispatch.CeilDiv(c.height, int64(k.tile.ty*k.tile.r))
	for plane := int64(0); plane < c.planes && err == nil; plane += maxGridYZ {
		for band := int64(0); band < bands && err == nil; band += maxGridYZ {
			config.Grid = cuda.Dim{dispatch.CeilDiv(length, k.tile.advance(k)), min(bands-band, maxGridYZ), min(c.planes-plane, maxGridYZ)}
			err = c.launchPart(f, config, convImage{c.height, length, band, plane, int32(c.filters), int32(c.border)})
		}
	}
	return err
}

func (c *conv) launchPart(f *cuda.Function, config cuda.Config, image convImage) error {
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(c.x.Ptr), int64(c.out.Ptr))
	p.Bytes(cuda.BytesOf([]convImage{image}))
	switch {
	case c.rung.separable:
		p.Bytes(cuda.BytesOf(c.factors))
	case c.byValue() > 0:
		p.Bytes(cuda.BytesOf(c.taps))
	default:
		p.Word(uint64(c.weight.Ptr))
	}
	return c.Launch(f, config, p)
}
