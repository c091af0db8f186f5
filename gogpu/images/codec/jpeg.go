package codec

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"io"
	"slices"
	"sync"
)

// JPEGInfo tells which decoders can take a JPEG.
type JPEGInfo struct {
	Components  int
	Subsampling string // "444", "422", "420", "440", "411", "410" or "grey", and otherwise empty
	Progressive bool
	RGB         bool // the components are not YCbCr
	Adobe       bool // it has Adobe's marker
	Truncated   bool // it has no end marker
	SampledGrey bool // its one component has sampling factors, which decoders should ignore

	oneScan, tables, ycck bool
}

// PlainJPEG reports whether the file is a whole JPEG in grey or YCbCr, which any decoder reads alike.
func (h Header) PlainJPEG() bool {
	return h.Format == JPEG && h.JPEG.Subsampling != "" && !h.JPEG.RGB && !h.JPEG.Truncated && h.JPEG.tables
}

const (
	jpegStart, jpegEnd    = "\xff\xd8", "\xff\xd9"
	exifPrefix, iccPrefix = "Exif\x00\x00", "ICC_PROFILE\x00"

	markerHuffman, markerEnd, markerScan, markerQuantisers = 0xc4, 0xd9, 0xda, 0xdb
)

func isRestart(marker byte) bool { return marker >= 0xd0 && marker <= 0xd7 }

// nextSegment passes over the same stray bytes as image/jpeg, so that the size which is checked is the one that is decoded.
func nextSegment(data []byte) (marker byte, segment, rest []byte, err error) {
	for ; len(data) >= 2; data = data[1:] {
		marker = data[1]
		switch {
		case data[0] != 0xff || marker == 0xff || marker == 0 || isRestart(marker):
			continue
		case marker == markerEnd:
			return marker, nil, data[2:], nil
		case len(data) >= 4:
			if end := 2 + int(binary.BigEndian.Uint16(data[2:])); end <= len(data) {
				return marker, data[4:end:end], data[end:], nil
			}
		}
		break
	}
	return 0, nil, nil, io.ErrUnexpectedEOF
}

func probeJPEG(data []byte, h *Header) error {
	var jfif, untransformed, exif, quantised bool
	for rest := data[len(jpegStart):]; ; {
		marker, segment, after, err := nextSegment(rest)
		if rest = after; err != nil {
			return err
		}
		switch {
		case marker >= 0xc0 && marker <= 0xc2:
			if err := readFrame(segment, h); err != nil {
				return err
			}
			h.JPEG.Progressive = marker == 0xc2
		case marker >= 0xc9 && marker <= 0xcf:
			return unsupported("arithmetic coding")
		case marker == 0xc3 || marker >= 0xc5 && marker <= 0xc7:
			return unsupported("lossless or hierarchical coding")
		case marker == 0xe0:
			jfif = jfif || at(segment, 0, "JFIF\x00")
		case marker == 0xe1 && !exif && at(segment, 0, exifPrefix):
			h.Orientation, exif = exifOrientation(segment), true
		case marker == 0xe2 && at(segment, 0, iccPrefix) && len(segment) > len(iccPrefix)+2:
			h.profile = append(h.profile, segment[len(iccPrefix)+2:]...)
		case marker == 0xee && at(segment, 0, "Adobe") && len(segment) >= 12:
			h.JPEG.Adobe, untransformed = true, segment[11] == 0
		case marker == markerQuantisers:
			quantised = true
		case marker == markerHuffman:
			h.JPEG.tables = true
		case marker == markerScan:
			j := &h.JPEG
			if j.Components == 0 {
				return errors.New("it has no frame header")
			}
			if !quantised { // decoders would take the tables for zeros, and give a blank picture
				return errors.New("it has no quantisation tables")
			}
			j.RGB = j.Components == 3 && !jfif && (untransformed || j.RGB)
			j.ycck = j.Components == 4 && j.Adobe && !untransformed
			j.oneScan = !j.Progressive && int(segment[0]) == j.Components
			// Phones append videos and depth maps after the end.
			j.Truncated = !bytes.HasSuffix(rest, []byte(jpegEnd)) && !bytes.Contains(rest, []byte(jpegEnd))
			return nil
		}
	}
}

var subsamplings = map[byte]string{0x11: "444", 0x21: "422", 0x22: "420", 0x12: "440", 0x41: "411", 0x42: "410"}

func readFrame(segment []byte, h *Header) error {
	j := &h.JPEG
	if j.Components != 0 {
		return errors.New("it has two frame headers")
	}
	if segment[0] != 8 {
		return unsupported(fmt.Sprintf("%d-bit samples", segment[0]))
	}
	h.Height, h.Width = int(binary.BigEndian.Uint16(segment[1:])), int(binary.BigEndian.Uint16(segment[3:]))
	h.Channels, j.Components = 3, int(segment[5])
	switch c := segment[6:]; j.Components {
	case 1:
		h.Channels, j.Subsampling, j.SampledGrey = 1, "grey", c[1] != 0x11
	case 3:
		j.RGB = c[0] == 'R' && c[3] == 'G' && c[6] == 'B'
		if c[4] == 0x11 && c[7] == 0x11 {
			j.Subsampling = subsamplings[c[1]]
		}
	case 4:
	default:
		return unsupported(fmt.Sprintf("%d components", j.Components))
	}
	return nil
}

func decodeJPEG(ctx context.Context, data []byte, h Header) (rows, error) {
	j := h.JPEG
	// One scan that lacks only the end marker is whole, which decoding it shows. Of several, the last may be missing.
	// Zeros where a download stopped would decode too, as noise.
	if j.Truncated && (!j.oneScan || bytes.HasSuffix(data, make([]byte, 64))) {
		return nil, io.ErrUnexpectedEOF
	}
	if j.Truncated || !j.tables {
		data = slices.Concat([]byte(jpegStart), standardTables(), data[2:], []byte(jpegEnd))
	}
	row, err := decodeScans(ctx, data, h)
	if err != nil && j.Truncated {
		return nil, io.ErrUnexpectedEOF
	}
	return row, err
}

func decodeScans(ctx context.Context, data []byte, h Header) (rows, error) {
	j := h.JPEG
	subsampled := j.Subsampling != "444" && j.Subsampling != "grey"
	// A restart interval may be set before any scan. The bytes cannot occur within one, and a false alarm is harmless.
	if j.Subsampling == "" || subsampled && (j.RGB || !j.oneScan && bytes.Contains(data, []byte("\xff\xdd\x00\x04"))) {
		return decodeByComponents(ctx, data, h)
	}
	m, err := jpeg.Decode(newSource(ctx, data))
	if err != nil {
		return nil, err
	}
	return rowsOf(m, h)
}

// standardTables is the segment of Huffman tables that frames from webcams leave out, and Go's encoder writes.
var standardTables = sync.OnceValue(func() []byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil)
	for rest := file.Bytes()[len(jpegStart):]; ; {
		marker, segment, after, err := nextSegment(rest)
		if rest = after; marker == markerHuffman || err != nil {
			return appendSegment(nil, markerHuffman, segment...)
		}
	}
})

func encodeJPEG(w io.Writer, pixels []byte, s Shape, quality int) error {
	bounds := image.Rect(0, 0, s.Width, s.Height)
	var m image.Image = &image.Gray{Pix: pixels, Stride: s.Width, Rect: bounds}
	if s.Channels == 3 {
		m = toRGBA(pixels, bounds)
	}
	return jpeg.Encode(w, m, &jpeg.Options{Quality: quality})
}
