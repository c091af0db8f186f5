package stages

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// Only so many of an item's categories count, and of those of a request's seeds, the heaviest.
const maxCategories = 32

// Hierarchy places categories on the hyperboloid. Two are alike by exp(−distance / 2), which is about a half for each edge
// between them. Two sets are alike by the cosine under that kernel: 1 if they are equal, and 0 if either is empty.
type Hierarchy struct {
	// Points has a point for each category.
	Points []float64

	sets  [][]int32
	norms []float32 // of each set
}

// Fit returns the points for some paths, such as {"Toys", "Robots"}. A path of one name is a child of the root.
func Fit(ctx context.Context, device int, paths [][]string) ([]float64, error) {
	t, nodes := grow(paths)
	all, err := t.fit(ctx, device)
	if err != nil {
		return nil, err
	}
	points := make([]float64, 0, len(paths)*width)
	for _, node := range nodes {
		points = append(points, point(all, node)...)
	}
	return points, nil
}

// NewHierarchy takes the points of so many categories, and the distinct sets of those that items have. It is nil if the
// points are not such as Fit gives.
func NewHierarchy(points []float64, categories int, sets [][]int32) *Hierarchy {
	if len(points) != categories*width || slices.ContainsFunc(points, func(x float64) bool { return !(math.Abs(x) < 1e30) }) {
		return nil
	}
	h := &Hierarchy{points, sets, make([]float32, len(sets))}
	for i := range sets {
		var sum float32
		for _, a := range h.set(int32(i)) {
			for _, b := range h.set(int32(i)) {
				sum += h.likeness(a, b)
			}
		}
		h.norms[i] = float32(math.Sqrt(float64(sum)))
	}
	return h
}

func (h *Hierarchy) set(number int32) []int32 {
	return h.sets[number][:min(len(h.sets[number]), maxCategories)]
}

func (h *Hierarchy) likeness(a, b int32) float32 {
	if a == b {
		return 1
	}
	cosh := max(1, -inner(point(h.Points, a), point(h.Points, b)))
	return float32(1 / math.Sqrt(cosh+math.Sqrt(cosh*cosh-1)))
}

type share struct {
	category int32
	weight   float32
}

// Profile is the categories of some seeds. It keeps its memory for the next request.
type Profile struct {
	hierarchy  *Hierarchy
	shares     []share
	places     places
	affinities []float32 // of the categories met so far, by their places
}

// Gather starts afresh from some seeds. setOf has the number of each item's set.
func (p *Profile) Gather(h *Hierarchy, seeds []Seed, setOf []int32) {
	p.hierarchy, p.shares, p.affinities = h, p.shares[:0], p.affinities[:0]
	p.places.reset()
	for _, seed := range seeds {
		set := setOf[seed.Row]
		for _, category := range h.set(set) {
			at, fresh := p.places.take(category)
			if fresh {
				p.shares = append(p.shares, share{category: category})
			}
			p.shares[at].weight += seed.Weight / h.norms[set]
		}
	}
	if len(p.shares) > maxCategories {
		slices.SortStableFunc(p.shares, func(a, b share) int { return cmp.Compare(b.weight, a.weight) })
		p.shares = p.shares[:maxCategories]
	}
	p.places.reset()
}

// Score is the seeds' mean likeness to a set.
func (p *Profile) Score(set int32) (score float32) {
	h := p.hierarchy
	for _, category := range h.set(set) {
		at, fresh := p.places.take(category)
		if fresh {
			var sum float32
			for _, s := range p.shares {
				sum += s.weight * h.likeness(s.category, category)
			}
			p.affinities = append(p.affinities, sum)
		}
		score += p.affinities[at] / h.norms[set]
	}
	return min(score, 1)
}
