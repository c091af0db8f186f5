package codec

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"slices"

	"golang.org/x/image/tiff"
)

// Photometric interpretations, compressions and kinds of extra sample.
const (
	whiteIsZero, blackIsZero, photometricRGB, photometricPalette, photometricCMYK = 0, 1, 2, 3, 5

	uncompressed, group3, group4, lzw, zip, packBits, oldZip = 1, 3, 4, 5, 8, 32773, 32946

	premultipliedAlpha, straightAlpha = 1, 2
)

// tiffImage says what a TIFF's samples mean. x/image reads few kinds of pixel, and misreads separate planes. So it
// is shown each plane as a wider grey image, only to undo the strips, tiles and compression, and the rest is done here.
type tiffImage struct {
	directory
	width, height, bits  int
	photometric, colours int
	samples, planes      int  // in a pixel of one plane, and in the file
	alpha                int  // the kind, or 0
	inverted             bool // as x/image gives the samples, 0 is white
	predictor            int
}

func readTIFF(data []byte) (t tiffImage, err error) {
	d, whole := readDirectory(data)
	if !whole {
		return t, io.ErrUnexpectedEOF
	}
	t = tiffImage{
		directory: d, width: d.first(tagWidth, 0), height: d.first(tagHeight, 0), bits: d.first(tagBits, 1),
		photometric: d.first(tagPhotometric, whiteIsZero), samples: d.first(tagSamples, 1), planes: 1,
	}
	t.colours = map[int]int{whiteIsZero: 1, blackIsZero: 1, photometricRGB: 3, photometricPalette: 1, photometricCMYK: 4}[t.photometric]
	compression := d.first(tagCompression, uncompressed)
	if compression == lzw || compression == zip || compression == oldZip { // libtiff ignores the tag with any other
		t.predictor = d.first(tagPredictor, 1)
	}
	switch {
	case compression == 6 || compression == 7:
		return t, unsupported("JPEG compression")
	case !slices.Contains([]int{uncompressed, group3, group4, lzw, zip, packBits, oldZip}, compression):
		return t, unsupported(fmt.Sprintf("compression %d", compression))
	case d.first(tagSampleFormat, 1) != 1:
		return t, unsupported("signed or floating-point samples")
	case !slices.Contains([]int{1, 2, 4, 8, 16}, t.bits) || t.bits != d.last(tagBits, 1):
		return t, unsupported(fmt.Sprintf("%d-bit samples", d.last(tagBits, 1)))
	case t.colours == 0:
		return t, unsupported(fmt.Sprintf("photometric interpretation %d", t.photometric))
	case t.samples < t.colours || t.samples > t.colours+1 || t.colours == 4 && t.samples > 4:
		return t, unsupported(fmt.Sprintf("%d samples in a pixel of %d colours", t.samples, t.colours))
	case t.predictor > 2 || t.predictor == 2 && t.bits < 8:
		return t, unsupported("its predictor")
	case d.first(tagFillOrder, 1) != 1 && compression != group3 && compression != group4:
		return t, unsupported("reversed bits")
	case t.photometric == photometricPalette && (t.bits > 8 || d.count(tagPalette) != 3<<t.bits):
		return t, errors.New("its palette has the wrong size")
	}
	if width, height := t.padded(); float64(width)*float64(height) > 4*float64(t.width)*float64(t.height)+1<<24 {
		return t, errors.New("its tiles are far larger than the image")
	}
	for _, tags := range [][2]uint16{{tagStripOffsets, tagStripBytes}, {tagTileOffsets, tagTileBytes}} {
		for i := range min(d.count(tags[0]), d.count(tags[1])) {
			if d.value(tags[0], i)+d.value(tags[1], i) > len(data) {
				return t, io.ErrUnexpectedEOF
			}
		}
	}
	// The fax decoder gives 1 for the runs that TIFF counts as 0.
	t.inverted = (t.photometric == whiteIsZero) != (compression == group3 || compression == group4)
	if t.samples > t.colours {
		// Some writers, OpenCV among them, leave alpha unlabelled.
		t.alpha = d.first(tagExtraSamples, straightAlpha)
	}
	if d.first(tagPlanar, 1) == 2 {
		t.samples, t.planes = 1, t.samples
	}
	return t, nil
}

// padded is the size in whole tiles.
func (t tiffImage) padded() (width, height int) {
	across, down := max(t.first(tagTileWidth, 1), 1), max(t.first(tagTileHeight, 1), 1)
	return divideUp(t.width, across) * across, divideUp(t.height, down) * down
}

func probeTIFF(data []byte, h *Header) error {
	t, err := readTIFF(data)
	if err != nil {
		return err
	}
	h.Width, h.Height, h.Depth, h.Channels = t.width, t.height, max(t.bits, 8), 3
	if t.photometric <= blackIsZero {
		h.Channels = 1
	}
	if t.alpha != 0 {
		h.Channels++
	}
	h.Orientation, h.profile = t.orientation(), bytes.Clone(t.fields[tagProfile].data)
	return nil
}

// plane returns the rows of one plane. Samples of 16 bits are big-endian, those of 1 bit fill a byte, and those of 2 or 4 are packed.
func (t tiffImage) plane(ctx context.Context, file []byte, index int) (pix []byte, stride int, err error) {
	view := directory{t.order, map[uint16]field{}}
	for _, tag := range []uint16{tagCompression, tagFillOrder, tagRowsPerStrip, tagTileHeight} {
		if f, ok := t.fields[tag]; ok {
			view.fields[tag] = f
		}
	}
	for _, tag := range []uint16{tagStripOffsets, tagStripBytes, tagTileOffsets, tagTileBytes} {
		if f, ok := t.fields[tag]; ok {
			share := t.count(tag) / t.planes * f.size()
			view.fields[tag] = field{f.kind, f.data[index*share:][:share]}
		}
	}
	bits := t.bits
	if bits == 2 || bits == 4 {
		bits = 8
	}
	view.set(tagBits, typeShort, bits)
	view.set(tagPhotometric, typeShort, blackIsZero)
	// The view takes in the tiles' padding, or x/image would find a widened tile too large for it.
	width, height := t.padded()
	view.set(tagHeight, typeLong, height)
	view.set(tagWidth, typeLong, divideUp(width*t.samples*t.bits, bits))
	view.set(tagTileWidth, typeLong, divideUp(t.first(tagTileWidth, 0)*t.samples*t.bits, bits))
	m, err := tiff.Decode(newSource(ctx, view.appendTo(file, 0)))
	switch m := m.(type) {
	case *image.Gray:
		return m.Pix, m.Stride, err
	case *image.Gray16:
		return m.Pix, m.Stride, err
	}
	return nil, 0, err
}

// unpack reads a row of a plane.
func (t tiffImage) unpack(src []byte, dst []uint16) {
	switch t.bits {
	case 16:
		for i := range dst {
			dst[i] = binary.BigEndian.Uint16(src[2*i:])
		}
	case 8, 1:
		for i, v := range src[:len(dst)] {
			dst[i] = uint16(v) & (1<<t.bits - 1)
		}
	default:
		for i := range dst {
			dst[i] = uint16(src[i*t.bits/8]<<(i*t.bits%8)) >> (8 - t.bits)
		}
	}
	if t.predictor == 2 {
		top := uint16(1<<t.bits - 1)
		for tile := range slices.Chunk(dst, t.first(tagTileWidth, t.width)*t.samples) {
			for i := t.samples; i < len(tile); i++ {
				tile[i] = (tile[i] + tile[i-t.samples]) & top
			}
		}
	}
}

func decodeTIFF(ctx context.Context, data []byte, h Header) (rows, error) {
	t, err := readTIFF(data)
	if err != nil {
		return nil, err
	}
	if len(data) > math.MaxUint32/2 {
		return nil, unsupported("a size over 2 GiB")
	}
	// Each view's directory goes after a copy of the file.
	file := append(make([]byte, 0, len(data)+4096), data...)
	planes, stride := make([][]byte, t.planes), 0
	for i := range planes {
		if planes[i], stride, err = t.plane(ctx, file, i); err != nil {
			return nil, err
		}
	}
	stored := make([]uint16, t.planes*t.width*t.samples)
	pixels := make([]uint16, t.width*h.Channels)
	return func(y int, dst []byte) {
		for i, plane := range planes {
			t.unpack(plane[y*stride:], stored[i*t.width*t.samples:][:t.width*t.samples])
		}
		t.interpret(stored, pixels, h.Shape)
		if h.Depth == 8 {
			for i, v := range pixels {
				dst[i] = byte(v)
			}
			return
		}
		for i, v := range pixels {
			binary.NativeEndian.PutUint16(dst[2*i:], v)
		}
	}, nil
}

// interpret turns a row's samples, one plane after another, into pixels of a shape.
func (t tiffImage) interpret(stored, pixels []uint16, s Shape) {
	top := uint32(1)<<s.Depth - 1
	scale := top / (1<<t.bits - 1)
	channel := func(c int) []uint16 {
		if t.planes > 1 {
			return stored[c*t.width:]
		}
		return stored[c:]
	}
	for c := range s.Channels {
		dst, isAlpha := pixels[c:], s.HasAlpha() && c == s.Channels-1
		each := func(src []uint16, convert func(v uint32, i int) uint32) {
			for x := range t.width {
				dst[x*s.Channels] = uint16(convert(uint32(src[x*t.samples]), x*t.samples))
			}
		}
		switch {
		case isAlpha:
			each(channel(t.colours), func(v uint32, _ int) uint32 { return v * scale })
		case t.photometric == photometricPalette:
			var table [256]uint32
			for i := range 1 << t.bits {
				table[i] = uint32(t.value(tagPalette, c<<t.bits+i) >> 8)
			}
			each(channel(0), func(v uint32, _ int) uint32 { return table[v] })
		case t.photometric == photometricCMYK:
			black := channel(3)
			each(channel(c), func(v uint32, i int) uint32 { return ((top-v*scale)*(top-uint32(black[i])*scale) + top/2) / top })
		case t.colours == 1 && t.inverted:
			each(channel(c), func(v uint32, _ int) uint32 { return top - v*scale })
		case t.alpha == premultipliedAlpha:
			alpha := channel(t.colours)
			each(channel(c), func(v uint32, i int) uint32 {
				a := max(uint32(alpha[i]), 1)
				return min((v*top+a/2)/a, top)
			})
		default:
			each(channel(c), func(v uint32, _ int) uint32 { return v * scale })
		}
	}
}
