package kmeans

import (
	"cmp"
	"slices"
)

// mostAveraged members stand for a larger list, so that no list's mean takes long. The sample's order is random.
const mostAveraged = 32 * rowsPerList

// groups holds the members of each list, as places in the sample.
type groups struct {
	members [][]int32
	rows    int
	splits  [][2]int // made in the last iteration
	uniform []bool   // lists whose halves did not part, as those of equal rows cannot
}

// seeds gives each list one row.
func seeds(lists, rows int64) *groups {
	g := &groups{members: make([][]int32, lists), rows: int(rows), uniform: make([]bool, lists)}
	for list := range lists {
		g.members[list] = []int32{int32(list % rows)}
	}
	return g
}

func (g *groups) collect(labels []int32) {
	for list := range g.members {
		g.members[list] = g.members[list][:0]
	}
	for row, list := range labels {
		g.members[list] = append(g.members[list], int32(row))
	}
}

// balance gives up the smallest lists, empty ones first, to halve the largest, and reports whether it did. Lloyd's
// method alone never moves a centroid from a cluster that has two to a pair of clusters that share one.
func (g *groups) balance() bool {
	size := func(list int) int { return len(g.members[list]) }
	for _, pair := range g.splits {
		if size(pair[0]) == 0 || size(pair[1]) == 0 {
			g.uniform[pair[0]], g.uniform[pair[1]] = size(pair[0]) > 0, size(pair[1]) > 0
		}
	}
	g.splits = g.splits[:0]
	var order []int
	for list := range g.members {
		if g.uniform[list] = g.uniform[list] && size(list) > 0; !g.uniform[list] {
			order = append(order, list)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(size(a), size(b)) })
	mean := float64(g.rows) / float64(len(g.members))
	for ; len(order) > 1; order = order[1 : len(order)-1] {
		small, large := order[0], order[len(order)-1]
		uneven := size(large) > 3*size(small) && float64(size(large)) > 1.5*mean
		if size(large) < 2 || size(small) > 0 && !uneven {
			break
		}
		// The means of two random halves differ most along the list's widest direction, and the next iteration cuts there.
		half := size(large) / 2
		g.members[small] = append(g.members[small][:0], g.members[large][half:]...)
		g.members[large] = g.members[large][:half]
		g.splits = append(g.splits, [2]int{small, large})
	}
	return len(g.splits) > 0
}

func (g *groups) averaged(list int64) []int32 {
	return g.members[list][:min(len(g.members[list]), mostAveraged)]
}
