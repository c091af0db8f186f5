package search

import "gogpu/gogpu/dispatch"

// route says which slots go where. A nil side stands for 0, 1, 2 and so on. What comes from `nowhere` has every
// bit set, which is the norm and the id of an unused slot. No slot may be both read and written.
type route struct {
	count    int64
	from, to []int32
	fromGPU  uintptr // `from`, when it is there already
}

const nowhere = -1

func (r *route) add(from, to int64) {
	r.count, r.from, r.to = r.count+1, append(r.from, int32(from)), append(r.to, int32(to))
}

// vacate marks a range of slots as unused.
func (r *route) vacate(first, end int64) {
	for slot := first; slot < end; slot++ {
		r.add(nowhere, slot)
	}
}

// lines are two arrays, whose elements have an even number of bytes.
type lines struct {
	dst, src uintptr
	bytes    int64
}

// planLines does all that can fail before a move, and returns the move, which fails only if the GPU is lost.
func (t *task) planLines(r route, arrays ...lines) (move func() error, err error) {
	if r.count == 0 {
		return func() error { return nil }, nil
	}
	if t.GPU != nil {
		if _, err := dispatch.Lines.On(t.GPU, struct{}{}); err != nil {
			return nil, err
		}
	}
	sides := [2]block{{values: r.fromGPU}}
	for i, slots := range [][]int32{r.from, r.to} {
		if slots != nil {
			if sides[i], err = upload(t, slots); err != nil {
				return nil, err
			}
		}
	}
	return func() error {
		for _, a := range arrays {
			if err := t.MoveLines(a.dst, a.src, a.bytes, sides[1].values, sides[0].values, r.count); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func (t *task) planMove(dst, src block, r route) (move func() error, err error) {
	return t.planLines(r, lines{dst.values, src.values, t.pitch}, lines{dst.norms, src.norms, 4}, lines{dst.ids, src.ids, 8})
}

func now(move func() error, err error) error {
	if err != nil {
		return err
	}
	return move()
}

func (t *task) move(dst, src block, r route) error { return now(t.planMove(dst, src, r)) }

func (t *task) moveLines(dst, src uintptr, bytes int64, r route) error {
	return now(t.planLines(r, lines{dst, src, bytes}))
}

// counting returns the numbers from first up to end.
func counting(first, end int64) []int32 {
	numbers := make([]int32, end-first)
	for i := range numbers {
		numbers[i] = int32(first) + int32(i)
	}
	return numbers
}
