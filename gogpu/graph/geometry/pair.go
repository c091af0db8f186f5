package geometry

import "math"

// farthest is the largest squared length of a point's spatial part. The product of two still fits in a float64.
const farthest = 1e150

const goodPoint = "to be finite and within distance 173 of the origin"

// pair is what follows from two points, (x0, u) and (y0, v). Their time coordinates are taken to be √(1 + u·u) and
// √(1 + v·v), since stored ones are too coarse: in float32, cosh(1e-4) is 1.
type pair struct {
	xIsGood, yIsGood       bool
	x0, y0, sinh, distance float64
}

// slope gives the gradient of f(d): scale × (ratio × u − v) for u, and scale × (inverse × v − u) for v.
type slope struct{ scale, ratio, inverse float64 }

// measure is the twin of lorentz.cuh. The plain formula, cosh d = x0·y0 − u·v, serves unless it loses three bits.
func measure(x, y []float64) pair {
	u, v := x[1:], y[1:len(x)]
	uu, vv, uv := x[0]*0, y[0]*0, 0.0 // a time coordinate that is not finite makes its sum NaN
	for i, a := range u {
		uu, vv, uv = uu+a*a, vv+v[i]*v[i], uv+a*v[i]
	}
	p := pair{xIsGood: uu <= farthest, yIsGood: vv <= farthest, x0: math.Sqrt(1 + uu), y0: math.Sqrt(1 + vv)}
	excess := p.x0*p.y0 - uv - 1
	if excess < p.x0*p.y0/8 {
		if uu < vv {
			u, v, uu, vv = v, u, vv, uu
		}
		excess = carefulExcess(u, v, uu, vv, uv)
	}
	p.sinh = math.Sqrt(excess * (excess + 2))
	p.distance = math.Log1p(excess + p.sinh)
	return p
}

// carefulExcess is cosh d − 1, where u is the longer. With r and s the points' distances from the origin, that is
//
//	(cosh(r − s) − 1) + (|u||v| − u·v).
//
// The radial part comes from sinh(r − s) = (u − v)·(u + v) / (|u|·y0 + |v|·x0). The angular part is
// |u|²|w|² / (|u||v| + u·v), where w is the part of v across u. Only single coordinates are ever subtracted.
func carefulExcess(u, v []float64, uu, vv, uv float64) float64 {
	if uu == 0 {
		return 0
	}
	along := uv / uu
	var gap, across, left float64 // left is what the rounding of `along` leaves of u in w
	for i, a := range u {
		w := math.FMA(-along, a, v[i])
		gap, across, left = gap+(a-v[i])*(a+v[i]), across+w*w, left+w*a
	}
	square := across - left*(left/uu)
	if square < across*0x1p-49 { // only rounding is left
		square = 0
	}
	a, b := math.Sqrt(uu), math.Sqrt(vv)
	radial, angular := gap/(a*math.Sqrt(1+vv)+b*math.Sqrt(1+uu)), a*b-uv
	if uv > 0 {
		angular = square * (uu / (a*b + uv))
	}
	return radial*radial/(1+math.Sqrt(1+radial*radial)) + angular
}

// slope takes f′(d). Where the points coincide, d has a corner, and zero is the gradient that favours no direction.
func (p pair) slope(derivative float64) slope {
	if p.sinh == 0 {
		return slope{}
	}
	return slope{derivative / p.sinh, p.y0 / p.x0, p.x0 / p.y0}
}

// pull adds one end's gradient to the spatial part of sums.
func pull(sums, own, other []float64, scale, ratio float64) {
	for i := 1; i < len(sums); i++ {
		sums[i] += scale * math.FMA(ratio, own[i], -other[i])
	}
}
