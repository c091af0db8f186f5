package recommend

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gogpu/gogpu/recommend/table"
)

// test says whether an item qualifies.
type test func(row int32) bool

// The limits of a filter.
const (
	maxWhereBytes = 1 << 20
	maxConditions = 128
	maxDepth      = 16
)

const operators = "$eq, $ne, $lt, $lte, $gt, $gte, $in, $nin, $all, $contains or $not"

// whereParser turns a filter's JSON, which must be valid, into a test.
type whereParser struct {
	*catalog
	conditions int
}

func not(t test) test { return func(row int32) bool { return !t(row) } }

// joined is true if any test gives `decisive` and that is true, or if none gives it and it is false.
func joined(tests []test, decisive bool) test {
	if len(tests) == 1 {
		return tests[0]
	}
	return func(row int32) bool {
		for _, t := range tests {
			if t(row) == decisive {
				return decisive
			}
		}
		return !decisive
	}
}

func allOf(tests []test) test { return joined(tests, false) }
func anyOf(tests []test) test { return joined(tests, true) }

func (p *whereParser) count(depth int) error {
	if p.conditions++; p.conditions > maxConditions || depth > maxDepth {
		return fmt.Errorf("expected at most %d conditions, nested at most %d deep", maxConditions, maxDepth)
	}
	return nil
}

// members requires every member of an object to hold.
func (p *whereParser) members(object json.RawMessage, depth int, parse func(key string, value json.RawMessage) (test, error)) (test, error) {
	var tests []test
	err := table.Members(object, func(key string, value json.RawMessage) error {
		if err := p.count(depth); err != nil {
			return err
		}
		t, err := parse(key, value)
		tests = append(tests, t)
		return err
	})
	return allOf(tests), err
}

// each parses the elements of an operator's array.
func (p *whereParser) each(operator string, array json.RawMessage, depth int, parse func(json.RawMessage) (test, error)) ([]test, error) {
	values, err := elements(operator, array)
	tests := make([]test, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		if err = p.count(depth); err == nil {
			tests[i], err = parse(values[i])
		}
	}
	return tests, err
}

func elements(operator string, array json.RawMessage) (values []json.RawMessage, err error) {
	if array[0] != '[' {
		return nil, fmt.Errorf("expected an array for %s, got %s", operator, brief(array))
	}
	err = json.Unmarshal(array, &values)
	return values, err
}

func (p *whereParser) filter(object json.RawMessage, depth int) (test, error) {
	if object[0] != '{' {
		return nil, fmt.Errorf(`expected an object such as {"year": {"$gte": 1990}}, got %s`, brief(object))
	}
	return p.members(object, depth, func(key string, value json.RawMessage) (test, error) {
		switch key {
		case "$and", "$or":
			tests, err := p.each(key, value, depth, func(inner json.RawMessage) (test, error) { return p.filter(inner, depth+1) })
			return joined(tests, key == "$or"), err
		case "$not":
			t, err := p.filter(value, depth+1)
			return not(t), err
		}
		column, err := p.items.Find(key)
		if err != nil && key == "id" { // as results call it
			column = p.ids
		} else if err != nil {
			return nil, fmt.Errorf("%w, or $and, $or or $not", err)
		}
		t, err := p.condition(column, value, depth+1)
		if err != nil {
			err = fmt.Errorf("%s: %w", table.Quote(column.Name), err)
		}
		return t, err
	})
}

func (p *whereParser) condition(c *table.Column, value json.RawMessage, depth int) (test, error) {
	switch value[0] {
	case '[':
		return p.operator(c, "$in", value, depth)
	case '{':
		return p.members(value, depth, func(key string, value json.RawMessage) (test, error) { return p.operator(c, key, value, depth) })
	}
	return p.among(c, value)
}

func (p *whereParser) operator(c *table.Column, name string, value json.RawMessage, depth int) (t test, err error) {
	switch name {
	case "$eq", "$ne":
		t, err = p.among(c, value)
	case "$in", "$nin":
		var values []json.RawMessage
		if values, err = elements(name, value); err == nil {
			t, err = p.among(c, values...)
		}
	case "$all":
		tests, err := p.each(name, value, depth, func(one json.RawMessage) (test, error) { return p.among(c, one) })
		return allOf(tests), err
	case "$not":
		t, err = p.condition(c, value, depth+1)
	case "$lt", "$lte", "$gt", "$gte":
		return p.ordered(c, name, value)
	case "$contains":
		if value[0] != '"' {
			return nil, fmt.Errorf("expected a string for $contains, got %s", brief(value))
		}
		var part string
		err = json.Unmarshal(value, &part)
		part = strings.ToLower(part)
		return func(row int32) bool { return strings.Contains(strings.ToLower(c.Cells.At(int(row))), part) }, err
	default:
		return nil, fmt.Errorf("expected %s, got %s", operators, table.Quote(name))
	}
	if strings.HasPrefix(name, "$n") {
		t = not(t)
	}
	return t, err
}

// parseNumbers gives NaN for a missing value, which so fails every comparison.
func parseNumbers(c *table.Column) []float64 {
	numbers := make([]float64, c.Cells.Len())
	for row := range numbers {
		if numbers[row] = math.NaN(); c.Cells.At(row) != "" {
			numbers[row], _ = strconv.ParseFloat(c.Cells.At(row), 64)
		}
	}
	return numbers
}

// operand reads a value that a column is compared with. Null is the empty cell.
func operand(c *table.Column, value json.RawMessage, numeric bool) (cell string, number float64, err error) {
	cell, kind := table.Cell(value)
	switch {
	case value[0] == '[' || value[0] == '{':
		err = fmt.Errorf("expected one value, got %s", brief(value))
	case kind == table.Untyped:
	case numeric:
		if number, err = strconv.ParseFloat(cell, 64); err != nil || number != number {
			err = fmt.Errorf("expected a number, got %s", brief(value))
		}
	case c.Kind == table.Bool && kind != table.Bool:
		err = fmt.Errorf("expected true or false, got %s", brief(value))
	case c.Kind == table.Text && kind == table.Bool && firstCell(c) != "": // yes and no, say, which would never match
		err = fmt.Errorf("expected a string, such as %s, got %s", table.Quote(firstCell(c)), value)
	}
	return cell, number, err
}

func memberOf[T cmp.Ordered](values []T) func(T) bool {
	if len(values) == 1 {
		return func(value T) bool { return value == values[0] }
	}
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return func(value T) bool { return set[value] }
}

// among tests for any of some values, in a cell that may itself hold several.
func (p *whereParser) among(c *table.Column, values ...json.RawMessage) (test, error) {
	numeric := c.Kind == table.Number && c != p.ids // long ids do not fit a float
	var cells []string
	var wanted []float64
	for _, value := range values {
		cell, number, err := operand(c, value, numeric)
		if err != nil {
			return nil, err
		}
		if cells = append(cells, cell); cell != "" {
			wanted = append(wanted, number)
		}
	}
	if numeric {
		numbers, has, missing := p.numbers[c](), memberOf(wanted), len(wanted) < len(cells)
		return func(row int32) bool { return has(numbers[row]) || missing && math.IsNaN(numbers[row]) }, nil
	}
	if p.categories != nil && c == p.categories.column {
		return p.inCategories(cells)
	}
	has := memberOf(cells)
	if c.Kind == table.List {
		return func(row int32) bool {
			for item := range strings.SplitSeq(c.Cells.At(int(row)), table.ListSeparator) {
				if has(item) {
					return true
				}
			}
			return false
		}, nil
	}
	return func(row int32) bool { return has(c.Cells.At(int(row))) }, nil
}

// inCategories takes a value such as Adventure|Comedy, which an item's own fields may have given, to mean both.
func (p *whereParser) inCategories(values []string) (test, error) {
	var tests []test
	var single []string
	for _, value := range values {
		names := p.categories.split(value)
		if len(names) <= 1 {
			single = append(single, strings.Join(names, ""))
			continue
		}
		each := make([]test, len(names))
		for i := range names {
			if err := p.count(0); err != nil {
				return nil, err
			}
			each[i] = p.categories.under(names[i : i+1])
		}
		tests = append(tests, allOf(each))
	}
	return anyOf(append(tests, p.categories.under(single))), nil
}

// firstCell is the first that is not empty, if any is.
func firstCell(c *table.Column) string {
	row, _ := slices.BinarySearch(c.Cells.Ends, 1)
	return c.Cells.At(min(row, c.Cells.Len()-1))
}

// ordered compares numbers by value, and texts by their bytes, which suits ISO dates.
func (p *whereParser) ordered(c *table.Column, name string, value json.RawMessage) (test, error) {
	cell, number, err := operand(c, value, c.Kind == table.Number)
	below, equal, dates := name[1] == 'l', len(name) == len("$lte"), false
	switch {
	case err != nil:
		return nil, err
	case cell == "" || c.Kind == table.Bool || c.Kind == table.List:
		return nil, fmt.Errorf("%s compares numbers or texts, got %s for a column of %s", name, brief(value), c.Kind)
	case c.Kind == table.Number:
		numbers := p.numbers[c]()
		return func(row int32) bool { return holds(numbers[row], number, below, equal) }, nil
	case firstCell(c) == "": // a column without values has no kind to disagree with
	case value[0] != '"':
		example := table.Quote(c.Cells.At(c.FirstText()))
		return nil, fmt.Errorf("%s cannot compare the number %s with a column of text, such as %s", name, brief(value), example)
	case isoDate.MatchString(cell) && !isoDate.MatchString(firstCell(c)):
		return nil, fmt.Errorf("%s compares dates only in a column that has them as YYYY-MM-DD, got %s", name, table.Quote(firstCell(c)))
	case isoDate.MatchString(cell):
		cell, dates = sameTimeMark(cell), true
	}
	return func(row int32) bool {
		text := c.Cells.At(int(row))
		if dates {
			text = sameTimeMark(text)
		}
		return text != "" && holds(text, cell, below, equal)
	}, nil
}

func holds[T cmp.Ordered](value, bound T, below, equal bool) bool {
	return below && value < bound || !below && value > bound || equal && value == bound
}
