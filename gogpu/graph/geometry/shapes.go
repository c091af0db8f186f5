package geometry

import (
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// The most rows that an index may name, and the most columns.
const (
	MaxRows  = 2_000_000_000
	MaxWidth = 1 << 20
)

var (
	integerTypes = []tensor.DType{tensor.Int32, tensor.Int64}
	wideFloats   = []tensor.DType{tensor.Float32, tensor.Float64}
	allFloats    = []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}
)

// require checks an operand, unless it is absent. A nil shape allows any.
func require(op string, o *dispatch.Operand, types []tensor.DType, shape []int64) error {
	if o == nil {
		return nil
	}
	if !slices.Contains(types, o.DType) {
		names := types[0].String()
		for i, d := range types[1:] {
			names += map[bool]string{false: ", ", true: " or "}[i == len(types)-2] + d.String()
		}
		return fault.Type.Errorf("%s: expected %s to be %s, got %s", op, o.Name, names, o.DType)
	}
	if shape != nil && !slices.Equal(o.Shape, shape) {
		return fault.Value.Errorf("%s: expected %s to have shape %s, got %s", op, o.Name, tensor.FormatShape(shape), tensor.FormatShape(o.Shape))
	}
	return nil
}

// table checks an array whose rows others index.
func table(op string, o *dispatch.Operand, types []tensor.DType) (rows, width int64, err error) {
	if len(o.Shape) != 2 || o.Shape[0] > MaxRows || o.Shape[1] > MaxWidth {
		return 0, 0, fault.Value.Errorf("%s: expected %s to be a matrix of at most %d rows and %d columns, got shape %s",
			op, o.Name, MaxRows, MaxWidth, tensor.FormatShape(o.Shape))
	}
	return o.Shape[0], o.Shape[1], require(op, o, types, nil)
}

// points checks an array with coordinates along its last axis. The leading axes are never nil.
func points(op string, o *dispatch.Operand) (leading []int64, width int64, err error) {
	last := len(o.Shape) - 1
	if last < 0 || o.Shape[last] < 1 || o.Shape[last] > MaxWidth {
		return nil, 0, fault.Value.Errorf("%s: expected %s to have 1 to %d coordinates along its last axis, got shape %s",
			op, o.Name, MaxWidth, tensor.FormatShape(o.Shape))
	}
	return append([]int64{}, o.Shape[:last]...), o.Shape[last], require(op, o, wideFloats, nil)
}

func typeOf(o *dispatch.Operand) []tensor.DType { return []tensor.DType{o.DType} }
