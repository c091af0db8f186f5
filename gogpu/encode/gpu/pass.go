// Package gpu is the encoder's forward pass on a GPU.
//
// On Hopper a layer is four kernels of kernels/encode, which have its norms, its activation and, for short texts, its
// attention in their epilogues. Other GPUs, float32 and odd sizes take the portable path, which is made of gogpu's ops.
package gpu

import (
	"context"
	"math"
	"os"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

const (
	maxHidden = 2048 // a warp keeps a token in its registers
	maxTexts  = 4096
	// Tiles run past a batch's last row, by at most this many.
	spareRows = 256
)

// pass implements model.Pass.
type pass struct {
	model.Config
	target *dispatch.Target
	dtype  tensor.DType // of the activations, which are float16 between products in fp8
	fp8    bool
	hopper bool
	tokens int // the most in a batch

	weights
	workspace
	buffers  []device.Buffer
	graphs   map[shape]*cuda.Graph
	compiled map[[4]productKey]bool
	staged   []int32
}

// workspace has a row for each token.
type workspace struct {
	input    uintptr    // see stage
	y        uintptr    // the input of the next layer norm
	x        uintptr    // its output, on the portable path
	attended uintptr    // attention's result
	wide     uintptr    // q, k and v, and later the activation's result
	narrow   uintptr    // a norm's result in fp8
	scales   uintptr    // of the rows of narrow
	moments  [2]uintptr // of y at the start of a layer, and after its attention
	spare    tensor.Tensor
}

// New puts a model on the target's GPU, for work on the target's stream.
func New(ctx context.Context, t *dispatch.Target, m *model.Model, dtype tensor.DType) (model.Pass, error) {
	p := plan(m.Config, dtype, t.GPU.Capability(), t.GPU.SMCount)
	p.target = t
	if err := p.check(); err != nil {
		return nil, err
	}
	err := p.upload(ctx, m)
	if err == nil {
		err = p.allocate()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func plan(c model.Config, dtype tensor.DType, capability, multiprocessors int) *pass {
	// A row of tiles for each SM fills every round of every product.
	p := &pass{Config: c, dtype: dtype, tokens: max(16384, 128*multiprocessors, c.MaxTokens)}
	p.graphs, p.compiled = map[shape]*cuda.Graph{}, map[[4]productKey]bool{}
	if p.fp8 = dtype == tensor.Float8E4M3; p.fp8 {
		p.dtype = tensor.Float16
	}
	p.hopper = capability == 90 && dtype != tensor.Float32 && c.Hidden%64 == 0 && c.Intermediate%64 == 0 &&
		os.Getenv("_GOGPU_PORTABLE_ENCODER") != "1" // set by tests
	return p
}

func (p *pass) check() error {
	op, gpu := p.target.Op, p.target.GPU
	switch {
	case p.fp8 && gpu.Capability() < 89:
		return fault.Value.Errorf(`%s: fp8 needs a GPU of compute capability 8.9 or later, and %s has %d.%d: use dtype="float16"`,
			op, gpu.Name(), gpu.Major, gpu.Minor)
	case p.Hidden > maxHidden || p.Hidden/p.Heads > ops.MaxHeadDim:
		return fault.Value.Errorf(`%s: on a GPU, expected a hidden size of at most %d, in heads of at most %d, got %d in heads of %d: use devices="cpu"`,
			op, maxHidden, ops.MaxHeadDim, p.Hidden, p.Hidden/p.Heads)
	case (p.tokens+spareRows)*p.widest() > math.MaxInt32:
		return fault.Value.Errorf("%s: %d tokens of %d values are more than the 2**31 that a batch can hold: lower max_tokens", op, p.tokens, p.widest())
	}
	return nil
}

func (p *pass) widest() int { return max(3*p.Hidden, p.Intermediate) }

// alloc returns memory that lasts until Close.
func (p *pass) alloc(bytes int64) (uintptr, error) {
	buffer, err := p.target.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	p.buffers = append(p.buffers, buffer)
	return buffer.Ptr(), buffer.Acquire(p.target.Stream, true)
}

func (p *pass) allocate() (err error) {
	rows, size := int64(p.tokens+spareRows), int(p.dtype.Size())
	perToken := map[*uintptr]int{&p.y: p.Hidden * size, &p.attended: p.Hidden * size, &p.wide: p.widest() * size}
	if p.hopper {
		perToken[&p.moments[0]], perToken[&p.moments[1]] = p.Hidden/64*8, p.Hidden/64*8
	} else {
		perToken[&p.x] = p.Hidden * size
	}
	if p.fp8 {
		perToken[&p.narrow], perToken[&p.scales] = p.Hidden, 4
	}
	for place, bytes := range perToken {
		if *place, err = p.alloc(rows * int64(bytes)); err != nil {
			return err
		}
	}
	p.input, err = p.alloc(4 * int64(shape{tokens: p.tokens, texts: maxTexts}.end()))
	return err
}

// Limits implements model.Pass.
func (p *pass) Limits() (tokens, texts int) { return p.tokens, maxTexts }

// Run implements model.Pass.
func (p *pass) Run(ctx context.Context, b *model.Batch, out uintptr) error {
	s, replayed := p.stage(b, out)
	if err := dispatch.Send(ctx, p.target, p.input, p.staged); err != nil {
		return err
	}
	if !replayed {
		return p.queue(ctx, p.target, s)
	}
	graph := p.graphs[s]
	if graph == nil {
		var err error
		if graph, err = p.record(ctx, s); err != nil {
			return err
		}
		p.graphs[s] = graph
	}
	return graph.Launch(p.target.Stream)
}

func (p *pass) record(ctx context.Context, s shape) (graph *cuda.Graph, err error) {
	recorder := *p.target
	if recorder.Graph, err = recorder.GPU.NewGraph(); err != nil {
		return nil, err
	}
	if err := p.queue(ctx, &recorder, s); err != nil {
		recorder.Graph.Release()
		return nil, err
	}
	return recorder.Graph, nil
}

// Close implements model.Pass.
func (p *pass) Close() {
	for _, graph := range p.graphs {
		graph.Release()
	}
	for _, buffer := range p.buffers {
		_ = buffer.Mark(p.target.Stream, true) // fails only when the GPU is lost, and then nothing runs
		buffer.Release()
	}
	p.graphs, p.buffers = nil, nil
}
