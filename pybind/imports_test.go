package pybind

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// A package may import those of later layers, and its own layer's only when both are in one top folder, as device/cpu and device are.
var layers = [][]string{
	{"pybind"},
	{"serve"},
	{"recommend"},
	{"images", "search", "graph", "encode"},
	{"kernel", "ops", "measure"},
	{"dispatch", "nvjpeg"},
	{"device", "compile", "monitor", "nvtx", "cupti", "nsight"},
	{"tensor", "logs", "store", "libraries", "kernels"},
	{"fault"},
}

var onlyImporter = map[string]string{"gorgonia.org/cu": "gogpu/device/cuda", "github.com/NVIDIA/go-nvml": "gogpu/monitor"}

func layerOf(dir string) (top string, layer int) {
	top, _, _ = strings.Cut(strings.TrimPrefix(dir, "gogpu/"), "/")
	return top, slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, top) })
}

// objection says why a package may not have an import, or is empty.
func objection(dir, imported string) string {
	for library, owner := range onlyImporter {
		if strings.HasPrefix(imported, library) && dir != owner {
			return "only " + owner + " may"
		}
	}
	if dir == "pybind" && imported == "C" {
		return "pybind must stay plain Go"
	}
	fromTop, from := layerOf(dir)
	target, ours := strings.CutPrefix(imported, "gogpu/")
	switch toTop, to := layerOf(target); {
	case from < 0:
		return "its package has no layer"
	case ours && toTop != fromTop && to <= from:
		return "imports must go to a later layer"
	}
	return ""
}

func TestImportsRunOneWay(t *testing.T) {
	root, imports := os.DirFS(".."), 0
	for _, top := range []string{"gogpu", "kernels", "pybind"} {
		err := fs.WalkDir(root, top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "gogpu/internal/") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				imports++
				if why := objection(path.Dir(name), strings.Trim(spec.Path.Value, `"`)); why != "" {
					t.Errorf("%s imports %s: %s", name, spec.Path.Value, why)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if imports == 0 {
		t.Error("found no source")
	}
}

func TestWrongImportsAreNoticed(t *testing.T) {
	for _, c := range [][2]string{
		{"gogpu/tensor", "gogpu/gogpu/device"}, {"gogpu/ops", "gogpu/gogpu/measure"}, {"gogpu/ops", "gogpu/pybind"},
		{"gogpu/ops", "gogpu/gogpu/internal/testkit"}, {"gogpu/unlisted", "fmt"}, {"pybind", "C"},
		{"gogpu/dispatch", "gorgonia.org/cu"}, {"gogpu/device/cuda", "github.com/NVIDIA/go-nvml/pkg/nvml"},
	} {
		if objection(c[0], c[1]) == "" {
			t.Errorf("%s was allowed to import %s", c[0], c[1])
		}
	}
}
