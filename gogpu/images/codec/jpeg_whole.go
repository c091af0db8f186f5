package codec

import (
	"bytes"
	"encoding/binary"
	"sync"
)

// LooksWhole reports whether the codes of a PlainJPEG are valid and fill its blocks, which nvJPEG does not check:
// where they run out, its engines leave what their own buffers held, so clearing the destination is no help. A file
// that fails may still be sound, and Decode tells. A progressive one is not read, and passes unless `strict`.
//
// Reading every code takes a core milliseconds. But Huffman codes fall into step by themselves, so unless `strict`
// only the last are read, to see whether they end with a whole unit of blocks. By chance, so do up to 2% of files
// that were cut short.
func LooksWhole(data []byte, strict bool) (whole bool) {
	w := walkers.Get().(*walker)
	w.strict = strict
	defer walkers.Put(w)
	_ = guarded(JPEG, func() error { whole = w.file(data); return nil })
	return whole
}

const (
	windowBits = 11
	tailBits   = 8 * 2048 // many times what the codes take to fall into step
	endOfBlock = 128      // more coefficients than any run can reach
)

// A stride passes over one code and its value, or several. It is zero where the window does not hold a whole code.
type stride struct {
	bits, coefficients uint8
	before             uint16 // the coefficients before the last code
}

// strides is a Huffman table that measures codes instead of decoding them, which is many times as fast.
type strides struct {
	table     huffman
	ac        bool
	one, many [1 << windowBits]stride
}

func (s *strides) measure(word uint32) stride {
	symbol, length := s.table.read(word)
	step := stride{bits: uint8(length + symbol&15), coefficients: uint8(symbol>>4 + 1)}
	switch {
	case length == 0, !s.ac && symbol > 11, s.ac && symbol&15 == 0 && symbol != 0 && symbol != 0xf0:
		return stride{}
	case s.ac && symbol == 0:
		step.coefficients = endOfBlock
	}
	return step
}

func (s *strides) build(table huffman, ac bool) {
	s.table, s.ac = append(s.table[:0], table...), ac
	var lengths [1 << windowBits]uint8
	for i := 0; i < len(s.one); {
		word := uint32(i) << (32 - windowBits)
		_, length := table.read(word)
		step := s.measure(word)
		if length == 0 || length > windowBits {
			step, length = stride{}, windowBits
		}
		for end := i + 1<<(windowBits-length); i < end; i++ {
			s.one[i], lengths[i] = step, uint8(length)
		}
	}
	for i := 0; ac && i < len(s.one); i++ {
		sum := s.one[i]
		for sum.bits > 0 && sum.coefficients < 64 {
			next := i << sum.bits % len(s.one)
			if s.one[next].bits == 0 || sum.bits+lengths[next] > windowBits {
				break
			}
			sum = stride{sum.bits + s.one[next].bits, sum.coefficients + s.one[next].coefficients, uint16(sum.coefficients)}
		}
		s.many[i] = sum
	}
}

// A walker keeps its memory and its tables from file to file, as most files have the standard ones.
type walker struct {
	strides [2][4]*strides
	blocks  [][2]*strides // DC and AC, for each block of a unit
	codes   []byte
	strict  bool
}

var walkers = sync.Pool{New: func() any { return new(walker) }}

func (w *walker) use(tables *huffmanTables, class int, number byte) *strides {
	s := w.strides[class][number]
	if w.strides[class][number] = nil; s == nil || string(s.table) != string(tables[class][number]) {
		if s == nil {
			s = new(strides)
		}
		s.build(tables[class][number], class == 1) // panics on a bad table, which is then not kept
	}
	w.strides[class][number] = s
	return s
}

func (w *walker) file(data []byte) bool {
	var tables huffmanTables
	var frame []byte
	restart := 0
	for rest := data[len(jpegStart):]; ; {
		marker, segment, after, err := nextSegment(rest)
		if rest = after; err != nil {
			return false
		}
		switch marker {
		case 0xc0, 0xc1:
			frame = segment
		case 0xc2:
			return !w.strict
		case markerHuffman:
			tables.define(segment)
		case 0xdd:
			restart = int(binary.BigEndian.Uint16(segment))
		case markerScan:
			components, across, down := int(frame[5]), int(frame[7]>>4), int(frame[7]&15)
			if components == 1 {
				across, down = 1, 1
			}
			if int(segment[0]) != components {
				return false
			}
			w.blocks = w.blocks[:0]
			for block := range across*down + components - 1 {
				component := max(0, block-across*down+1)
				if segment[1+2*component] != frame[6+3*component] {
					return false
				}
				chosen := segment[2+2*component]
				w.blocks = append(w.blocks, [2]*strides{w.use(&tables, 0, chosen>>4), w.use(&tables, 1, chosen&15)})
			}
			height, width := int(binary.BigEndian.Uint16(frame[1:])), int(binary.BigEndian.Uint16(frame[3:]))
			return w.scan(rest, divideUp(width, 8*across)*divideUp(height, 8*down), restart)
		}
	}
}

func (w *walker) scan(data []byte, units, restart int) bool {
	for interval := 0; ; interval++ {
		var marker byte
		w.codes, marker, data = unstuff(w.codes[:0], data)
		if restart == 0 || units <= restart {
			return marker == markerEnd && w.fills(units)
		}
		if units -= restart; marker != 0xd0+byte(interval%8) || w.strict && !w.fills(restart) {
			return false
		}
	}
}

// fills reports whether the codes are those of so many units, with less than a byte left over.
func (w *walker) fills(units int) bool {
	size := 8 * len(w.codes)
	w.codes = append(w.codes, bytes.Repeat([]byte{0xff}, 16)...) // no code is all ones, so a walk ends here
	// In flat sky or pure noise the codes may not fall into step, so a doubt is settled by reading them all.
	if !w.strict && size > tailBits && w.endsWithUnit(size) {
		return true
	}
	at := 0
	for range units {
		for _, tables := range w.blocks {
			if at = skipBlock(w.codes, at, tables[0], tables[1]); at < 0 {
				return false
			}
		}
	}
	return at <= size && size-at < 8
}

// endsWithUnit reads the tail as if it began with a unit.
func (w *walker) endsWithUnit(size int) bool {
	for at, block := size-tailBits, 0; at <= size; {
		if block == 0 && size-at < 8 && binary.BigEndian.Uint16(w.codes[at/8:])<<(at%8)>>8 == 0xff {
			return true
		}
		switch next := skipBlock(w.codes, at, w.blocks[block][0], w.blocks[block][1]); {
		case next >= 0:
			at, block = next, (block+1)%len(w.blocks)
		case at < size-tailBits/2: // not yet in step
			at++
		default:
			return false
		}
	}
	return false
}

// skipBlock returns the bit at which the next block starts, or -1.
func skipBlock(codes []byte, at int, dc, ac *strides) int {
	const mostBits = 16 + 15 // of a stride
	word := binary.BigEndian.Uint64(codes[at>>3:]) << (at & 7)
	step := dc.one[word>>(64-windowBits)]
	if step.bits == 0 {
		step = dc.measure(uint32(word >> 32))
	}
	k := 0
	for step.bits != 0 {
		// Only the bits that the next code needs come from the last word, so that the load is not waited for.
		window := word << (step.bits & mostBits) >> (64 - windowBits)
		if at, k = at+int(step.bits), k+int(step.coefficients); k >= 64 {
			if k == 64 || k > endOfBlock {
				return at
			}
			break
		}
		word = binary.BigEndian.Uint64(codes[at>>3:]) << (at & 7)
		if step = ac.many[window]; k+int(step.before) >= 64 {
			step = ac.one[window]
		}
		if step.bits == 0 {
			step = ac.measure(uint32(word >> 32))
		}
	}
	return -1
}
