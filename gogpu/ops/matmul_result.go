package ops

import (
	"slices"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// MaxMatrixSide is the most that m, n and k may be. It leaves the kernels room to run a tile past the edge in 32 bits.
const MaxMatrixSide = 2_000_000_000

var (
	gemmInputs  = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Float8E4M3, tensor.Float8E5M2, tensor.Int8}
	gemmResults = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Int32}
)

func isFloat8(d tensor.DType) bool { return d == tensor.Float8E4M3 || d == tensor.Float8E5M2 }

// Result is the shape and type that Out must have.
func (p *Product) Result() ([]int64, tensor.DType, error) { return p.result(nil) }

func (p *Product) result(shape []int64) ([]int64, tensor.DType, error) {
	dtype, err := p.resultType()
	if err == nil {
		shape, err = p.resultShape(shape)
	}
	return shape, dtype, err
}

func (p *Product) resultType() (tensor.DType, error) {
	a, b := p.A, p.B
	if a.DType != b.DType && (!isFloat8(a.DType) || !isFloat8(b.DType)) {
		return 0, fault.Type.Errorf("%s: expected %s and %s to have one type, got %s and %s", p.Name(), a.Name, b.Name, a.DType, b.DType)
	}
	if !slices.Contains(gemmInputs, a.DType) {
		return 0, fault.Type.Errorf("%s: expected %s and %s to be float32, float16, bfloat16, float8_e4m3fn, float8_e5m2 or int8, got %s",
			p.Name(), a.Name, b.Name, a.DType)
	}
	exact := a.DType == tensor.Int8 && !p.Scaled && p.Alpha == 1 && p.Bias == nil && p.Residual == nil && p.Activation == "" &&
		(p.Out == nil || !p.Out.Read)
	dtype := a.DType
	switch {
	case p.OutDType != "":
		i := slices.IndexFunc(gemmResults, func(d tensor.DType) bool { return d.String() == p.OutDType })
		if i < 0 {
			return 0, fault.Type.Errorf("%s: expected out_dtype to be float32, float16, bfloat16 or int32, got %s", p.Name(), p.OutDType)
		}
		dtype = gemmResults[i]
	case a.ItemSize > 1:
	case p.Out != nil && slices.Contains(gemmResults, p.Out.DType):
		dtype = p.Out.DType
	case exact:
		dtype = tensor.Int32
	default:
		dtype = tensor.Float32
	}
	if dtype == tensor.Int32 && !exact {
		return 0, fault.Type.Errorf("%s: an int32 result needs int8 factors with no scales, alpha, beta, bias, activation or residual; "+
			"the factors are %s", p.Name(), a.DType)
	}
	return dtype, nil
}

// inner is the axis of B that is summed over.
func (p *Product) inner() int {
	if p.Linear {
		return 1
	}
	return max(0, len(p.B.Shape)-2)
}

// sizes counts all of A's rows in m when B is not a batch, since they then form one product.
func (p *Product) sizes() (m, n, k int64) {
	a, b := p.A.Shape, p.B.Shape
	m, n, k = 1, 1, a[len(a)-1]
	switch {
	case p.Linear:
		n = b[0]
	case len(b) > 1:
		n = b[len(b)-1]
	}
	rows := a[:len(a)-1]
	if len(b) > 2 {
		rows = rows[max(0, len(rows)-1):]
	}
	for _, size := range rows {
		m *= size
	}
	return m, n, k
}

// resultShape follows NumPy: batches broadcast, and a vector's added axis is dropped again.
func (p *Product) resultShape(shape []int64) ([]int64, error) {
	a, b := p.A.Shape, p.B.Shape
	refuse := func(expected string) error {
		return fault.Value.Errorf("%s: expected %s, got %s of shape %s and %s of shape %s",
			p.Name(), expected, p.A.Name, tensor.FormatShape(a), p.B.Name, tensor.FormatShape(b))
	}
	switch {
	case p.Linear && (len(a) == 0 || len(b) != 2 || a[len(a)-1] != b[1]):
		return nil, refuse("shapes (…, in) and (out, in)")
	case len(a) == 0 || len(b) == 0 || a[len(a)-1] != b[p.inner()]:
		return nil, refuse("shapes (…, m, k) and (…, k, n), or vectors of k")
	}
	m, n, k := p.sizes()
	if max(m, n, k) > MaxMatrixSide {
		return nil, refuse("at most 2,000,000,000 rows and columns")
	}
	for back := max(len(a), len(b)); back > 2; back-- {
		ofA, ofB := sizeFromEnd(a, back), sizeFromEnd(b, back)
		if ofA != ofB && ofA != 1 && ofB != 1 {
			return nil, refuse("batch axes that broadcast")
		}
		if ofA == 1 {
			ofA = ofB
		}
		shape = append(shape, ofA)
	}
	if len(a) > 1 {
		shape = append(shape, a[len(a)-2])
	}
	if len(b) > 1 {
		shape = append(shape, n)
	}
	return shape, nil
}

// sizeFromEnd is 1 for an axis that the shape lacks.
func sizeFromEnd(shape []int64, back int) int64 {
	if back > len(shape) {
		return 1
	}
	return shape[len(shape)-back]
}
