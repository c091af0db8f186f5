package codec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"image"
	"slices"

	"gogpu/gogpu/fault"
)

// DefaultQuality is the JPEG quality, out of 100, when none is asked for.
const DefaultQuality = 95

// Output is the format that Encode writes: the image's own if that can be written with nothing lost, and otherwise PNG.
func (h Header) Output() Format {
	const offsetLimit = 1 << 31 // TIFF and BMP count bytes in 32 bits
	plain := h.Depth == 8 && !h.HasAlpha()
	switch {
	case h.Format == JPEG && plain, h.Format == TIFF && h.Bytes() < offsetLimit, h.Format == BMP && plain && h.Bytes() < offsetLimit:
		return h.Format
	}
	return PNG
}

// Encode appends to dst a file in the format h.Output(), with the source's colour profile. Quality 0 means DefaultQuality.
func Encode(ctx context.Context, dst, pixels []byte, h Header, quality int) (file []byte, err error) {
	defer func() { err = cmp.Or(ctx.Err(), err) }()
	defer fault.Recover(&err)
	if int64(len(pixels)) < h.Bytes() {
		return nil, fault.Value.Errorf("expected %d bytes of pixels, got %d", h.Bytes(), len(pixels))
	}
	pixels = pixels[:h.Bytes()]
	w := bytes.NewBuffer(dst)
	switch h.Output() {
	case JPEG:
		if err := encodeJPEG(abandoning{ctx, w}, pixels, h.Shape, cmp.Or(quality, DefaultQuality)); err != nil {
			return nil, err
		}
		return slices.Insert(w.Bytes(), len(dst)+2, profileSegments(h)...), nil
	case TIFF:
		return encodeTIFF(ctx, w, pixels, h)
	case BMP:
		err = encodeBMP(w, pixels, h.Shape)
	default:
		err = encodePNG(ctx, w, pixels, h)
	}
	return w.Bytes(), err
}

// abandoning panics once its context has ended, since image/jpeg encodes the whole image even after a write has failed.
type abandoning struct {
	ctx context.Context
	w   *bytes.Buffer
}

func (a abandoning) Write(p []byte) (int, error) {
	if err := a.ctx.Err(); err != nil {
		panic(err)
	}
	return a.w.Write(p)
}

// Finish gives a JPEG from another encoder the source's colour profile. Like append, it may use the slice's spare capacity.
func Finish(encoded []byte, h Header) []byte {
	start := 2
	if at(encoded, start, "\xff\xe0") { // JFIF's segment must stay first
		start += 2 + int(binary.BigEndian.Uint16(encoded[start+2:]))
	}
	return slices.Insert(encoded, start, profileSegments(h)...)
}

// FinishBytes is how much Finish adds.
func FinishBytes(h Header) int64 { return int64(len(profileSegments(h))) }

const maxProfile = 4 << 20

// keptProfile is nil unless the profile describes the decoded pixels, which one for CMYK does not.
func (h Header) keptProfile() []byte {
	space := "RGB "
	if h.Channels < 3 {
		space = "GRAY"
	}
	if len(h.profile) > maxProfile || !at(h.profile, 16, space) {
		return nil
	}
	return h.profile
}

func profileSegments(h Header) (segments []byte) {
	parts := slices.Collect(slices.Chunk(h.keptProfile(), 0xffff-4-len(iccPrefix)))
	for i, part := range parts {
		segments = appendSegment(segments, 0xe2, slices.Concat([]byte(iccPrefix), []byte{byte(i + 1), byte(len(parts))}, part)...)
	}
	return segments
}

// toRGBA widens RGB to the type for which Go's encoders have a fast path.
func toRGBA(pixels []byte, bounds image.Rectangle) *image.RGBA {
	m := image.NewRGBA(bounds)
	for dst := m.Pix; len(dst) >= 4; dst, pixels = dst[4:], pixels[3:] {
		*(*[4]byte)(dst) = [4]byte{pixels[0], pixels[1], pixels[2], 0xff}
	}
	return m
}
