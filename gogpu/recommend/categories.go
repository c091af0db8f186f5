package recommend

import (
	"regexp"
	"slices"
	"strings"

	"gogpu/gogpu/recommend/table"
)

// categories are the distinct paths in a column, such as Toys > Robots, and the distinct sets of them that items have.
type categories struct {
	column    *table.Column
	separator string
	paths     [][]string
	keys      []string // of each path
	sets      [][]int32
	setOf     []int32 // for each row
}

func splitPath(text string) (path []string) {
	for name := range strings.SplitSeq(text, ">") {
		if name = strings.Join(strings.Fields(name), " "); name != "" {
			path = append(path, name)
		}
	}
	return path
}

// pathKey ignores case, and starts with the key of every ancestor.
func pathKey(path []string) string { return strings.ToLower(strings.Join(path, ">")) + ">" }

// listItem matches a text in a list that pandas has written to a cell: ['Drama', "Children's"].
var listItem = regexp.MustCompile(`'[^']*'|"[^"]*"`)

func (c *categories) split(cell string) []string {
	if !strings.HasPrefix(cell, "[") || strings.Trim(listItem.ReplaceAllLiteralString(cell, ""), "[, ") != "]" {
		return strings.Split(cell, c.separator)
	}
	names := listItem.FindAllString(cell, -1)
	for i, name := range names {
		names[i] = name[1 : len(name)-1]
	}
	return names
}

func readCategories(column *table.Column, separator string) *categories {
	c := &categories{column: column, separator: separator, setOf: make([]int32, column.Cells.Len())}
	setNumbers, pathNumbers := map[string]int32{}, map[string]int32{}
	if column.Kind == table.List {
		c.separator = table.ListSeparator
	}
	for row := range c.setOf {
		cell := column.Cells.At(row)
		number, known := setNumbers[cell]
		if !known {
			var set []int32
			for _, text := range c.split(cell) {
				path := splitPath(text)
				if path == nil {
					continue
				}
				key := pathKey(path)
				if _, known := pathNumbers[key]; !known {
					pathNumbers[key], c.paths, c.keys = int32(len(c.paths)), append(c.paths, path), append(c.keys, key)
				}
				set = append(set, pathNumbers[key])
			}
			slices.Sort(set)
			number, c.sets = int32(len(c.sets)), append(c.sets, slices.Compact(set))
			setNumbers[cell] = number
		}
		c.setOf[row] = number
	}
	return c
}

func (c *categories) of(row int32) []int32 { return c.sets[c.setOf[row]] }

// under tests for any of the named categories, or one below them.
func (c *categories) under(names []string) test {
	wanted, matches := map[string]bool{}, make([]bool, len(c.keys))
	for _, name := range names {
		wanted[pathKey(splitPath(name))] = true
	}
	for i, key := range c.keys {
		for end := range len(key) {
			matches[i] = matches[i] || key[end] == '>' && wanted[key[:end+1]]
		}
	}
	none := wanted[pathKey(nil)]
	return func(row int32) bool {
		set := c.of(row)
		return none && len(set) == 0 || slices.ContainsFunc(set, func(path int32) bool { return matches[path] })
	}
}

// seemListed reports whether cells look like lists with another separator: most hold one, or what comes before it is
// a category too.
func (c *categories) seemListed() bool {
	lists, keys := 0, slices.Sorted(slices.Values(c.keys))
	for _, key := range keys {
		if at := strings.IndexAny(key, ",;|"); at >= 0 {
			if _, alone := slices.BinarySearch(keys, key[:at]+">"); alone {
				return true
			}
			lists++
		}
	}
	return 2*lists > len(c.keys)
}
