package codec

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func noise(s Shape, seed uint64) []byte {
	pixels := make([]byte, s.Bytes())
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(pixels)
	return pixels
}

type failer interface{ Fatal(...any) }

func encode(t failer, pixels []byte, h Header) []byte {
	file, err := Encode(context.Background(), []byte("kept"), pixels, h, 0)
	if err != nil || !at(file, 0, "kept") {
		t.Fatal(err)
	}
	return file[4:]
}

func decode(t failer, file []byte) (Header, []byte) {
	h, err := Probe(file, 0)
	pixels := bytes.Repeat([]byte{0xa5}, int(h.Bytes())+1)
	if err == nil {
		err = Decode(context.Background(), file, h, pixels)
	}
	if err != nil || pixels[h.Bytes()] != 0xa5 {
		t.Fatal(err)
	}
	return h, pixels[:h.Bytes()]
}

func shapes() *rapid.Generator[Shape] {
	return rapid.Custom(func(t *rapid.T) Shape {
		side := rapid.IntRange(1, 70)
		return Shape{side.Draw(t, "width"), side.Draw(t, "height"), rapid.IntRange(1, 4).Draw(t, "channels"), 8 * rapid.IntRange(1, 2).Draw(t, "bytes")}
	})
}

func TestLosslessFormatsComeBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := Header{Format: rapid.SampledFrom([]Format{PNG, TIFF, WebP, BMP}).Draw(t, "format"), Shape: shapes().Draw(t, "shape")}
		pixels := noise(h.Shape, 1)
		got, back := decode(t, encode(t, pixels, h))
		if got.Format != h.Output() || got.Shape != h.Shape || !bytes.Equal(back, pixels) {
			t.Fatalf("%v came back as %v", h, got)
		}
	})
}

func TestUprightPutsEachPixelInItsPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := Header{Shape: shapes().Draw(t, "shape"), Orientation: rapid.IntRange(1, 8).Draw(t, "orientation")}
		stored, got, size := noise(h.Shape, 2), make([]byte, h.Bytes()), h.pixelBytes()
		w, ht := h.Stored()
		upright(context.Background(), func(y int, dst []byte) { copy(dst, stored[y*w*size:]) }, h, got)
		for i := range h.Width * h.Height {
			x, y := i%h.Width, i/h.Width
			from := [...][2]int{
				1: {x, y}, 2: {w - 1 - x, y}, 3: {w - 1 - x, ht - 1 - y}, 4: {x, ht - 1 - y},
				5: {y, x}, 6: {y, ht - 1 - x}, 7: {w - 1 - y, ht - 1 - x}, 8: {w - 1 - y, x},
			}[h.Orientation]
			if !bytes.Equal(got[i*size:][:size], stored[(from[1]*w+from[0])*size:][:size]) {
				t.Fatalf("wrong pixel at (%d, %d)", x, y)
			}
		}
	})
}

func TestSplittingAJPEGLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := shapes().Draw(t, "shape")
		s.Channels, s.Depth = 3, 8
		file := encode(t, noise(s, 3), Header{Format: JPEG, Shape: s})
		h, want := decode(t, file)
		row, err := decodeByComponents(context.Background(), file, h)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(want))
		if upright(context.Background(), row, h, got); !bytes.Equal(got, want) {
			t.Fatal("the pixels differ")
		}
	})
}

func TestProbeSaysWhichJPEGsArePlain(t *testing.T) {
	s := Shape{40, 24, 3, 8}
	file := encode(t, noise(s, 4), Header{Format: JPEG, Shape: s})
	adobeRGB := append(appendSegment([]byte(jpegStart), 0xee, []byte("Adobe\x00\x64\x00\x00\x00\x00\x00")...), file[2:]...)
	// A thumbnail in a segment has an end marker of its own.
	thumbnailed := append(appendSegment([]byte(jpegStart), 0xe1, file...), file[2:]...)
	for name, c := range map[string]struct {
		file  []byte
		plain bool
	}{
		"whole": {file, true}, "trailer": {append(bytes.Clone(file), "more"...), true}, "thumbnail": {thumbnailed, true},
		"cut": {file[:len(file)-99], false}, "cut after a thumbnail": {thumbnailed[:len(thumbnailed)-99], false}, "RGB": {adobeRGB, false},
	} {
		if h, err := Probe(c.file, 0); err != nil || h.PlainJPEG() != c.plain || h.Shape != s || h.JPEG.Subsampling != "420" {
			t.Errorf("%s: got %+v, %v", name, h, err)
		}
	}
}

func TestProfilesAreKeptWhereTheyApply(t *testing.T) {
	s := Shape{5, 4, 3, 8}
	for space, kept := range map[string]bool{"RGB ": true, "CMYK": false, "GRAY": false} {
		h := Header{Shape: s, profile: noise(Shape{70_001, 1, 1, 8}, 5)}
		copy(h.profile[16:], space)
		outputs := [][]byte{Finish(encode(t, noise(s, 6), Header{Shape: s}), h)}
		for _, h.Format = range []Format{JPEG, PNG, TIFF} {
			outputs = append(outputs, encode(t, noise(s, 6), h))
		}
		for _, file := range outputs {
			if got, _ := decode(t, file); bytes.Equal(got.profile, h.profile) != kept {
				t.Errorf("%s in %s: got a profile of %d bytes", space, got.Format, len(got.profile))
			}
		}
	}
}

func TestCancellingStopsTheWork(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for _, format := range []Format{JPEG, PNG, TIFF, BMP} {
		s := Shape{9, 9, 3, 8}
		file := encode(t, noise(s, 7), Header{Format: format, Shape: s})
		h, pixels := decode(t, file)
		_, encodeErr := Encode(ctx, nil, pixels, h, 0)
		if err := Decode(ctx, file, h, pixels); !errors.Is(err, context.Canceled) || !errors.Is(encodeErr, context.Canceled) {
			t.Errorf("%s: got %v and %v", format, err, encodeErr)
		}
	}
}

func seeds(t failer) (files [][]byte) {
	for _, format := range []Format{JPEG, PNG, TIFF, BMP} {
		for channels := 1; channels <= 4; channels++ {
			s := Shape{17, 9, channels, 8 + 8*(channels/4)}
			files = append(files, encode(t, noise(s, 8), Header{Format: format, Shape: s}))
		}
	}
	// 1:4 vertical subsampling, which goes through the splitter, and a lossless WebP of one pixel.
	return append(files, bytes.Replace(files[2], []byte{3, 1, 0x22}, []byte{3, 1, 0x14}, 1),
		[]byte("RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"))
}

// survive requires a clear refusal, or pixels that can be written and read again.
func survive(t failer, file []byte) {
	h, err := Probe(file, 1<<16)
	pixels := make([]byte, h.Bytes())
	if err == nil {
		err = Decode(context.Background(), file, h, pixels)
	}
	if err != nil {
		if strings.Contains(err.Error(), "runtime error") {
			t.Fatal(err)
		}
		return
	}
	if back, _ := decode(t, encode(t, pixels, h)); back.Shape != h.Shape {
		t.Fatal(h.Shape, " came back as ", back.Shape)
	}
}

func TestDamagedFilesAreSurvived(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, seed := range seeds(t) {
		for range 150 {
			file := bytes.Clone(seed)
			for range 1 + random.IntN(3) {
				file[random.IntN(len(file))] = []byte{0, 1, 0xff, byte(random.Int())}[random.IntN(4)]
			}
			survive(t, file)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file []byte) { survive(t, file) })
}

func BenchmarkCodecs(b *testing.B) {
	s := Shape{1920, 1080, 3, 8}
	pixels := noise(s, 9)
	for i := range pixels {
		pixels[i] = byte(i/3%s.Width/9+i%3*40) + pixels[i]%8
	}
	for _, format := range []Format{JPEG, PNG, TIFF, BMP} {
		file := encode(b, pixels, Header{Format: format, Shape: s})
		h, out := decode(b, file)
		b.Run("decode "+format.String(), func(b *testing.B) {
			for b.Loop() {
				_ = Decode(b.Context(), file, h, out)
			}
		})
		b.Run("encode "+format.String(), func(b *testing.B) {
			for b.Loop() {
				encode(b, pixels, h)
			}
		})
	}
}
