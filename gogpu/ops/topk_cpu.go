package ops

import (
	"context"
	"math"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// topkOrder turns an element's bits into a key, which is smallest for the best.
type topkOrder struct{ sign, infinity, flip uint64 }

func orderOf(dtype tensor.DType, largest bool) topkOrder {
	o := topkOrder{infinity: map[tensor.DType]uint64{
		tensor.Float16: 0x1f << 10, tensor.BFloat16: 0xff << 7, tensor.Float32: 0xff << 23, tensor.Float64: 0x7ff << 52,
	}[dtype]}
	if !dtype.IsUnsigned() {
		o.sign = 1 << (8*dtype.Size() - 1)
	}
	if largest {
		o.flip = math.MaxUint64
	}
	return o
}

func (o topkOrder) key(bits uint64) uint64 {
	rising := bits ^ o.sign
	if o.infinity != 0 {
		magnitude := bits &^ o.sign
		if magnitude != bits {
			rising = o.sign - magnitude
		}
		if magnitude > o.infinity {
			rising = math.MaxUint64
		}
	}
	return rising ^ o.flip
}

// topkOnCPU keeps only what beats the k-th so far, as the filtered rung does.
func topkOnCPU[Bits uint8 | uint16 | uint32 | uint64](ctx context.Context, t *topk) error {
	order, each := orderOf(t.x.DType, t.largest), max(1, lineTask/t.length)
	return cpu.For(ctx, cpu.Workers(), dispatch.CeilDiv(t.rows, each), func(_ int, task int64) error {
		leaders := cpu.Leaders[uint64]{K: int(t.k)}
		for row := task * each; row < min(t.rows, (task+1)*each); row++ {
			x := tensor.Slice[Bits](t.x.At(row*t.length), t.length)
			leaders.Reset()
			for at, bits := range x {
				if at%lineTask == lineTask-1 && ctx.Err() != nil {
					return ctx.Err()
				}
				if key := order.key(uint64(bits)); leaders.Wants(key) {
					leaders.Offer(cpu.Ranked[uint64]{Key: key, ID: int64(at)})
				}
			}
			values, indices := tensor.Slice[Bits](t.values.At(row*t.k), t.k), tensor.Slice[int64](t.indices.At(row*t.k), t.k)
			for i, entry := range leaders.Best() {
				values[i], indices[i] = x[entry.ID], entry.ID
			}
		}
		return nil
	})
}
