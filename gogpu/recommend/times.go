package recommend

import (
	"regexp"
	"strings"
	"time"

	"gogpu/gogpu/recommend/table"
)

var (
	isoDate = regexp.MustCompile(`^\d{4}-\d\d`)
	// isoLayouts have zones as databases write them. The empty one is for a missing time, which so counts as the oldest.
	isoLayouts = []string{
		time.RFC3339, "2006-01-02T15:04:05", time.DateOnly, "2006-01-02T15:04",
		"2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z0700", "",
	}
)

// timesOf reads numbers or ISO dates. It is nil for anything else, since 01/02/2024 has two readings.
func timesOf(c *table.Column) []float64 {
	if c == nil {
		return nil
	} else if c = c.Typed(); c.Kind == table.Number {
		return parseNumbers(c)
	}
	times, layout := make([]float64, c.Cells.Len()), 0
	for row := range times {
		cell := strings.Replace(strings.TrimSuffix(c.Cells.At(row), " UTC"), " ", "T", 1)
		cell = strings.Replace(cell, "/", "-", 2) // with the year first, there is one reading
		at, err := time.Parse(isoLayouts[layout], cell)
		for next := 0; err != nil; next++ {
			if layout = next; next == len(isoLayouts) {
				return nil
			}
			at, err = time.Parse(isoLayouts[layout], cell)
		}
		times[row] = float64(at.UnixMilli())
	}
	return times
}

// sameTimeMark lets dates be compared by their bytes, whether a T or a space comes before the time.
func sameTimeMark(text string) string {
	if at := len(time.DateOnly); len(text) > at && text[at] == 'T' {
		return text[:at] + " " + text[at+1:]
	}
	return text
}
