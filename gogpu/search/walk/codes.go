package walk

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// Codes stores rows in 8 bits a value. A row is its step, a float64, and then a signed byte for each value, which is that
// many steps. A step has so few digits that every such value is one of DType. So a row decodes without rounding, and
// whatever reads the decoded row agrees with what reads the codes.
type Codes struct {
	DType tensor.DType
	Dim   int64
}

// StepBytes lead each row.
const StepBytes = 8

// steps has, for each type, the low bits of a float32 that its steps leave clear, and the power of two that divides them.
var steps = map[tensor.DType]struct{ spareBits, leastPower int }{
	tensor.Float32: {7, -126}, tensor.Float16: {20, -24}, tensor.BFloat16: {23, -126},
}

func (c Codes) wholePitch() int64 { return scan.Pitch(c.Dim, c.DType) }

// Pitch is the distance between coded rows. They have zeros after Dim, as whole ones do.
func (c Codes) Pitch() int64 { return dispatch.RoundUp(StepBytes+c.wholePitch()/c.DType.Size(), 16) }

// stepFor returns the first step that is at least a size.
func (c Codes) stepFor(size float32) float32 {
	s := steps[c.DType]
	coarse := float32(math.Ldexp(max(1, math.Ceil(math.Ldexp(float64(size), -s.leastPower))), s.leastPower))
	spare := uint32(1)<<s.spareBits - 1
	return math.Float32frombits((math.Float32bits(coarse) + spare) &^ spare)
}

// IsStep says whether a row can have a step.
func (c Codes) IsStep(step float64) bool {
	return step <= math.MaxFloat32 && float64(c.stepFor(float32(step))) == step
}

func (c Codes) row(rows uintptr, i int64) (step *float64, codes []int8) {
	rows += uintptr(i * c.Pitch())
	return &tensor.Slice[float64](rows, 1)[0], tensor.Slice[int8](rows+StepBytes, c.Pitch()-StepBytes)
}

func (c Codes) rowsInTask() int64 { return max(1, 1<<17/c.Dim) }

// Encode rounds finite rows, which are laid out as scan.Rows.
func (c Codes) Encode(ctx context.Context, t *dispatch.Target, coded, whole uintptr, count int64) error {
	if s := steps[c.DType]; t.GPU != nil {
		return encodeKernel.Launch(t, c.DType, dispatch.Warps(count), int64(coded), int64(whole), count, c.wholePitch(), int64(s.spareBits), int64(s.leastPower))
	}
	return cpu.Chunks(ctx, count, c.rowsInTask(), func(i, end int64) {
		for values := make([]float64, c.Dim); i < end; i++ {
			tensor.Load(values, whole+uintptr(i*c.wholePitch()), c.DType)
			var peak float32
			for _, v := range values {
				peak = max(peak, float32(math.Abs(v)))
			}
			step, most := c.stepFor(peak/127), 127.0
			if c.DType == tensor.Float16 {
				most = math.Floor(float64(65504 / step))
			}
			lead, codes := c.row(coded, i)
			*lead = float64(step)
			clear(codes)
			for j, v := range values {
				codes[j] = int8(max(-most, min(most, math.RoundToEven(float64(float32(v)/step)))))
			}
		}
	})
}

// Widen decodes the first values of one row on the host.
func Widen[T float32 | float64](c Codes, values []T, coded uintptr, i int64) {
	lead, codes := c.row(coded, i)
	step := T(*lead)
	for j, code := range codes[:len(values)] {
		values[j] = T(code) * step
	}
}

// Decode writes the rows whose int32 numbers are at `chosen`, or with 0, the first ones.
func (c Codes) Decode(ctx context.Context, t *dispatch.Target, whole, coded, chosen uintptr, count int64) error {
	if t.GPU != nil {
		return decodeKernel.Launch(t, c.DType, dispatch.Warps(count), int64(whole), int64(coded), int64(chosen), count, c.wholePitch())
	}
	return cpu.Chunks(ctx, count, c.rowsInTask(), func(i, end int64) {
		for values := make([]float64, c.wholePitch()/c.DType.Size()); i < end; i++ {
			from := i
			if chosen != 0 {
				from = int64(tensor.Slice[int32](chosen, count)[i])
			}
			Widen(c, values, coded, from)
			tensor.Store(whole+uintptr(i*c.wholePitch()), c.DType, values)
		}
	})
}
