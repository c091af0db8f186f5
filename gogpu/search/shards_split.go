package search

import (
	"io"
	"sort"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

// portion is one index in a file.
type portion struct {
	header
	sections *io.SectionReader
}

// array is a section after the lengths of the lists. It has so many bytes that every shard needs, or so many for each vector.
type array struct{ common, each int64 }

func (x stored) arrays(h header) []array {
	rowBytes := x.dim * x.dtype.Size()
	return []array{{each: 8}, {common: h.Centroids * rowBytes}, {each: rowBytes}}
}

// split views an index in a file as those of some shards, of which each gets a part of every list.
func (x *Index) split(op string, whole portion, shards int64) (parts []portion, err error) {
	if shards == 1 {
		return []portion{whole}, nil
	}
	counts := make([]int64, whole.Centroids)
	if err := readFull(op, whole.sections, cuda.BytesOf(counts)); err != nil {
		return nil, err
	}
	if _, err := packed(op, counts, whole.Size); err != nil {
		return nil, err
	}
	if len(counts) == 0 {
		counts = []int64{whole.Size}
	}
	// Of the first n vectors, a shard has as many as if they had been dealt like cards.
	dealt := func(n, shard int64) int64 { return (n + shards - 1 - shard) / shards }
	for shard := range shards {
		starts, lengths, first := make([]int64, len(counts)), make([]int64, len(counts)), int64(0)
		for i, count := range counts {
			starts[i] = first
			for earlier := range shard + 1 {
				starts[i] += lengths[i]
				lengths[i] = dealt(first+count, earlier) - dealt(first, earlier)
			}
			first += count
		}
		file, at, _ := outermost(whole.sections)
		s := &splice{lead: cuda.BytesOf(lengths[:whole.Centroids]), file: file, length: 8 * whole.Centroids}
		at += s.length
		for _, a := range x.kind.arrays(whole.header) {
			s.add(at, a.common)
			for i, start := range starts {
				s.add(at+start*a.each, lengths[i]*a.each)
			}
			at += a.common + whole.Size*a.each
		}
		own := portion{whole.header, io.NewSectionReader(s, 0, s.length)}
		if own.Size, own.TrainAfter = dealt(whole.Size, shard), dispatch.CeilDiv(min(whole.TrainAfter, maxID/2), shards); sharesLists(own.Kind) {
			own.TrainAfter = 0 // the index as a whole decides
		}
		parts = append(parts, own)
	}
	return parts, nil
}

// splice reads some bytes, and then stretches of a file, as one.
type splice struct {
	lead      []byte
	file      io.ReaderAt
	stretches []stretch
	length    int64
}

// stretch has its end in the splice, and the shift from a place there to the one in the file.
type stretch struct{ end, shift int64 }

func (s *splice) add(offset, length int64) {
	if length > 0 {
		s.stretches, s.length = append(s.stretches, stretch{s.length + length, offset - s.length}), s.length+length
	}
}

func (s *splice) ReadAt(to []byte, offset int64) (read int, err error) {
	read = copy(to, s.lead[min(offset, int64(len(s.lead))):])
	for read < len(to) && err == nil {
		at := offset + int64(read)
		i := sort.Search(len(s.stretches), func(i int) bool { return s.stretches[i].end > at })
		if i == len(s.stretches) {
			return read, io.EOF
		}
		var n int
		n, err = s.file.ReadAt(to[read:][:min(int64(len(to)-read), s.stretches[i].end-at)], at+s.stretches[i].shift)
		read += n
	}
	return read, err
}

// behind returns where the file that a reader reads is named: in the reader itself, unless that is a splice.
func behind(reader *io.ReaderAt) *io.ReaderAt {
	if s, ok := (*reader).(*splice); ok {
		return &s.file
	}
	return reader
}
