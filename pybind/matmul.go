package pybind

import (
	"fmt"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/kernel"
	"gogpu/gogpu/ops"
)

// The places of a product's arrays. Those after the factors may be None, those after out may be left off, and the scales may be numbers.
const (
	productA = iota
	productB
	productOut
	productBias
	productResidual
	productScaleA
	productScaleB
	productArrays
)

var (
	matmulNames = []string{"a", "b", "out", "bias", "residual", "scale_a", "scale_b"}
	linearNames = []string{"x", "weight", "out", "bias", "residual", "scale_x", "scale_weight"}
)

// words holds the precision, activation, out_dtype and variant, or nothing for the defaults.
func productOptions(linear bool, alpha, beta float64, words []string) ops.Product {
	p := ops.Product{Linear: linear, Alpha: alpha, Beta: beta}
	if len(words) > 0 {
		p.Precision, p.Activation, p.OutDType, p.Variant = words[0], words[1], words[2], words[3]
	}
	return p
}

func readProduct(values []Value, linear bool, alpha, beta float64, words []string) (p ops.Product, o []dispatch.Operand, err error) {
	p = productOptions(linear, alpha, beta, words)
	var params [productArrays]named
	names := matmulNames
	if linear {
		names = linearNames
	}
	for i, name := range names[:len(values)] {
		v, isScale := &values[i], i >= productScaleA
		switch kind := kernel.ArgKind(v.Kind); {
		case i <= productB:
			params[i] = named{name, v}
		case isScale && kind == kernel.Float:
			p.Alpha, p.Scaled = p.Alpha*v.Float, true
		case isScale && kind == kernel.Int:
			p.Alpha, p.Scaled = p.Alpha*float64(v.Int), true
		default:
			params[i], p.Scaled = optional(name, v), p.Scaled || isScale && kind != kernel.Null
		}
	}
	if o, err = arrays(p.Name(), params[:len(values)]...); err != nil {
		return p, nil, err
	}
	var at [productArrays]*dispatch.Operand
	for i := range o {
		at[i] = given(&o[i])
	}
	p.A, p.B, p.Out, p.Bias, p.Residual = at[productA], at[productB], at[productOut], at[productBias], at[productResidual]
	p.ScaleA, p.ScaleB = at[productScaleA], at[productScaleB]
	return p, o, nil
}

// ProductResult is the type that out must have, as a tensor.DType, and then its shape.
func ProductResult(values []Value, linear bool, alpha float64, words []string) ([]int64, error) {
	p, _, err := readProduct(values, linear, alpha, 0, words)
	if err != nil {
		return nil, err
	}
	shape, dtype, err := p.Result()
	return append([]int64{int64(dtype)}, shape...), err
}

// Product runs matmul or linear. The result is as for submitOp.
func Product(values []Value, workspace *Value, linear bool, alpha, beta float64, words []string, placement []int64) (int64, Pending, error) {
	p, o, err := readProduct(values, linear, alpha, beta, words)
	if err != nil {
		return 0, 0, err
	}
	call, err := ops.PlanProduct(request(placement), p)
	if err != nil {
		return 0, 0, err
	}
	return submitOp(call, o, &values[productOut], workspace)
}

// Products runs a list of matmuls. values holds a, b and out for each in turn. The result is as for submitOp.
func Products(values []Value, workspace *Value, alpha, beta float64, words []string, streams int64, placement []int64) (int64, Pending, error) {
	params, products := make([]named, len(values)), make([]ops.Product, len(values)/3)
	for i := range values {
		params[i] = named{fmt.Sprintf("%s[%d]", matmulNames[i%3], i/3), &values[i]}
	}
	o, err := arrays("matmul", params...)
	if err != nil {
		return 0, 0, err
	}
	for i := range products {
		products[i] = productOptions(false, alpha, beta, words)
		products[i].A, products[i].B, products[i].Out = &o[3*i], &o[3*i+1], &o[3*i+2]
	}
	call, err := ops.PlanProducts(request(placement), products, int(streams))
	if err != nil {
		return 0, 0, err
	}
	for i := range products {
		values[3*i+2].Flags |= flagWritten
	}
	return submitOp(call, o, &values[productOut], workspace)
}
