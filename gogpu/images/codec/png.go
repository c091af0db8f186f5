package codec

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"hash/crc32"
	"image/png"
	"io"
	"sync"
)

const pngSignature = "\x89PNG\r\n\x1a\n"

// pngColourTypes gives the colour type for a number of channels.
var pngColourTypes = [...]byte{1: 0, 2: 4, 3: 2, 4: 6}

func probePNG(data []byte, h *Header) error {
	if len(data) < 33 {
		return io.ErrUnexpectedEOF
	}
	if !at(data, 12, "IHDR") {
		return png.FormatError("it does not start with a header")
	}
	h.Width, h.Height = int(binary.BigEndian.Uint32(data[16:])), int(binary.BigEndian.Uint32(data[20:]))
	if data[24] == 16 {
		h.Depth = 16
	}
	colourType := data[25]
	h.Channels = 1 + int(colourType&2) + int(colourType>>2&1)
	for rest := data[8:]; len(rest) >= 12; {
		length := int(binary.BigEndian.Uint32(rest))
		if length > len(rest)-12 {
			break
		}
		switch chunk := rest[8 : 8+length]; string(rest[4:8]) {
		case "tRNS":
			h.Channels += h.Channels % 2
		case "eXIf":
			h.Orientation = exifOrientation(chunk)
		case "iCCP":
			if h.profile == nil {
				h.profile = inflateProfile(chunk)
			}
		case "IEND":
			return nil
		}
		rest = rest[12+length:]
	}
	return nil
}

// inflateProfile returns an empty profile for a damaged chunk, which leaves the pixels usable.
func inflateProfile(chunk []byte) []byte {
	_, packed, _ := bytes.Cut(chunk, []byte{0, 0})
	if r, err := zlib.NewReader(bytes.NewReader(packed)); err == nil {
		if profile, err := io.ReadAll(io.LimitReader(r, maxProfile+1)); err == nil {
			return profile
		}
	}
	return []byte{}
}

func decodePNG(ctx context.Context, data []byte, h Header) (rows, error) {
	m, err := png.Decode(newSource(ctx, data))
	if err != nil {
		return nil, err
	}
	return rowsOf(m, h)
}

// encodePNG is here because image/png cannot write grey with alpha, and drops an alpha channel that is opaque.
func encodePNG(ctx context.Context, w *bytes.Buffer, pixels []byte, h Header) error {
	w.WriteString(pngSignature)
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(h.Width)), uint32(h.Height))
	_, _ = chunks{w, "IHDR"}.Write(append(header, byte(h.Depth), pngColourTypes[h.Channels], 0, 0, 0))
	if profile := h.keptProfile(); profile != nil {
		packed := bytes.NewBufferString("ICC\x00\x00")
		if err := deflate(ctx, packed, 1, func(int) []byte { return profile }); err != nil {
			return err
		}
		_, _ = chunks{w, "iCCP"}.Write(packed.Bytes())
	}
	size := h.pixelBytes()
	pitch := h.Width * size
	// Both rows have a pixel of zeros on their left.
	above, row, filtered := make([]byte, size+pitch), make([]byte, size+pitch), make([]byte, 1+pitch)
	filtered[0] = 3 // the mean of the left and upper neighbours predicts photographs well, and needs no branch
	data := bufio.NewWriterSize(chunks{w, "IDAT"}, 1<<16)
	err := deflate(ctx, data, h.Height, func(y int) []byte {
		above, row = row, above
		if src := pixels[y*pitch:][:pitch]; h.Depth == 8 {
			copy(row[size:], src)
		} else {
			for i := 0; i < pitch; i += 2 {
				binary.BigEndian.PutUint16(row[size+i:], binary.NativeEndian.Uint16(src[i:]))
			}
		}
		left, up, out := row[:pitch], above[size:][:pitch], filtered[1:][:pitch]
		for i, v := range row[size:][:pitch] {
			out[i] = v - byte((uint(left[i])+uint(up[i]))/2)
		}
		return filtered
	})
	if err != nil {
		return err
	}
	_ = data.Flush()
	_, err = chunks{w, "IEND"}.Write(nil)
	return err
}

// chunks makes a chunk of each write, and never fails.
type chunks struct {
	w    *bytes.Buffer
	kind string
}

func (c chunks) Write(data []byte) (int, error) {
	c.w.Write(binary.BigEndian.AppendUint32(c.w.AvailableBuffer(), uint32(len(data))))
	start := c.w.Len()
	c.w.WriteString(c.kind)
	c.w.Write(data)
	c.w.Write(binary.BigEndian.AppendUint32(c.w.AvailableBuffer(), crc32.ChecksumIEEE(c.w.Bytes()[start:])))
	return len(data), nil
}

// A compressor's tables take a megabyte, which is more than most thumbnails.
var compressors = sync.Pool{New: func() any {
	z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
	return z
}}

// deflate writes count pieces as one zlib stream.
func deflate(ctx context.Context, w io.Writer, count int, piece func(i int) []byte) error {
	z := compressors.Get().(*zlib.Writer)
	defer func() {
		z.Reset(nil)
		compressors.Put(z)
	}()
	z.Reset(w)
	for i := range count {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := z.Write(piece(i)); err != nil {
			return err
		}
	}
	return z.Close()
}
