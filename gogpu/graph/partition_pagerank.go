package graph

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

var foldKernel = plainKernel("pagerank_fold")

// danglingBytes is the size of the first array of gpuSums, as which the parts send each other their dangling ranks.
const danglingBytes = 8 * gpuWidth

// PlanPageRank is that of a graph. The arrays may be on the host or any one GPU, and the call waits for the parts.
func (p *Partition) PlanPageRank(r dispatch.Request, options PageRankOptions, out *dispatch.Operand) (_ *dispatch.Call, err error) {
	whole := &pageRank{PageRankOptions: options, g: p.host, out: out, rankings: 1}
	if err := whole.check(); err != nil {
		return nil, err
	}
	whole.Run = func(ctx context.Context) error {
		return p.host.Run(ctx, &whole.Target, whole.Operands, func() error {
			if out.Len() == 0 {
				return nil
			}
			return p.employ(ctx, &whole.Target, nil, purpose{true, options.Weighted && p.host.Weighted}, func(c *crew) error {
				w, err := c.newWalker(whole)
				if err != nil {
					return err
				}
				return whole.rank(ctx, w)
			})
		})
	}
	whole.Target, err = p.place(pageRankOp, r, whole.Operands)
	return &whole.Call, err
}

// partWalker is the walker of one device, which may have only a part of the graph.
type partWalker interface {
	walker
	state() *walk
	// dangling returns the latest step's dangling ranks, on the part's device. It may use `room` for them.
	dangling(room uintptr) uintptr
	// fold adds those of other parts to them.
	fold(others uintptr, parts int64) error
}

// crewWalker takes each step on every part, and then lets them exchange their ghosts and their dangling ranks.
type crewWalker struct {
	*crew
	whole        *pageRank
	jumps        jumps
	walkers      []partWalker
	inboxes      []uintptr // of dangling ranks, with a place for each hand
	table        dealt     // the rankings side by side, through which jumps go out and ranks come back
	first, count int64
}

func (c *crew) newWalker(whole *pageRank) (w *crewWalker, err error) {
	w = &crewWalker{crew: c, whole: whole}
	if w.jumps, err = whole.jumps(c.ctx, c.home.take); err != nil {
		return nil, err
	}
	whole.widest, whole.padded = gpuWidth, whole.GPU != nil
	for _, h := range c.hands {
		if h.GPU == nil {
			whole.widest = cpuWidth
		}
		whole.padded = whole.padded || h.GPU != nil
	}
	var given jumps
	if w.jumps != nil {
		given = func(uintptr, int64, int64, int64) error { return nil } // start has dealt them
	}
	for _, h := range c.hands {
		own := *whole
		own.Target, own.g, own.out, own.share, own.vertices = h.Target, h.share.Graph, nil, h.share, whole.g.Nodes
		begin := own.onGPU
		if h.GPU == nil {
			begin = own.onCPU
		}
		each, err := begin(c.ctx, h.memory.take, given)
		if err != nil {
			return nil, err
		}
		bytes := int64(len(c.hands)+1) * danglingBytes // the last place is for its own
		inbox, err := h.memory.take(bytes)
		if err != nil {
			return nil, err
		}
		if err := h.Device.Zero(inbox, bytes, h.Stream); err != nil {
			return nil, err
		}
		w.walkers, w.inboxes = append(w.walkers, each), append(w.inboxes, inbox)
	}
	_, width := whole.group(0)
	w.table = dealt{crew: c}
	if w.table.whole, err = c.home.take(4 * whole.g.Nodes * width); err != nil {
		return nil, err
	}
	if w.table.sorted = w.table.whole; !c.ranges {
		w.table.sorted, err = c.home.take(4 * whole.g.Nodes * width)
	}
	return w, err
}

func (w *crewWalker) each(pick func(*walk) uintptr) (addresses []uintptr) {
	for _, each := range w.walkers {
		addresses = append(addresses, pick(each.state()))
	}
	return addresses
}

func (w *crewWalker) start(ctx context.Context, first int64, last bool) (int64, error) {
	count, width := w.whole.group(first)
	w.first, w.count, w.table.rowBytes = first, count, 4*width
	if w.jumps != nil {
		t := w.home.target
		if err := t.Device.Zero(w.table.whole, 4*w.host.Nodes*width, t.Stream); err != nil { // the CPU's jumps do not pad
			return 0, err
		}
		if err := w.jumps(w.table.whole, first, count, width); err != nil {
			return 0, err
		}
		w.table.rows = w.each(func(own *walk) uintptr { return own.teleport })
		if err := w.table.deal(); err != nil {
			return 0, err
		}
	}
	for _, each := range w.walkers {
		if _, err := each.start(ctx, first, last); err != nil {
			return 0, err
		}
	}
	return count, w.follow(last)
}

func (w *crewWalker) step(ctx context.Context, last bool) error {
	for _, each := range w.walkers {
		if err := each.step(ctx, last); err != nil {
			return err
		}
	}
	return w.follow(last)
}

func (w *crewWalker) follow(last bool) error {
	w.table.rows = w.each(func(own *walk) uintptr { return own.from })
	rowBytes := w.table.rowBytes
	if last {
		if err := w.table.collect(); err != nil {
			return err
		}
		return w.whole.deliver(w.ctx, w.table.whole, w.first, w.count, rowBytes/4)
	}
	transfers, err := w.haunt(w.table.rows, w.each(func(own *walk) uintptr { return own.from + uintptr(own.g.Nodes*rowBytes) }), rowBytes)
	if err != nil {
		return err
	}
	folds := false
	for i, h := range w.hands {
		if !h.dangling {
			continue
		}
		own := w.walkers[i].dangling(w.inboxes[i] + uintptr(len(w.hands)*danglingBytes))
		for j, to := range w.hands {
			if i != j {
				place := w.inboxes[j] + uintptr(i*danglingBytes)
				transfers, folds = append(transfers, dispatch.Transfer{To: &to.Target, From: &h.Target, Dst: place, Src: own, Bytes: danglingBytes}), true
			}
		}
	}
	if err := dispatch.Exchange(w.ctx, transfers...); err != nil || !folds {
		return err
	}
	for i, each := range w.walkers {
		if err := each.fold(w.inboxes[i], int64(len(w.hands))); err != nil {
			return err
		}
	}
	return nil
}

func (w *crewWalker) addChanges(ctx context.Context, before, latest *[gpuWidth]float64) error {
	for _, each := range w.walkers {
		if err := each.addChanges(ctx, before, latest); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) state() *walk { return w }

func (w *gpuWalker) dangling(uintptr) uintptr { return w.sumsOf(w.steps) }

func (w *cpuWalker) dangling(room uintptr) uintptr {
	for i, rank := range w.latest.dangling {
		tensor.Slice[uint64](room, gpuWidth)[i] = uint64(rank * fixedOne)
	}
	return room
}

func (w *gpuWalker) fold(others uintptr, parts int64) error {
	return foldKernel.Launch(&w.Target, struct{}{}, dispatch.Blocks(1, gpuWidth), int64(w.sumsOf(w.steps)), int64(others), parts)
}

func (w *cpuWalker) fold(others uintptr, parts int64) error {
	for _, ranks := range tensor.Slice[[gpuWidth]uint64](others, parts) {
		for i := range w.latest.dangling {
			w.latest.dangling[i] += float64(ranks[i]) / fixedOne
		}
	}
	return nil
}
