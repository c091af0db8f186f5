package filter

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/ops"
)

// settings are a named filter's parameters. A size or sigma of 0 was not given.
type settings struct {
	size          int
	sigma, amount float64
	seed          uint64
}

type kind struct {
	name    string
	aliases []string
	takes   []string
	weights func(settings) (Filter, error)
}

var kinds = []kind{
	{"box", []string{"mean", "average", "boxblur"}, []string{"size"}, box},
	{"gaussian", []string{"gauss", "blur", "gaussianblur"}, []string{"size", "sigma"}, gaussian},
	{"sharpen", nil, []string{"amount"}, func(s settings) (Filter, error) {
		a := s.amount
		return Filter{[]int64{3, 3}, []float64{0, -a, 0, -a, 1 + 4*a, -a, 0, -a, 0}}, nil
	}},
	{"sobel", []string{"sobelx"}, []string{"size"}, func(s settings) (Filter, error) { return derivative(s, [2]int{0, 1}) }},
	{"sobel-y", []string{"sobely"}, []string{"size"}, func(s settings) (Filter, error) { return derivative(s, [2]int{1, 0}) }},
	{"laplacian", []string{"laplace"}, []string{"size"}, func(s settings) (Filter, error) {
		if s.size == 0 || s.size == 3 {
			return Filter{[]int64{3, 3}, []float64{0, 1, 0, 1, -4, 1, 0, 1, 0}}, nil
		}
		return derivative(s, [2]int{2, 0}, [2]int{0, 2})
	}},
	{"he-normal", []string{"henormal", "he", "kaiming", "random"}, []string{"size", "seed"}, heNormal},
}

// Names lists the named filters.
func Names() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

func lookUp(name string) (kind, bool) {
	name = strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
	for _, k := range kinds {
		if name == k.name || slices.Contains(k.aliases, name) {
			return k, true
		}
	}
	return kind{}, false
}

func (k kind) make(parameters map[string]float64) (Filter, error) {
	s := settings{amount: 1}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		v, expected := parameters[name], ""
		switch whole := v == math.Trunc(v); {
		case !slices.Contains(k.takes, name):
			return Filter{}, fault.Value.Errorf("the %s filter takes %s, not %s", k.name, strings.Join(k.takes, " and "), name)
		case name == "size":
			if s.size = int(v); !whole || v < 1 || v > ops.MaxFilter {
				expected = fmt.Sprintf("a whole number from 1 to %d", ops.MaxFilter)
			}
		case name == "seed":
			if s.seed = uint64(v); !whole || v < 0 || v >= 1<<53 {
				expected = "a whole number from 0 to 2⁵³ - 1"
			}
		case name == "sigma":
			if s.sigma = v; !(v > 0) || math.IsInf(v, 0) {
				expected = "a positive number"
			}
		default:
			s.amount = v
		}
		if expected != "" {
			return Filter{}, fault.Value.Errorf("the %s filter expected %s to be %s, got %g", k.name, name, expected, v)
		}
	}
	f, err := k.weights(s)
	if err != nil {
		return Filter{}, fault.Value.Errorf("the %s filter %w", k.name, err)
	}
	return f, nil
}

func square(size int, weight func(y, x int) float64) Filter {
	f := Filter{[]int64{int64(size), int64(size)}, make([]float64, size*size)}
	for i := range f.Values {
		f.Values[i] = weight(i/size, i%size)
	}
	return f
}

func box(s settings) (Filter, error) {
	size := cmp.Or(s.size, 3)
	return square(size, func(_, _ int) float64 { return 1 / float64(size*size) }), nil
}

// gaussian reaches three sigmas unless it is given a size, and follows torchvision and OpenCV unless it is given a sigma.
func gaussian(s settings) (Filter, error) {
	if s.size == 0 && s.sigma > ops.MaxFilter/2/3 {
		return Filter{}, fmt.Errorf("is at most %d wide, which fits a sigma up to %d, got %g: give a size too, to cut it short", ops.MaxFilter, ops.MaxFilter/2/3, s.sigma)
	}
	size := cmp.Or(s.size, 5)
	if s.size == 0 && s.sigma > 0 {
		size = 2*int(math.Ceil(3*s.sigma)) + 1
	}
	if size%2 == 0 {
		return Filter{}, fmt.Errorf("expected an odd size, got %d", size)
	}
	sigma := cmp.Or(s.sigma, 0.15*float64(size)+0.35)
	f := square(size, func(y, x int) float64 {
		distance := math.Hypot(float64(y-size/2), float64(x-size/2)) / sigma
		return math.Exp(-distance * distance / 2)
	})
	return f, f.normalize()
}

// derivative sums Sobel operators, each with an order down and across.
func derivative(s settings, orders ...[2]int) (Filter, error) {
	size := cmp.Or(s.size, 3)
	if size%2 == 0 || size < 3 {
		return Filter{}, fmt.Errorf("expected an odd size of 3 or more, got %d", size)
	}
	var taps [3][]float64 // for each order: binomial smoothing, of which that many steps are differences instead
	for order := range taps {
		row := make([]float64, size)
		row[0] = 1
		for step := range size - 1 {
			for i := size - 1; i >= 0; i-- {
				if step < order {
					row[i] = -row[i]
				}
				if i > 0 {
					row[i] += row[i-1]
				}
			}
		}
		taps[order] = row
	}
	return square(size, func(y, x int) (sum float64) {
		for _, order := range orders {
			sum += taps[order[0]][y] * taps[order[1]][x]
		}
		return sum
	}), nil
}

// heNormal has the variance 2 / fan-in. Go promises that a seeded PCG's values stay the same.
func heNormal(s settings) (Filter, error) {
	size, random := cmp.Or(s.size, 3), rand.New(rand.NewPCG(s.seed, 0))
	return square(size, func(_, _ int) float64 { return random.NormFloat64() * math.Sqrt2 / float64(size) }), nil
}
