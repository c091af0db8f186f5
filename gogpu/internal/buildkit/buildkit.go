// Package buildkit lets tests compile the embedded kernels for every supported architecture, without a GPU.
package buildkit

import (
	"fmt"
	"path"
	"testing"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/kernels"
)

// SharedLimits is the most shared memory that a block can have on each architecture that must compile.
var SharedLimits = map[int]int{75: 64 << 10, 80: 163 << 10, 90: 227 << 10}

// Build is one version of an embedded kernel.
type Build struct {
	File, Name      string
	Common          bool // so must not spill
	Threads, Shared int  // of a launch, where the key decides them

	entry   string
	compile func() (*compile.Program, error)
}

// Of describes a common version of a kernel.
func Of[K comparable](b *dispatch.Builtin[K], key K, capability int) Build {
	return Build{File: b.File, entry: b.Entry, Name: fmt.Sprint(key), Common: true, compile: func() (*compile.Program, error) {
		return b.Compile(key, capability, 0)
	}}
}

// Check compiles a package's builds, and requires one for every file in the folders that it owns.
func Check(t *testing.T, builds func(capability int) []Build, owns func(folder string) bool) {
	built := map[string]bool{}
	for _, b := range builds(90) {
		built[b.File] = true
	}
	for _, file := range kernels.Files() {
		if owns(path.Dir(file)) && !built[file] {
			t.Errorf("%s has no build", file)
		}
	}
	t.Setenv("GOGPU_CACHE_DIR", t.TempDir())
	for capability, sharedLimit := range SharedLimits {
		t.Run(compile.Arch(capability), func(t *testing.T) {
			t.Parallel()
			for _, b := range builds(capability) {
				b.check(t, sharedLimit)
			}
		})
	}
}

func (b Build) check(t *testing.T, sharedLimit int) {
	p, err := b.compile()
	if err != nil {
		t.Errorf("%s %s: %v", b.File, b.Name, err)
		return
	}
	r := p.Resources(b.entry)
	for problem, found := range map[string]bool{
		"has no " + b.entry:              r.Registers == 0,
		"warns " + p.Warnings():          p.Warnings() != "",
		"spills":                         b.Common && r.SpillStores+r.SpillLoads > 0,
		"needs too much shared memory":   r.StaticShared+b.Shared > sharedLimit,
		"needs too many registers":       r.Registers*b.Threads > 65536,
		"has too small a bound on block": r.MaxThreads > 0 && b.Threads > r.MaxThreads,
	} {
		if found {
			t.Errorf("%s %s %s: %+v", b.File, b.Name, problem, r)
		}
	}
}
