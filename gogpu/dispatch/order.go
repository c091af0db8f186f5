package dispatch

import (
	"slices"

	"gogpu/gogpu/device"
	"gogpu/gogpu/tensor"
)

// Ordered calls queue with the stream placed after earlier work on the operands, and places later work after it.
// A graph that is being captured cannot wait for work outside it, so there the order is the caller's to keep.
func (t *Target) Ordered(operands []*Operand, queue func() error) error {
	if t.GPU == nil || t.inOrder(operands) {
		return queue()
	}
	if t.Capturing() {
		// torch's stream may be part of the same graph, and memory that it has just handed out may still be in use there.
		if i := slices.IndexFunc(operands, func(o *Operand) bool { return o.Torch && o.Device != tensor.Host }); i >= 0 {
			if inside, _ := t.GPU.Capturing(operands[i].Producer); inside {
				if err := device.Order(t.GPU, operands[i].Producer, t.Stream); err != nil {
					return err
				}
			}
		}
		return queue()
	}
	ordered := t.Stream
	for _, o := range operands {
		if o.Device == tensor.Host {
			continue
		}
		var err error
		if o.Buffer != nil {
			err = o.Buffer.Acquire(t.Stream, o.Write)
		}
		if err == nil && (o.Buffer == nil || o.Torch) && o.Producer != ordered {
			ordered, err = o.Producer, device.Order(t.GPU, o.Producer, t.Stream)
		}
		if err != nil {
			return err
		}
	}
	// An op that fails may have queued part of its work, so the marks are made either way.
	first := queue()
	for _, o := range operands {
		var err error
		switch {
		case o.Device == tensor.Host:
		case o.Buffer != nil:
			err = o.Buffer.Mark(t.Stream, o.Write)
		case !t.chosen:
			// The array's own library will go on using its stream, unaware of ours.
			err = device.Order(t.GPU, t.Stream, o.Producer)
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func (t *Target) inOrder(operands []*Operand) bool {
	for _, o := range operands {
		if o.Device != tensor.Host && (o.Buffer != nil || o.Producer != t.Stream) {
			return false
		}
	}
	return true
}
