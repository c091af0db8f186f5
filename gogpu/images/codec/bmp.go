package codec

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"slices"

	"golang.org/x/image/bmp"
)

func probeBMP(data []byte, h *Header) error {
	config, err := bmp.DecodeConfig(bytes.NewReader(data))
	if errors.Is(err, bmp.ErrUnsupported) {
		return unsupported("compression, 16-bit pixels or an unusual header")
	} else if err != nil {
		return err
	}
	h.Width, h.Height, h.Channels = config.Width, config.Height, 3
	palette, indexed := config.ColorModel.(color.Palette)
	coloured := func(c color.Color) bool {
		r, g, b, _ := c.RGBA()
		return r != g || g != b
	}
	le := binary.LittleEndian
	switch {
	case indexed && !slices.ContainsFunc(palette, coloured):
		h.Channels = 1
	case le.Uint16(data[28:]) == 32 && le.Uint32(data[14:]) > 40 && le.Uint32(data[66:]) != 0:
		// Without a mask for alpha, the fourth byte is padding.
		h.Channels = 4
	}
	return nil
}

func decodeBMP(ctx context.Context, data []byte, h Header) (rows, error) {
	m, err := bmp.Decode(newSource(ctx, data))
	if err != nil {
		return nil, err
	}
	return rowsOf(m, h)
}

func encodeBMP(w *bytes.Buffer, pixels []byte, s Shape) error {
	bounds := image.Rect(0, 0, s.Width, s.Height)
	if s.Channels == 1 {
		return bmp.Encode(w, &image.Gray{Pix: pixels, Stride: s.Width, Rect: bounds})
	}
	return bmp.Encode(w, toRGBA(pixels, bounds))
}
