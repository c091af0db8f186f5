package gpu

import (
	"math"
	"slices"

	"gogpu/gogpu/encode/model"
)

// These rewrite a layer so that it computes the same with less work. None changes its arguments.

func row(l model.Linear, i int) []float32 { return l.Weight[i*l.In : (i+1)*l.In] }

// withInputBias returns the biases with which l(x) gives what l(x + bias) does now.
func withInputBias(l model.Linear, bias []float32) []float32 {
	biases := make([]float32, l.Out)
	for i := range biases {
		sum := float64(l.Bias[i])
		for k, w := range row(l, i) {
			sum += float64(w) * float64(bias[k])
		}
		biases[i] = float32(sum)
	}
	return biases
}

// withoutKeyAndValueBiases uses that softmax ignores what is added to all of a query's scores, and that its weights sum to 1.
func withoutKeyAndValueBiases(qkv, mix model.Linear) (_, _ model.Linear) {
	mix.Bias = withInputBias(mix, qkv.Bias[2*mix.In:])
	qkv.Bias = slices.Concat(qkv.Bias[:mix.In], make([]float32, 2*mix.In))
	return qkv, mix
}

// afterNorm returns the product that gives l(norm(y)) from standardised rows of y.
func afterNorm(l model.Linear, norm model.Norm) model.Linear {
	l.Bias, l.Weight = withInputBias(l, norm.Bias), slices.Clone(l.Weight)
	for i := range l.Out {
		weights := row(l, i)
		for k := range weights {
			weights[k] *= norm.Weight[k]
		}
	}
	return l
}

// centred returns the product that ignores its input's mean, and is otherwise the same.
func centred(l model.Linear) model.Linear {
	l.Weight = slices.Clone(l.Weight)
	for i := range l.Out {
		weights, sum := row(l, i), 0.0
		for _, w := range weights {
			sum += float64(w)
		}
		for k := range weights {
			weights[k] -= float32(sum / float64(l.In))
		}
	}
	return l
}

// bound is the most that any output can be for a standardised input, whose length is the root of its size. It is
// at least 1, and so bounds the outputs' GELU on both sides.
func bound(l model.Linear) float64 {
	most := 1.0
	for i := range l.Out {
		squares := 0.0
		for _, w := range row(l, i) {
			squares += float64(w) * float64(w)
		}
		most = max(most, math.Sqrt(squares*float64(l.In))+float64(l.Bias[i]))
	}
	return most
}

// storedRow is the place of an output's weights on Hopper. See kernels/encode/product.cuh.
func storedRow(output int) int {
	thread, i := output%32/8, output%8
	return output/32*32 + i/2*8 + thread*2 + i%2
}
