package pybind

import (
	"fmt"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/kernel"
	"gogpu/gogpu/ops"
)

// The places of a product's arrays. Those after the factors may be None, and the scales may be numbers.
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

var productNames = map[bool][productArrays]string{
	false: {"a", "b", "out", "bias", "residual", "scale_a", "scale_b"},
	true:  {"x", "weight", "out", "bias", "residual", "scale_x", "scale_weight"},
}

// words holds the precision, activation, out_dtype and variant.
func productOptions(linear bool, alpha, beta float64, words []string) ops.Product {
	return ops.Product{Linear: linear, Alpha: alpha, Beta: beta, Precision: words[0], Activation: words[1], OutDType: words[2], Variant: words[3]}
}

func readProduct(values []Value, linear bool, alpha, beta float64, words []string) (p ops.Product, o []dispatch.Operand, err error) {
	p = productOptions(linear, alpha, beta, words)
	var params [productArrays]named
	for i, name := range productNames[linear] {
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
	if o, err = arrays(p.Name(), params[:]...); err != nil {
		return p, nil, err
	}
	p.A, p.B, p.Out, p.Bias, p.Residual = &o[productA], &o[productB], given(&o[productOut]), given(&o[productBias]), given(&o[productResidual])
	p.ScaleA, p.ScaleB = given(&o[productScaleA]), given(&o[productScaleB])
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
		params[i] = named{fmt.Sprintf("%s[%d]", productNames[false][i%3], i/3), &values[i]}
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
