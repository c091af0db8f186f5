package codec

import (
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
)

// rowsOf reads what one of Go's decoders returned. Their RGBA types are opaque here, since TIFF goes another way.
func rowsOf(m image.Image, h Header) (rows, error) {
	if width, height := h.Stored(); m.Bounds() != image.Rect(0, 0, width, height) {
		return nil, fmt.Errorf("its header says %d × %d pixels, and it holds %d × %d", width, height, m.Bounds().Dx(), m.Bounds().Dy())
	}
	switch m := m.(type) {
	case *image.Gray:
		return picked(m.Pix, m.Stride, 1, h.Shape), nil
	case *image.Gray16:
		return picked(m.Pix, m.Stride, 1, h.Shape), nil
	case *image.RGBA:
		return picked(m.Pix, m.Stride, 4, h.Shape), nil
	case *image.NRGBA:
		return picked(m.Pix, m.Stride, 4, h.Shape), nil
	case *image.RGBA64:
		return picked(m.Pix, m.Stride, 4, h.Shape), nil
	case *image.NRGBA64:
		return picked(m.Pix, m.Stride, 4, h.Shape), nil
	case *image.Paletted:
		return paletted(m, h.Channels), nil
	case *image.YCbCr:
		if h.Format == WebP {
			return ycbcr(planesOf(m), &studioRange, h.Channels), nil
		}
		return ycbcr(planesOf(m), &fullRange, h.Channels), nil
	case *image.NYCbCrA:
		alpha := newPlane(m.A, m.AStride, m.Rect.Dx(), m.Rect.Dy(), 1, 1)
		return ycbcr(append(planesOf(&m.YCbCr), alpha), &studioRange, h.Channels), nil
	}
	return nil, unsupported(fmt.Sprintf("pixels of type %T", m))
}

// fromRGBA lists the channels of an RGBA pixel that make a pixel of so many channels.
var fromRGBA = [...][]int{1: {0}, 2: {0, 3}, 3: {0, 1, 2}, 4: {0, 1, 2, 3}}

// picked takes a shape's channels from pixels that have 1 or 4, with big-endian samples.
func picked(pix []byte, stride, have int, s Shape) rows {
	wanted := fromRGBA[s.Channels]
	return func(y int, dst []byte) {
		src := pix[y*stride:]
		switch {
		case s.Depth == 16:
			for ; len(dst) > 0; dst, src = dst[2*len(wanted):], src[2*have:] {
				for i, c := range wanted {
					binary.NativeEndian.PutUint16(dst[2*i:], binary.BigEndian.Uint16(src[2*c:]))
				}
			}
		case have == s.Channels:
			copy(dst, src)
		case s.Channels == 3:
			for ; len(dst) >= 3; dst, src = dst[3:], src[4:] {
				*(*[3]byte)(dst) = [3]byte(src)
			}
		default:
			for ; len(dst) > 0; dst, src = dst[len(wanted):], src[have:] {
				for i, c := range wanted {
					dst[i] = src[c]
				}
			}
		}
	}
}

func paletted(m *image.Paletted, channels int) rows {
	var table [256][4]byte
	for i, entry := range m.Palette[:min(len(m.Palette), len(table))] {
		c := color.NRGBAModel.Convert(entry).(color.NRGBA)
		table[i] = [4]byte{c.R, c.G, c.B, c.A}
	}
	return func(y int, dst []byte) {
		for x, index := range m.Pix[y*m.Stride:][:m.Rect.Dx()] {
			switch channels {
			case 1:
				dst[x] = table[index][0]
			case 3:
				*(*[3]byte)(dst[3*x:]) = [3]byte(table[index][:])
			default:
				*(*[4]byte)(dst[4*x:]) = table[index]
			}
		}
	}
}
