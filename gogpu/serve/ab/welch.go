package ab

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// moments are kept by Welford's rule, which loses no digits to a large mean.
type moments struct{ count, mean, squares float64 }

func (m *moments) add(x float64) {
	m.count++
	step := x - m.mean
	m.mean += step / m.count
	m.squares += step * (x - m.mean)
}

func (m moments) variance() float64 { return m.squares / max(m.count-1, 1) }

// Welch is a two-sided t-test of a difference between means, which does not assume equal variances.
type Welch struct {
	Difference float64 `json:"difference_ms"` // the configuration's mean, less the baseline's
	Low        float64 `json:"low_ms"`        // a 95% interval for it
	High       float64 `json:"high_ms"`
	T          float64 `json:"t"`
	DF         float64 `json:"df"`
	P          float64 `json:"p"`
}

// welch is nil where the test is undefined: with under two samples on a side, or no spread on either.
func welch(a, baseline moments) *Welch {
	u, v := a.variance()/a.count, baseline.variance()/baseline.count
	if a.count < 2 || baseline.count < 2 || u+v == 0 {
		return nil
	}
	difference, scale := a.mean-baseline.mean, math.Sqrt(u+v)
	t, df := difference/scale, (u+v)*(u+v)/(u*u/(a.count-1)+v*v/(baseline.count-1))
	x := mathext.InvRegIncBeta(0.5, df/2, 0.95)
	reach := scale * math.Sqrt(df*x/(1-x))
	return &Welch{difference, difference - reach, difference + reach, t, df, tails(t, df)}
}

// tails is the chance that Student's t is further from 0. Each form keeps its digits where the other's argument rounds to 1.
func tails(t, df float64) float64 {
	if t*t < 1 {
		return 1 - mathext.RegIncBeta(0.5, df/2, t*t/(df+t*t))
	}
	return mathext.RegIncBeta(df/2, 0.5, df/(df+t*t))
}
