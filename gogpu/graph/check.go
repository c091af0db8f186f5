package graph

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Values is a rule for the elements of a real array, which must be dense and on the target. NaN breaks every rule.
type Values struct {
	Of        *dispatch.Operand
	Low, High float64
	Want      string // follows "expected x[3] to be"
	// Into, unless null, gets a copy: as int32 from integers, and otherwise or with AsFloat as float32, without -0.
	Into    uintptr
	AsFloat bool
}

// Indices is the rule for vertices.
func Indices(o *dispatch.Operand, nodes int64) Values {
	want := fmt.Sprintf("a vertex from 0 to %d", nodes-1)
	if nodes == 0 {
		want = "a vertex, of which there are none"
	}
	return Values{Of: o, High: float64(nodes - 1), Want: want}
}

// Finite is the rule for numbers that a float32 can hold.
func Finite(o *dispatch.Operand) Values {
	return Values{Of: o, Low: -math.MaxFloat32, High: math.MaxFloat32, Want: "finite"}
}

func isInteger(d tensor.DType) bool { return d.IsSigned() || d.IsUnsigned() }

func (v Values) floats() bool { return v.AsFloat || !isInteger(v.Of.DType) }

func checkIntegers(op string, o *dispatch.Operand) error {
	if !isInteger(o.DType) {
		return fault.Type.Errorf("%s: expected %s to hold integers, got %s", op, o.Name, o.DType)
	}
	return nil
}

// RefuseCapture is for work that waits for the target.
func RefuseCapture(t *dispatch.Target) error {
	if t.Capturing() {
		return fault.Value.Errorf("%s: a CUDA graph cannot capture this call, which waits to check its values", t.Op)
	}
	return nil
}

// CheckVector requires one axis, and integers or else any real type.
func CheckVector(op string, o *dispatch.Operand, integers bool) error {
	switch {
	case len(o.Shape) != 1:
		return fault.Value.Errorf("%s: expected %s to have one axis, got shape %s", op, o.Name, tensor.FormatShape(o.Shape))
	case integers && o.Len() > 0: // NumPy makes floats of an empty list
		return checkIntegers(op, o)
	case !o.DType.IsReal():
		return fault.Type.Errorf("%s: expected %s to hold real numbers, got %s", op, o.Name, o.DType)
	}
	return nil
}

// Check waits for the target once, and names the first element that breaks the first rule to be broken.
func Check(ctx context.Context, t *dispatch.Target, checks ...Values) error {
	found, err := survey(ctx, t, checks)
	for i := 0; err == nil && i < len(checks); i++ {
		err = checks[i].complaint(ctx, t, found[i])
	}
	return err
}

// finding is what a pass over an array saw. All zeros stands for an empty array, as in kernels/graph/check.cu.
type finding struct {
	fromEnd int64 // the first bad element's distance from the end, or 0
	count   int64 // one more than the largest integer
}

func (v Values) complaint(ctx context.Context, t *dispatch.Target, f finding) error {
	if f.fromEnd == 0 {
		return nil
	}
	return Expected(ctx, t, v.Of, v.Of.Len()-f.fromEnd, v.Want)
}

// Expected is the error for an element that is not what it should be. The array must be dense and on the target.
func Expected(ctx context.Context, t *dispatch.Target, o *dispatch.Operand, at int64, want string) error {
	got, err := elementText(ctx, t, o, at)
	if err != nil {
		return err
	}
	return fault.Value.Errorf("%s: expected %s to be %s, got %s", t.Op, Indexed(o.Name, o.Shape, at), want, got)
}

// Indexed names a row-major position in an array, as Python does.
func Indexed(name string, shape []int64, at int64) string {
	if len(shape) == 0 {
		return name
	}
	return name + "[" + strings.Trim(tensor.FormatShape(tensor.Unravel(at, shape)), "(,)") + "]"
}

// Integer fetches a signed integer of up to 8 bytes from the target's memory.
func Integer(ctx context.Context, t *dispatch.Target, ptr uintptr, bytes int64) (int64, error) {
	word, unused := []int64{0}, 64-8*bytes
	err := dispatch.Fetch(ctx, t, cuda.BytesOf(word)[:bytes], ptr)
	return word[0] << unused >> unused, err
}

func elementText(ctx context.Context, t *dispatch.Target, o *dispatch.Operand, at int64) (string, error) {
	signed, err := Integer(ctx, t, o.At(at), o.ItemSize)
	word := uint64(signed) & (math.MaxUint64 >> (64 - 8*o.ItemSize))
	switch {
	case err != nil:
		return "", err
	case o.DType.IsSigned():
		return strconv.FormatInt(signed, 10), nil
	case o.DType.IsFloat():
		return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%.7g", o.DType.Format().Decode(word)), "+")), nil
	}
	return strconv.FormatUint(word, 10), nil
}

type checkKey struct {
	dtype  tensor.DType
	floats bool
}

var checkKernel = dispatch.Builtin[checkKey]{File: "graph/check.cu", Entry: "check_values", Defines: func(k checkKey) []compile.Define {
	var d dispatch.Defines
	d.DType("T", k.dtype)
	if k.floats {
		d.Number("FLOATS", 1)
	}
	return d
}}

func survey(ctx context.Context, t *dispatch.Target, checks []Values) ([]finding, error) {
	found := make([]finding, len(checks))
	if t.GPU == nil || len(checks) == 0 {
		for i, v := range checks {
			if err := v.surveyHost(ctx, &found[i]); err != nil {
				return nil, err
			}
		}
		return found, nil
	}
	const size, threads, perThread = 16, 256, 4
	ptr, release, err := t.Scratch(size * int64(len(checks)))
	if err != nil {
		return nil, err
	}
	defer release()
	if err := t.Device.Zero(ptr, size*int64(len(checks)), t.Stream); err != nil {
		return nil, err
	}
	for i, v := range checks {
		blocks := min(max(dispatch.CeilDiv(v.Of.Len(), threads*perThread), 1), 2048)
		config := dispatch.Blocks(blocks, threads)
		if err := checkKernel.Launch(t, checkKey{v.Of.DType, v.floats()}, config, v.Of.Address(), v.Of.Len(),
			int64(math.Float64bits(v.Low)), int64(math.Float64bits(v.High)), int64(v.Into), int64(ptr)+size*int64(i)); err != nil {
			return nil, err
		}
	}
	return found, dispatch.Fetch(ctx, t, found, ptr)
}

func (v Values) surveyHost(ctx context.Context, found *finding) error {
	var mu sync.Mutex
	n := v.Of.Len()
	return cpu.Chunks(ctx, n, 1<<16, func(start, end int64) {
		var own finding
		var room [1024]float64
		for at := start; at < end && own.fromEnd == 0; at += int64(len(room)) {
			values := room[:min(int64(len(room)), end-at)]
			tensor.Load(values, v.Of.At(at), v.Of.DType)
			for i, x := range values {
				if !(x >= v.Low && x <= v.High) {
					own.fromEnd = n - at - int64(i)
					break
				}
				own.count = max(own.count, int64(x)+1)
			}
			v.store(at, values)
		}
		mu.Lock()
		defer mu.Unlock()
		found.fromEnd, found.count = max(found.fromEnd, own.fromEnd), max(found.count, own.count)
	})
}

func (v Values) store(at int64, values []float64) {
	switch ptr, n := v.Into+uintptr(4*at), int64(len(values)); {
	case v.Into == 0:
	case v.floats():
		into := tensor.Slice[float32](ptr, n)
		for i, x := range values {
			if into[i] = float32(x); into[i] == 0 {
				into[i] = 0 // in place of -0
			}
		}
	default:
		into := tensor.Slice[int32](ptr, n)
		for i, x := range values {
			into[i] = int32(x)
		}
	}
}
