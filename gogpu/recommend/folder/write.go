package folder

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
)

// litter may be in a folder that its user takes to be empty.
var litter = []string{".DS_Store", ".gitkeep", ".gitignore", "lost+found"}

func ours(name string) bool { return dataName.MatchString(name) || draftName.MatchString(name) }

// Check refuses a path that Write would: anything but a catalogue, an empty folder, or a place for a new one.
func Check(path string) error {
	if path == "" {
		return fault.Value.Errorf("expected the name of a folder")
	}
	nearest := filepath.Clean(path)
	info, err := os.Stat(nearest)
	for errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
		info, err = os.Stat(nearest)
	}
	if err == nil && !info.IsDir() {
		return fault.Value.Errorf("expected a folder, got a file")
	} else if err == nil {
		err = unix.Access(nearest, unix.W_OK)
	}
	if err != nil || nearest != filepath.Clean(path) {
		return store.Cause(err)
	}
	m, unreadable := readManifest(path)
	if m.Format == format && m.Version > version {
		return unreadable
	} else if m.Format == format {
		return nil
	}
	entries, err := os.ReadDir(path)
	hasData := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return dataName.MatchString(entry.Name()) })
	for _, entry := range entries {
		if name := entry.Name(); !ours(name) && (name != manifestName || !hasData) && !slices.Contains(litter, name) {
			return fault.Value.Errorf("it is not a catalogue, and holds %q: choose a new or empty folder", name)
		}
	}
	return store.Cause(err)
}

// Write replaces a catalogue with the files that write puts in a new folder. Whatever happens, the old one stays
// whole until the new one is. It never removes a file that it did not make.
func Write(ctx context.Context, path string, write func(data string) error) error {
	if err := Check(path); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return store.Cause(err)
	}
	held, err := os.Open(path)
	if err != nil {
		return store.Cause(err)
	}
	defer store.Unlock(held)
	// Writers take turns, as each clears away the others' files. A file system that cannot lock is used without.
	for busy, _ := store.TryLock(held); busy; busy, _ = store.TryLock(held) {
		if time.Sleep(20 * time.Millisecond); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	sweep(path)
	defer sweep(path)
	m := manifest{format, version, "data-" + rand.Text()[:16], map[string]digest{}}
	data := filepath.Join(path, m.Data)
	if err := os.Mkdir(data, 0o777); err != nil {
		return store.Cause(err)
	}
	if err := write(data); err != nil {
		return store.Cause(err)
	}
	if err := m.list(ctx, data); err != nil {
		return store.Cause(err)
	}
	text, err := json.MarshalIndent(m, "", " ")
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	_ = held.Sync() // so that after a power cut the manifest names nothing that is lost. Not every file system can.
	err = store.Write(filepath.Join(path, manifestName), append(text, '\n'))
	_ = held.Sync()
	return store.Cause(err)
}

// list takes the digests of the files, and waits for the disk to have their names.
func (m *manifest) list(ctx context.Context, data string) error {
	var names []string
	err := fs.WalkDir(os.DirFS(data), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			names = append(names, name)
		} else if folder, err := os.Open(filepath.Join(data, name)); err == nil {
			_, _ = folder.Sync(), folder.Close()
		}
		return err
	})
	if err != nil {
		return err
	}
	found, err := digests(ctx, data, names)
	for i, name := range names {
		m.Files[name] = found[i]
	}
	return err
}

// sweep removes all that writers have made, other than what the manifest now names.
func sweep(path string) {
	m, err := readManifest(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if ours(entry.Name()) && entry.Name() != m.Data {
			_ = os.RemoveAll(filepath.Join(path, entry.Name())) // the next writer tries again
		}
	}
}
