package measure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
)

const (
	maxBaselineBytes = 16 << 20
	baselinePatience = time.Minute
)

// ReadBaselines returns the timings in a file. One that does not exist has none.
func ReadBaselines(path string) ([]StoredTiming, error) {
	file, err := openBaselines(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	contents, err := loadBaselines(file)
	var timings []StoredTiming
	for _, entry := range contents.entries {
		timings = append(timings, entry.StoredTiming)
	}
	return timings, err
}

// RecordBaseline adds a timing to a file, or replaces its like. Processes that do so at once take turns.
// The path must not be a link, which would be replaced.
func RecordBaseline(ctx context.Context, path string, timing StoredTiming) error {
	if err := timing.Validate(); err != nil {
		return err
	}
	file, err := lockBaselines(ctx, path)
	if err != nil {
		return err
	}
	defer store.Unlock(file)
	contents, err := loadBaselines(file)
	if err != nil {
		return err
	}
	if at, found := slices.BinarySearchFunc(contents.entries, baselineEntry{StoredTiming: timing}, bySlot); found {
		contents.entries[at].StoredTiming = timing
	} else {
		contents.entries = slices.Insert(contents.entries, at, baselineEntry{StoredTiming: timing})
	}
	data, err := contents.encode()
	if err != nil {
		return err
	}
	if len(data) > maxBaselineBytes {
		return fault.Value.Errorf("%s would grow past the limit of %s for baselines", path, fault.Bytes(maxBaselineBytes))
	}
	before, err := file.Stat()
	if err == nil {
		err = store.Write(path, data)
	}
	if err == nil {
		_ = os.Chmod(path, before.Mode()) // the timing is safe, even where modes are not kept
	}
	return err
}

func openBaselines(path string, flags int) (*os.File, error) {
	// Opening a pipe would wait for its other end.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Value.Errorf("%s is a folder or a device, not a file of baselines", path)
	}
	return os.OpenFile(path, flags, 0o666)
}

func loadBaselines(file *os.File) (baselineFile, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxBaselineBytes+1))
	if err != nil {
		return baselineFile{}, err
	}
	if len(data) > maxBaselineBytes {
		return baselineFile{}, fault.Value.Errorf("%s is past the limit of %s for baselines", file.Name(), fault.Bytes(maxBaselineBytes))
	}
	contents, err := decodeBaselines(data)
	if err != nil {
		return baselineFile{}, fault.Value.Errorf("%s %w", file.Name(), err)
	}
	return contents, nil
}

// lockBaselines locks the file itself, so that no lock file is left in the user's repository.
func lockBaselines(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < baselinePatience; time.Sleep(2 * time.Millisecond) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		file, err := openBaselines(path, os.O_RDWR|os.O_CREATE)
		if err != nil {
			return nil, err
		}
		busy, err := store.TryLock(file)
		// The last holder may have put a new file in the place of this one.
		held, _ := file.Stat()
		if named, _ := os.Stat(path); !busy && err == nil && os.SameFile(held, named) {
			return file, nil
		}
		store.Unlock(file)
		if err != nil {
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
	}
	return nil, fmt.Errorf("another process has kept %s locked for %v", path, baselinePatience)
}
