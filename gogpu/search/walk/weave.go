package walk

import (
	"context"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

// Weave links the nodes from Linked up to End into a graph, whose Links have room for them.
//
// Each new node keeps those of its nearest neighbours that have the fewest detours: ways there through another
// neighbour, in which both steps rank higher than the direct one. It then offers itself to each that it keeps. The first
// half of a node's links are fixed, and its best offers displace the last of the others.
type Weave struct {
	Graph
	End int64
	// Near has room for NearBytes for each new node.
	Near uintptr
	// Offers has OfferBytes for each node, old or new. They must be zero, and are left so.
	Offers uintptr
}

// Neighbours is the number that a new node needs of its nearest, with itself.
func (g *Graph) Neighbours() int64 { return 2*g.Degree + 1 }

// NearBytes is the room for a node's neighbours.
func (g *Graph) NearBytes() int64 { return 2 * g.Degree * 4 }

// OfferBytes is the room for the offers to a node.
func (g *Graph) OfferBytes() int64 { return g.Degree / 2 * 8 }

func warps(count int64) cuda.Config {
	return dispatch.Blocks(dispatch.CeilDiv(count, weaveThreads/32), weaveThreads)
}

func (w *Weave) launch(t *dispatch.Target, kernel *dispatch.Builtin[struct{}], config cuda.Config, words ...int64) error {
	return kernel.LaunchStructs(t, struct{}{}, config, [][]int64{{int64(w.Links), w.Degree, w.Linked, w.End, int64(w.Near), int64(w.Offers)}}, words...)
}

// Note takes the results of searches for some new nodes: Neighbours int64 for each, best first, and -1 after the last.
// `nodes` has the int64 number of each, or is 0 if they count from `first`.
func (w *Weave) Note(t *dispatch.Target, found, nodes uintptr, first, count int64) error {
	if t.GPU == nil {
		w.noteOnCPU(found, nodes, first, count)
		return nil
	}
	return w.launch(t, noteKernel, warps(count), int64(found), int64(nodes), first, count)
}

// Finish makes the links, once every new node has been noted.
func (w *Weave) Finish(ctx context.Context, t *dispatch.Target) error {
	if t.GPU == nil {
		return w.finishOnCPU(ctx)
	}
	if err := w.launch(t, pruneKernel, dispatch.Blocks(w.End-w.Linked, weaveThreads)); err != nil {
		return err
	}
	if err := w.launch(t, offerKernel, warps(w.End-w.Linked)); err != nil {
		return err
	}
	return w.launch(t, acceptKernel, warps(w.End))
}

// Mend writes the links of the nodes that a removal leaves. `fates` has an int32 for each node: 0 if it keeps its number,
// -1 if it goes, and else 1 more than its new number. A link to a node that goes passes to one of that node's own.
func (g *Graph) Mend(ctx context.Context, t *dispatch.Target, mended, fates uintptr) error {
	if t.GPU == nil {
		return g.mendOnCPU(ctx, mended, fates)
	}
	return mendKernel.Launch(t, struct{}{}, warps(g.Linked), int64(mended), int64(g.Links), int64(fates), g.Degree, g.Linked)
}
