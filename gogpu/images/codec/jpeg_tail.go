package codec

import (
	"bytes"
	"encoding/binary"
)

// LooksWhole reports whether a PlainJPEG shows no sign of having been cut short and given an end marker again, which
// nvJPEG would fill in silently. A file that does may still be sound: Decode tells.
//
// Reading every code would cost as much as decoding. But Huffman codes fall into step by themselves, so reading the
// last of them shows whether they end with a whole unit of blocks. By chance, so do about
// 2% of cuts in 4:2:0, and 30% in grey, where a unit is one block.
func LooksWhole(data []byte) (whole bool) {
	_ = guarded(JPEG, func() error { whole = looksWhole(data); return nil })
	return whole
}

// tailBytes is many times what the codes take to fall into step.
const tailBytes = 2048

type jpegScan struct {
	blocks         [][2]huffman // DC and AC, for each block of a unit
	units, restart int
}

func looksWhole(data []byte) bool {
	var tables huffmanTables
	var frame []byte
	var scan jpegScan
	for rest := data[2:]; ; {
		rest = rest[bytes.IndexByte(rest, 0xff):]
		marker := rest[1]
		if marker == 0xff || marker <= 1 || marker >= 0xd0 && marker <= 0xd8 {
			rest = rest[1:]
			continue
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		segment := rest[4:end:end]
		switch rest = rest[end:]; marker {
		case 0xc0, 0xc1:
			frame = segment
		case 0xc2:
			return true // a progressive file may rightly end after any scan
		case markerHuffman:
			tables.define(segment)
		case 0xdd:
			scan.restart = int(binary.BigEndian.Uint16(segment))
		case markerScan:
			components, across, down := int(frame[5]), int(frame[7]>>4), int(frame[7]&15)
			if components == 1 {
				across, down = 1, 1
			}
			if int(segment[0]) != components {
				return false
			}
			for block := range across*down + components - 1 {
				chosen := segment[2+2*max(0, block-across*down+1)]
				scan.blocks = append(scan.blocks, [2]huffman{tables[0][chosen>>4], tables[1][chosen&15]})
			}
			height, width := int(binary.BigEndian.Uint16(frame[1:])), int(binary.BigEndian.Uint16(frame[3:]))
			scan.units = divideUp(width, 8*across) * divideUp(height, 8*down)
			return scan.looksWhole(rest)
		}
	}
}

func (s jpegScan) looksWhole(data []byte) bool {
	start, end := 0, 0 // of the last interval between restart markers
	for {
		end += bytes.IndexByte(data[end:], 0xff)
		next := end + 1
		for data[next] == 0xff {
			next++
		}
		if marker := data[next]; marker == markerEnd {
			break
		} else if isRestart(marker) {
			start, s.units = next+1, s.units-s.restart
		} else if marker != 0 {
			return false
		}
		end = next + 1
	}
	if s.units <= 0 || s.restart > 0 && s.units > s.restart {
		return false
	}
	from := max(start, end-tailBytes)
	if from > start && data[from-1] == 0xff {
		from++
	}
	units, inStep := s.countUnits(bytes.ReplaceAll(data[from:end], []byte{0xff, 0}, []byte{0xff}), 0)
	if from == start {
		return inStep && units == s.units
	}
	// Where the blocks of a unit look alike, as in a flat sky, the codes cannot show which one they began in.
	for block := 1; block < len(s.blocks) && !inStep; block++ {
		_, inStep = s.countUnits(bytes.ReplaceAll(data[from:end], []byte{0xff, 0}, []byte{0xff}), block)
	}
	return inStep
}

// countUnits reads codes as if they began with a given block, and says whether they end with a unit and its padding.
func (s jpegScan) countUnits(codes []byte, block int) (units int, inStep bool) {
	size := 8 * len(codes)
	codes = append(codes, 0xff, 0xff, 0xff, 0xff)
	for at, coefficient := 0, 0; at <= size; {
		next := binary.BigEndian.Uint32(codes[at/8:]) << (at % 8)
		if block == 0 && coefficient == 0 && size-at < 8 && next>>24 == 0xff {
			return units, true
		}
		symbol, length := s.blocks[block][min(coefficient, 1)].read(next)
		switch at += length + symbol&15; {
		case coefficient == 0:
			coefficient = 1
		case symbol == 0:
			coefficient = 64
		default:
			coefficient += symbol>>4 + 1
		}
		if coefficient >= 64 {
			if coefficient, block = 0, block+1; block == len(s.blocks) {
				block, units = 0, units+1
			}
		}
	}
	return units, false
}

// read takes a code from the top of a word. One that is not in the table ends its block.
func (h huffman) read(word uint32) (symbol, length int) {
	first, index := 0, 16
	for length = 1; length <= 16; length++ {
		count := int(h[length-1])
		if offset := int(word>>(32-length)) - first; offset < count {
			return int(h[index+offset]), length
		}
		first, index = 2*(first+count), index+count
	}
	return 0, 1
}
