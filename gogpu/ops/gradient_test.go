package ops

import (
	"testing"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

func init() { opBuilds = append(opBuilds, gradientBuilds) }

func gradientBuilds(capability int) []buildkit.Build {
	const f32, f16, bf16 = tensor.Float32, tensor.Float16, tensor.BFloat16
	flipped := convKey{dtype: f32, weight: f32, kh: 2, kw: 4, flipped: true, step: 3, sets: 3}
	flipped.tile = chooseTile(flipped, false, 999, buildkit.SharedLimits[capability])
	builds := []buildkit.Build{
		buildkit.Of(convRungs[2].kernel, flipped, capability),
		buildkit.Of(foldEdges, convKey{dtype: f32, weight: f32, kh: 7, kw: 4}, capability),
		buildkit.Of(weightSliding, convKey{dtype: f32, weight: f32, kh: 7, kw: 7}, capability),
		buildkit.Of(weightTotal, convKey{dtype: f32, weight: f16, kh: 1, kw: 1}, capability),
		buildkit.Of(activationKernel, activationKey{f32, 1, false, false}, capability),
		buildkit.Of(activationKernel, activationKey{bf16, 8, true, true}, capability),
	}
	for _, k := range []convKey{
		{dtype: f16, kh: 7, kw: 7, step: 1, sets: 1, aligned: true},
		{dtype: f32, kh: 3, kw: 3, step: 3, sets: 3},
		{dtype: f32, kh: MaxFilter, kw: MaxFilter, step: 4, sets: 1},
	} {
		k.weight, k.tile = f32, weightTile(4096)
		b := buildkit.Of(weightBlocked, k, capability)
		b.Threads, b.Shared = k.tile.tx*k.tile.ty, k.tile.sharedBytes(k)
		builds = append(builds, b)
	}
	return builds
}

func TestRefusedGradients(t *testing.T) {
	operand := func(name string, dtype tensor.DType, shape ...int64) *dispatch.Operand {
		return &dispatch.Operand{Name: name, Tensor: *testkit.Empty(t, dtype, shape...)}
	}
	r, zero := dispatch.Request{Device: tensor.Host, StreamDevice: dispatch.Auto}, Conv2dOptions{Border: "zero"}
	grad, x, weight := operand("grad", tensor.Float32, 8, 8), operand("x", tensor.Float32, 8, 8), operand("weight", tensor.Float32, 3, 3)
	_, err := PlanConv2dBackwardX(r, grad, weight, grad, zero)
	testkit.Fails(t, err, fault.Value, "overlaps grad")
	_, err = PlanConv2dBackwardX(r, operand("grad", tensor.Uint8, 8, 8), weight, x, zero)
	testkit.Fails(t, err, fault.Type, "got uint8")
	_, err = PlanConv2dBackwardWeight(r, grad, operand("x", tensor.Float32, 8, 9), weight, zero)
	testkit.Fails(t, err, fault.Value, "(8, 8)", "(8, 9)")
	_, err = PlanConv2dBackwardWeight(r, grad, x, operand("out", tensor.Int32, 3, 3), zero)
	testkit.Fails(t, err, fault.Type, "got int32")
	_, err = PlanActivation(r, x, grad, weight, "relu", true)
	testkit.Fails(t, err, fault.Value, "(3, 3)")
	_, err = PlanActivation(r, x, nil, grad, "tanh", false)
	testkit.Fails(t, err, fault.Value, `got "tanh"`)
}
