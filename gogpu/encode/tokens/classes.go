package tokens

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// Each step of the tokenizers package follows its own version of Unicode, and none follows Go's. The ids would differ
// on thousands of characters, so its classes are kept here.
//
//go:embed classes.txt
var classesText string

type class uint16

const (
	control class = 1 << iota
	chinese
	accent
	composed
	combining
	punctuation
	letter
	number
	wordlike
	upper
)

var classNames = map[string]class{
	"control": control, "chinese": chinese, "accent": accent, "composed": composed, "combining": combining,
	"punctuation": punctuation, "letter": letter, "number": number, "wordlike": wordlike,
}

var (
	classes   []class // by code point
	lowerCase = map[rune]rune{}
)

var loadClasses = sync.OnceFunc(func() {
	classes = make([]class, unicode.MaxRune+1)
	for _, line := range strings.Split(strings.TrimSpace(classesText), "\n")[1:] {
		fields := strings.Fields(line)
		shift, _ := strconv.Atoi(fields[0])
		for _, span := range fields[1:] {
			ends := strings.Split(span, "-")
			first, _ := strconv.ParseInt(ends[0], 16, 32)
			last, _ := strconv.ParseInt(ends[len(ends)-1], 16, 32)
			for r := rune(first); r <= rune(last); r++ {
				if classes[r] |= classNames[fields[0]]; shift != 0 {
					classes[r] |= upper
					lowerCase[r] = r + rune(shift)
				}
			}
		}
	}
})

func (c class) has(r rune) bool { return classes[r]&c != 0 }
