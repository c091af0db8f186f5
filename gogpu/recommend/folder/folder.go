// Package folder keeps a catalogue's files, so that they are replaced all at once.
//
// The files are in a subfolder with a random name, which never changes once written. catalog.json names that, and
// lists their sizes and checksums. So replacing that one file replaces them all.
package folder

import (
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
)

const (
	manifestName = "catalog.json"
	format       = "gogpu catalogue"
	version      = 1
)

// dataName matches the subfolders, and draftName what store.Write leaves when it is killed.
var (
	dataName  = regexp.MustCompile(`^data-[A-Z2-7]{16}$`)
	draftName = regexp.MustCompile(`^\.gogpu-[A-Z2-7]{26}$`)
)

type digest struct {
	Bytes int64  `json:"bytes"`
	CRC   uint32 `json:"crc32c"`
}

type manifest struct {
	Format  string            `json:"format"`
	Version int               `json:"version"`
	Data    string            `json:"data"`
	Files   map[string]digest `json:"files"`
}

// Damaged is the error for files that are not as they were written.
func Damaged(format string, args ...any) error {
	return fault.Value.Errorf("the catalogue is damaged: "+format, args...)
}

var errForeign = fault.Value.Errorf("it is not a catalogue: its %s is not gogpu's, or is damaged", manifestName)

func readManifest(path string) (m manifest, err error) {
	file, _, err := store.OpenFile(filepath.Join(path, manifestName))
	if err != nil {
		return m, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	err = json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&m)
	switch {
	case m.Format != format:
		return m, errForeign
	case m.Version > version:
		return m, fault.Value.Errorf("the catalogue has version %d, which is newer than this gogpu's %d: upgrade gogpu", m.Version, version)
	case err != nil || m.Version < 1 || !dataName.MatchString(m.Data):
		return m, Damaged("its %s cannot be read", manifestName)
	}
	return m, nil
}

// Copy is io.Copy that can be stopped.
func Copy(ctx context.Context, to io.Writer, from io.Reader) (total int64, err error) {
	for buffer := make([]byte, 1<<20); err == nil; {
		var bytes int64
		if bytes, err = io.CopyBuffer(to, io.LimitReader(from, 32<<20), buffer); bytes == 0 {
			break
		}
		if total += bytes; err == nil {
			err = ctx.Err()
		}
	}
	return total, err
}

func digests(ctx context.Context, data string, names []string) ([]digest, error) {
	all := make([]digest, len(names))
	return all, cpu.For(ctx, cpu.Workers(), int64(len(names)), func(_ int, i int64) error {
		file, _, err := store.OpenFile(filepath.Join(data, names[i]))
		if errors.Is(err, fs.ErrNotExist) {
			return Damaged("%q is missing", names[i])
		} else if err != nil {
			return fault.KindOf(err).Errorf("%q: %w", names[i], err)
		}
		defer file.Close() //nolint:errcheck // it is only read
		sum := crc32.New(store.Castagnoli)
		all[i].Bytes, err = Copy(ctx, sum, file)
		all[i].CRC = sum.Sum32()
		return err
	})
}

// Version is one saving's files, which have been checked.
type Version struct {
	data  string
	files map[string]digest
}

// Path is where a file or a subfolder is.
func (v *Version) Path(name string) string { return filepath.Join(v.data, name) }

// Read opens a file that the manifest lists.
func (v *Version) Read(name string, read func(file io.Reader, size int64) error) error {
	if _, listed := v.files[name]; !listed {
		return Damaged("%s does not list %q", manifestName, name)
	}
	file, size, err := store.OpenFile(v.Path(name))
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	return read(file, size)
}

func (v *Version) verify(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(v.files))
	if slices.ContainsFunc(names, func(name string) bool { return !filepath.IsLocal(name) }) {
		return Damaged("%s names a file outside the folder", manifestName)
	}
	found, err := digests(ctx, v.data, names)
	for i := 0; i < len(names) && err == nil; i++ {
		if want := v.files[names[i]]; found[i].Bytes != want.Bytes {
			err = Damaged("%q has %d bytes, not %d", names[i], found[i].Bytes, want.Bytes)
		} else if found[i] != want {
			err = Damaged("%q does not match its checksum", names[i])
		}
	}
	return err
}

// Read checks the folder's files, and calls read. If that fails because they have since been replaced, it starts again.
func Read(ctx context.Context, path string, read func(*Version) error) error {
	if info, err := os.Stat(path); err != nil {
		return store.Cause(err)
	} else if !info.IsDir() {
		return fault.Value.Errorf("expected a catalogue's folder, got a file: make a catalogue from a table with gogpu index")
	}
	var failed string
	var failure error
	for {
		m, err := readManifest(path)
		if errors.Is(err, fs.ErrNotExist) {
			return fault.Value.Errorf("it is not a catalogue: it has no %s", manifestName)
		} else if err != nil {
			return err
		} else if m.Data == failed {
			return failure
		}
		v := &Version{filepath.Join(path, m.Data), m.Files}
		if failed, failure = m.Data, v.verify(ctx); failure == nil {
			failure = read(v)
		}
		if failure == nil || ctx.Err() != nil {
			return failure
		}
	}
}
