package table

import (
	"hash/maphash"
	"math/bits"
	"unsafe"
)

// Strings packs many texts into two arrays, which cost the collector nothing to keep. It only ever grows.
type Strings struct {
	Bytes []byte
	Ends  []uint32
}

// Len is the number of texts.
func (s *Strings) Len() int { return len(s.Ends) }

// At returns a text without copying it.
func (s *Strings) At(i int) string {
	var start uint32
	if i > 0 {
		start = s.Ends[i-1]
	}
	part := s.Bytes[start:s.Ends[i]]
	return unsafe.String(unsafe.SliceData(part), len(part))
}

// Add appends a text.
func (s *Strings) Add(text string) {
	s.Bytes = append(s.Bytes, text...)
	s.Ends = append(s.Ends, uint32(len(s.Bytes)))
}

// Finder finds the position of a text. Unlike a map of strings it holds no pointers, of which the collector
// would follow millions in each cycle.
type Finder struct {
	texts *Strings
	seed  maphash.Seed
	slots []int32 // positions plus 1
}

// NewFinder calls repeated for each text that came before, and keeps the first.
func NewFinder(texts *Strings, repeated func(first, again int)) *Finder {
	f := &Finder{texts, maphash.MakeSeed(), make([]int32, 2<<bits.Len(uint(texts.Len())))}
	for i := range texts.Len() {
		if slot := f.slot(texts.At(i)); *slot == 0 {
			*slot = int32(i + 1)
		} else {
			repeated(int(*slot-1), i)
		}
	}
	return f
}

func (f *Finder) slot(text string) *int32 {
	for at := maphash.String(f.seed, text); ; at++ {
		if slot := &f.slots[at&uint64(len(f.slots)-1)]; *slot == 0 || f.texts.At(int(*slot-1)) == text {
			return slot
		}
	}
}

// Find returns -1 for a text that is not there.
func (f *Finder) Find(text string) int32 { return *f.slot(text) - 1 }
