package stages

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"

	"gogpu/gogpu/graph/geometry"
	"gogpu/gogpu/tensor"
)

const (
	// width is that of a point: its time, and 16 spatial coordinates.
	width = 17
	// Deeper categories count as their ancestor at this depth. Past it, float64 would lose the distances between siblings.
	maxDepth = 10
	// ontology_penalty wants a child at ln(1 + levelGap) from its parent. Over shorter edges space is nearly flat, and a
	// tree does not fit in it.
	levelGap = 3
	edge     = 2 * math.Ln2

	// A fit takes so many steps, or fewer if that would move more than fitMoves points.
	fitSteps, fitMoves = 300, 1 << 22
	fitRate, repulsion = 0.3, 0.15
	// A smaller tree is fitted on the CPU before a GPU's kernels would have compiled.
	smallTree = 4096
)

// tree has a root, which is node 0, and a node for each category and each of its ancestors. Parents come first.
type tree struct {
	parents, levels []int32
	children        [][]int32
}

// grow also returns the node of each path. Names are compared without their case.
func grow(paths [][]string) (t tree, nodes []int32) {
	type child struct {
		parent int32
		name   string
	}
	t, known := tree{[]int32{-1}, []int32{0}, [][]int32{nil}}, map[child]int32{}
	for _, path := range paths {
		var node int32
		for _, name := range path[:min(len(path), maxDepth)] {
			c := child{node, strings.ToLower(name)}
			if node = known[c]; node == 0 {
				node = int32(len(t.parents))
				known[c], t.children[c.parent] = node, append(t.children[c.parent], node)
				t.parents, t.levels, t.children = append(t.parents, c.parent), append(t.levels, t.levels[c.parent]+levelGap), append(t.children, nil)
			}
		}
		nodes = append(nodes, node)
	}
	return t, nodes
}

// hops is the number of edges between two nodes.
func (t *tree) hops(a, b int32) (count int) {
	for ; a != b; count++ {
		a, b = t.parents[max(a, b)], min(a, b)
	}
	return count
}

// relative draws a node below one of a node's ancestors, so that near and far ones both come up.
func (t *tree) relative(node int32, random *rand.Rand) int32 {
	if depth := t.levels[node] / levelGap; depth > 0 {
		for range 1 + random.Int32N(depth) {
			node = t.parents[node]
		}
	}
	for first := true; len(t.children[node]) > 0 && (first || random.IntN(2) == 0); first = false {
		node = t.children[node][random.IntN(len(t.children[node]))]
	}
	return node
}

func point(points []float64, node int32) []float64 { return points[int(node)*width:][:width] }

func inner(x, y []float64) float64 {
	sum := -x[0] * y[0]
	for i, value := range y[1:len(x)] {
		sum += x[i+1] * value
	}
	return sum
}

func setTime(x []float64) {
	x[0] = 0
	x[0] = math.Sqrt(1 + inner(x, x))
}

// sprout puts each node an edge from its parent, in a random direction. In 16 dimensions that is already a fair fit.
func (t *tree) sprout(random *rand.Rand) []float64 {
	points := make([]float64, len(t.parents)*width)
	points[0] = 1
	for node := int32(1); int(node) < len(t.parents); node++ {
		x, parent := point(points, node), point(points, t.parents[node])
		for i := 1; i < width; i++ {
			x[i] = random.NormFloat64()
		}
		// This is a step from the origin, boosted to the parent.
		scale := math.Sinh(edge) / math.Sqrt(inner(x, x))
		along := math.Cosh(edge) + scale*inner(x, parent)/(1+parent[0])
		for i := 1; i < width; i++ {
			x[i] = scale*x[i] + along*parent[i]
		}
		setTime(x)
	}
	return points
}

// fit descends ontology_penalty, which ties children to their parents, plus a term that spreads the rest: random
// relatives are pushed towards their distance in the tree.
func (t *tree) fit(ctx context.Context, device int) ([]float64, error) {
	count, random := int64(len(t.parents)), rand.New(rand.NewPCG(1, 2))
	if count < smallTree {
		device = tensor.Host
	}
	s := begin(ctx, device)
	defer s.end()
	points, partners := t.sprout(random), make([]int32, count)
	table := func(values []float64) tensor.Tensor { return lend(s, values, tensor.Float64, count, width).Tensor }
	others, pulls, pushes, slopes := make([]float64, len(points)), make([]float64, len(points)), make([]float64, len(points)), make([]float64, count)
	x, y, dx, dy := table(points), table(others), table(pushes), table(make([]float64, len(points)))
	gradient, each := table(pulls), lend(s, slopes, tensor.Float64).Tensor
	parents, levels := lend(s, t.parents, tensor.Int32).Tensor, lend(s, t.levels, tensor.Int32).Tensor
	steps := min(fitSteps, fitMoves/count)
	for step := range steps {
		for node := range int32(count) {
			partners[node] = t.relative(node, random)
			copy(point(others, node), point(points, partners[node]))
		}
		ontology := geometry.Ontology{Coords: array(x), Parents: array(parents), Levels: array(levels)}
		if err := s.run(geometry.PlanPenalty(s.request, ontology, array(each), nil, array(gradient))); err != nil {
			return nil, err
		}
		if err := s.run(geometry.PlanDistance(s.request, array(x), array(y), array(each))); err != nil {
			return nil, err
		}
		for node, partner := range partners {
			crowding := edge * float64(t.hops(int32(node), partner)) / max(slopes[node], edge/4)
			slopes[node] = repulsion * (1 - crowding*crowding)
		}
		if err := s.run(geometry.PlanDistanceBackward(s.request, array(each), array(x), array(y), array(dx), array(dy))); err != nil {
			return nil, err
		}
		for node := range int32(count) {
			// A parent's gradient is a sum over its children, so its step is shared among them.
			rate := fitRate * (1 - float64(step)/float64(steps)) / float64(1+len(t.children[node]))
			descend(point(points, node), point(pulls, node), point(pushes, node), rate)
		}
	}
	return points, nil
}

// descend follows the geodesic against the sum of two gradients, whose time coordinates are 0. It overwrites the first.
func descend(x, gradient, more []float64, rate float64) {
	for i := range gradient {
		gradient[i] += more[i]
	}
	// The hyperboloid's own gradient is g + (g·x)x, and its squared length is g·g + (g·x)².
	along := inner(gradient, x)
	size := math.Sqrt(inner(gradient, gradient) + along*along)
	if length := min(rate*size, edge); length > 0 {
		stay, move := math.Cosh(length), math.Sinh(length)/size
		for i := 1; i < width; i++ {
			x[i] = stay*x[i] - move*(gradient[i]+along*x[i])
		}
		setTime(x)
	}
}
