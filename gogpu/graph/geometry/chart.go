package geometry

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Map goes between the hyperboloid, where a point has n + 1 coordinates, and a chart, where it has n.
type Map int64

// The maps, in the order of chart.cu.
const (
	FromTangent Map = iota // the exponential map at the origin
	FromBall               // from the Poincaré ball
	ToTangent              // the logarithmic map at the origin
	ToBall
)

// ChooseMap returns the map onto the hyperboloid from the chart of that name, or the one back.
func ChooseMap(chart string, onto bool) (Map, error) {
	first := ToTangent
	if onto {
		first = FromTangent
	}
	i, err := dispatch.Choose(first.String(), "chart", chart, []string{"tangent", "poincare"})
	return first + Map(i), err
}

func (m Map) onto() bool { return m == FromTangent || m == FromBall }

// String is the op's name.
func (m Map) String() string {
	if m.onto() {
		return "to_hyperboloid"
	}
	return "from_hyperboloid"
}

// radial describes a map, which scales the spatial part by a function of its length. The slopes are derivatives by
// that length, divided by it.
type radial struct{ scale, time, scaleSlope, timeSlope float64 }

func (m Map) at(squared float64) radial {
	length, time := math.Sqrt(squared), math.Sqrt(1+squared)
	switch {
	case m == FromBall:
		scale := 2 / (1 - squared)
		return radial{scale, scale - 1, scale * scale, scale * scale}
	case m == ToBall:
		return radial{scale: 1 / (1 + time), scaleSlope: -1 / ((1 + time) * (1 + time) * time)}
	case squared < 1e-30:
		return radial{1, 1, 0, 1}
	case m == ToTangent:
		scale := math.Asinh(length) / length
		return radial{scale: scale, scaleSlope: (1/time - scale) / squared}
	}
	// The slope's difference cancels near 0, but the slope is only ever used times the squared length.
	scale, time := math.Sinh(length)/length, math.Cosh(length)
	return radial{scale, time, (time - scale) / squared, scale}
}

// limit is what an input's squared length must stay below, and the same in words.
func (m Map) limit(d tensor.DType) (float64, string) {
	switch m {
	case FromBall:
		return 1, "to be inside the unit ball"
	case FromTangent:
		length := map[tensor.DType]float64{tensor.Float32: 89, tensor.Float64: 173}[d]
		return length * length, fmt.Sprintf("to be finite and shorter than %g, or its point would overflow in %s", length, d)
	}
	return farthest, goodPoint
}

var mapKernel = teamKernel("chart", "hyperboloid_map")

type mapping struct {
	call
	Map
	in, grad, out    *dispatch.Operand
	rows, dimensions int64
}

// PlanMap plans a map of each point of `in`. With grad, the gradient of that result, out is the gradient of `in` instead.
func PlanMap(r dispatch.Request, m Map, in, grad, out *dispatch.Operand) (*dispatch.Call, error) {
	op := m.String()
	leading, width, err := points(op, in)
	if err != nil {
		return nil, err
	}
	p := &mapping{Map: m, in: in, grad: grad, out: out, rows: in.Len() / width, dimensions: width}
	image := append(leading, width+1)
	if !m.onto() {
		p.dimensions, image[len(leading)] = width-1, width-1
	}
	if p.dimensions == 0 {
		return nil, fault.Value.Errorf("%s: expected %s to have a time coordinate and at least one more, got shape %s",
			op, in.Name, tensor.FormatShape(in.Shape))
	}
	result := image
	if grad != nil {
		result = in.Shape
	}
	if err := cmp.Or(require(op, grad, typeOf(in), image), require(op, out, typeOf(in), result)); err != nil {
		return nil, err
	}
	p.flops = 3 * in.Len()
	err = p.plan(op, r, p, p.rows, []*dispatch.Operand{in, grad}, []*dispatch.Operand{out})
	p.Precision = "float64"
	return &p.Call, err
}

func (p *mapping) launch(ctx context.Context) (int64, error) {
	key := teamFor(p.in)
	limit, _ := p.limit(p.in.DType)
	return p.judged(ctx, mapKernel.Launch(&p.Target, key, teams(p.rows, key.lanes), p.in.Address(), p.grad.Address(), p.out.Address(),
		p.rows, p.dimensions, int64(p.Map), int64(math.Float64bits(limit)), int64(p.Spare)))
}

func (p *mapping) onCPU(ctx context.Context) error {
	limit, _ := p.limit(p.in.DType)
	// Every buffer has a time coordinate, which the rows of a chart leave out.
	rowOf := func(o *dispatch.Operand, buffer []float64) []float64 {
		return buffer[p.dimensions+1-o.Shape[len(o.Shape)-1]:]
	}
	return forRows(ctx, p.rows, p.dimensions, func(start, end int64) {
		in, grad, out := make([]float64, p.dimensions+1), make([]float64, p.dimensions+1), make([]float64, p.dimensions+1)
		for row := start; row < end; row++ {
			loadRow(rowOf(p.in, in), p.in, row)
			if p.grad != nil {
				loadRow(rowOf(p.grad, grad), p.grad, row)
			}
			squared, dot := in[0]*0, 0.0
			for i, value := range in[1:] {
				squared, dot = squared+value*value, dot+value*grad[i+1]
			}
			if !(squared < limit) {
				p.refuse(row)
				return
			}
			r := p.at(squared)
			along, time := r.scale, r.time
			if p.grad != nil {
				along, time = r.scaleSlope*dot+r.timeSlope*grad[0], 0
			}
			for i, value := range in {
				out[i] = along*value + r.scale*grad[i]
			}
			out[0] = time
			storeRow(p.out, row, rowOf(p.out, out)...)
		}
	})
}

func (p *mapping) explain(_ context.Context, row int64) error {
	_, want := p.limit(p.in.DType)
	return p.badPoint(p.in, row, want)
}
