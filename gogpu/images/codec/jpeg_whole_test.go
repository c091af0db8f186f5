package codec

import (
	"bytes"
	"context"
	"image/jpeg"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/internal/testkit"
)

// grainyJPEG is noise down to a row, and flat below it.
func grainyJPEG(t rapid.TB, s Shape, flatFrom, quality int) []byte {
	pixels := make([]byte, s.Bytes())
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels[:flatFrom*s.Width*s.Channels])
	for i := range pixels {
		pixels[i] /= 4
	}
	file, err := Encode(context.Background(), nil, pixels, Header{Format: JPEG, Shape: s}, quality)
	testkit.Must(t, err)
	return file
}

func TestWholeJPEGsLookWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		side := rapid.IntRange(1, 300)
		s := Shape{side.Draw(t, "width"), side.Draw(t, "height"), rapid.SampledFrom([]int{1, 3}).Draw(t, "channels"), 8}
		file := grainyJPEG(t, s, rapid.IntRange(0, s.Height).Draw(t, "flat from"), rapid.IntRange(1, 100).Draw(t, "quality"))
		strict := rapid.Bool().Draw(t, "strict")
		if !LooksWhole(file, strict) || !LooksWhole(append(file, "a video \xff\xd8"...), strict) {
			t.Fatal("it was doubted")
		}
	})
}

func TestCutJPEGsSeldomLookWhole(t *testing.T) {
	file, cuts, missed := grainyJPEG(t, Shape{320, 240, 3, 8}, 240, 90), 0, 0
	for cut := 0; cut < len(file)-2; cut += 29 {
		if cuts++; LooksWhole(append(slices.Clone(file[:cut]), jpegEnd...), false) {
			missed++
		}
	}
	if missed > cuts/20 {
		t.Errorf("%d of %d cuts were missed", missed, cuts)
	}
}

func TestCutJPEGsNeverLookWholeStrictly(t *testing.T) {
	for _, channels := range []int{1, 3} {
		file := grainyJPEG(t, Shape{160, 120, channels, 8}, 90, 90)
		for cut := 0; cut < len(file)-2; cut += 7 {
			if LooksWhole(append(slices.Clone(file[:cut]), jpegEnd...), true) {
				t.Fatalf("a cut at %d of %d bytes was missed", cut, len(file))
			}
		}
	}
}

func TestDamagedCodesThatLookWholeDecode(t *testing.T) {
	file, random, passed := grainyJPEG(t, Shape{64, 48, 3, 8}, 40, 95), rand.New(rand.NewPCG(1, 2)), 0
	scan := bytes.Index(file, []byte{0xff, markerScan}) + 14
	for range 2000 {
		damaged := slices.Clone(file)
		damaged[scan+random.IntN(len(file)-2-scan)] = byte(random.Uint32())
		if LooksWhole(damaged, true) {
			passed++
			_, err := jpeg.Decode(bytes.NewReader(damaged))
			testkit.Must(t, err)
		}
	}
	if passed == 0 || passed == 2000 {
		t.Errorf("%d passed", passed)
	}
}
