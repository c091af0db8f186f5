package codec

import "image"

// colourMatrix turns YCbCr into RGB, in units of 2⁻¹⁶.
type colourMatrix struct{ black, luma, redCr, greenCb, greenCr, blueCb int32 }

// Both are BT.601. Lossy WebP keeps luma within 16 to 235, which Go's own conversion does not know.
var (
	fullRange   = colourMatrix{0, 65536, 91881, 22554, 46802, 116130}
	studioRange = colourMatrix{16, 76309, 104597, 25675, 53279, 132201}
)

// planesOf takes an image apart, into luma and then chroma.
func planesOf(m *image.YCbCr) []*plane {
	factors := [...][2]int{
		image.YCbCrSubsampleRatio444: {1, 1}, image.YCbCrSubsampleRatio422: {2, 1}, image.YCbCrSubsampleRatio420: {2, 2},
		image.YCbCrSubsampleRatio440: {1, 2}, image.YCbCrSubsampleRatio411: {4, 1}, image.YCbCrSubsampleRatio410: {4, 2},
	}[m.SubsampleRatio]
	width, height := m.Rect.Dx(), m.Rect.Dy()
	return []*plane{
		newPlane(m.Y, m.YStride, width, height, 1, 1),
		newPlane(m.Cb, m.CStride, width, height, factors[0], factors[1]),
		newPlane(m.Cr, m.CStride, width, height, factors[0], factors[1]),
	}
}

// ycbcr makes RGB of three planes. With 4 channels, a fourth plane is alpha.
func ycbcr(planes []*plane, matrix *colourMatrix, channels int) rows {
	return func(y int, dst []byte) {
		k, lumas := *matrix, planes[0].row(y)
		cb, cr := planes[1].row(y)[:len(lumas)], planes[2].row(y)[:len(lumas)]
		for x, luma := range lumas {
			l, b, r := (int32(luma)-k.black)*k.luma+1<<15, int32(cb[x])-128, int32(cr[x])-128
			pixel := (*[3]byte)(dst[x*channels:])
			pixel[0], pixel[1], pixel[2] = saturate(l+k.redCr*r), saturate(l-k.greenCb*b-k.greenCr*r), saturate(l+k.blueCb*b)
		}
		if channels == 4 {
			for x, a := range planes[3].row(y) {
				dst[4*x+3] = a
			}
		}
	}
}

func saturate(v int32) byte { return byte(min(max(v>>16, 0), 255)) }

// plane gives the rows of a subsampled channel at full size. Where it was halved, each sample is three parts the nearest
// and one part the next, as in libjpeg and libwebp. Repeating samples would fringe every coloured edge.
type plane struct {
	pix                  []byte
	stride, across, down int
	width, storedHeight  int
	mixed                []uint16
	full                 []byte
}

func newPlane(pix []byte, stride, width, height, across, down int) *plane {
	stored := divideUp(width, across)
	return &plane{pix, stride, across, down, width, divideUp(height, down), make([]uint16, stored), make([]byte, stored*across)}
}

func (p *plane) row(y int) []byte {
	mixed, full := p.mixed, p.full
	near := p.pix[y/p.down*p.stride:][:len(mixed)]
	far := near
	if p.down == 2 {
		far = p.pix[min(max(y/2+y%2*2-1, 0), p.storedHeight-1)*p.stride:][:len(mixed)]
	}
	switch {
	case p.across == 1 && p.down != 2:
		return near
	case p.across == 1:
		for x := range full {
			full[x] = byte((3*int(near[x]) + int(far[x]) + 1 + y%2) >> 2)
		}
	case p.across == 2 && p.down <= 2:
		for x := range mixed {
			mixed[x] = 3*uint16(near[x]) + uint16(far[x])
		}
		left := mixed[0]
		for x, here := range mixed {
			right, pair := mixed[min(x+1, len(mixed)-1)], (*[2]byte)(full[2*x:])
			pair[0], pair[1] = byte((3*here+left+8)>>4), byte((3*here+right+7)>>4)
			left = here
		}
	default:
		for x := range full {
			full[x] = near[x/p.across]
		}
	}
	return full[:p.width]
}
