package images

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

func TestTheUprightViewAgreesWithGosDecoder(t *testing.T) {
	file := draw(0, 7, 5, 3, 8).as(t, codec.JPEG).Data
	decode := func(orientation byte) (codec.Header, *tensor.Tensor) {
		exif := "\xff\xe1\x00\x22Exif\x00\x00II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00"
		turned := slices.Concat(file[:2], []byte(exif), []byte{orientation, 0, 0, 0, 0, 0, 0, 0}, file[2:])
		h, err := codec.Probe(turned, 0)
		if must(t, err); h.Orientation != int(orientation) {
			t.Fatalf("got orientation %d for %d", h.Orientation, orientation)
		}
		x := testkit.Empty(t, tensor.Uint8, int64(h.Height), int64(h.Width), 3)
		must(t, codec.Decode(context.Background(), turned, h, tensor.Slice[byte](x.Ptr, x.Bytes())))
		return h, x
	}
	_, stored := decode(1)
	for orientation := byte(1); orientation <= 8; orientation++ {
		h, want := decode(orientation)
		got, view := testkit.Empty(t, tensor.Uint8, want.Shape...), upright(want.DenseAt(stored.Ptr, tensor.Host), h)
		must(t, cpu.Copy(context.Background(), got, &view))
		if !bytes.Equal(tensor.Slice[byte](got.Ptr, got.Bytes()), tensor.Slice[byte](want.Ptr, want.Bytes())) {
			t.Errorf("orientation %d is wrong", orientation)
		}
	}
}
