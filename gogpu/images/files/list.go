// Package files finds a run's inputs, and names, writes and remembers its outputs.
package files

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/store"
)

// Input is a file, or with no Path, a file's bytes.
type Input struct {
	Path string
	Data []byte

	Anchored       string // Path from the root, since the caller may change its working folder. The other strings are parts of it.
	absolute       string // the same, cleaned
	name           string // below the folder that all the inputs share
	size, modified int64  // when it was listed, which is before it is read
	file, link     identity
}

// Size is its bytes, when it was listed.
func (in Input) Size() int64 { return max(in.size, int64(len(in.Data))) }

// identity tells files apart however they are reached. The zero value is no file.
type identity struct{ device, inode uint64 }

func identify(info fs.FileInfo, err error) identity {
	if err != nil {
		return identity{}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return identity{stat.Dev, stat.Ino}
}

// Listing is a run's inputs, in order.
type Listing struct {
	Inputs  []Input
	Ignored map[string]int // counts the folders' other files by extension
}

// List replaces each folder among the sources by the images in it and below it, in the order of their names. It passes
// over what is hidden, and outDir. A source that cannot be read stays in the list, to fail in its turn.
func List(ctx context.Context, sources []Input, outDir string) (*Listing, error) {
	l := &Listing{Ignored: map[string]int{}}
	here, _ := os.Getwd()
	out, root := identify(os.Stat(outDir)), ""
	for i, source := range sources {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if source.Path == "" {
			l.Inputs = append(l.Inputs, Input{Data: source.Data, name: fmt.Sprintf("%06d", i)})
			continue
		}
		prefix := ""
		if !filepath.IsAbs(source.Path) {
			prefix = strings.TrimSuffix(here, "/") + "/"
		}
		in, isFolder := look(prefix+source.Path, len(prefix))
		if !isFolder {
			l.Inputs, root = append(l.Inputs, in), shared(root, filepath.Dir(in.absolute))
			continue
		}
		if in.file == out {
			return nil, fault.Value.Errorf("the output folder %q is the input folder, and inputs are never overwritten: choose another", outDir)
		}
		if err := l.addFolder(ctx, in, out); err != nil {
			return nil, err
		}
		root = shared(root, in.absolute)
	}
	for i := range l.Inputs {
		if in := &l.Inputs[i]; in.Path != "" {
			in.name = strings.TrimPrefix(strings.TrimPrefix(in.absolute, root), "/")
		}
	}
	return l, nil
}

// look describes the file whose path, as it was given, is anchored[start:].
func look(anchored string, start int) (in Input, isFolder bool) {
	path := anchored[start:]
	info, err := os.Lstat(path)
	in = Input{Path: path, Anchored: anchored, absolute: filepath.Clean(anchored), link: identify(info, err)}
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		info, err = os.Stat(path)
	}
	if err != nil {
		return in, false
	}
	in.file, in.size, in.modified = identify(info, nil), info.Size(), info.ModTime().UnixNano()
	return in, info.IsDir()
}

// shared returns the deepest folder that holds both. An empty root is no folder yet.
func shared(root, folder string) string {
	root = cmp.Or(root, folder)
	for !strings.HasPrefix(folder+"/", root+"/") && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	return root
}

// addFolder visits each folder once, and under its own name rather than a link's where it has both.
func (l *Listing) addFolder(ctx context.Context, top Input, out identity) error {
	// A link to a folder above the top is a loop too.
	seen := map[identity]bool{}
	for up := top.Path; ; up += "/.." {
		id := identify(os.Stat(up))
		if seen[id] {
			break
		}
		seen[id] = true
	}
	seen[out] = true
	delete(seen, top.file)
	first := len(l.Inputs)
	for folders, links := []Input{top}, []Input(nil); len(folders)+len(links) > 0; {
		if len(folders) == 0 {
			folders, links = []Input{links[0]}, links[1:]
		}
		folder := folders[0]
		if folders = folders[1:]; seen[folder.file] {
			continue
		}
		seen[folder.file] = true
		entries, err := readNames(folder.Path)
		if err != nil {
			l.Inputs = append(l.Inputs, folder)
		}
		l.Inputs = slices.Grow(l.Inputs, len(entries))
		for _, name := range entries {
			if err := ctx.Err(); err != nil {
				return err
			}
			if strings.HasPrefix(name, ".") {
				continue
			}
			// Join would resolve a ".." that follows a link wrongly.
			switch in, isFolder := look(strings.TrimSuffix(folder.Anchored, "/")+"/"+name, len(top.Anchored)-len(top.Path)); {
			case isFolder && in.link != in.file:
				links = append(links, in)
			case isFolder:
				folders = append(folders, in)
			case isImage(in.Path):
				l.Inputs = append(l.Inputs, in)
			default:
				l.Ignored[strings.ToLower(filepath.Ext(name))]++
			}
		}
	}
	slices.SortFunc(l.Inputs[first:], func(a, b Input) int { return comparePaths(a.Path, b.Path) })
	return nil
}

func readNames(path string) ([]string, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// isImage goes by the name, since cameras' raw files look like TIFF, and by the contents where the name says nothing.
func isImage(path string) bool {
	if _, known := codec.FormatOf(path); known || filepath.Ext(path) != "" {
		return known
	}
	file, _, err := store.OpenFile(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, codec.SniffBytes)
	n, _ := file.Read(start)
	_, known := codec.Sniff(start[:n])
	return known
}

// comparePaths keeps a folder's contents together, by sorting the separator first.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}
