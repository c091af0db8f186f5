package codec

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
)

// encodeTIFF writes deflated strips of differences. x/image would add alpha to RGB, and cannot write grey with alpha.
func encodeTIFF(ctx context.Context, w *bytes.Buffer, pixels []byte, h Header) ([]byte, error) {
	start := w.Len()
	w.WriteString("II*\x00\x00\x00\x00\x00")
	size := h.pixelBytes()
	pitch := h.Width * size
	stripRows := max(1, 1<<18/pitch)
	differences := make([]byte, pitch)
	var offsets, lengths []int
	for strip := range slices.Chunk(pixels, stripRows*pitch) {
		before := w.Len()
		err := deflate(ctx, w, len(strip)/pitch, func(y int) []byte {
			row := strip[y*pitch:][:pitch]
			if h.Depth == 8 {
				copy(differences, row[:size])
				for i, v := range row[size:] {
					differences[size+i] = v - row[i]
				}
				return differences
			}
			for i := 0; i < pitch; i += 2 {
				v := binary.NativeEndian.Uint16(row[i:])
				if i >= size {
					v -= binary.NativeEndian.Uint16(row[i-size:])
				}
				binary.LittleEndian.PutUint16(differences[i:], v)
			}
			return differences
		})
		if err != nil {
			return nil, err
		}
		offsets, lengths = append(offsets, before-start), append(lengths, w.Len()-before)
	}
	d := directory{binary.LittleEndian, map[uint16]field{}}
	d.set(tagWidth, typeLong, h.Width)
	d.set(tagHeight, typeLong, h.Height)
	d.set(tagBits, typeShort, slices.Repeat([]int{h.Depth}, h.Channels)...)
	d.set(tagCompression, typeShort, zip)
	d.set(tagPhotometric, typeShort, blackIsZero+h.Channels/3)
	d.set(tagStripOffsets, typeLong, offsets...)
	d.set(tagSamples, typeShort, h.Channels)
	d.set(tagRowsPerStrip, typeLong, stripRows)
	d.set(tagStripBytes, typeLong, lengths...)
	d.set(tagPredictor, typeShort, 2)
	if h.HasAlpha() {
		d.set(tagExtraSamples, typeShort, straightAlpha)
	}
	if profile := h.keptProfile(); profile != nil {
		d.fields[tagProfile] = field{typeUndefined, profile}
	}
	return d.appendTo(w.Bytes(), start), nil
}
