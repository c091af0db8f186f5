package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"gogpu/gogpu/store"
)

// Names are what a file calls its vertices: Texts, or Integers, both sorted, or else the numbers from First on.
type Names struct {
	Texts    []string
	Integers []int64
	Unsigned bool // the integers are uint64
	First    int64
}

// vertices numbers names in batches. Sorting them at the end makes the graph independent of the lines' order.
type vertices struct {
	table
	options Options
	listed  string  // the file that has named them all
	strays  []error // for the first few names that are not integers, in case they are slips

	sawPlain bool   // an integer without a point
	dotted   string // the first that is written like 3.000

	// The names that wait.
	text   []byte
	ends   []int
	lines  []int64
	hashes []uint64
}

const batchNames, maxStrays = 256, 3

// queue adds a name to the batch.
func (v *vertices) queue(name []byte, line int64) {
	v.text = append(v.text, name...)
	v.ends, v.lines, v.hashes = append(v.ends, len(v.text)), append(v.lines, line), append(v.hashes, v.hash(name))
}

// flush numbers the batch, which holds the ends of the last of these edges, if there are any.
func (v *vertices) flush(edges []edge) error {
	v.warm(v.hashes)
	start := 0
	for i, end := range v.ends {
		number, err := v.number(v.text[start:end], v.hashes[i], v.lines[i])
		if start = end; err != nil {
			return atLine(v.lines[i], err)
		}
		switch at := len(edges) - len(v.ends)/2 + i/2; {
		case edges == nil:
		case i%2 == 0:
			edges[at].src = number
		default:
			edges[at].dst = number
		}
	}
	v.text, v.ends, v.lines, v.hashes = v.text[:0], v.ends[:0], v.lines[:0], v.hashes[:0]
	return nil
}

func (v *vertices) flushIfFull(edges []edge) error {
	if len(v.ends) < batchNames {
		return nil
	}
	return v.flush(edges)
}

func (v *vertices) number(name []byte, hash uint64, line int64) (int32, error) {
	if nodes := v.options.Nodes; nodes >= 0 {
		n, ok := wholeNumber(name)
		if !ok || n < 0 || n >= nodes {
			return 0, fmt.Errorf("expected a vertex from 0 to %d, as num_nodes says, got %.40q", nodes-1, name)
		}
		return int32(n), nil
	}
	switch number := v.find(name, hash); {
	case number >= 0:
		return number, nil
	case v.listed != "":
		return 0, fmt.Errorf("the vertex %.40q is not in %q", name, v.listed)
	case int64(v.count) == v.options.MaxNodes:
		return 0, fmt.Errorf("expected at most %d vertices, which max_nodes can raise", v.count)
	}
	if err := v.doubtName(name, line); err != nil {
		return 0, err
	}
	if len(v.strays) <= maxStrays {
		if _, _, ok := wideInteger(name); !ok {
			v.strays = append(v.strays, fmt.Errorf("line %d: expected an integer like the other vertices, got %.40q; names=True reads them all as text", line, name))
		}
	}
	return v.add(name, hash), nil
}

// readListed reads the first of these Graphalytics vertex files that exists.
func (v *vertices) readListed(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		err := withLines(ctx, path, v.options.MaxBytes, func(l *lines) error {
			s := splitter{separator: blanks, comments: v.options.Comments}
			for line, ok := l.next(); ok; line, ok = l.next() {
				if s.isComment(line) {
					continue
				}
				fields, err := s.split(line)
				if err != nil {
					return atLine(l.number, err)
				}
				v.queue(cell(fields, 0), l.number)
				if err := v.flushIfFull(nil); err != nil {
					return err
				}
			}
			return v.flush(nil)
		})
		if err == nil {
			v.listed = filepath.Base(path)
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("in %q: %w", filepath.Base(path), err)
		}
	}
	return nil
}

// wideInteger reads a whole number, or an integer of 64 bits, which may need them all.
func wideInteger(name []byte) (n int64, unsigned, ok bool) {
	if n, ok = wholeNumber(name); ok {
		return n, false, true
	}
	text := string(name)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, false, strconv.FormatInt(n, 10) == text
	}
	u, err := strconv.ParseUint(text, 10, 64)
	return int64(u), true, err == nil && text[0] != '0'
}

type named[T cmp.Ordered] struct {
	name  T
	place int32
}

// rank sorts the names, and returns them without repeats, and each vertex's place among them.
func rank[T cmp.Ordered](ctx context.Context, all []named[T]) (names []T, places []int32, err error) {
	compared := 0
	slices.SortFunc(all, func(a, b named[T]) int {
		if compared++; compared%(1<<16) == 0 {
			err = ctx.Err()
		}
		if err != nil {
			return 0 // which soon ends the sort
		}
		return cmp.Compare(a.name, b.name)
	})
	places = make([]int32, len(all))
	for i, each := range all {
		if i == 0 || each.name != all[i-1].name {
			names = append(names, each.name)
		}
		places[each.place] = int32(len(names) - 1)
	}
	return names, places, err
}

// asIntegers reports false unless one 64-bit type holds every name.
func (v *vertices) asIntegers() (all []named[int64], unsigned, ok bool) {
	if len(v.strays) > 0 || v.options.Names {
		return nil, false, false
	}
	all, negative := make([]named[int64], 0, v.count), false
	for number, name := range v.all() {
		n, wide, _ := wideInteger(name)
		all, unsigned, negative = append(all, named[int64]{n, number}), unsigned || wide, negative || n < 0 && !wide
	}
	return all, unsigned, !unsigned || !negative
}

// sorted returns the names, and the final number of each vertex.
func (v *vertices) sorted(ctx context.Context) (names Names, places []int32, err error) {
	if all, unsigned, ok := v.asIntegers(); ok {
		var flip int64
		if names.Unsigned = unsigned; unsigned {
			flip = math.MinInt64
		}
		for i := range all {
			all[i].name ^= flip
		}
		names.Integers, places, err = rank(ctx, all)
		for i := range names.Integers {
			names.Integers[i] ^= flip
		}
		return names, places, err
	}
	if n := len(v.strays); n > 0 && n <= maxStrays && 3*n <= int(v.count) && !v.options.Names && v.listed == "" {
		return names, nil, v.strays[0]
	}
	all := make([]named[string], 0, v.count)
	for number, name := range v.all() {
		all = append(all, named[string]{store.AsUTF8(string(name)), number})
	}
	names.Texts, places, err = rank(ctx, all)
	return names, places, err
}
