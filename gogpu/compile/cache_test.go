package compile

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gogpu/gogpu/internal/testkit"
)

const storeValue = "\n__global__ void k(int* x) { *x = VALUE; }"

func entries(t *testing.T, count int) []string {
	t.Helper()
	paths, _ := filepath.Glob(cachePath("*"))
	if len(paths) != count {
		t.Fatalf("the cache has %d entries, want %d", len(paths), count)
	}
	return paths
}

func wantValue(t *testing.T, r Request, value string) {
	t.Helper()
	if !strings.Contains(compiled(t, r).PTX, value) {
		t.Fatalf("the kernel does not store %s", value)
	}
}

func TestCacheIsKeyedOnEverythingThatChangesTheCode(t *testing.T) {
	r := request(t, storeValue)
	r.Defines = []Define{{"VALUE", "1"}}
	compiled(t, r)
	storeCached(strings.TrimSuffix(filepath.Base(entries(t, 1)[0]), cacheSuffix), &Program{Log: "from the cache"})
	if compiled(t, r).Log != "from the cache" {
		t.Fatal("the same request was compiled again")
	}
	for i, change := range []func(*Request){
		func(r *Request) { r.Source += " " },
		func(r *Request) { r.Arch = "sm_75" },
		func(r *Request) { r.Defines = []Define{{"VALUE", "2"}} },
		func(r *Request) { r.Options = []string{"--use_fast_math"} },
		func(r *Request) { r.expressions = []string{"&k"} },
	} {
		changed := r
		change(&changed)
		compiled(t, changed)
		entries(t, i+2)
	}
}

func TestDamagedEntriesAreReplaced(t *testing.T) {
	r := request(t, "__global__ void k() {}")
	want := compiled(t, r)
	path := entries(t, 1)[0]
	good, err := os.ReadFile(path)
	testkit.Must(t, err)
	flipped := slices.Clone(good)
	flipped[bytes.Index(good, want.Cubin)+100] ^= 1
	storeCached("another", &Program{})
	misplaced, err := os.ReadFile(cachePath("another"))
	testkit.Must(t, err)
	for name, data := range map[string][]byte{"empty": nil, "short": good[:10], "half": good[:len(good)/2], "flipped": flipped, "misplaced": misplaced} {
		write(t, path, string(data))
		if !bytes.Equal(compiled(t, r).Cubin, want.Cubin) {
			t.Errorf("%s: got other code", name)
		}
		if loadCached(strings.TrimSuffix(filepath.Base(path), cacheSuffix)) == nil {
			t.Errorf("%s: the entry was not repaired", name)
		}
	}
}

func TestCompilesWithoutAWritableCache(t *testing.T) {
	r, dir := request(t, "#define VALUE 12345"+storeValue), t.TempDir()
	write(t, dir+"/file", "")
	testkit.Must(t, os.Mkdir(dir+"/read-only", 0o555))
	t.Setenv("HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	// Root ignores permissions, but cannot make a folder inside a file.
	for _, cache := range []string{dir + "/read-only", dir + "/file", ""} {
		t.Setenv("GOGPU_CACHE_DIR", cache)
		wantValue(t, r, "12345")
	}
}

func TestEditedHeadersCompileAgain(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/sub/outer.h", "#pragma once\n#include \"inner.h\"\n")
	for name, c := range map[string]Request{
		"nested":       {Source: `#include "sub/outer.h"`, IncludeDirs: []string{dir}},
		"option":       {Source: "  #  include <sub/outer.h>", Options: []string{"-I" + dir}},
		"absolute":     {Source: `#include "` + dir + `/sub/outer.h"`},
		"forced":       {Options: []string{"--pre-include=" + dir + "/sub/outer.h"}},
		"macro":        {Source: "#define HEADER <sub/outer.h>\n#include HEADER", IncludeDirs: []string{dir}},
		"macro call":   {Source: "#define IN(name) <sub/name>\n#include IN(outer.h)", IncludeDirs: []string{dir}},
		"two macros":   {Source: "#define FOLDER sub\n#define HEADER <FOLDER/outer.h>\n#include HEADER", IncludeDirs: []string{dir}},
		"macro option": {Source: "#ifndef HEADER\n#define HEADER <none.h>\n#endif\n#include HEADER", Options: []string{"-I" + dir, "-DHEADER=<sub/outer.h>"}},
		"past comment": {Source: `/* why */ #include "sub/outer.h"`, IncludeDirs: []string{dir}},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(t, c.Source+storeValue)
			r.IncludeDirs, r.Options = c.IncludeDirs, c.Options
			for _, value := range []string{"123456", "654321"} {
				write(t, dir+"/sub/inner.h", "#define VALUE "+value+"\n")
				wantValue(t, r, value)
			}
		})
	}
}

func TestPlainMacrosInIncludesAreFollowed(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/a/x.h", "#undef IN\n#define IN(name) <c/name>\n")
	write(t, dir+"/b/x.h", "")
	write(t, dir+"/c/x.h", "")
	for source, files := range map[string]int{
		"#define H \"b/x.h\"\r\n#include H // why\r\n":                     1,
		"#define IN(name) <cuda/std/name>\n#include IN(limits)":            0,
		"#define IN(name) <a/name>\n#define IN(n) <b/n>\n#include IN(x.h)": 3,
		"#define QUOTE(name) #name\n#include QUOTE(b/x.h)":                 -1,
		"#define FILE x.h\n#define IN(name) <b/name>\n#include IN(FILE)":   -1,
		"#define H \\\n<b/x.h>\n#include H":                                -1,
		"#include UNKNOWN":                                                 -1,
	} {
		prints, complete := includedFiles(&Request{Source: source, IncludeDirs: []string{dir}})
		if complete != (files >= 0) || complete && len(prints) != files {
			t.Errorf("%q: got %q, complete: %v", source, prints, complete)
		}
	}
}

func TestPruneKeepsTheNewestEntriesAndOtherFiles(t *testing.T) {
	dir := t.TempDir()
	for age, name := range []string{"c.kernel", "a.kernel", "b.kernel", "notes.txt"} {
		write(t, filepath.Join(dir, name), "ten bytes.")
		testkit.Must(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Unix(int64(1e9-age), 0)))
	}
	prune(dir, 20)
	if left, _ := filepath.Glob(dir + "/*"); !slices.Equal(left, []string{dir + "/a.kernel", dir + "/c.kernel", dir + "/notes.txt"}) {
		t.Errorf("left %q", left)
	}
}
