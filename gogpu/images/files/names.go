package files

import (
	"fmt"
	"path/filepath"
	"strings"

	"gogpu/gogpu/images/codec"
)

// outputName is settled before its input is read, so that it cannot depend on which image finishes first.
type outputName struct {
	own  string // used if it suits the format
	stem string // otherwise, with the format's extension
}

func (n outputName) as(format codec.Format) string {
	if promised, ok := codec.FormatOf(n.own); ok && promised == format {
		return n.own
	}
	return n.stem + format.Extension()
}

var writable = []codec.Format{codec.JPEG, codec.PNG, codec.TIFF, codec.BMP}

// assignNames gives no two inputs the same name, whatever their formats turn out to be. An input keeps the name that an
// earlier run gave it. Otherwise it has its own, and for another format the first free one of a.png, a.webp.png, a-2.png.
func assignNames(inputs []Input, earlier []string, foldCase bool) []outputName {
	owners := map[string]int{}
	claim := func(owner int, names ...string) bool {
		for i, name := range names {
			if foldCase {
				names[i] = strings.ToLower(name)
			}
			if other, taken := owners[names[i]]; taken && other != owner {
				return false
			}
		}
		for _, name := range names {
			owners[name] = owner
		}
		return true
	}
	const folder = -1
	names := make([]outputName, len(inputs))
	for i, name := range earlier {
		if name != "" && claim(i, name) {
			names[i].own = name
		}
	}
	for _, in := range inputs {
		for dir := filepath.Dir(in.name); dir != "."; dir = filepath.Dir(dir) {
			claim(folder, dir)
		}
	}
	for i, in := range inputs {
		if _, isImage := codec.FormatOf(in.name); isImage && names[i].own == "" && claim(i, in.name) {
			names[i].own = in.name
		}
	}
	claimStem := func(i int, stem string) bool {
		all := make([]string, len(writable))
		for j, format := range writable {
			all[j] = stem + format.Extension()
		}
		names[i].stem = stem
		return claim(i, all...)
	}
	numbers := map[string]int{}
	for i, in := range inputs {
		stem := in.name
		if _, isImage := codec.FormatOf(stem); isImage {
			stem = strings.TrimSuffix(stem, filepath.Ext(stem))
		}
		for found := claimStem(i, stem) || names[i].own != "" && claimStem(i, in.name); !found; {
			numbers[stem]++
			found = claimStem(i, fmt.Sprintf("%s-%d", stem, numbers[stem]+1))
		}
	}
	return names
}
