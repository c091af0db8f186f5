package images

import (
	"fmt"
	"slices"

	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/nvjpeg"
	"gogpu/gogpu/tensor"
)

const decoderEngines, decoderCUDA = "nvjpeg-hardware", "nvjpeg-cuda"

// decode returns the slots that nvJPEG has taken, which will be upright.
func (l *lane) decode(slots []*slot) (taken []*slot, err error) {
	// Only nvJPEG knows which of a file's features the engines lack.
	images := map[*slot]*nvjpeg.Image{}
	for _, s := range slots {
		i := &nvjpeg.Image{File: s.file.Ptr, FileBytes: s.file.Len, Pixels: s.at, Channels: s.Header.Channels}
		i.Width, i.Height = s.Header.Stored()
		if images[s], s.Decoder = i, decoderCUDA; l.job.route(s.task) == l.job.forEngines && l.jpeg.EnginesTake(i) {
			s.Decoder = decoderEngines
		}
	}
	groups := [][]*slot{
		where(slots, func(s *slot) bool { return s.Decoder == decoderEngines && s.Header.Channels == 1 }),
		where(slots, func(s *slot) bool { return s.Decoder == decoderEngines && s.Header.Channels == 3 }),
	}
	groups = slices.AppendSeq(groups, slices.Chunk(where(slots, func(s *slot) bool { return s.Decoder == decoderCUDA }), nvjpeg.Depth))
	for _, group := range groups {
		if err := l.decodeGroup(group, images); err != nil {
			return nil, err
		}
	}
	for _, s := range slots {
		if refused := images[s].Refused; refused != nil {
			l.job.note(fmt.Sprintf("Go's decoder was given JPEGs that the GPU's declined (%v).", refused))
		} else {
			taken = append(taken, s)
		}
	}
	turned := where(taken, func(s *slot) bool { return s.Header.Orientation > 1 })
	return taken, l.each(stageDecode, ofKernel, "turn upright", turned, func(s *slot) error {
		defer s.swap()
		dst := pixelsAt(s.spare, &l.on, s.Header.Shape)
		src := upright(dst.DenseAt(s.at, dst.Device), s.Header)
		return l.on.Move(l.ctx, &dst, &src)
	})
}

func (l *lane) decodeGroup(group []*slot, all map[*slot]*nvjpeg.Image) error {
	if len(group) == 0 {
		return nil
	}
	var images []*nvjpeg.Image
	var compressed int64
	for _, s := range group {
		images, compressed = append(images, all[s]), compressed+s.file.Len
	}
	// The session's buffers are still in use by the group before.
	if err := l.settle(); err != nil {
		return err
	}
	// nvJPEG uploads the files itself, so that time cannot be told from the decoding.
	l.job.meter.add(trackKey{ofTransfer, "upload within nvJPEG", l.tally.Device}, 0, span{}, int64(len(group)), compressed)
	if group[0].Decoder == decoderEngines {
		return l.step(stageDecode, ofKernel, "nvJPEG hardware decode", len(group), pixelBytes(group), func() error {
			return l.jpeg.DecodeOnEngines(images)
		})
	}
	return l.step(stageDecode, ofKernel, "nvJPEG CUDA decode", len(group), pixelBytes(group), func() error {
		if err := l.jpeg.Prepare(images); err != nil {
			return err
		}
		return l.jpeg.DecodePrepared(images)
	})
}

// upright gives a view, of the upright shape, the strides that read pixels as they are stored.
func upright(view tensor.Tensor, h codec.Header) tensor.Tensor {
	width, _ := h.Stored()
	view.Strides[0], view.Strides[1] = int64(width*h.Channels), int64(h.Channels)
	if h.Orientation >= 5 {
		view.Strides[0], view.Strides[1] = view.Strides[1], view.Strides[0]
	}
	for axis, reversed := range [2][]int{{3, 4, 7, 8}, {2, 3, 6, 7}} {
		if slices.Contains(reversed, h.Orientation) {
			view.Ptr += uintptr((view.Shape[axis] - 1) * view.Strides[axis])
			view.Strides[axis] *= -1
		}
	}
	return view
}

// encode gives the slots that are to be JPEGs their files. Those that nvJPEG declines are left to Go's encoder.
func (l *lane) encode(slots []*slot) error {
	for group := range slices.Chunk(where(slots, func(s *slot) bool { return s.Header.Output() == codec.JPEG }), nvjpeg.Depth) {
		var images []*nvjpeg.Image
		for _, s := range group {
			images = append(images, &nvjpeg.Image{Pixels: s.at, Width: s.Header.Width, Height: s.Header.Height, Channels: s.Header.Channels})
		}
		err := l.step(stageEncode, ofKernel, "nvJPEG encode", len(group), pixelBytes(group), func() error {
			return l.jpeg.Encode(images, l.job.options.Quality)
		})
		if err == nil {
			err = l.settle()
		}
		if err == nil {
			err = l.fetch(group, images)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) fetch(group []*slot, images []*nvjpeg.Image) (err error) {
	var bytes int64
	for n, i := range images {
		if i.Refused == nil {
			if err := l.jpeg.Fetch(n, i); err != nil {
				return err
			}
		}
		if s := group[n]; i.Refused == nil {
			if s.Encoded, err = l.job.encoded.take(i.FileBytes + codec.FinishBytes(s.Header)); err != nil {
				return err
			}
			i.File, bytes = s.Encoded.Ptr, bytes+i.FileBytes
		}
	}
	err = l.step(stageDownload, ofTransfer, "download of JPEGs", len(group), bytes, func() (err error) {
		for n, i := range images {
			if i.Refused == nil && err == nil {
				err = l.jpeg.Fetch(n, i)
			}
		}
		return err
	})
	if err == nil {
		err = l.settle()
	}
	if err != nil {
		return err
	}
	for n, s := range group {
		if i := images[n]; i.Refused == nil {
			s.Encoded.Len = int64(len(codec.Finish(s.Encoded.Bytes()[:i.FileBytes], s.Header)))
		} else {
			l.job.note(fmt.Sprintf("Go's encoder was given JPEGs that the GPU's declined (%v).", i.Refused))
			s.Encoded.Release()
			s.Encoded = nil
		}
	}
	return nil
}
