package files

import (
	"errors"
	"io"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/store"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 4 << 30

// Read returns an image file's bytes. Of a file that is not an image it returns only the start,
// which is enough for codec.Probe to say so. Its errors do not name the file.
func Read(path string) ([]byte, error) {
	file, size, err := store.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, codec.SniffBytes)
	n, err := file.ReadAt(start, 0)
	if _, known := codec.Sniff(start[:n]); known {
		if size > MaxBytes {
			return nil, fault.Value.Errorf("expected a file of at most %s, got %s", fault.Bytes(MaxBytes), fault.Bytes(size))
		}
		start = make([]byte, size)
		n, err = file.ReadAt(start, 0)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, store.Cause(err)
	}
	return start[:n], nil
}
