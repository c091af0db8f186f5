package files

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/store"
)

// The journal is text: a line with the version and the settings, then a line for each output, of which the last
// for a name counts. A line is added before its file appears, so every file that a run has written is listed,
// and one whose file never appeared gives way to the line that describes what is there.
const (
	journalName    = ".gogpu-journal"
	journalVersion = 1
	headerLayout   = "gogpu journal %d %q\n"
	entryLayout    = "%q %q %q %q\n"
)

type entry struct {
	output   string // below the folder
	input    string // empty once a run with other settings has begun
	version  string // of the input
	checksum string // of the output
}

func (e entry) line() string {
	return fmt.Sprintf(entryLayout, e.output, e.input, e.version, e.checksum)
}

func checksum(data []byte) string {
	return fmt.Sprintf("%d %08x", len(data), crc32.Checksum(data, store.Castagnoli))
}

// describes reports whether a file seems to be the one that was written. An edit changes the size of a compressed image,
// so only a BMP is read.
func (e entry) describes(dir string) bool {
	path := filepath.Join(dir, e.output)
	info, err := os.Lstat(path)
	if err != nil || !strings.HasPrefix(e.checksum, fmt.Sprintf("%d ", info.Size())) {
		return false
	}
	if format, _ := codec.FormatOf(path); format != codec.BMP {
		return true
	}
	data, err := Read(path)
	return err == nil && checksum(data) == e.checksum
}

// retired is an entry that no run may resume from. Its file is still known as gogpu's.
func (e entry) retired() entry { return entry{output: e.output, checksum: e.checksum} }

type journal struct {
	settings string
	entries  map[string]entry // by output
}

// readJournal passes over damaged lines, whose images are then done again. Without a header, the settings are empty.
func readJournal(dir string) (journal, error) {
	j, path := journal{entries: map[string]entry{}}, filepath.Join(dir, journalName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	} else if err != nil {
		return j, err
	}
	var version int
	_, _ = fmt.Sscanf(string(data[:min(len(data), 4096)]), headerLayout, &version, &j.settings)
	if version > journalVersion {
		return j, fault.Value.Errorf("%q has version %d, from a newer gogpu, and this one reads version %d", path, version, journalVersion)
	}
	outputOf := map[string]string{}
	for line := range strings.Lines(string(data)) {
		var e entry
		if _, err := fmt.Sscanf(line, entryLayout, &e.output, &e.input, &e.version, &e.checksum); err != nil || !filepath.IsLocal(e.output) {
			continue
		}
		if old, ok := j.entries[e.output]; ok && !e.describes(dir) && old.describes(dir) {
			continue
		}
		// An input that has changed its format has a new output.
		if old, ok := outputOf[e.input]; ok && j.entries[old].input == e.input {
			j.entries[old] = j.entries[old].retired()
		}
		j.entries[e.output], outputOf[e.input] = e, e.output
	}
	return j, nil
}

// start replaces the journal by this one, and opens it for more lines.
func (j journal) start(dir string) (*os.File, error) {
	text := fmt.Appendf(nil, headerLayout, journalVersion, j.settings)
	for _, output := range slices.Sorted(maps.Keys(j.entries)) {
		text = append(text, j.entries[output].line()...)
	}
	path := filepath.Join(dir, journalName)
	if err := publish(path, text); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_ = file.Sync() // not every file system can
	}
	return file, err
}
