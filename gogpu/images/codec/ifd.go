package codec

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
)

// The tags of TIFF, which EXIF shares.
const (
	tagWidth        = 256
	tagHeight       = 257
	tagBits         = 258
	tagCompression  = 259
	tagPhotometric  = 262
	tagFillOrder    = 266
	tagStripOffsets = 273
	tagOrientation  = 274
	tagSamples      = 277
	tagRowsPerStrip = 278
	tagStripBytes   = 279
	tagPlanar       = 284
	tagPredictor    = 317
	tagPalette      = 320
	tagTileWidth    = 322
	tagTileHeight   = 323
	tagTileOffsets  = 324
	tagTileBytes    = 325
	tagExtraSamples = 338
	tagSampleFormat = 339
	tagProfile      = 34675
)

// The types of a tag's values.
const (
	typeByte      = 1
	typeShort     = 3
	typeLong      = 4
	typeUndefined = 7
)

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// field is a tag's values, in the byte order of its directory.
type field struct {
	kind uint16
	data []byte
}

func (f field) size() int {
	switch f.kind {
	case typeByte, typeUndefined:
		return 1
	case typeShort:
		return 2
	case typeLong:
		return 4
	}
	return 0
}

// directory is the integer tags of a TIFF image, or of EXIF data.
type directory struct {
	order  byteOrder
	fields map[uint16]field
}

// readDirectory reads a file's first directory, and passes over entries that lie outside the file.
func readDirectory(data []byte) (d directory, whole bool) {
	d = directory{binary.LittleEndian, map[uint16]field{}}
	if at(data, 0, "MM") {
		d.order = binary.BigEndian
	}
	if len(data) < 8 || int(d.order.Uint32(data[4:]))+2 > len(data) {
		return d, false
	}
	entries := data[d.order.Uint32(data[4:]):]
	count := int(d.order.Uint16(entries))
	for entries = entries[2:]; count > 0 && len(entries) >= 12; count, entries = count-1, entries[12:] {
		f := field{kind: d.order.Uint16(entries[2:])}
		length, offset := f.size()*int(d.order.Uint32(entries[4:])), int(d.order.Uint32(entries[8:]))
		if length <= 4 {
			f.data = entries[8:][:length]
		} else if offset+length <= len(data) {
			f.data = data[offset:][:length]
		}
		if len(f.data) > 0 {
			d.fields[d.order.Uint16(entries)] = f
		}
	}
	return d, count == 0
}

func (d directory) count(tag uint16) int {
	f := d.fields[tag]
	return len(f.data) / max(f.size(), 1)
}

func (d directory) value(tag uint16, i int) int {
	switch f := d.fields[tag]; f.size() {
	case 2:
		return int(d.order.Uint16(f.data[2*i:]))
	case 4:
		return int(d.order.Uint32(f.data[4*i:]))
	default:
		return int(f.data[i])
	}
}

func (d directory) first(tag uint16, otherwise int) int {
	if d.count(tag) == 0 {
		return otherwise
	}
	return d.value(tag, 0)
}

func (d directory) last(tag uint16, otherwise int) int {
	if d.count(tag) == 0 {
		return otherwise
	}
	return d.value(tag, d.count(tag)-1)
}

func (d directory) set(tag, kind uint16, values ...int) {
	f := field{kind: kind}
	for _, v := range values {
		if kind == typeShort {
			f.data = d.order.AppendUint16(f.data, uint16(v))
		} else {
			f.data = d.order.AppendUint32(f.data, uint32(v))
		}
	}
	d.fields[tag] = f
}

// appendTo makes this the first directory of a file, whose header is at file[start:].
func (d directory) appendTo(file []byte, start int) []byte {
	file = append(file, make([]byte, (len(file)-start)%2)...)
	d.order.PutUint32(file[start+4:], uint32(len(file)-start))
	beyond := len(file) - start + 2 + 12*len(d.fields) + 4
	var long []byte
	file = d.order.AppendUint16(file, uint16(len(d.fields)))
	for _, tag := range slices.Sorted(maps.Keys(d.fields)) {
		f := d.fields[tag]
		file = d.order.AppendUint32(d.order.AppendUint16(d.order.AppendUint16(file, tag), f.kind), uint32(d.count(tag)))
		if len(f.data) <= 4 {
			file = append(append(file, f.data...), make([]byte, 4-len(f.data))...)
		} else {
			file = d.order.AppendUint32(file, uint32(beyond+len(long)))
			long = append(append(long, f.data...), make([]byte, len(f.data)%2)...)
		}
	}
	return append(append(file, 0, 0, 0, 0), long...)
}

func (d directory) orientation() int {
	if o := d.first(tagOrientation, 1); o >= 1 && o <= 8 {
		return o
	}
	return 1
}

// exifOrientation takes damaged EXIF data to mean upright, as viewers do.
func exifOrientation(exif []byte) int {
	d, _ := readDirectory(bytes.TrimPrefix(exif, []byte(exifPrefix)))
	return d.orientation()
}
