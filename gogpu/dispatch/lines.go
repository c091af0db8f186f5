package dispatch

import (
	"context"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/tensor"
)

// Lines is the kernel behind MoveLines.
var Lines = &Builtin[struct{}]{File: "copy/lines.cu", Entry: "copy_lines"}

// MoveLines copies line from[i] of src to line to[i] of dst, for each i below count. Lines have an even number of bytes.
// The lists are int32 on the target, and a null one stands for 0, 1, 2 and so on. Line -1 of src has every bit set.
func (t *Target) MoveLines(dst, src uintptr, bytes int64, to, from uintptr, count int64) error {
	if count == 0 {
		return nil
	}
	if t.GPU != nil {
		word := Alike(int64(dst|src) | bytes)
		words := bytes / word
		threads := min(32, words&-words) // for each line
		if words >= 32 {
			threads = 32
		}
		return Lines.Launch(t, struct{}{}, Flat(count*threads), int64(dst), int64(src), int64(from), int64(to), count, words, word, threads)
	}
	at := func(list uintptr, i int64) int64 {
		if list == 0 {
			return i
		}
		return int64(tensor.Slice[int32](list, count)[i])
	}
	return cpu.Chunks(context.Background(), count, max(1, 1<<20/bytes), func(i, end int64) {
		for ; i < end; i++ {
			line := tensor.Slice[byte](dst+uintptr(at(to, i)*bytes), bytes)
			if source := at(from, i); source >= 0 {
				copy(line, tensor.Slice[byte](src+uintptr(source*bytes), bytes))
				continue
			}
			for j := range line {
				line[j] = 0xff
			}
		}
	})
}
