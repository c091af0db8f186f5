package codec

import "image"

// colourMatrix turns YCbCr into RGB, in units of 2⁻¹⁶.
type colourMatrix struct{ black, luma, redCr, greenCb, greenCr, blueCb int32 }

// Both are BT.601. Lossy WebP keeps luma within 16 to 235, which Go's own conversion does not know.
var (
	fullRange   = colourMatrix{0, 65536, 91881, 22554, 46802, 116130}
	studioRange = colourMatrix{16, 76309, 104597, 25675, 53279, 132201}
)

func ycbcr(m *image.YCbCr, matrix *colourMatrix, alpha []byte, alphaStride, channels int) rows {
	width := m.Rect.Dx()
	blue, red := newChroma(m, m.Cb), newChroma(m, m.Cr)
	return func(y int, dst []byte) {
		k, cb, cr := *matrix, blue.row(y)[:width], red.row(y)[:width]
		for x, luma := range m.Y[y*m.YStride:][:width] {
			l, b, r := (int32(luma)-k.black)*k.luma+1<<15, int32(cb[x])-128, int32(cr[x])-128
			*(*[3]byte)(dst[x*channels:]) = [3]byte{saturate(l + k.redCr*r), saturate(l - k.greenCb*b - k.greenCr*r), saturate(l + k.blueCb*b)}
		}
		if channels == 4 {
			for x, a := range alpha[y*alphaStride:][:width] {
				dst[4*x+3] = a
			}
		}
	}
}

func saturate(v int32) byte { return byte(min(max(v>>16, 0), 255)) }

// chroma brings a subsampled plane to full size. Where it was halved, each sample is three parts the nearest
// and one part the next, as in libjpeg and libwebp. Repeating samples would fringe every coloured edge.
type chroma struct {
	plane                []byte
	stride, across, down int
	height               int
	mixed                []uint16
	full                 []byte
}

func newChroma(m *image.YCbCr, plane []byte) *chroma {
	factors := [...][2]int{
		image.YCbCrSubsampleRatio444: {1, 1}, image.YCbCrSubsampleRatio422: {2, 1}, image.YCbCrSubsampleRatio420: {2, 2},
		image.YCbCrSubsampleRatio440: {1, 2}, image.YCbCrSubsampleRatio411: {4, 1}, image.YCbCrSubsampleRatio410: {4, 2},
	}[m.SubsampleRatio]
	across, down := factors[0], factors[1]
	width := (m.Rect.Dx() + across - 1) / across
	return &chroma{plane, m.CStride, across, down, (m.Rect.Dy() + down - 1) / down, make([]uint16, width), make([]byte, width*across)}
}

func (c *chroma) row(y int) []byte {
	mixed, full := c.mixed, c.full
	near := c.plane[y/c.down*c.stride:][:len(mixed)]
	far := near
	if c.down == 2 {
		far = c.plane[min(max(y/2+y%2*2-1, 0), c.height-1)*c.stride:][:len(mixed)]
	}
	switch {
	case c.across == 4:
		for x := range full {
			full[x] = near[x/4]
		}
	case c.across == 2:
		for x := range mixed {
			mixed[x] = 3*uint16(near[x]) + uint16(far[x])
		}
		left := mixed[0]
		for x, here := range mixed {
			right := mixed[min(x+1, len(mixed)-1)]
			*(*[2]byte)(full[2*x:]) = [2]byte{byte((3*here + left + 8) >> 4), byte((3*here + right + 7) >> 4)}
			left = here
		}
	case c.down == 2:
		for x := range full {
			full[x] = byte((3*int(near[x]) + int(far[x]) + 1 + y%2) >> 2)
		}
	default:
		return near
	}
	return full
}
