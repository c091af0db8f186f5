package codec

import (
	"context"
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
		file := grainyJPEG(t, s, rapid.IntRange(0, s.Height).Draw(t, "flat from"), rapid.IntRange(1, 95).Draw(t, "quality"))
		if !LooksWhole(file) || !LooksWhole(append(file, "a video \xff\xd8"...)) {
			t.Fatal("it was doubted")
		}
	})
}

func TestCutJPEGsSeldomLookWhole(t *testing.T) {
	file, cuts, missed := grainyJPEG(t, Shape{320, 240, 3, 8}, 240, 90), 0, 0
	for cut := 0; cut < len(file)-2; cut += 29 {
		if cuts++; LooksWhole(append(slices.Clone(file[:cut]), jpegEnd...)) {
			missed++
		}
	}
	if missed > cuts/20 {
		t.Errorf("%d of %d cuts were missed", missed, cuts)
	}
}
