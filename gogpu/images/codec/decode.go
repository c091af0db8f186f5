package codec

import (
	"bytes"
	"context"

	"gogpu/gogpu/fault"
)

// rows writes a row of an image as it is stored, with the channels and depth of its Header.
type rows func(y int, dst []byte)

var readers = [...]struct {
	probe  func(data []byte, h *Header) error // gives the size as it is stored
	decode func(ctx context.Context, data []byte, h Header) (rows, error)
}{
	JPEG: {probeJPEG, decodeJPEG},
	PNG:  {probePNG, decodePNG},
	TIFF: {probeTIFF, decodeTIFF},
	WebP: {probeWebP, decodeWebP},
	BMP:  {probeBMP, decodeBMP},
}

// Decode writes a file's first image to dst, which holds at least h.Bytes(). h is Probe's result.
func Decode(ctx context.Context, data []byte, h Header, dst []byte) error {
	if int64(len(dst)) < h.Bytes() {
		return fault.Value.Errorf("expected room for %d bytes of pixels, got %d", h.Bytes(), len(dst))
	}
	err := guarded(h.Format, func() error {
		row, err := readers[h.Format].decode(ctx, data, h)
		if err == nil {
			upright(ctx, row, h, dst)
		}
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// source lets a cancelled context stop a library's decoder.
type source struct {
	ctx  context.Context
	data *bytes.Reader
}

func newSource(ctx context.Context, data []byte) source { return source{ctx, bytes.NewReader(data)} }

func (s source) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.data.Read(p)
}

func (s source) ReadAt(p []byte, offset int64) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.data.ReadAt(p, offset)
}

// upright puts each stored row where the orientation says. Rows that become columns move in bands,
// so that each visit to a line of dst fills a run of it.
func upright(ctx context.Context, row rows, h Header, dst []byte) {
	width, height := h.Stored()
	size := h.pixelBytes()
	pitch, line := width*size, h.Width*size
	// A step right and a step down in the stored image, as distances in dst.
	steps := [...][2]int{
		1: {size, line}, 2: {-size, line}, 3: {-size, -line}, 4: {size, -line},
		5: {line, size}, 6: {line, -size}, 7: {-line, -size}, 8: {-line, size},
	}[h.Orientation]
	right, down := steps[0], steps[1]
	origin := max(0, -right)*(width-1) + max(0, -down)*(height-1)
	if h.Orientation == 1 || h.Orientation == 4 {
		for y := 0; y < height && ctx.Err() == nil; y++ {
			row(y, dst[origin+y*down:][:pitch])
		}
		return
	}
	bandRows := 1
	if h.Orientation >= 5 {
		bandRows = min(height, 32)
	}
	band := make([]byte, bandRows*pitch)
	for top := 0; top < height && ctx.Err() == nil; top += bandRows {
		count := min(bandRows, height-top)
		for y := range count {
			row(top+y, band[y*pitch:][:pitch])
		}
		if start := origin + top*down; h.Orientation < 5 {
			scatter(dst, start, right, band, size, width, size)
		} else {
			for x := range width {
				scatter(dst, start+x*right, down, band[x*size:], pitch, count, size)
			}
		}
	}
}

// scatter moves count pixels of a size, with a step on each side.
func scatter(dst []byte, to, toStep int, src []byte, fromStep, count, size int) {
	for from := 0; count > 0; count, from, to = count-1, from+fromStep, to+toStep {
		switch size {
		case 1:
			dst[to] = src[from]
		case 3:
			*(*[3]byte)(dst[to:]) = [3]byte(src[from:])
		case 4:
			*(*[4]byte)(dst[to:]) = [4]byte(src[from:])
		default:
			copy(dst[to:to+size], src[from:])
		}
	}
}
