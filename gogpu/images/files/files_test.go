package files

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/images/codec"
)

const jpeg = "\xff\xd8\xff"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lay makes files, and links written as "name -> target", in a new working folder.
func lay(t *testing.T, names ...string) {
	t.Chdir(t.TempDir())
	for _, name := range names {
		name, target, isLink := strings.Cut(name, " -> ")
		must(t, os.MkdirAll(filepath.Dir(name), 0o777))
		if isLink {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(jpeg+name), 0o666))
		}
	}
}

func list(t *testing.T, out string, paths ...string) (l *Listing, names []string) {
	var sources []Input
	for _, path := range paths {
		sources = append(sources, Input{Path: path})
	}
	l, err := List(t.Context(), sources, out)
	must(t, err)
	for _, in := range l.Inputs {
		names = append(names, in.name)
	}
	return l, names
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestListingAFolder(t *testing.T) {
	lay(t, "in/b.JPG", "in/a.png", "in/a/z.tiff", "in/a b/c.webp", "in/bare", "in/raw.CR2", "in/._b.JPG", "in/.git/x.png", "in/out/b.JPG",
		"in/a/loop -> ..", "in/up -> ..", "in/self -> self", "in/0 -> a", "in/gone.jpg -> nowhere", "in/more -> ../far", "far/f.bmp", "beside.jpg")
	must(t, syscall.Mkfifo("in/pipe", 0o666))
	l, names := list(t, "in/out", "in/")
	expect(t, names, "a/z.tiff", "a b/c.webp", "a.png", "b.JPG", "bare", "gone.jpg", "more/f.bmp")
	if want := map[string]int{".cr2": 1, "": 2}; !maps.Equal(l.Ignored, want) {
		t.Errorf("ignored %v", l.Ignored)
	}
}

func TestNamesStartAtTheSharedFolder(t *testing.T) {
	lay(t, "p/a/x.jpg", "p/ab/x.jpg", "p/a/y.jpg")
	_, names := list(t, "", "p/a/y.jpg", "p/ab", "./p/a/../a/x.jpg", "")
	expect(t, names, "a/y.jpg", "ab/x.jpg", "a/x.jpg", "000003")
	_, names = list(t, "", "p/a/y.jpg")
	expect(t, names, "y.jpg")
}

func named(names ...string) (inputs []Input) {
	for _, name := range names {
		inputs = append(inputs, Input{name: name})
	}
	return inputs
}

func TestUsualNames(t *testing.T) {
	var got []string
	for _, n := range assignNames(named("a.webp", "b.png", "b.webp", "c.JPG", "d.PNG", "d.PNG", "e", "f.png/g.png", "f.webp"), nil, false) {
		got = append(got, n.as(codec.PNG))
	}
	expect(t, got, "a.png", "b.png", "b.webp.png", "c.png", "d.PNG", "d-2.png", "e.png", "f.png/g.png", "f.webp.png")
}

func TestNoTwoInputsShareAName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`(a\.png/)?[aA](-2)?(\.png|\.webp|\.jpg|\.JPG|\.bmp){0,2}`)
		inputs, fold := named(rapid.SliceOfN(name, 1, 12).Draw(t, "names")...), rapid.Bool().Draw(t, "fold")
		earlier := rapid.SliceOfN(rapid.OneOf(name, rapid.Just("")), 0, len(inputs)).Draw(t, "earlier")
		owners := map[string]int{}
		for i, n := range assignNames(inputs, earlier, fold) {
			for _, format := range writable {
				output := n.as(format)
				if fold {
					output = strings.ToLower(output)
				}
				if other, taken := owners[output]; taken && other != i {
					t.Fatalf("%d and %d share %s", other, i, output)
				}
				owners[output] = i
			}
		}
	})
}

func open(t *testing.T, out string, options Options, sources ...string) (*Outputs, error) {
	l, _ := list(t, out, sources...)
	o := NewOutputs(out, l.Inputs, options)
	t.Cleanup(o.Close)
	err := o.Open(t.Context())
	if err != nil {
		o.Close()
	}
	return o, err
}

// run writes at most `most` outputs as PNG, and returns their names.
func run(t *testing.T, options Options, most int) (written []string) {
	t.Helper()
	o, err := open(t, "out", options, "in")
	must(t, err)
	defer o.Close()
	for i := range o.inputs {
		if _, done := o.Skip(i); !done && len(written) < most {
			output, err := o.Write(i, codec.PNG, []byte(jpeg+options.Settings))
			must(t, err)
			written = append(written, strings.TrimPrefix(output, "out/"))
		}
	}
	return written
}

func TestResuming(t *testing.T) {
	lay(t, "in/a.webp", "in/b\n\xff.png", "in/c.png", "in/d.png")
	fresh, resume := Options{Settings: "A"}, Options{Settings: "A", Resume: true}
	expect(t, run(t, resume, 2), "a.png", "b\n\xff.png")
	expect(t, run(t, resume, 9), "c.png", "d.png")
	expect(t, run(t, resume, 9))

	// A new input does not take a name in use. A changed input, a damaged output and a lost one are done again.
	must(t, errors.Join(os.WriteFile("in/a.png", nil, 0o666), os.WriteFile("in/b\n\xff.png", nil, 0o666), os.WriteFile("out/c.png", []byte(jpeg+"?"), 0o666), os.Remove("out/d.png")))
	expect(t, run(t, resume, 9), "a-2.png", "b\n\xff.png", "c.png", "d.png")
	expect(t, run(t, resume, 9))

	if _, err := open(t, "out", Options{Settings: "B", Resume: true}, "in"); err == nil || !strings.Contains(err.Error(), "made with A, and this run has B") {
		t.Errorf("got %v", err)
	}
	// A run that wrote nothing has cost nothing. One that was cut short leaves no old result counted as its own.
	expect(t, run(t, Options{Settings: "B"}, 0))
	expect(t, run(t, resume, 9))
	expect(t, run(t, Options{Settings: "B"}, 3), "a.png", "a.webp.png", "b\n\xff.png")
	expect(t, run(t, Options{Settings: "B", Resume: true}, 9), "c.png", "d.png")
	expect(t, run(t, fresh, 1), "a.png")
}

func TestAJournalCutAnywhere(t *testing.T) {
	lay(t, "in/a.png", "in/b.png")
	resume := Options{Settings: "A", Resume: true, Overwrite: true}
	run(t, resume, 9)
	whole, err := os.ReadFile("out/" + journalName)
	must(t, err)
	for length := 0; length < len(whole); length += 7 {
		must(t, os.WriteFile("out/"+journalName, whole[:length], 0o666))
		entries := max(strings.Count(string(whole[:length+1]), "\n")-1, 0)
		expect(t, run(t, resume, 9), []string{"a.png", "b.png"}[entries:]...)
		expect(t, run(t, resume, 9))
	}
}

func TestJournalVersions(t *testing.T) {
	stored, err := os.ReadFile("testdata/journal-v1")
	must(t, err)
	lay(t, "out/000000.jpg")
	must(t, os.WriteFile("out/"+journalName, stored, 0o666))
	l, err := List(t.Context(), []Input{{Data: []byte("first")}, {Data: []byte("changed")}}, "out")
	must(t, err)
	o := NewOutputs("out", l.Inputs, Options{Settings: "A", Resume: true})
	must(t, o.Open(t.Context()))
	first, _ := o.Skip(0)
	second, _ := o.Skip(1)
	expect(t, []string{first, second}, "out/000000.jpg", "")
	o.Close()

	must(t, os.WriteFile("out/"+journalName, fmt.Appendf(nil, "gogpu journal %d {}", journalVersion+1), 0o666))
	if _, err := open(t, "out", Options{}); err == nil || !strings.Contains(err.Error(), "newer gogpu") {
		t.Errorf("got %v", err)
	}
}

func TestOtherFilesAreSafe(t *testing.T) {
	lay(t, "in/a.jpg", "in/in/a.jpg", "same -> in", "mine/a.jpg", "links/a.jpg -> ../mine/a.jpg", "file")
	for _, c := range [][3]string{
		{"in/a.jpg", "same", "also an input"}, {"in", ".", "also an input"}, {"links", "mine", "also an input"},
		{"in", "file/out", "not a directory"}, {"in", "b.jpg", "the name of an image"},
	} {
		if _, err := open(t, c[1], Options{Overwrite: true}, c[0]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
	if _, err := open(t, "mine", Options{}, "in"); err == nil || !strings.Contains(err.Error(), "gogpu did not write it") {
		t.Errorf("got %v", err)
	}
	if _, err := List(t.Context(), []Input{{Path: "in"}}, "same"); err == nil {
		t.Error("the input folder was taken for the outputs")
	}
	_, err := open(t, "mine", Options{Overwrite: true}, "in")
	must(t, err)
	if _, err := open(t, "mine", Options{Overwrite: true}, "in"); err == nil || !strings.Contains(err.Error(), "another run") {
		t.Errorf("got %v", err)
	}
}

func TestWritingReplacesAFileAndClearsItsDraft(t *testing.T) {
	for _, write := range []func(string, []byte) error{publish, writeDraft} {
		lay(t, "out/a.jpg -> ../original", "original", draftOf("out/a.jpg"))
		must(t, write("out/a.jpg", []byte("new")))
		must(t, write("out/deep/er/b.jpg", nil))
		left, _ := filepath.Glob("out/*")
		now, _ := os.ReadFile("out/a.jpg")
		original, _ := os.ReadFile("original")
		expect(t, append(left, string(now), string(original)), "out/a.jpg", "out/deep", "new", jpeg+"original")
	}
}

func TestAFullDiskIsToldAsSuch(t *testing.T) {
	lay(t, "in/a.png", "in/b.png")
	o, err := open(t, "out", Options{Settings: "A"}, "in")
	must(t, err)
	_, err = o.Write(0, codec.PNG, []byte(jpeg))
	must(t, errors.Join(err, o.log.Close()))
	if o.log, err = os.OpenFile("/dev/full", os.O_WRONLY, 0); err != nil {
		t.Skip(err)
	}
	if _, err := o.Write(1, codec.PNG, []byte(jpeg)); !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "--resume") {
		t.Errorf("got %v", err)
	}
	o.Close()
	expect(t, run(t, Options{Settings: "A", Resume: true}, 9), "b.png")
}

func TestAnOutputThatNeverAppearedLeavesTheOldOneOurs(t *testing.T) {
	lay(t, "in/a.bmp")
	for width := 1; width < 20; width += 4 {
		h := codec.Header{Format: codec.BMP, Shape: codec.Shape{Width: width, Height: 1, Channels: 1, Depth: 8}}
		file, err := codec.Encode(t.Context(), nil, make([]byte, width), h, 0)
		must(t, err)
		o, err := open(t, "out", Options{Settings: fmt.Sprint(width)}, "in")
		must(t, err)
		if width == 1 {
			_, err = o.Write(0, codec.BMP, file)
		} else { // as if killed before the file is published
			err = o.record(entry{"a.bmp", o.keys[0], o.inputs[0].version(), checksum(file)})
		}
		must(t, err)
		o.Close()
	}
}
