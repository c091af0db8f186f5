package codec

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
)

// A huffman is a table as a file has it: the number of codes of each length from 1 to 16, then their symbols.
type huffman []byte

// read takes a code from the top of a word. Its length is 0 if it is not in the table.
func (h huffman) read(word uint32) (symbol, length int) {
	first, index := 0, 16
	for length = 1; length <= 16; length++ {
		count := int(h[length-1])
		if offset := int(word>>(32-length)) - first; offset < count {
			return int(h[index+offset]), length
		}
		first, index = 2*(first+count), index+count
	}
	return 0, 0
}

// huffmanTables are those for DC and for AC, each by its number.
type huffmanTables [2][4]huffman

func (t *huffmanTables) define(segment []byte) {
	for len(segment) > 0 {
		size := 17
		for _, count := range segment[1:17] {
			size += int(count)
		}
		t[segment[0]>>4][segment[0]&15], segment = segment[1:size], segment[size:]
	}
}

// flatTable codes each size of DC difference as its own number, in 5 bits.
var flatTable = []byte{0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

// bitReader reads a scan whose stuffing and restart markers have been taken out.
type bitReader struct {
	data     []byte
	restarts []int // where each interval after the first begins
	position int   // in bits
}

// unstuff appends a scan's codes up to the next marker, and returns that with what follows it. At the end it is 0.
func unstuff(codes, scan []byte) (_ []byte, marker byte, rest []byte) {
	for {
		i := bytes.IndexByte(scan, 0xff)
		if i < 0 {
			return append(codes, scan...), 0, nil
		}
		codes, scan = append(codes, scan[:i]...), scan[i+1:]
		switch {
		case len(scan) == 0 || scan[0] == 0xff: // a marker may follow any number of these
		case scan[0] == 0:
			codes, scan = append(codes, 0xff), scan[1:]
		default:
			return codes, scan[0], scan[1:]
		}
	}
}

func newBitReader(scan []byte) *bitReader {
	r := &bitReader{data: make([]byte, 0, len(scan)+3)}
	for len(scan) > 0 {
		var marker byte
		if r.data, marker, scan = unstuff(r.data, scan); isRestart(marker) {
			r.restarts = append(r.restarts, 8*len(r.data))
		}
	}
	r.data = append(r.data, 0, 0, 0)
	return r
}

// take reads up to 16 bits.
func (r *bitReader) take(count int) int {
	b := r.data[r.position/8:][:3]
	word := int(b[0])<<16 | int(b[1])<<8 | int(b[2])
	skipped := r.position % 8
	r.position += count
	return word >> (24 - skipped - count) & (1<<count - 1)
}

func (r *bitReader) symbol(table huffman) int {
	symbol, length := table.read(uint32(r.take(16)) << 16)
	if length == 0 {
		panic("a code is not in its Huffman table") // guarded makes this an error, as it does a read past the end
	}
	r.position -= 16 - length
	return symbol
}

type bitWriter struct {
	data          []byte
	pending, held int
}

func (w *bitWriter) put(value, count int) {
	w.pending = w.pending<<count | value&(1<<count-1)
	for w.held += count; w.held >= 8; w.held -= 8 {
		b := byte(w.pending >> (w.held - 8))
		if w.data = append(w.data, b); b == 0xff {
			w.data = append(w.data, 0)
		}
	}
}

// block is a DC coefficient, and the bits that follow it.
type block struct{ dc, start, end int }

// readBlock finds a block's end. In a progressive image, only DC scans are interleaved, and a refining one has a bit for each block.
func (r *bitReader) readBlock(p scanned, previous int, progressive, refining bool) block {
	if refining {
		r.position++
		return block{0, r.position - 1, r.position}
	}
	size := r.symbol(p.dc)
	difference := r.take(size)
	if size > 0 && difference < 1<<(size-1) {
		difference -= 1<<size - 1
	}
	start := r.position
	for k := 1; k < 64 && !progressive; k++ {
		symbol := r.symbol(p.ac)
		if symbol&15 == 0 && symbol != 0xf0 {
			break
		}
		k, r.position = k+symbol>>4, r.position+symbol&15
	}
	return block{previous + difference, start, r.position}
}

// deinterleave rewrites a scan of several components as one for each, whose DC differences use flatTable.
func (s *splitter) deinterleave(parts []scanned, scan []byte, refining bool) ([][]byte, error) {
	r, columns, mcuRows := newBitReader(scan), divideUp(s.width, 8*s.across), divideUp(s.height, 8*s.down)
	writers, read, written := make([]bitWriter, len(parts)), make([]int, len(parts)), make([]int, len(parts))
	blocks := make([][]block, len(parts)) // of a row of MCUs
	for i, p := range parts {
		blocks[i] = make([]block, columns*p.across*p.down)
	}
	for row := range mcuRows {
		for column := range columns {
			if mcu := row*columns + column; s.restart > 0 && mcu > 0 && mcu%s.restart == 0 {
				if len(r.restarts) == 0 || r.position > r.restarts[0] {
					return nil, errors.New("a restart marker is missing")
				}
				r.position, r.restarts = r.restarts[0], r.restarts[1:]
				clear(read)
			}
			for i, p := range parts {
				for j := range p.across * p.down {
					b := r.readBlock(p, read[i], s.progressive, refining)
					blocks[i][(j/p.across*columns+column)*p.across+j%p.across], read[i] = b, b.dc
				}
			}
		}
		if r.position > 8*(len(r.data)-3) {
			return nil, io.ErrUnexpectedEOF
		}
		// Alone in a scan, a component has no blocks that only fill an MCU.
		for i, p := range parts {
			for y := range min(p.down, divideUp(p.height, 8)-row*p.down) {
				for _, b := range blocks[i][y*columns*p.across:][:divideUp(p.width, 8)] {
					if !refining {
						writers[i].putDifference(b.dc - written[i])
					}
					written[i] = b.dc
					for from := (bitReader{data: r.data, position: b.start}); from.position < b.end; {
						count := min(16, b.end-from.position)
						writers[i].put(from.take(count), count)
					}
				}
			}
		}
	}
	streams := make([][]byte, len(parts))
	for i := range writers {
		writers[i].put(-1, 7)
		streams[i] = writers[i].data
	}
	return streams, nil
}

func (w *bitWriter) putDifference(difference int) {
	size := bits.Len(uint(max(difference, -difference)))
	if difference < 0 {
		difference--
	}
	w.put(size, 5)
	w.put(difference, size)
}
