package ops

import (
	"math"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Attention is a problem whose arrays are on the device, and whose sizes have been checked.
type Attention struct {
	// Q, K, V and Out are (Tokens, Heads, Dim). Out is dense, and the others have Pitches elements between tokens.
	Q, K, V, Out uintptr
	Pitches      [3]int64
	// Starts holds Sequences + 1 rising int32s, from 0 to at most Tokens. Rows past the last are left alone, so one
	// captured launch serves any batch that fits it. With 0, all the tokens are one sequence.
	Starts                        uintptr
	Tokens, Sequences, Heads, Dim int64
	// Longest, if not 0, is a bound on the lengths, which saves blocks.
	Longest int64
	DType   tensor.DType
	Scale   float64
	Causal  bool
	Variant string
	// Early is as in cuda.Config.
	Early bool
}

type attentionKey struct {
	dtype              tensor.DType
	dim, warps, strips int
	causal, aligned    bool
}

func (k attentionKey) defines() []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.Number("DIM", k.dim)
	d.Flag("CAUSAL", k.causal)
	if k.warps > 0 {
		d.Number("WARPS", k.warps)
		d.Number("STRIPS", k.strips)
		d.Flag("ALIGNED", k.aligned)
	}
	return d
}

// shared is the room for a tensor-core rung's tiles of queries, keys and values.
func (k attentionKey) shared(kernel *attentionKernel) int {
	row := 2 * dispatch.RoundUp(k.dim, 16)
	if kernel == attentionWGMMA {
		return 16*k.warps*(row+16) + 4*64*row + 1024
	}
	return (16*k.warps*k.strips + 2*64) * (row + 16)
}

type attentionKernel = dispatch.Builtin[attentionKey]

var (
	attentionLadder                  = newLadderOf("attention", attentionKey.defines, "naive", "tiled", "mma", "pipelined", "wgmma")
	attentionNaive, attentionTiled   = attentionLadder.rungs[0], attentionLadder.rungs[1]
	attentionMMA, attentionPipelined = attentionLadder.rungs[2], attentionLadder.rungs[3]
	attentionWGMMA                   = attentionLadder.rungs[4]

	attentionStarts = &dispatch.Builtin[tensor.DType]{File: "attention/starts.cu", Entry: "attention_starts", Defines: func(word tensor.DType) []compile.Define {
		var d dispatch.Defines
		d.DType("WORD", word)
		return d
	}}
)

func init() { attentionLadder.register() }

func (a *Attention) rung(op string, gpu *cuda.Device) (*attentionKernel, error) {
	kernel, err := attentionLadder.choose(a.Variant)
	if err != nil || gpu == nil || kernel == attentionNaive || kernel == attentionTiled {
		return kernel, err
	}
	narrow := gpu.Capability() >= 75 && a.DType == tensor.Float16 || gpu.Capability() >= 80 && a.DType == tensor.BFloat16
	boxed := narrow && gpu.Capability() == 90 && (a.Dim == 64 || a.Dim == 128)
	switch {
	case a.Variant == "" && !narrow:
		return attentionTiled, nil
	case a.Variant == "" && (!boxed || a.Tokens <= 64*a.Sequences):
		return attentionPipelined, nil
	case !narrow:
		return nil, fault.Value.Errorf("%s: the variant %q needs float16 from Turing on, or bfloat16 from Ampere on, got %s on %s", op, a.Variant, a.DType, gpu.Name())
	case kernel == attentionWGMMA && !boxed:
		return nil, fault.Value.Errorf("%s: the variant %q needs Hopper and a dim of 64 or 128, got %d on %s", op, a.Variant, a.Dim, gpu.Name())
	}
	return kernel, nil
}

// tile chooses a block's queries. Short sequences would leave warps idle, and long ones gain by using each key twice.
func (a *Attention) tile(kernel *attentionKernel, multiprocessors int) (warps, strips int) {
	average := a.Tokens / a.Sequences
	long := average >= 192 && a.Tokens*a.Heads >= 512*int64(multiprocessors)
	switch {
	case kernel == attentionWGMMA && long:
		return 8, 1
	case kernel == attentionWGMMA:
	case average <= 12:
		return 1, 1
	case average <= 32:
		return 2, 1
	case long && a.Dim <= 64:
		return 4, 2
	}
	return 4, 1
}

// Queue launches it. It allocates nothing, so a CUDA graph can capture it.
func (a *Attention) Queue(t *dispatch.Target) error {
	kernel, err := a.rung(t.Op, t.GPU)
	if err != nil {
		return err
	}
	key := attentionKey{dtype: a.DType, dim: int(a.Dim), causal: a.Causal}
	var config cuda.Config
	switch kernel {
	case attentionNaive:
		config = dispatch.Blocks(dispatch.CeilDiv(a.Tokens*a.Heads, 128), 128)
	case attentionTiled:
		config = dispatch.Blocks(a.blocks(32), 128)
	default:
		key.warps, key.strips = a.tile(kernel, t.GPU.SMCount)
		key.aligned = (int64(a.Q|a.K|a.V|a.Out)|2*(a.Dim|a.Pitches[0]|a.Pitches[1]|a.Pitches[2]))%dispatch.PackBytes == 0
		config = dispatch.Blocks(a.blocks(int64(16*key.warps*key.strips)), 32*key.warps)
		config.Shared = key.shared(kernel)
	}
	if config.Early = a.Early; config.Grid[0] > math.MaxInt32 {
		return fault.Value.Errorf("%s: %d tokens in %d sequences, with %d heads, need more than the 2**31 blocks that a GPU can launch", t.Op, a.Tokens, a.Sequences, a.Heads)
	}
	return kernel.Launch(t, key, config, int64(a.Q), int64(a.K), int64(a.V), int64(a.Out), int64(a.Starts), a.Tokens, a.Sequences, a.Heads,
		a.Pitches[0], a.Pitches[1], a.Pitches[2], lineScalar(a.Scale, tensor.Float32))
}

// blocks counts the slots of tile_at, in kernels/attention/problem.cuh, for every head.
func (a *Attention) blocks(queries int64) int64 {
	if a.Longest > 0 && a.Longest <= queries {
		return a.Sequences * a.Heads
	}
	return (a.Sequences + (a.Tokens-1)/queries) * a.Heads
}
