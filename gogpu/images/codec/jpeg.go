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
	"strings"
)

// JPEGInfo tells which decoders can take a JPEG.
type JPEGInfo struct {
	Components  int
	Subsampling string // "444", "422", "420", "440", "411", "410" or "grey", and otherwise empty
	Progressive bool
	RGB         bool // the components are not YCbCr
	Adobe       bool // it has Adobe's marker
	Truncated   bool // it has no end marker

	oneScan bool
}

// PlainJPEG reports whether the file is a whole JPEG in grey or YCbCr, which any decoder reads alike.
func (h Header) PlainJPEG() bool {
	return h.Format == JPEG && h.JPEG.Subsampling != "" && !h.JPEG.RGB && !h.JPEG.Truncated
}

const (
	jpegEnd     = "\xff\xd9"
	exifPrefix  = "Exif\x00\x00"
	iccPrefix   = "ICC_PROFILE\x00"
	adobeMarker = "\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
)

func probeJPEG(data []byte, h *Header) error {
	var jfif, untransformed, exif bool
	for rest := data[2:]; ; {
		// Decoders pass over stray bytes between segments.
		start := bytes.IndexByte(rest, 0xff)
		if start < 0 || len(rest) < start+4 {
			return io.ErrUnexpectedEOF
		}
		marker, length := rest[start+1], int(binary.BigEndian.Uint16(rest[start+2:]))
		if marker == 0xff || marker <= 1 || marker >= 0xd0 && marker <= 0xd8 {
			rest = rest[start+1:]
			continue
		}
		if len(rest) < start+2+length {
			return io.ErrUnexpectedEOF
		}
		segment := rest[start+4 : start+2+length : start+2+length]
		rest = rest[start+2+length:]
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
		case marker == 0xda:
			j := &h.JPEG
			if j.Components == 0 {
				return errors.New("it has no frame header")
			}
			j.RGB = j.Components == 3 && !jfif && (untransformed || j.RGB)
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
		h.Channels, j.Subsampling = 1, "grey"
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
	if j.Truncated && !j.oneScan {
		return nil, io.ErrUnexpectedEOF
	}
	// Go refuses CMYK without Adobe's marker. With one, it takes the inks to be stored inverted.
	unmarked := j.Components == 4 && !j.Adobe
	start := string(data[:2])
	if unmarked {
		start += adobeMarker
	}
	m, err := jpeg.Decode(io.MultiReader(strings.NewReader(start), newSource(ctx, data[2:]), strings.NewReader(jpegEnd)))
	if err != nil {
		if j.Truncated {
			return nil, io.ErrUnexpectedEOF
		}
		return nil, err
	}
	if inks, ok := m.(*image.CMYK); ok && unmarked {
		for i := range inks.Pix {
			inks.Pix[i] ^= 0xff
		}
	}
	return rowsOf(m, h)
}

func encodeJPEG(w *bytes.Buffer, pixels []byte, s Shape, quality int) error {
	bounds := image.Rect(0, 0, s.Width, s.Height)
	var m image.Image = &image.Gray{Pix: pixels, Stride: s.Width, Rect: bounds}
	if s.Channels == 3 {
		m = toRGBA(pixels, bounds)
	}
	return jpeg.Encode(w, m, &jpeg.Options{Quality: quality})
}
