package store

import (
	"errors"
	"io/fs"
	"os"

	"gogpu/gogpu/fault"
)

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
