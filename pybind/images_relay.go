package pybind

import (
	"context"
	"strings"

	"gogpu/gogpu/images"
	"gogpu/gogpu/images/files"
)

// ListedSizes returns the bytes of each input, when it was listed.
func ListedSizes(listing Handle) (sizes []int64, err error) {
	l, err := resultOf[*files.Listing](listing)
	if err != nil {
		return nil, err
	}
	for _, in := range l.Inputs {
		sizes = append(sizes, in.Size())
	}
	return sizes, nil
}

// ReadImages starts images.ReadBatch.
func ReadImages(listing, sink Handle, first, end int64) (Handle, Pending) {
	return later(func(ctx context.Context) ([]images.Relayed, error) {
		l, err := resultOf[*files.Listing](listing)
		if err != nil {
			return nil, err
		}
		to, err := lookUp[images.Sink](sink)
		if err != nil {
			return nil, err
		}
		return images.ReadBatch(ctx, l.Inputs, to, int(first), int(end))
	})
}

// WriteImages starts images.WriteBatch, on files that lie end to end in a dense vector of bytes.
func WriteImages(sink Handle, indexes, sizes []int64, data *Value) (Handle, Pending) {
	batch, rest := make([]images.Relayed, len(indexes)), data.bytes()
	for i, size := range sizes {
		batch[i], rest = images.Relayed{Index: int(indexes[i]), Data: rest[:size]}, rest[size:]
	}
	return later(func(ctx context.Context) ([]images.Relayed, error) {
		to, err := lookUp[images.Sink](sink)
		if err != nil {
			return nil, err
		}
		return batch, images.WriteBatch(ctx, to, batch)
	})
}

// RelayedImage is an images.Relayed, without its data.
type RelayedImage struct {
	Index, Size int
	Skipped     bool
	Error       string
}

// RelayedImages describes the result of ReadImages or WriteImages.
func RelayedImages(batch Handle) (found []RelayedImage, err error) {
	all, err := resultOf[[]images.Relayed](batch)
	found = make([]RelayedImage, len(all))
	for i, r := range all {
		if found[i] = (RelayedImage{Index: r.Index, Size: len(r.Data), Skipped: r.Skipped}); r.Err != nil {
			found[i].Error = strings.ToValidUTF8(r.Err.Error(), "\ufffd")
		}
	}
	return found, err
}

// CopyRelayed puts the files of ReadImages end to end in a dense vector of bytes.
func CopyRelayed(batch Handle, out *Value) error {
	all, err := resultOf[[]images.Relayed](batch)
	rest := out.bytes()
	for _, r := range all {
		rest = rest[copy(rest, r.Data):]
	}
	return err
}
