package files

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 4 << 30

// Read returns an image file's bytes. Of a file that is not an image it returns only the start,
// which is enough for codec.Probe to say so. Its errors do not name the file.
func Read(path string) ([]byte, error) {
	file, size, err := OpenFile(path)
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
		return nil, Cause(err)
	}
	return start[:n], nil
}

// OpenFile looks before it opens, because opening a pipe waits for a writer.
func OpenFile(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return nil, 0, fault.Value.Errorf("expected a file, got a pipe or a device")
	}
	if err != nil {
		return nil, 0, Cause(err)
	}
	file, err := os.Open(path)
	if err == nil && info.IsDir() {
		_ = file.Close()
		return nil, 0, fault.Value.Errorf("expected a file, got a folder")
	}
	return file, info.Size(), Cause(err)
}

// Cause drops the system call and the path from an error.
func Cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}
