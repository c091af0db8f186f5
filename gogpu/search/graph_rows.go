package search

import (
	"cmp"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// scoped runs part of a task in some format, and frees what that part allocates.
func (t *task) scoped(f format, work func(*task) error) error {
	part := *t
	part.format, part.owned = f, nil
	defer func() {
		for _, b := range part.owned {
			b.release()
		}
	}()
	return cmp.Or(t.ctx.Err(), work(&part), part.wait())
}

// inPieces is scoped for each piece of so many whole rows.
func (x *graphed) inPieces(t *task, count, bytes int64, work func(t *task, first, count int64) error) error {
	step := dispatch.RoundUp(x.whole.rowsIn(bytes), 32) // so that a piece starts at a word of a bitmap
	for first := int64(0); first < count; first += step {
		if err := t.scoped(x.whole, func(t *task) error { return work(t, first, min(step, count-first)) }); err != nil {
			return err
		}
	}
	return nil
}

// viewOf is an index that can only score some contents.
func viewOf(f format, c *contents) *Index { return &Index{format: f, contents: c} }

// store is ingest, into the index's own kind of rows.
func (x *graphed) store(t *task, rows block, vectors *dispatch.Operand) error {
	if x.codes == nil {
		return t.ingest(rows, vectors, 0)
	}
	return x.inPieces(t, vectors.Shape[0], chunkBytes, func(t *task, first, count int64) error {
		whole, err := t.allocRows(count)
		if err != nil {
			return err
		}
		piece, coded := *vectors, x.from(rows, first)
		piece.Tensor = someRows(vectors.Tensor, first, count)
		if err := t.ingest(whole, &piece, first); err != nil {
			return err
		}
		if err := x.codes.Encode(t.ctx, &t.Target, coded.values, whole.values, count); err != nil {
			return err
		}
		return x.measure(t, coded, first, count, vectors.Name)
	})
}

// measure checks coded rows as ingest would their values, and sets their norms.
func (x *graphed) measure(t *task, coded block, numbered, count int64, name string) error {
	room, err := t.allocRows(2 * count)
	if err != nil {
		return err
	}
	if err := x.codes.Decode(t.ctx, &t.Target, room.values, coded.values, 0, count); err != nil {
		return err
	}
	decoded := dispatch.Operand{Tensor: t.view(room, count), Name: name, Producer: t.Stream, Read: true}
	return t.ingest(block{values: t.from(room, count).values, norms: coded.norms}, &decoded, numbered)
}

// expand copies the values and norms of some slots to new, whole rows. The task must have that format.
func (x *graphed) expand(t *task, rows block, r route) (whole block, err error) {
	if whole, err = t.allocRows(r.count); err != nil {
		return whole, err
	}
	if err := t.moveLines(whole.norms, rows.norms, 4, r); err != nil {
		return whole, err
	}
	if x.codes == nil {
		return whole, t.moveLines(whole.values, rows.values, t.pitch, r)
	}
	chosen := block{values: r.fromGPU}
	if r.from != nil {
		if chosen, err = upload(t, r.from); err != nil {
			return whole, err
		}
	}
	return whole, x.codes.Decode(t.ctx, &t.Target, whole.values, rows.values, chosen.values, r.count)
}

func routeFrom(slots []int32) route { return route{count: int64(len(slots)), from: slots} }

// dense hands out the vectors in some slots as gather does, with a task for each piece.
func (x *graphed) dense(t *task, rows block, slots []int32, use func(t *task, first int64, chunk tensor.Tensor) error) error {
	return x.inPieces(t, int64(len(slots)), chunkBytes/2, func(t *task, first, count int64) (err error) {
		rows, slots := rows, slots[first:first+count]
		if x.codes != nil {
			if rows, err = x.expand(t, rows, routeFrom(slots)); err != nil {
				return err
			}
			slots = counting(0, count)
		}
		return t.gather(rows, slots, func(within int64, chunk tensor.Tensor) error { return use(t, first+within, chunk) })
	})
}

func (x *graphed) vectors(t *task, slots []int32, use func(int64, tensor.Tensor) error) error {
	return x.dense(t, x.rows, slots, func(_ *task, first int64, chunk tensor.Tensor) error { return use(first, chunk) })
}

// scanPieceBytes bounds the rows that an exact search decodes at a time.
const scanPieceBytes = 256 << 20

// scan searches exactly.
func (x *graphed) scan(t *task, p plan) error {
	switch {
	case x.codes == nil:
		return x.score(t, p)
	case p.slots == 0:
		return t.scoped(x.whole, func(t *task) error { return viewOf(x.whole, &contents{}).score(t, p) })
	case p.slots <= x.whole.rowsIn(scanPieceBytes):
		return t.scoped(x.whole, func(t *task) error { return x.scanPiece(t, p, 0, p.slots) })
	}
	// A first pass over no rows checks the queries, so that an error has the right number.
	none := p
	none.slots = 0
	err := x.scan(t, none)
	for first, step := int64(0), chunkBytes/(p.k*hitBytes); first < p.count() && err == nil; first += step {
		some := p
		some.queries = someRows(p.queries, first, min(step, p.count()-first))
		some.scores, some.ids = p.scores+uintptr(first*p.k*4), p.ids+uintptr(first*p.k*8)
		err = x.scanPieces(t, some)
	}
	return err
}

func (x *graphed) scanPiece(t *task, p plan, first, count int64) (err error) {
	coded := x.from(p.rows, first)
	if p.rows, err = x.expand(t, coded, route{count: count}); err != nil {
		return err
	}
	if p.rows.ids, p.slots = coded.ids, count; p.allow != 0 {
		p.allow += uintptr(first / 8)
	}
	c := &contents{rows: p.rows}
	if t.GPU == nil {
		c.ids = x.ids[first : first+count]
	}
	return viewOf(x.whole, c).score(t, p)
}

// scanPieces joins the results of each piece on the host.
func (x *graphed) scanPieces(t *task, p plan) error {
	best := slices.Repeat([]cpu.Leaders[float32]{{K: int(p.k)}}, int(p.count()))
	scores, ids := make([]float32, p.count()*p.k), make([]int64, p.count()*p.k)
	err := x.inPieces(t, p.slots, scanPieceBytes, func(t *task, first, count int64) error {
		if err := x.scanPiece(t, p, first, count); err != nil {
			return err
		}
		if err := cmp.Or(dispatch.Fetch(t.ctx, &t.Target, scores, p.scores), dispatch.Fetch(t.ctx, &t.Target, ids, p.ids)); err != nil {
			return err
		}
		sign, _ := t.costOf(1)
		for i, id := range ids {
			if id != noID {
				best[int64(i)/p.k].Offer(hit{Key: sign * scores[i], ID: id})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range p.count() {
		t.report(best[i].Best(), scores[i*p.k:][:p.k], ids[i*p.k:][:p.k])
	}
	return cmp.Or(dispatch.Send(t.ctx, &t.Target, p.scores, scores), dispatch.Send(t.ctx, &t.Target, p.ids, ids))
}
