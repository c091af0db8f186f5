package files

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// publish makes a file appear whole, and makes its folder. Unlike store.Write it does not wait for the disk, which
// would bound the pipeline: the journal's checksums find what a power cut has damaged.
func publish(path string, data []byte) error {
	err := writeUnnamed(path, data)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		err = writeUnnamed(path, data)
	}
	if err == nil || full(err) {
		return err
	}
	return writeDraft(path, data)
}

func full(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// draftOf is the same in every run, so that writing the file again clears away what a kill has left.
func draftOf(path string) string {
	sum := sha256.Sum256([]byte(filepath.Base(path)))
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".gogpu-%x.part", sum[:8]))
}

// writeUnnamed writes a file that has no name until it is whole, and so vanishes if the process is killed.
func writeUnnamed(path string, data []byte) error {
	file, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, 0o666)
	if err != nil {
		return err
	}
	link := func(to string) error {
		return unix.Linkat(unix.AT_FDCWD, fmt.Sprintf("/proc/self/fd/%d", file.Fd()), unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW)
	}
	if _, err = file.Write(data); err == nil {
		err = link(path)
	}
	if errors.Is(err, fs.ErrExist) { // a link cannot replace a file
		draft := draftOf(path)
		_ = os.Remove(draft)
		err = replace(path, draft, link(draft))
	}
	return cmp.Or(err, file.Close())
}

// writeDraft is for file systems without unnamed files, such as NFS and FAT.
func writeDraft(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	draft := draftOf(path)
	_ = os.Remove(draft)
	return replace(path, draft, os.WriteFile(draft, data, 0o666))
}

func replace(path, draft string, err error) error {
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}
