package codec

import (
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/jpeg"
	"slices"
)

// image/jpeg refuses unusual subsamplings, and miscounts restart intervals in the scans of a progressive image that
// is subsampled. It has neither trouble with grey. So such a file is split, without loss, into a grey JPEG for each component.

type component struct {
	id            byte
	across, down  int // blocks in an MCU
	width, height int
	file          []byte
}

type splitter struct {
	components    []*component
	width, height int
	across, down  int // the most of any component
	progressive   bool
	restart       int
	tables        huffmanTables
}

func appendSegment(file []byte, marker byte, body ...byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(file, 0xff, marker), uint16(2+len(body))), body...)
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func (s *splitter) split(ctx context.Context, data []byte) error {
	var quantisers []byte
	for rest := data[len(jpegStart):]; ctx.Err() == nil; {
		marker, segment, after, err := nextSegment(rest)
		if err != nil || marker == markerEnd {
			return err
		}
		switch rest = after; marker {
		case 0xc0, 0xc1, 0xc2:
			if s.components != nil {
				return errors.New("it has two frame headers")
			}
			s.readFrame(segment, marker == 0xc2)
		case markerHuffman:
			s.tables.define(segment)
		case markerQuantisers:
			quantisers = appendSegment(quantisers, marker, segment...)
		case 0xdd:
			s.restart = int(binary.BigEndian.Uint16(segment))
		case markerScan:
			for _, c := range s.components {
				c.file = append(c.file, quantisers...)
			}
			length := scanLength(rest)
			if err := s.splitScan(segment, rest[:length]); err != nil {
				return err
			}
			quantisers, rest = nil, rest[length:]
		}
	}
	return ctx.Err()
}

func (s *splitter) readFrame(segment []byte, progressive bool) {
	s.progressive, s.height, s.width = progressive, int(binary.BigEndian.Uint16(segment[1:])), int(binary.BigEndian.Uint16(segment[3:]))
	specs := slices.Collect(slices.Chunk(segment[6:][:3*int(segment[5])], 3))
	for _, spec := range specs {
		s.across, s.down = max(s.across, int(spec[1]>>4)), max(s.down, int(spec[1]&15))
	}
	marker := byte(0xc1)
	if progressive {
		marker = 0xc2
	}
	for _, spec := range specs {
		c := &component{id: spec[0], across: int(spec[1] >> 4), down: int(spec[1] & 15)}
		c.width, c.height = divideUp(s.width*c.across, s.across), divideUp(s.height*c.down, s.down)
		c.file = appendSegment([]byte(jpegStart), marker, 8, byte(c.height>>8), byte(c.height), byte(c.width>>8), byte(c.width), 1, c.id, 0x11, spec[2])
		s.components = append(s.components, c)
	}
}

// scanLength finds the first marker that is not a restart.
func scanLength(data []byte) int {
	for i := range len(data) - 1 {
		if next := data[i+1]; data[i] == 0xff && next != 0 && next != 0xff && !isRestart(next) {
			return i
		}
	}
	return len(data)
}

// scanned is a component's part in a scan.
type scanned struct {
	*component
	dc, ac []byte
}

func (s *splitter) splitScan(header, data []byte) error {
	parts := make([]scanned, header[0])
	for i := range parts {
		id, tables := header[1+2*i], header[2+2*i]
		c := s.components[slices.IndexFunc(s.components, func(c *component) bool { return c.id == id })]
		parts[i] = scanned{c, s.tables[0][tables>>4], s.tables[1][tables&15]}
	}
	band := header[1+2*len(parts):][:3]
	add := func(p scanned, restart int, data []byte) {
		for class, table := range [][]byte{p.dc, p.ac} {
			if table != nil {
				p.file = appendSegment(p.file, markerHuffman, append([]byte{byte(class << 4)}, table...)...)
			}
		}
		p.file = appendSegment(p.file, 0xdd, byte(restart>>8), byte(restart))
		p.file = append(appendSegment(p.file, markerScan, 1, p.id, 0, band[0], band[1], band[2]), data...)
	}
	if len(parts) == 1 {
		add(parts[0], s.restart, data)
		return nil
	}
	streams, err := s.deinterleave(parts, data, s.progressive && band[2]>>4 != 0)
	for i, stream := range streams {
		parts[i].dc = flatTable
		add(parts[i], 0, stream)
	}
	return err
}

func decodeByComponents(ctx context.Context, data []byte, h Header) (rows, error) {
	var s splitter
	if err := s.split(ctx, data); err != nil {
		return nil, err
	}
	planes := make([]*plane, len(s.components))
	for i, c := range s.components {
		if s.across%c.across != 0 || s.down%c.down != 0 {
			return nil, unsupported("subsampling by a fraction")
		}
		m, err := jpeg.Decode(newSource(ctx, append(c.file, jpegEnd...)))
		if err != nil {
			return nil, err
		}
		grey := m.(*image.Gray)
		planes[i] = newPlane(grey.Pix, grey.Stride, s.width, s.height, s.across/c.across, s.down/c.down)
	}
	colours := ycbcr(planes, &fullRange, 3)
	if h.JPEG.RGB || len(planes) == 4 && !h.JPEG.ycck {
		colours = func(y int, dst []byte) {
			for c, p := range planes[:3] {
				for x, v := range p.row(y) {
					dst[3*x+c] = v
				}
			}
		}
	}
	if len(planes) == 3 {
		return colours, nil
	}
	// Adobe stores what each ink leaves white, and in YCCK the colours are the inks again.
	var flipColours, flipBlack byte
	if h.JPEG.ycck || !h.JPEG.Adobe {
		flipColours = 0xff
	}
	if !h.JPEG.Adobe {
		flipBlack = 0xff
	}
	return func(y int, dst []byte) {
		colours(y, dst)
		for x, black := range planes[3].row(y) {
			for i := 3 * x; i < 3*x+3; i++ {
				dst[i] = byte((uint32(dst[i]^flipColours)*uint32(black^flipBlack) + 127) / 255)
			}
		}
	}, nil
}
