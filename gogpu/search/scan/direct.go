package scan

import (
	"cmp"
	"context"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// Prepared is some of a search's queries, ready for kernels that choose their own rows to score with scan_score.cuh.
type Prepared struct {
	First, Count int64
	// Problem is the bytes of a Problem of scan_problem.cuh.
	Problem []byte
	// Spare is memory for the caller, with unknown contents.
	Spare uintptr
}

// Directly is Run with the caller's kernels, which queue launches for a batch of queries at a time. It gets `spare`
// bytes for each. Directly reports whether those kernels called any query crowded. It does not use the results or the lists.
func (s *Search) Directly(ctx context.Context, t *dispatch.Target, spare int64, queue func(Prepared) error) (anyCrowded bool, err error) {
	if err := s.check(t.Op); err != nil || s.Count == 0 {
		return false, err
	}
	const workspace, mostQueries = 128 << 20, 8192
	p := s.plan(t.GPU.Capability())
	p.rows.tiles = 0 // so it has no summaries
	batch := max(1, min(s.Count, mostQueries, workspace/(p.layOut(0, 1)+spare)))
	own := p.layOut(0, batch)
	room, release, err := t.Scratch(own + batch*spare)
	if err != nil {
		return false, err
	}
	defer release()
	p.layOut(room, batch)
	pinned, err := t.GPU.Pinned().Alloc(batch, device.Legacy)
	if err != nil {
		return false, err
	}
	defer pinned.Release()
	p.rows.verdicts = pinned.Ptr()
	for first := int64(0); first < s.Count && err == nil; first += batch {
		count := min(batch, s.Count-first)
		verdicts := tensor.Slice[verdict](p.rows.verdicts, count)
		clear(verdicts)
		if err = cmp.Or(ctx.Err(), p.prepare(t, first, count)); err == nil {
			err = queue(Prepared{first, count, cuda.BytesOf([]problem{p.rows.problem}), room + uintptr(own)})
		}
		if err := device.Drain(context.WithoutCancel(ctx), t.GPU, t.Stream); err != nil {
			return false, err
		}
		for i, v := range verdicts {
			if err := v.refusal(t.Op, s.FirstRow+first+int64(i)); err != nil {
				return false, err
			}
			anyCrowded = anyCrowded || v == crowded
		}
	}
	return anyCrowded, err
}
