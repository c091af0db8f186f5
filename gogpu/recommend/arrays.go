package recommend

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"unsafe"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/recommend/folder"
	"gogpu/gogpu/recommend/table"
)

// arrays is the file of a catalogue's tables: little-endian arrays, each after its length in bytes (int64). The first
// is a header in JSON, and transfer gives the order of the rest. It reads if `from` is set, and otherwise writes.
type arrays struct {
	to   io.Writer
	from *io.LimitedReader
	err  error
}

func (a *arrays) require(ok bool, what string) {
	if a.err == nil && !ok {
		a.err = folder.Damaged("%s has impossible %s", tablesFile, what)
	}
}

func transferArray[T any](a *arrays, values *[]T) {
	size, item := int64(len(cuda.BytesOf(*values))), int64(unsafe.Sizeof(*new(T)))
	if a.err != nil {
		return
	} else if a.from == nil {
		if a.err = binary.Write(a.to, binary.LittleEndian, size); a.err == nil {
			_, a.err = a.to.Write(cuda.BytesOf(*values))
		}
		return
	}
	err := binary.Read(a.from, binary.LittleEndian, &size)
	if a.require(err == nil && size >= 0 && size <= a.from.N && size%item == 0, "lengths"); a.err == nil && size > 0 {
		*values = make([]T, size/item)
		_, a.err = io.ReadFull(a.from, cuda.BytesOf(*values))
	}
}

func (a *arrays) strings(s *table.Strings, count int) {
	transferArray(a, &s.Ends)
	transferArray(a, &s.Bytes)
	a.require(s.Len() == count && count > 0 && slices.IsSorted(s.Ends) && int(s.Ends[count-1]) == len(s.Bytes), "texts")
}

type header struct {
	about
	Columns []*table.Column `json:"columns"`
	Items   int             `json:"items"`
	Users   int             `json:"users"`
	Stages  bool            `json:"stages"`
}

func (a *arrays) header(h *header) {
	text, _ := json.Marshal(h) // it holds only strings and integers
	if transferArray(a, &text); a.from != nil {
		a.require(json.Unmarshal(text, h) == nil && len(h.Columns) > 0 && !slices.Contains(h.Columns, nil), "columns")
	}
}

// transfer checks what it reads as far as is needed to use it safely. Accidents are for the checksum to find.
func (a *arrays) transfer(h *header, c *catalog) error {
	if a.header(h); a.err != nil {
		return a.err
	}
	for _, column := range h.Columns {
		a.strings(&column.Cells, h.Items)
	}
	transferArray(a, &c.popularity)
	a.require(c.popularity == nil || len(c.popularity) == h.Items && slices.Min(c.popularity) >= 0 && slices.Max(c.popularity) <= 1, "popularity")
	if h.Users == 0 {
		return a.err
	}
	if c.users == nil {
		c.users = &users{}
	}
	u := c.users
	a.strings(&u.ids, h.Users)
	for _, numbers := range []*[]int32{&u.starts, &u.liked, &u.rows} {
		transferArray(a, numbers)
		a.require(len(*numbers) >= h.Users && h.Users > 0 && slices.Min(*numbers) >= 0, "users")
	}
	if a.err == nil {
		a.require(len(u.starts) == h.Users+1 && int(u.starts[h.Users]) == len(u.rows) && int(slices.Max(u.rows)) < h.Items, "users")
	}
	for user := 0; user < h.Users && a.err == nil; user++ {
		a.require(u.liked[user] <= u.starts[user+1]-u.starts[user], "users")
	}
	return a.err
}
