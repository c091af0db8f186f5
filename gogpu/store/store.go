// Package store keeps files on disk.
package store

import (
	"crypto/rand"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// CacheDir is GOGPU_CACHE_DIR, or a folder in the user's cache. It is "" when there is neither.
func CacheDir() string {
	if dir := os.Getenv("GOGPU_CACHE_DIR"); dir != "" {
		return dir
	}
	if home, err := os.UserCacheDir(); err == nil {
		return filepath.Join(home, "gogpu")
	}
	return ""
}

// Castagnoli is the table of CRC-32C, the checksum in gogpu's files.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Write replaces a file, and makes its folder. Readers see the old contents or the new, never a part.
func Write(path string, data []byte) error {
	return Stream(path, func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	})
}

// Stream is Write, for contents that are too large to hold. If write fails, the old file stays.
func Stream(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	old, missing := os.Stat(path)
	if missing == nil && !old.Mode().IsRegular() {
		return &fs.PathError{Op: "replace", Path: path, Err: errors.New("it is not a regular file")}
	}
	file, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".gogpu-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if missing == nil {
		_ = file.Chmod(old.Mode().Perm()) // a private file stays private, on file systems that have permissions
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
