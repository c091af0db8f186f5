package stages

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gogpu/gogpu/tensor"
)

func distance(points []float64, a, b int32) float64 {
	return math.Acosh(max(1, -inner(point(points, a), point(points, b))))
}

func TestFitKeepsEdgesAndSeparatesRelatives(t *testing.T) {
	var bushy, flat [][]string
	for i := range 240 {
		bushy, flat = append(bushy, []string{fmt.Sprint(i % 6), fmt.Sprint(i % 30), fmt.Sprint(i)}), append(flat, []string{fmt.Sprint(i % 20)})
	}
	deep := [][]string{slices.Repeat([]string{"a"}, 100), append(slices.Repeat([]string{"A"}, maxDepth-1), "b")}
	for name, paths := range map[string][][]string{"bushy": bushy, "flat": flat, "deep": deep, "single": {{"a"}}} {
		tr, _ := grow(paths)
		points, err := tr.fit(t.Context(), tensor.Host)
		if err != nil {
			t.Fatal(err)
		}
		least, most := map[int]float64{}, map[int]float64{}
		for a := range int32(len(tr.parents)) {
			for b := range a {
				hops, ratio := tr.hops(a, b), distance(points, a, b)/edge/float64(tr.hops(a, b))
				if _, met := least[hops]; !met {
					least[hops] = ratio
				}
				least[hops], most[hops] = min(least[hops], ratio), max(most[hops], ratio)
			}
		}
		t.Log(name, least, most)
		for hops := range least {
			if !(least[hops] > 0.5 && most[hops] < 1.25) || hops == 1 && least[hops] < 0.85 {
				t.Errorf("%s: nodes %d edges apart are at %.2f to %.2f of that", name, hops, least[hops], most[hops])
			}
		}
	}
}

func TestPlacesAgreeWithAMap(t *testing.T) {
	var p places
	random := rand.New(rand.NewPCG(0, 0))
	for _, count := range []int{10, 50_000, 0, 3, 5000} {
		p.reset()
		want := map[int32]int32{}
		for range count {
			key := random.Int32N(1<<15) << 16
			if _, known := want[key]; known != (p.find(key) >= 0) {
				t.Fatalf("find(%d) = %d", key, p.find(key))
			} else if !known {
				want[key] = int32(len(want))
			}
			if place, _ := p.take(key); place != want[key] {
				t.Fatalf("take(%d) = %d, not %d", key, place, want[key])
			}
		}
	}
}

// scattered links each item to 16 of the 200 that follow it, under a shuffle, so that reads miss the cache as real ones do.
func scattered(ctx context.Context, items int) (*Graph, error) {
	random := rand.New(rand.NewPCG(0, 0))
	order, n := random.Perm(items), &Neighbors{int64(items), 16, make([]int32, 16*items), make([]float32, 16*items)}
	for i, row := range order {
		for at := 16 * row; at < 16*(row+1); at++ {
			n.Rows[at], n.Similarities[at] = int32(order[(i+1+random.IntN(200))%items]), random.Float32()
		}
	}
	return Link(ctx, tensor.Host, n)
}

func TestAWalkIsBoundedAroundAHub(t *testing.T) {
	const items = 50_000
	n := &Neighbors{items, 1, make([]int32, items), slices.Repeat([]float32{1}, items)}
	n.Rows[0] = 1
	g, err := Link(t.Context(), tensor.Host, n)
	if err != nil || !g.Fits(items) {
		t.Fatal(err)
	}
	var w Walk
	for _, row := range []int32{0, 7} {
		if w.Spread(g, []Seed{{row, 1}}); len(w.visits) > 2 {
			t.Errorf("a walk from %d met %d items", row, len(w.visits))
		}
	}
	if path, err := g.Path(t.Context(), 7, 9); err != nil || !slices.Equal(path, []Step{{7, 1}, {0, 1}, {9, 1}}) {
		t.Error(path, err)
	}
}

func BenchmarkRequest(b *testing.B) {
	const items = 200_000
	g, err := scattered(b.Context(), items)
	if err != nil {
		b.Fatal(err)
	}
	var w Walk
	rows, scores := make([]int32, 50), make([]float32, 50)
	for _, count := range []int{1, 5, MaxSeeds} {
		b.Run(fmt.Sprint(count, " seeds"), func(b *testing.B) {
			seeds := make([]Seed, count)
			for b.Loop() {
				for i := range seeds {
					seeds[i] = Seed{rand.Int32N(items), 1 / float32(count)}
				}
				w.Spread(g, seeds)
				w.Score(rows, scores)
			}
		})
	}
}
