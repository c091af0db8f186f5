// Package walk builds and searches graphs in which every vector links to a fixed number of others, on a GPU or the CPU.
//
// The links are chosen as in CAGRA (Ootomo and others, 2024), from ranks alone. A search starts from the best of a set
// of entries, so the graph need not be connected. All addresses are on the target's device.
package walk

import "gogpu/gogpu/tensor"

// The limits of a graph's degree.
const (
	MinDegree = 2
	MaxDegree = 128
)

// None is a link that leads nowhere.
const None = -1

// Graph is the links between nodes, which are numbered as their rows are.
type Graph struct {
	// Links has Degree int32 for each of the first Linked nodes, and each is None or one of those nodes. A search can
	// only find a later node if it is an entry.
	Links          uintptr
	Degree, Linked int64
}

func (g *Graph) row(node int64) []int32 {
	return tensor.Slice[int32](g.Links+uintptr(node*g.Degree*4), g.Degree)
}

// parents is the number of nodes whose links a step follows together. More make fewer steps, and some needless scores.
func (g *Graph) parents(beam int64) int64 {
	const mostParents, mostReach = 128, 512 // as in walk_beam.cuh
	return max(1, min(mostReach/g.Degree, beam/4, mostParents))
}

// steps is far more than a search usually takes. It bounds one that follows a long chain.
func (g *Graph) steps(beam int64) int64 { return 4*beam/g.parents(beam) + 256 }
