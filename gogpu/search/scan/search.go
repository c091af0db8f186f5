package scan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Run searches on the target's stream, and waits for the result. Even when it fails, it leaves no work running.
func (s *Search) Run(ctx context.Context, t *dispatch.Target) error {
	if err := s.check(t.Op); err != nil || s.Count == 0 {
		return err
	}
	p := s.plan(t.GPU.Capability())
	p.count(t)
	batch := p.batch()
	bytes := p.layOut(0, batch)
	if bytes < 256<<20 { // a server's batches come in every size, and the pool would keep a block for each
		bytes = dispatch.PowerOfTwo(bytes)
	}
	workspace, release, err := t.Scratch(bytes)
	if err != nil {
		return err
	}
	defer release()
	p.layOut(workspace, batch)
	// The GPU writes its verdicts straight to the host, which saves copying them back.
	pinned, err := t.GPU.Pinned().Alloc(batch*(4+1), device.Legacy)
	if err != nil {
		return err
	}
	defer pinned.Release()
	p.chosen, p.rows.verdicts = pinned.Ptr(), pinned.Ptr()+uintptr(batch*4)
	for first := int64(0); first < s.Count && err == nil; first += batch {
		if err = ctx.Err(); err == nil {
			err = p.searchBatch(ctx, t, first, min(batch, s.Count-first))
		}
	}
	return err
}

func (p *plan) searchBatch(ctx context.Context, t *dispatch.Target, first, count int64) error {
	wait := func(queued error) error {
		return cmp.Or(queued, device.Drain(context.WithoutCancel(ctx), t.GPU, t.Stream))
	}
	verdicts := tensor.Slice[verdict](p.rows.verdicts, count)
	clear(verdicts)
	if err := wait(p.queue(t, first, count)); err != nil {
		return err
	}
	chosen := tensor.Slice[int32](p.chosen, count)[:0]
	for i, v := range verdicts {
		if err := v.refusal(t.Op, p.FirstRow+first+int64(i)); err != nil {
			return err
		}
		if v == crowded {
			chosen = append(chosen, int32(i))
		}
	}
	step := p.rows.spreadQueries(t.GPU.SMCount)
	for done, all := int64(0), int64(len(chosen)); done < all; done += step {
		queued := p.rows.spread(t, min(all-done, step), p.chosen+uintptr(4*done), p.resultsFrom(first))
		if err := cmp.Or(wait(queued), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (v verdict) refusal(op string, row int64) error {
	switch v {
	case notFinite:
		return fault.Value.Errorf("%s: row %d of queries holds NaN or infinity", op, row)
	case tooLong:
		return fault.Value.Errorf("%s: row %d of queries is too long to score in float32", op, row)
	default:
		return nil
	}
}

func (s *Search) check(op string) error {
	switch r := &s.Rows; {
	case !slices.Contains(types, s.QueryType) || !slices.Contains(types[:3], r.DType):
		return fault.Type.Errorf("%s: expected floating-point queries and rows, got %s and %s", op, s.QueryType, r.DType)
	case s.K < 1 || s.K > MaxK:
		return fault.Value.Errorf("%s: expected k from 1 to %d, got %d", op, MaxK, s.K)
	case r.Dim < 1 || r.Dim > MaxDim || r.Count > MaxRows:
		return fault.Value.Errorf("%s: expected at most %d rows of 1 to %d values, got %d of %d", op, MaxRows, MaxDim, r.Count, r.Dim)
	case s.Lists != nil && s.Probes < s.Lists.Centroids.Count && (s.Probes < 1 || s.Probes > MaxK):
		return fault.Value.Errorf("%s: expected 1 to %d probes, or one for every list, got %d", op, MaxK, s.Probes)
	}
	return nil
}

// count reports the work. For lists it takes them to be of one length, and to be probed evenly.
func (p *plan) count(t *dispatch.Target) {
	scored, read := float64(p.Rows.Count), float64(p.Rows.Count)
	if lists := float64(p.rows.lists); lists > 0 {
		share := float64(p.Probes) / lists
		scored, read = lists+scored*share, lists+read*(1-math.Pow(1-share, float64(p.Count)))
	}
	if p.Rows.DType != tensor.Float32 {
		t.Precision = p.Rows.DType.String()
	}
	given := p.Count * (p.Rows.Dim*p.QueryType.Size() + p.K*12)
	t.Count(2*scored*float64(p.Count*p.Rows.Dim), read*float64(p.rows.pitch+4)+float64(given))
}
