package stages

import (
	"container/heap"
	"context"
	"math"
	"slices"
)

// Step is an item on a path, with its cosine to the one before. The first has 1.
type Step struct {
	Row        int32
	Similarity float32
}

// lead is the best known way to an item.
type lead struct {
	row, before, link int32 // before is a place
	length            float32
}

type prospect struct {
	place            int32
	length, estimate float32
}

type prospects []prospect

func (p prospects) Len() int           { return len(p) }
func (p prospects) Less(i, j int) bool { return p[i].estimate < p[j].estimate }
func (p prospects) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }
func (p *prospects) Push(x any)        { *p = append(*p, x.(prospect)) }

func (p *prospects) Pop() any {
	last := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	return last
}

// Path returns a shortest path between two items, with both ends, or nothing if there is none. It is A* with the
// landmarks' bounds, which unlike graph's SSSP stops at its goal, and so costs little between related items.
func (g *Graph) Path(ctx context.Context, from, to int32) ([]Step, error) {
	var known places
	known.reset()
	known.take(from)
	leads, open, goal := []lead{{row: from, before: -1}}, &prospects{{}}, g.marks(to)
	for taken := 0; open.Len() > 0; taken++ {
		if taken%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		best := heap.Pop(open).(prospect)
		here := leads[best.place]
		if here.row == to {
			return g.trace(leads, here), nil
		}
		if best.length > here.length {
			continue // a shorter way has been found since
		}
		for link := g.Offsets[here.row]; link < g.Offsets[here.row+1]; link++ {
			next := lead{g.Targets[link], best.place, link, here.length + g.Lengths[link]}
			place, fresh := known.take(next.row)
			if fresh {
				leads = append(leads, next)
			} else if next.length >= leads[place].length {
				continue
			}
			leads[place] = next
			if left := apart(g.marks(next.row), goal); left <= math.MaxFloat32 {
				heap.Push(open, prospect{place, next.length, next.length + left})
			}
		}
	}
	return nil, nil
}

func (g *Graph) trace(leads []lead, last lead) (steps []Step) {
	for ; last.before >= 0; last = leads[last.before] {
		steps = append(steps, Step{last.row, 1 - g.Lengths[last.link]*g.Lengths[last.link]/2})
	}
	steps = append(steps, Step{last.row, 1})
	slices.Reverse(steps)
	return steps
}
