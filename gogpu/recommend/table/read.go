package table

import (
	"context"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
)

// otherFormats are known by their first bytes.
var otherFormats = map[string]string{
	"PK\x03\x04": "a workbook or a zip archive", "\xd0\xcf\x11\xe0": "a workbook", "\x1f\x8b": "a gzip archive", "PAR1": "a Parquet file",
}

// Read reads delimited text, JSON Lines or a JSON array of objects, whatever the file's name.
func Read(ctx context.Context, path string) (*Table, error) {
	t := &Table{Source: strconv.Quote(path)}
	file, size, err := store.OpenFile(path)
	if err != nil {
		return nil, fault.KindOf(err).Errorf("%s: %w", t.Source, err)
	}
	defer file.Close() //nolint:errcheck // it is only read
	var text strings.Builder
	if size <= MaxBytes {
		text.Grow(int(size))
		for from := store.Text(io.LimitReader(file, size)); err == nil; {
			if _, err = io.CopyN(&text, from, 64<<20); err == nil {
				err = ctx.Err()
			}
		}
		if err != io.EOF { //nolint:errorlint // CopyN returns it bare
			return nil, fault.KindOf(err).Errorf("%s: %w", t.Source, store.Cause(err))
		}
		size = int64(text.Len())
	}
	if size > MaxBytes {
		return nil, t.Errorf("expected at most %s, got %s", fault.Bytes(MaxBytes), fault.Bytes(size))
	}
	return Parse(ctx, strconv.Quote(filepath.Base(path)), text.String()) // notes travel with a catalogue, and paths should not
}

// preamble matches comments before JSON, and fence the start of a block that was copied from Markdown.
var (
	preamble = regexp.MustCompile(`^(?:\s*(?:#|//).*\n)+\s*\{`)
	fence    = regexp.MustCompile("^\\s*```\\w*\\n")
)

// blanked stands in for lines that are dropped, so that the others keep their numbers.
func blanked(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }

func unwrapped(text string) string {
	blank := func(end int) { text = blanked(text[:end]) + text[end:] }
	if found := fence.FindString(text); found != "" {
		blank(len(found))
		text = strings.TrimSuffix(strings.TrimRight(text, " \n"), "```")
	}
	if found := preamble.FindString(text); found != "" {
		blank(len(found) - 1)
	}
	return text
}

// asUTF8 goes by lines, so that one stray byte does not spoil the accents of a whole file.
func (t *Table) asUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	t.Notes = append(t.Notes, t.Source+": it is not UTF-8, and was read as Windows-1252; if that garbles it, set encoding")
	var clean strings.Builder
	for line := range strings.Lines(text) {
		clean.WriteString(store.AsUTF8(line))
	}
	return clean.String()
}

// Parse is Read, for text in UTF-8 or Windows-1252.
func Parse(ctx context.Context, source, text string) (*Table, error) {
	t := &Table{Source: source, lines: []int32{}}
	for start, name := range otherFormats {
		if strings.HasPrefix(text, start) && strings.Contains(text, "\x00") {
			return nil, t.Errorf("expected CSV or JSON Lines, got %s: save it as CSV, or read it with pandas", name)
		}
	}
	if text = strings.TrimRight(text, "\x00\x1a"); strings.Contains(text, "\x00") {
		return nil, t.Errorf("expected CSV or JSON Lines, got a file that is not text")
	}
	if text = t.asUTF8(strings.TrimPrefix(text, "\ufeff")); len(text) > MaxBytes {
		return nil, t.Errorf("expected at most %s as UTF-8", fault.Bytes(MaxBytes))
	}
	if strings.Contains(text, "\r") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	text = unwrapped(text)
	var err error
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "{"):
		err = t.readObjects(ctx, text)
	case strings.HasPrefix(start, "[") && strings.IndexAny(strings.TrimSpace(start[1:]), "{]") == 0:
		err = t.readArray(ctx, text)
	default:
		err = t.readDelimited(ctx, text)
	}
	if err == nil && t.Len() == 0 {
		err = t.Errorf("it has no rows")
	}
	return t, err
}
