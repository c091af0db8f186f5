package codec

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"

	"golang.org/x/image/webp"
)

func probeWebP(data []byte, h *Header) error {
	if int(binary.LittleEndian.Uint32(data[4:])) > len(data)-8 {
		return io.ErrUnexpectedEOF
	}
	config, err := webp.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return err
	}
	h.Width, h.Height, h.Channels = config.Width, config.Height, 3
	for rest := data[12:]; len(rest) >= 8; {
		length := int(binary.LittleEndian.Uint32(rest[4:]))
		if length > len(rest)-8 {
			break
		}
		switch chunk := rest[8 : 8+length]; string(rest[:4]) {
		case "ALPH":
			h.Channels = 4
		case "VP8L":
			if usesAlpha := chunk[4]&0x10 != 0; usesAlpha {
				h.Channels = 4
			}
		case "ANIM":
			return unsupported("animation")
		case "EXIF":
			h.Orientation = exifOrientation(chunk)
		case "ICCP":
			h.profile = bytes.Clone(chunk)
		}
		rest = rest[min(8+length+length%2, len(rest)):]
	}
	return nil
}

func decodeWebP(ctx context.Context, data []byte, h Header) (rows, error) {
	m, err := webp.Decode(newSource(ctx, data))
	if err != nil {
		return nil, err
	}
	return rowsOf(m, h)
}
