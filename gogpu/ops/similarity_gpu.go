package ops

import (
	"math"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

type similarityKey struct {
	dtype       tensor.DType
	metric, vec int
}

func (k similarityKey) defines() []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	d.Number("METRIC", k.metric)
	d.Number("VEC", k.vec)
	return d
}

type similarityKernel = dispatch.Builtin[similarityKey]

var (
	similarityLadder                   = newLadderOf("similarity", similarityKey.defines, "naive", "shuffle", "tiled", "gemm")
	similarityNaive, similarityShuffle = similarityLadder.rungs[0], similarityLadder.rungs[1]
	similarityTiled, similarityGEMM    = similarityLadder.rungs[2], similarityLadder.rungs[3]
	similarityLengths                  = &similarityKernel{File: similarityGEMM.File, Entry: "similarity_lengths", Defines: similarityKey.defines}
)

func init() { similarityLadder.register() }

type similarityLaunch struct {
	kernel  *similarityKernel
	key     similarityKey
	blocks  int64
	product *gemm
	lengths [2]int64 // where those of the queries and the vectors are, in the spare memory
}

func (s *similarity) fastest() *similarityKernel {
	few, work := min(s.m, s.n), float64(s.out.Len())*float64(s.dim)
	switch {
	case s.dim <= 16 && (few < 16 || work < 1<<22):
		return similarityNaive // a warp would be mostly idle
	case s.dim <= 32 && s.metric == metricL2 && few >= 16:
		return similarityTiled // the product's second pass over the scores would cost more than the arithmetic
	case float64(s.out.Len())*float64(max(s.dim, 512)) < 1<<23, few <= 2 && s.dim*s.queries.ItemSize >= 512 && s.metric != metricIP:
		return similarityShuffle // one launch, and one pass over the rows
	}
	return similarityGEMM
}

func (s *similarity) planGPU(variant string) (err error) {
	if s.kernel, err = similarityLadder.choose(variant); err != nil || s.GPU == nil || s.out.Len() == 0 {
		return err
	}
	if variant == "" || s.dim == 0 {
		s.kernel = s.fastest()
	}
	s.key = similarityKey{s.queries.DType, s.metric, 1}
	size := s.queries.ItemSize
	if (s.kernel == similarityShuffle || s.kernel == similarityGEMM) && (s.placed(s.queries)|s.placed(s.vectors)|s.dim*size)%dispatch.PackBytes == 0 {
		s.key.vec = int(dispatch.PackBytes / size)
	}
	switch s.kernel {
	case similarityNaive:
		s.blocks = dispatch.CeilDiv(s.out.Len(), lineThreads)
	case similarityShuffle:
		s.blocks = min(dispatch.CeilDiv(s.out.Len(), lineThreads/32), math.MaxInt32)
	case similarityTiled:
		s.blocks = dispatch.CeilDiv(s.m, 64) * dispatch.CeilDiv(s.n, 64)
	case similarityGEMM:
		s.blocks, err = dispatch.CeilDiv(s.m*dispatch.CeilDiv(s.n, 256), lineThreads/32), s.planProduct()
	}
	if s.blocks > math.MaxInt32 {
		return fault.Value.Errorf("%s: a result of shape %s needs more than the 2**31 blocks that a GPU can launch", s.Op, tensor.FormatShape(s.out.Shape))
	}
	return err
}

// planProduct sees the operands as they will be once staged. Their addresses come at the launch.
func (s *similarity) planProduct() error {
	matrix := func(like *dispatch.Operand, dtype tensor.DType, shape ...int64) *dispatch.Operand {
		return &dispatch.Operand{Tensor: tensor.Dense(uintptr(s.placed(like)), s.GPU.Index(), dtype, shape...)}
	}
	p := Product{
		A: matrix(s.queries, s.key.dtype, s.m, s.dim), B: matrix(s.vectors, s.key.dtype, s.n, s.dim),
		Out: matrix(s.out, tensor.Float32, s.m, s.n), Linear: true, Alpha: 1,
	}
	if s.metric != metricIP {
		s.lengths = [2]int64{s.Reserve(4 * s.m), s.Reserve(4 * s.n)}
	}
	if s.metric == metricCosine {
		p.ScaleA, p.ScaleB = matrix(nil, tensor.Float32, s.m), matrix(nil, tensor.Float32, s.n)
	}
	g := newGemm(p)
	g.Target, g.m, g.n, g.k, g.tf32, g.Beta = s.Target, s.m, s.n, s.dim, s.tf32, float64(s.threshold)
	g.activation = [...]int{metricCosine: gemmCosine, metricIP: gemmThreshold, metricL2: 0}[s.metric]
	err := g.plan()
	s.product, s.SpareBytes = g, g.SpareBytes
	return err
}

func (s *similarity) launch() error {
	args := []int64{s.queries.Address(), s.vectors.Address(), s.out.Address(), s.m, s.n, s.dim, int64(math.Float32bits(s.threshold))}
	if g := s.product; g != nil {
		ofQueries, ofVectors := int64(s.Spare)+s.lengths[0], int64(s.Spare)+s.lengths[1]
		if s.metric != metricIP {
			config := dispatch.Blocks(dispatch.CeilDiv(s.m+s.n, lineThreads/32), lineThreads)
			if err := similarityLengths.Launch(&s.Target, s.key, config, args[0], args[1], ofQueries, ofVectors, s.m, s.n, s.dim); err != nil {
				return err
			}
		}
		if s.metric == metricCosine {
			g.ScaleA.Ptr, g.ScaleB.Ptr = uintptr(ofQueries), uintptr(ofVectors)
		}
		g.A.Ptr, g.B.Ptr, g.Out.Ptr, g.Spare = s.queries.Ptr, s.vectors.Ptr, s.out.Ptr, s.Spare
		if err := g.onGPU(); err != nil || s.metric != metricL2 {
			return err
		}
		args = append(args, ofQueries, ofVectors)
	}
	return s.kernel.Launch(&s.Target, s.key, dispatch.Blocks(s.blocks, lineThreads), args...)
}
