package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/store"
)

// Options say how a run treats its output folder.
type Options struct {
	Settings  string // names all that decides an output's pixels, besides its input
	Resume    bool   // keep what a run with the same settings has finished
	Overwrite bool   // replace even files that are not as a run wrote them
}

// Outputs is a folder that a run writes to. Its methods may be called from any goroutine.
type Outputs struct {
	dir, shown string // absolute, and as the user gave it
	options    Options
	inputs     []Input
	keys       []string // name the inputs in the journal
	names      []outputName
	protected  map[identity]bool
	earlier    journal

	writing sync.RWMutex // Close waits for those who hold it, after which no input's Data is read
	lock    *os.File
	closed  bool

	logging sync.Mutex
	log     *os.File
	logErr  error // nothing may follow a torn line
}

// NewOutputs describes a run's outputs. Open comes next, and Close must follow even if that fails.
func NewOutputs(dir string, inputs []Input, options Options) *Outputs {
	return &Outputs{shown: dir, options: options, inputs: inputs, protected: map[identity]bool{}}
}

// Open makes and locks the folder. Nothing in it changes until the first Write.
func (o *Outputs) Open(ctx context.Context) (err error) {
	o.writing.RLock()
	defer o.writing.RUnlock()
	if o.closed {
		return os.ErrClosed
	}
	if err := o.take(); err != nil {
		return err
	}
	inputs, options := o.inputs, o.options
	if o.earlier, err = readJournal(o.dir); err != nil {
		return err
	}
	was := o.earlier.settings
	if options.Resume && was != "" && was != options.Settings {
		return fault.Value.Errorf("cannot resume in %q: it was made with %s, and this run has %s. Use the same settings, or start again without resuming", o.shown, was, options.Settings)
	}
	o.earlier.settings = options.Settings
	outputOf := map[string]string{}
	for output, e := range o.earlier.entries {
		if !options.Resume || was == "" {
			o.earlier.entries[output] = e.retired()
		} else {
			outputOf[e.input] = output
		}
	}
	earlier, repeats := make([]string, len(inputs)), map[string]int{}
	for i, in := range inputs {
		key := in.absolute
		if repeats[key]++; key == "" || repeats[key] > 1 {
			key = fmt.Sprintf("%d:%s", repeats[key], key)
		}
		o.keys, earlier[i] = append(o.keys, key), outputOf[key]
		o.protected[in.file], o.protected[in.link] = true, true
	}
	o.names = assignNames(inputs, earlier, foldsCase(o.dir))
	for i, in := range inputs {
		if err := ctx.Err(); err != nil {
			return err
		}
		// The likely names are checked now, so that a wrong folder is refused before any work.
		format, known := codec.FormatOf(in.name)
		if format == codec.WebP {
			format = codec.PNG
		}
		if name := o.names[i].as(format); known {
			if err := o.mayWrite(i, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *Outputs) take() (err error) {
	if _, isImage := codec.FormatOf(o.shown); isImage {
		if info, err := os.Stat(o.shown); err != nil || !info.IsDir() {
			return fault.Value.Errorf("expected a folder for the outputs, got the name of an image, %q", o.shown)
		}
	}
	if err = os.MkdirAll(o.shown, 0o777); err == nil {
		err = unix.Access(o.shown, unix.W_OK)
	}
	if err == nil {
		// The caller may change its working folder during the run.
		o.dir, err = realPath(o.shown)
	}
	if err == nil {
		o.lock, err = os.Open(o.dir)
	}
	if err != nil {
		return fault.Value.Errorf("cannot write to the folder %q: %w", o.shown, store.Cause(err))
	}
	// A file system that cannot lock is used without.
	if busy, _ := store.TryLock(o.lock); busy {
		return fault.Value.Errorf("another run is writing to %q: wait for it, close it, or choose another folder", o.shown)
	}
	return nil
}

func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + "/" + path
	}
	return filepath.EvalSymlinks(path)
}

// foldsCase reports whether a.jpg and A.JPG are one file in a folder, as on a memory card.
func foldsCase(dir string) bool {
	const name = ".gogpu-case"
	path := filepath.Join(dir, name)
	if os.WriteFile(path, nil, 0o666) != nil {
		return false
	}
	defer func() { _ = os.Remove(path) }()
	_, err := os.Lstat(filepath.Join(dir, strings.ToUpper(name)))
	return err == nil
}

func (o *Outputs) path(name string) string { return strings.TrimSuffix(o.shown, "/") + "/" + name }

func (o *Outputs) mayWrite(index int, name string) error {
	const advice = "choose another folder, or replace it with overwrite=True or --overwrite"
	path := filepath.Join(o.dir, name)
	id := identify(os.Lstat(path))
	switch e, listed := o.earlier.entries[name]; {
	case id == identity{}:
	case o.protected[id]:
		return fault.Value.Errorf("the output %q is also an input, and inputs are never overwritten: choose another folder", o.path(name))
	case o.options.Overwrite:
	case !listed:
		return fault.Value.Errorf("%q exists, and gogpu did not write it: %s", o.path(name), advice)
	case !e.describes(o.dir) && !damaged(path):
		return fault.Value.Errorf("%q has been edited or replaced since gogpu wrote it: %s", o.path(name), advice)
	case e.input != o.keys[index] && filepath.IsAbs(e.input):
		// Only a resumed run knows of inputs. One that is gone has probably moved, and is this one.
		if other := identify(os.Stat(e.input)); other != (identity{}) && other != o.inputs[index].file {
			return fault.Value.Errorf("%q is the result of another input, %q: %s", o.path(name), e.input, advice)
		}
	}
	return nil
}

// damaged tells what a power cut leaves of an output from an image that somebody has put in its place.
func damaged(path string) bool {
	data, err := Read(path)
	if err != nil {
		return false
	}
	h, err := codec.Probe(data, 0)
	if err == nil {
		return codec.Decode(context.Background(), data, h, make([]byte, h.Bytes())) != nil
	}
	// A header that is refused may be a sound one, of a kind that no run writes.
	_, known := codec.Sniff(data)
	return !known || errors.Is(err, codec.ErrTruncated)
}

func (in Input) version() string {
	if in.Path == "" {
		return fmt.Sprintf("%.16x", sha256.Sum256(in.Data))
	}
	return fmt.Sprintf("%d %d", in.size, in.modified)
}

// Skip reports whether an earlier run has done an input, and neither it nor its output has changed since.
func (o *Outputs) Skip(index int) (output string, done bool) {
	o.writing.RLock()
	defer o.writing.RUnlock()
	e := o.earlier.entries[o.names[index].own]
	if o.closed || e.input != o.keys[index] || e.version != o.inputs[index].version() {
		return "", false
	}
	data, err := Read(filepath.Join(o.dir, e.output))
	if err != nil || checksum(data) != e.checksum {
		return "", false
	}
	return o.path(e.output), true
}

// Write makes an input's output appear, whole. Its error wraps the system's, such as ENOSPC.
func (o *Outputs) Write(index int, format codec.Format, encoded []byte) (output string, err error) {
	o.writing.RLock()
	defer o.writing.RUnlock()
	if o.closed {
		return "", os.ErrClosed
	}
	name := o.names[index].as(format)
	if err := o.mayWrite(index, name); err != nil {
		return "", err
	}
	if err = o.record(entry{output: name, input: o.keys[index], version: o.inputs[index].version(), checksum: checksum(encoded)}); err == nil {
		err = publish(filepath.Join(o.dir, name), encoded)
	}
	if full(err) {
		return "", fmt.Errorf("cannot write %q: %w. Make room, then go on with resume=True or --resume", o.path(name), store.Cause(err))
	} else if err != nil {
		return "", fmt.Errorf("cannot write %q: %w", o.path(name), store.Cause(err))
	}
	return o.path(name), nil
}

func (o *Outputs) record(e entry) error {
	o.logging.Lock()
	defer o.logging.Unlock()
	if o.log == nil && o.logErr == nil {
		o.log, o.logErr = o.earlier.start(o.dir)
	}
	if o.logErr == nil {
		_, o.logErr = o.log.WriteString(e.line())
	}
	return o.logErr
}

// Close waits for the writes in progress, and unlocks the folder. It may be called more than once.
func (o *Outputs) Close() {
	o.writing.Lock()
	defer o.writing.Unlock()
	if o.closed = true; o.lock == nil {
		return
	}
	if o.log != nil {
		_ = o.log.Close()
	}
	store.Unlock(o.lock)
	o.lock = nil
}
