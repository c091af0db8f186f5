package graph

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
)

// crew is the parts that have vertices, at work on one call. One goroutine queues the work of them all.
type crew struct {
	*Partition
	ctx   context.Context
	home  arena // where the call's arrays are
	hands []*hand
}

type hand struct {
	dispatch.Target
	*share
	memory arena
	part   int
	// near says that it works on the stream of the call's arrays, and so can use them where they are.
	near bool
	// outbox has room for the rows that it sends.
	outbox uintptr
}

// employ runs work, and waits for every device. If `targets` is not nil, it says where each part works.
// Call it inside the host graph's Run.
func (p *Partition) employ(ctx context.Context, home *dispatch.Target, targets []dispatch.Target, use purpose, work func(*crew) error) error {
	shares, err := p.shares(ctx, home.Op, use)
	if err != nil {
		return err
	}
	c := &crew{Partition: p, ctx: ctx, home: arena{target: home}}
	defer c.home.release()
	for part, s := range shares {
		if s.Nodes == 0 {
			continue
		}
		own, release, err := dispatch.Beside(home.Op, p.devices[part])
		if err != nil {
			return err
		}
		defer release()
		h := &hand{Target: own, share: s, part: part}
		route, err := h.RouteFrom(home)
		if err != nil {
			return err
		}
		if h.near = route == dispatch.Local; targets != nil {
			h.Stream = targets[part].Stream
		} else if h.near {
			h.Stream = home.Stream
		}
		h.memory.target, c.hands = &h.Target, append(c.hands, h)
		defer h.memory.release()
	}
	// The CPU's work blocks, so the GPUs get theirs first.
	slices.SortStableFunc(c.hands, func(a, b *hand) int { return cmp.Compare(min(b.home, 0), min(a.home, 0)) })
	err = work(c)
	for _, h := range c.hands {
		err = cmp.Or(err, device.Drain(context.WithoutCancel(ctx), h.Device, h.Stream))
	}
	return err
}

// dealt is an array on the call's device, with a row for each vertex, and each hand's rows of it on its own device.
type dealt struct {
	*crew
	whole, sorted uintptr // the second is in the partition's order
	rowBytes      int64
	rows          []uintptr
}

// room prepares to deal an array out, or to collect it.
func (c *crew) room(whole uintptr, rowBytes int64) (d dealt, err error) {
	d = dealt{crew: c, whole: whole, sorted: whole, rowBytes: rowBytes}
	if !c.ranges {
		if d.sorted, err = c.home.take(c.host.Nodes * rowBytes); err != nil {
			return d, err
		}
	}
	for _, h := range c.hands {
		own := d.of(h)
		if !h.near {
			if own, err = h.memory.take(h.Nodes * rowBytes); err != nil {
				return d, err
			}
		}
		d.rows = append(d.rows, own)
	}
	return d, nil
}

func (d *dealt) of(h *hand) uintptr { return d.sorted + uintptr(d.firsts[h.part]*d.rowBytes) }

type orderKey struct{}

// reorder copies between the two orders, in either direction.
func (d *dealt) reorder(sort bool) error {
	if d.ranges {
		return nil
	}
	t := d.home.target
	order, err := Cached(d.ctx, d.host, t, orderKey{}, func(keep Keep) (uintptr, error) { return keepCopy(d.ctx, t, keep, d.order) })
	if err != nil {
		return err
	}
	if sort {
		return t.MoveLines(d.sorted, d.whole, d.rowBytes, 0, order, d.host.Nodes)
	}
	return t.MoveLines(d.whole, d.sorted, d.rowBytes, order, 0, d.host.Nodes)
}

// transfers are those from the call's device to the hands' rows, or back. Rows that are in place already have none.
func (d *dealt) transfers(out bool) (all []dispatch.Transfer) {
	for i, h := range d.hands {
		each := dispatch.Transfer{To: &h.Target, From: d.home.target, Dst: d.rows[i], Src: d.of(h), Bytes: h.Nodes * d.rowBytes}
		if !out {
			each.To, each.From, each.Dst, each.Src = each.From, each.To, each.Src, each.Dst
		}
		if !h.near || each.Dst != each.Src {
			all = append(all, each)
		}
	}
	return all
}

func (d *dealt) deal() error {
	if err := d.reorder(true); err != nil {
		return err
	}
	return dispatch.Exchange(d.ctx, d.transfers(true)...)
}

func (d *dealt) collect() error {
	if err := dispatch.Exchange(d.ctx, d.transfers(false)...); err != nil {
		return err
	}
	return d.reorder(false)
}

// haunt queues the packing of the rows that other parts need, and returns the transfers that fill each hand's ghosts.
// No call may have longer rows than the first.
func (c *crew) haunt(rows, ghosts []uintptr, rowBytes int64) (all []dispatch.Transfer, err error) {
	for i, h := range c.hands {
		count := h.sendsTo[len(c.devices)]
		if h.outbox == 0 {
			if h.outbox, err = h.memory.take(count * rowBytes); err != nil {
				return nil, err
			}
		}
		if err := h.MoveLines(h.outbox, rows[i], rowBytes, 0, h.sends, count); err != nil {
			return nil, err
		}
		for j, to := range c.hands {
			first, end := h.sendsTo[to.part], h.sendsTo[to.part+1]
			all = append(all, dispatch.Transfer{
				To: &to.Target, From: &h.Target, Bytes: (end - first) * rowBytes,
				Dst: ghosts[j] + uintptr(to.ghostsFrom[h.part]*rowBytes), Src: h.outbox + uintptr(first*rowBytes),
			})
		}
	}
	return all, nil
}
