package images

import (
	"context"

	"golang.org/x/sync/semaphore"

	"gogpu/gogpu/images/codec"
)

// Item is the outcome for one source. The caller owns its blocks.
type Item struct {
	Index   int
	Err     error
	Skipped bool
	Output  string // where the sink has it
	Worker  int    // its place in the report's devices, or -1
	Decoder string
	Header  codec.Header

	Pixels, Encoded *Block
}

// Release gives back the item's blocks.
func (i *Item) Release() {
	i.Pixels.Release()
	i.Encoded.Release()
}

// A task is an image in flight. It belongs to the goroutine that last took it from a queue.
type task struct {
	Item
	file, decoded *Block
	forGPU        bool // nvJPEG may decode it
	fileShare     share
	pixelShare    share

	// Budgets are taken in input order. Otherwise later images could hold all of one while the caller waits for this one.
	turn, nextTurn chan struct{}
	read, done     chan struct{}
}

// A budget bounds bytes in flight.
type budget struct {
	size int64
	free *semaphore.Weighted
}

func newBudget(size int64) budget { return budget{max(size, 1), semaphore.NewWeighted(max(size, 1))} }

type share struct {
	of    *semaphore.Weighted
	bytes int64
}

// take waits for room. A request for more than there is gets all of it.
func (b budget) take(ctx context.Context, bytes int64) (share, error) {
	bytes = min(bytes, b.size)
	if err := b.free.Acquire(ctx, bytes); err != nil {
		return share{}, err
	}
	return share{b.free, bytes}, nil
}

func (s *share) release() {
	if s.of != nil {
		s.of.Release(s.bytes)
	}
	*s = share{}
}

func (t *task) dropFile() {
	t.file.Release()
	t.file = nil
	t.fileShare.release()
}

func (t *task) dropInputs() {
	t.dropFile()
	t.decoded.Release()
	t.decoded = nil
}

// A queue has room for every task in flight, so that sending never waits.
type queue chan *task

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, ctx.Err() == nil
	case <-ctx.Done():
		return value, false
	}
}
