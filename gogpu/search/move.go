package search

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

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

func (r *route) at(i int64) (from, to int64) {
	if from, to = i, i; r.from != nil {
		from = int64(r.from[i])
	}
	if r.to != nil {
		to = int64(r.to[i])
	}
	return from, to
}

// lines are two arrays, whose elements have an even number of bytes.
type lines struct {
	dst, src uintptr
	bytes    int64
}

// planLines does all that can fail before a move, and returns the move, which fails only if the GPU is lost.
func (t *task) planLines(r route, arrays ...lines) (move func() error, err error) {
	if t.GPU == nil || r.count == 0 {
		return func() error { return moveOnCPU(r, arrays) }, nil
	}
	if _, err := moveRows.On(t.GPU, only{}); err != nil {
		return nil, err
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
			word := dispatch.Alike(int64(a.dst|a.src) | a.bytes)
			words := a.bytes / word
			threads := min(32, words&-words) // for each line
			if words >= 32 {
				threads = 32
			}
			err := moveRows.Launch(&t.Target, only{}, dispatch.Flat(r.count*threads),
				int64(a.dst), int64(a.src), int64(sides[0].values), int64(sides[1].values), r.count, words, word, threads)
			if err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func moveOnCPU(r route, arrays []lines) error {
	return cpu.Chunks(context.Background(), r.count, max(1, 1<<20/arrays[0].bytes), func(first, end int64) {
		for _, a := range arrays {
			for i := first; i < end; i++ {
				from, to := r.at(i)
				line := tensor.Slice[byte](a.dst+uintptr(to*a.bytes), a.bytes)
				if from != nowhere {
					copy(line, tensor.Slice[byte](a.src+uintptr(from*a.bytes), a.bytes))
					continue
				}
				for j := range line {
					line[j] = 0xff
				}
			}
		}
	})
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
