package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// TryLock takes a file or folder for this process alone, unless another has it. A file system without locks gives an error.
func TryLock(file *os.File) (busy bool, err error) {
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// Unlock closes the file too. Closing alone would leave it locked while a forked child has it open.
func Unlock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	_ = file.Close()
}
