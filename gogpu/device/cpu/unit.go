package cpu

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// ToUnitLength scales a vector to a length of 1, unless it has none. Its squared length must fit float64.
func ToUnitLength(x []float64) {
	if squares := floats.Dot(x, x); squares != 0 {
		floats.Scale(1/math.Sqrt(squares), x)
	}
}
