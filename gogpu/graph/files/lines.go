package files

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
)

const (
	maxLine = 1 << 20
	// Real edge lists shrink about four times, and a bomb a thousand.
	maxRatio, ratioSlack = 100, 32 << 20
)

// metered counts the bytes that pass, and asks `allow` after each read. An error is final.
type metered struct {
	io.Reader
	bytes int64
	allow func(bytes int64) error
	err   error
}

func (m *metered) Read(p []byte) (n int, err error) {
	if m.err == nil {
		n, err = m.Reader.Read(p)
		m.bytes += int64(n)
		m.err = cmp.Or(m.allow(m.bytes), err)
	}
	return n, m.err
}

func withLines(ctx context.Context, path string, maxBytes int64, use func(*lines) error) error {
	file, _, err := store.OpenFile(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return scanLines(ctx, file, maxBytes, use)
}

func scanLines(ctx context.Context, file io.Reader, maxBytes int64, use func(*lines) error) (err error) {
	stored := &metered{Reader: file, allow: func(int64) error { return ctx.Err() }}
	buffered := bufio.NewReaderSize(stored, 64<<10)
	plain := &metered{Reader: buffered, allow: func(n int64) error {
		switch {
		case maxBytes > 0 && n > maxBytes:
			return fmt.Errorf("it holds more than the %s that max_bytes allows", fault.Bytes(maxBytes))
		case maxBytes == 0 && n > ratioSlack+maxRatio*stored.bytes:
			return fmt.Errorf("it unpacks to more than %d times its size; if you trust it, give max_bytes", maxRatio)
		}
		return ctx.Err()
	}}
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if plain.Reader, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("its gzip data is damaged: %w", err)
		}
	}
	l := &lines{scanner: bufio.NewScanner(store.Text(plain))}
	l.scanner.Buffer(make([]byte, 64<<10), maxLine)
	l.scanner.Split(l.split)
	err = use(l)
	// A failed read cuts a line short, and is the real cause of any complaint about that line.
	switch failure := l.scanner.Err(); {
	case failure == nil:
		return err
	case errors.Is(failure, bufio.ErrTooLong):
		return fmt.Errorf("line %d: expected a line of less than %s", l.number+1, fault.Bytes(maxLine))
	case errors.Is(failure, io.ErrUnexpectedEOF):
		return l.errorf("its gzip data is cut short")
	default:
		return l.errorf("%w", store.Cause(failure))
	}
}

// lines yields the lines that are not blank.
type lines struct {
	scanner *bufio.Scanner
	number  int64 // of the latest, from 1
	latest  []byte
	again   bool
	ended   bool // a Scanner that is asked again after an error yields what it has left
}

var errBinary = errors.New("it is not text; unpack an archive other than gzip, and save a spreadsheet as CSV")

// split ends lines at LF, CRLF or CR.
func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, b := range data {
		switch {
		case b > '\r':
		case b == 0:
			l.number++
			return 0, nil, errBinary
		case b == '\r' && i+1 == len(data) && !atEOF:
			return 0, nil, nil
		case b == '\r' && i+1 < len(data) && data[i+1] == '\n':
			return i + 2, data[:i], nil
		case b == '\r' || b == '\n':
			return i + 1, data[:i], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), bytes.TrimSuffix(data, []byte{0x1a}), nil // DOS ended files with Ctrl-Z
	}
	return 0, nil, nil
}

// next returns a line, which is valid until the next call.
func (l *lines) next() ([]byte, bool) {
	if l.again {
		l.again = false
		return l.latest, true
	}
	for !l.ended && l.scanner.Scan() {
		l.number++
		// Files that were joined have a byte order mark at each seam.
		if l.latest = bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff")); len(bytes.TrimSpace(l.latest)) > 0 {
			return l.latest, true
		}
	}
	l.ended = true
	return nil, false
}

func (l *lines) peek() (line []byte, ok bool) {
	line, l.again = l.next()
	return line, l.again
}

func (l *lines) errorf(format string, args ...any) error {
	return atLine(max(l.number, 1), fmt.Errorf(format, args...))
}

func atLine(number int64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", number, err)
}
