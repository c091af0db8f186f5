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

// Most files' integers are below this, and a table is several times faster than a map.
const tableLimit = 1 << 24

// vertices numbers names as they are met. Sorting them at the end makes the graph independent of the lines' order.
type vertices struct {
	options Options
	listed  string // the file that has named them all
	count   int32
	table   []int32 // one more than each number
	large   map[int64]int32
	texts   map[string]int32
	strays  []error // for the first few texts, in case they are slips among integers
}

func (v *vertices) number(name []byte, line int64) (int32, error) {
	if nodes := v.options.Nodes; nodes >= 0 {
		n, ok := wholeNumber(name)
		if !ok || n < 0 || n >= nodes {
			return 0, fmt.Errorf("expected a vertex from 0 to %d, as num_nodes says, got %.40q", nodes-1, name)
		}
		return int32(n), nil
	}
	n, isInteger := integer(name)
	inTable := isInteger && n >= 0 && n < tableLimit
	var place int32
	switch {
	case inTable:
		if missing := int(n) + 1 - len(v.table); missing > 0 {
			v.table = append(v.table, make([]int32, missing)...)
		}
		place = v.table[n]
	case isInteger:
		place = v.large[n]
	default:
		place = v.texts[string(name)]
	}
	switch {
	case place > 0:
		return place - 1, nil
	case v.listed != "":
		return 0, fmt.Errorf("the vertex %.40q is not in %q", name, v.listed)
	case int64(v.count) == v.options.MaxNodes:
		return 0, fmt.Errorf("expected at most %d vertices, which max_nodes can raise", v.count)
	case v.count == 0:
		v.large, v.texts = map[int64]int32{}, map[string]int32{}
	}
	switch v.count++; {
	case inTable:
		v.table[n] = v.count
	case isInteger:
		v.large[n] = v.count
	default:
		if v.texts[string(name)] = v.count; len(v.texts) <= maxStrays {
			v.noteStray(name, line)
		}
	}
	return v.count - 1, nil
}

const maxStrays = 3

func (v *vertices) noteStray(name []byte, line int64) {
	if _, _, ok := wideInteger(string(name)); !ok {
		v.strays = append(v.strays, fmt.Errorf("line %d: expected an integer like the other vertices, got %.40q; names=True reads them all as text", line, name))
	}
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
				if err == nil && len(fields) > 0 {
					_, err = v.number(fields[0], l.number)
				}
				if err != nil {
					return atLine(l.number, err)
				}
			}
			return nil
		})
		if err == nil {
			v.listed, v.strays = filepath.Base(path), nil
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("in %q: %w", filepath.Base(path), err)
		}
	}
	return nil
}

// wideInteger reads a whole number, or an integer of 64 bits, which may need them all.
func wideInteger(text string) (n int64, unsigned, ok bool) {
	if n, ok = wholeNumber([]byte(text)); ok {
		return n, false, true
	}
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

func (v *vertices) integers() []named[int64] {
	all := make([]named[int64], 0, v.count)
	for n, place := range v.table {
		if place > 0 {
			all = append(all, named[int64]{int64(n), place - 1})
		}
	}
	for n, place := range v.large {
		all = append(all, named[int64]{n, place - 1})
	}
	return all
}

// asIntegers reports false unless one 64-bit type holds every name.
func (v *vertices) asIntegers() (all []named[int64], unsigned, ok bool) {
	all = v.integers()
	negative := slices.ContainsFunc(all, func(each named[int64]) bool { return each.name < 0 })
	for text, place := range v.texts {
		n, wide, ok := wideInteger(text)
		if !ok {
			return nil, false, false
		}
		all, unsigned, negative = append(all, named[int64]{n, place - 1}), unsigned || wide, negative || n < 0 && !wide
	}
	return all, unsigned, !unsigned || !negative
}

// sorted returns the names, and the final number of each vertex.
func (v *vertices) sorted(ctx context.Context) (names Names, places []int32, err error) {
	if all, unsigned, ok := v.asIntegers(); ok && !v.options.Names {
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
	if len(v.strays) > 0 && len(v.texts) <= maxStrays && 3*len(v.texts) <= int(v.count) && !v.options.Names {
		return names, nil, v.strays[0]
	}
	all := make([]named[string], 0, v.count)
	for _, each := range v.integers() {
		all = append(all, named[string]{strconv.FormatInt(each.name, 10), each.place})
	}
	for text, place := range v.texts {
		all = append(all, named[string]{store.AsUTF8(text), place - 1})
	}
	names.Texts, places, err = rank(ctx, all)
	return names, places, err
}
