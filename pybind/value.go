// Package pybind is the Go surface that Python sees. gen builds the CPython module from its exported functions.
//
// Parameters are int64, float64, bool, string, Handle, *Value, or slices of int64, float64, string or
// Value. Results may also be structs, maps and pointers, which become dicts or None. Pointers and
// slices of parameters are valid only during the call.
package pybind

import (
	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/kernel"
	"gogpu/gogpu/tensor"
)

// Value is any Python argument, unpacked in C. Its layout is that of gg_value in gen/runtime/runtime.h,
// and of the descriptor in python/gogpu/_interop.py.
type Value struct {
	Kind  int64 // a kernel.ArgKind
	Int   int64 // also the length of the text at Ptr, for an unknown object
	Float float64

	Ptr, Buffer, Stream                  int64
	DType, ItemSize, Device, Rank, Flags int64
	Shape, Strides                       [tensor.MaxRank]int64
}

// The flags of a Value. Go sets flagWritten, and C then bumps a torch tensor's version.
const (
	flagReadOnly = 1 << iota
	flagTorch
	flagWritten
)

// read shares the value's shape and strides, so work that outlasts the call must detach its operands.
func (v *Value) read(a *kernel.Arg) (err error) {
	a.Kind, a.Int, a.Float = kernel.ArgKind(v.Kind), v.Int, v.Float
	if a.Kind == kernel.Unknown {
		a.Text = string(tensor.Slice[byte](uintptr(v.Ptr), v.Int))
	}
	if a.Kind != kernel.Array {
		return nil
	}
	a.Array = dispatch.Operand{
		Tensor: tensor.Tensor{
			Ptr: uintptr(v.Ptr), Shape: v.Shape[:v.Rank], Strides: v.Strides[:v.Rank],
			ItemSize: v.ItemSize, Device: int(v.Device), DType: tensor.DType(v.DType),
		},
		Producer: device.StreamOf(uint64(v.Stream)), Torch: v.Flags&flagTorch != 0, ReadOnly: v.Flags&flagReadOnly != 0,
	}
	if v.Buffer != 0 {
		a.Array.Buffer, err = lookUp[device.Buffer](Handle(v.Buffer))
	}
	return err
}

// named is a parameter that must be an array, unless it is optional and None.
type named struct {
	name  string
	value *Value
}

// optional is a parameter that may be None, which leaves its operand empty. See given.
func optional(name string, value *Value) named {
	if kernel.ArgKind(value.Kind) == kernel.Null {
		value = nil
	}
	return named{name, value}
}

// given returns nil for the operand of an optional parameter that was None.
func given(o *dispatch.Operand) *dispatch.Operand {
	if o.Name == "" {
		return nil
	}
	return o
}

func arrays(op string, params ...named) ([]dispatch.Operand, error) {
	operands := make([]dispatch.Operand, len(params))
	for i, p := range params {
		if p.value == nil {
			continue
		}
		var a kernel.Arg
		if err := p.value.read(&a); err != nil {
			return nil, err
		}
		if a.Kind != kernel.Array {
			return nil, fault.Type.Errorf("%s: expected an array for %s, got %s", op, p.name, a.String())
		}
		operands[i] = a.Array
		operands[i].Name = p.name
	}
	return operands, nil
}

func detach(operands []dispatch.Operand) {
	for i := range operands {
		operands[i].Tensor = operands[i].Clone()
	}
}

// request reads a placement: nothing, (device), or (device, the stream's device, the stream).
func request(placement []int64) dispatch.Request {
	r := dispatch.Anywhere
	if len(placement) > 0 {
		r.Device = int(placement[0])
	}
	if len(placement) == 3 {
		r.StreamDevice, r.Stream, r.HasStream = int(placement[1]), device.StreamOf(uint64(placement[2])), true
	}
	return r
}
