package store

import (
	"bufio"
	"io"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// CellError matches a spreadsheet's #DIV/0! and the like, which would pass for a comment, and take its row with it.
var CellError = regexp.MustCompile(`#(?:N/A|[A-Z]{3,}[/\d]*[!?]|###+[,;])`)

// Text turns UTF-16, with or without its byte order mark, into UTF-8. Other text passes as it is: see AsUTF8.
func Text(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	switch start, _ := buffered.Peek(2); {
	case len(start) < 2:
	case string(start) == "\xff\xfe" || start[0] != 0 && start[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(buffered)
	case string(start) == "\xfe\xff" || start[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(buffered)
	}
	return buffered
}

// AsUTF8 takes text that is not UTF-8 to be Windows-1252.
func AsUTF8(text string) string {
	if !utf8.ValidString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // every byte has a meaning
	}
	return text
}
