package ops

import (
	"cmp"
	"math"
	"path"
	"strconv"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// lineKey is all that a memory-bound kernel is specialised on. The names are those of the macros in kernels/rows.
type lineKey struct {
	dtype, out, weight, bias           tensor.DType // Opaque where there is none
	vec, chunks, lanes, cluster, batch int
	split                              int
	bound, blocks                      int // the launch bounds
	wide, peel, skewed                 bool
}

func (k lineKey) defines() []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.DType("REAL", lineReal(k.dtype))
	d.DType("OUT", cmp.Or(k.out, k.dtype))
	d.DType("WT", cmp.Or(k.weight, k.dtype))
	d.DType("BT", cmp.Or(k.bias, k.dtype))
	for _, n := range []struct {
		name  string
		value int
	}{{"VEC", k.vec}, {"CHUNKS", k.chunks}, {"LANES", k.lanes}, {"CLUSTER", k.cluster}, {"BATCH", k.batch}} {
		if n.value > 0 {
			d.Number(n.name, n.value)
		}
	}
	d.Number("SPLIT", k.split)
	d.Flag("WIDE", k.wide)
	d.Flag("PEEL", k.peel)
	d.Flag("SKEWED", k.skewed)
	d.Flag("WEIGHT", k.weight != tensor.Opaque)
	d.Flag("BIAS", k.bias != tensor.Opaque)
	if k.bound > 0 {
		d = append(d, compile.Define{Name: "BOUNDS", Value: strconv.Itoa(k.bound) + ", " + strconv.Itoa(k.blocks)})
	}
	return d
}

type lineKernel = dispatch.Builtin[lineKey]

func newLineKernel(op, name string) *lineKernel {
	return &lineKernel{File: path.Join(op, name+".cu"), Entry: op + "_" + name, Defines: lineKey.defines}
}

// lineLadder is an op's rungs. The last is the default.
type lineLadder[K comparable] struct {
	op    string
	names []string
	rungs []*dispatch.Builtin[K]
}

func newLineLadder[K comparable](op string, rungs ...*dispatch.Builtin[K]) lineLadder[K] {
	l := lineLadder[K]{op: op, rungs: rungs}
	for _, rung := range rungs {
		l.names = append(l.names, rung.Entry[len(op)+1:])
	}
	return l
}

// newLadderOf finds each rung in the op's folder, by its name.
func newLadderOf[K comparable](op string, defines func(K) []compile.Define, names ...string) lineLadder[K] {
	l := lineLadder[K]{op: op, names: names}
	for _, name := range names {
		l.rungs = append(l.rungs, &dispatch.Builtin[K]{File: path.Join(op, name+".cu"), Entry: op + "_" + name, Defines: defines})
	}
	return l
}

func (l lineLadder[K]) register() {
	for i, rung := range l.rungs {
		ladders[l.op] = append(ladders[l.op], Rung{l.names[i], rung.File})
	}
}

func (l lineLadder[K]) last() *dispatch.Builtin[K] { return l.rungs[len(l.rungs)-1] }

func (l lineLadder[K]) choose(variant string) (*dispatch.Builtin[K], error) {
	if variant == "" {
		return l.last(), nil
	}
	i, err := dispatch.Choose(l.op, "variant", variant, l.names)
	return l.rungs[i], err
}

// newReductionLadder has the four rungs that softmax, layer_norm and sum share.
func newReductionLadder(op string) lineLadder[lineKey] {
	return newLadderOf(op, lineKey.defines, "naive", "coalesced", "shuffle", "vector")
}

// lineLaunch is a version of a kernel, and the shape of its launch.
type lineLaunch struct {
	key    lineKey
	config cuda.Config
	// Each line is cut into pieces, of `piece` elements.
	pieces, piece int64
}

// linePlain gives each of `count` jobs a thread on the first rung, and a block on the next two.
func linePlain(ladder lineLadder[lineKey], rung *lineKernel, dtype tensor.DType, count int64) lineLaunch {
	config := cuda.Config{Grid: cuda.Dim{dispatch.CeilDiv(count, lineThreads), 1, 1}, Block: cuda.Dim{lineThreads, 1, 1}}
	if rung != ladder.rungs[0] {
		config.Grid[0] = min(count, math.MaxInt32)
	}
	return lineLaunch{key: lineKey{dtype: dtype}, config: config}
}

// start queues a kernel. Each argument is an address, an integer, or from lineScalar.
func (c *lineCall) start(kernel *lineKernel, l lineLaunch, args ...int64) error {
	return kernel.Launch(&c.Target, l.key, l.config, args...)
}

// startBoth also queues the second launch, of a kernel whose pieces meet between two.
func (c *lineCall) startBoth(kernel *lineKernel, l lineLaunch, args ...int64) error {
	err := c.start(kernel, l, args...)
	if err != nil || l.key.split == 0 {
		return err
	}
	l.key.split = 2
	return c.start(kernel, l, args...)
}

// lineScalar is the bits of a REAL argument, for arrays of d.
func lineScalar(v float64, d tensor.DType) int64 {
	if d == tensor.Float64 {
		return int64(math.Float64bits(v))
	}
	return int64(math.Float32bits(float32(v)))
}

// placed is an address that is aligned as the operand's will be when the kernel sees it.
func (c *lineCall) placed(o *dispatch.Operand) int64 {
	if o == nil || !c.Direct(o) {
		return 0
	}
	return int64(o.Ptr)
}
