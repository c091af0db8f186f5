package images

import (
	"context"
	"errors"
	"syscall"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/images/files"
)

// Relayed is a file on its way to or from a pipeline on another machine. One process reads all the inputs and writes all
// the outputs, so a batch that is lost there has left no trace, and can be sent again.
type Relayed struct {
	Index   int
	Data    []byte
	Skipped bool
	Err     error // of this image alone
}

// ReadBatch reads the inputs from first to end, but for those that the sink has already.
func ReadBatch(ctx context.Context, inputs []files.Input, sink Sink, first, end int) ([]Relayed, error) {
	batch := make([]Relayed, end-first)
	return batch, cpu.For(ctx, readers, int64(len(batch)), func(_ int, i int64) error {
		r := &batch[i]
		r.Index = first + int(i)
		if _, r.Skipped = sink.Skip(r.Index); r.Skipped {
			return nil
		}
		if r.Data = inputs[r.Index].Data; inputs[r.Index].Path != "" {
			r.Data, r.Err = files.Read(inputs[r.Index].Anchored)
		}
		return nil
	})
}

// WriteBatch stores encoded images, and sets the Err of those that it could not.
func WriteBatch(ctx context.Context, sink Sink, batch []Relayed) error {
	return cpu.For(ctx, readers, int64(len(batch)), func(_ int, i int64) error {
		r := &batch[i]
		format, known := codec.Sniff(r.Data)
		if !known {
			r.Err = errors.New("its worker did not return an image")
		} else if _, r.Err = sink.Write(r.Index, format, r.Data); endsRun(r.Err) {
			return r.Err
		}
		return nil
	})
}

// endsRun reports whether a write failed as every later one would.
func endsRun(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS)
}
