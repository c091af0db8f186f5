package nvjpeg

// #include "bind.h"
import "C"

import (
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
)

// EnginesTake reports whether the hardware decoders can read an image.
func (s *Session) EnginesTake(i *Image) (yes bool) {
	_ = s.gpu.Within(func() error { // a lost GPU is reported by the next call
		if handle, engines := s.library.hardware(); s.batch == nil && engines > 0 {
			b := &C.gg_batch{handle: handle}
			if C.gg_batch_create(b) != 0 {
				C.gg_batch_destroy(b)
				return nil
			}
			s.batch = b
		}
		yes = s.batch != nil && C.gg_batch_accepts(s.batch, i.c()) == 0
		return nil
	})
	return yes
}

// DecodeOnEngines queues images that EnginesTake, all with the same number of channels.
// The session must not decode again until they are done.
func (s *Session) DecodeOnEngines(images []*Image) error {
	described := make([]C.gg_image, len(images))
	for n, i := range images {
		s.saw(i)
		described[n] = i.c()
	}
	var refused error
	err := s.gpu.Within(func() error {
		refused = failure(C.gg_batch_decode(s.batch, &described[0], C.int(len(images)), C.uintptr_t(s.Stream)))
		return nil
	})
	if err != nil || refused == nil {
		return err
	}
	if len(images) == 1 {
		images[0].Refused = refused
		return nil
	}
	// One bad file fails its whole batch, and nvJPEG does not say which.
	for one := range slices.Chunk(images, 1) {
		if err := s.gpu.Await(s.Stream); err != nil {
			return err
		}
		if err := s.DecodeOnEngines(one); err != nil {
			return err
		}
	}
	return nil
}

// Below this many pixels, the host is done with an image's Huffman codes before the GPU's kernels would have started.
var MinGPUHuffman = 256 * 256

// Prepare does the host's part of the CUDA decoder for up to Depth images, on as many cores.
func (s *Session) Prepare(images []*Image) error {
	return cpu.For(context.Background(), cpu.Workers(), int64(len(images)), func(_ int, n int64) error {
		i := images[n]
		return s.gpu.Within(func() error {
			if s.singles[n] == nil {
				single := &C.gg_single{handle: s.library.general}
				if i.Refused = failure(C.gg_single_create(single)); i.Refused != nil {
					C.gg_single_destroy(single)
					return nil
				}
				s.singles[n] = single
			}
			var onHost C.int
			if i.Width*i.Height < MinGPUHuffman {
				onHost = 1
			}
			i.Refused = failure(C.gg_single_prepare(s.singles[n], i.c(), onHost))
			return nil
		})
	})
}

// DecodePrepared queues the rest. The session must not prepare others until these are done.
func (s *Session) DecodePrepared(images []*Image) error {
	return s.gpu.Within(func() error {
		for n, i := range images {
			if s.saw(i); i.Refused == nil {
				i.Refused = failure(C.gg_single_queue(s.singles[n], i.c(), C.uintptr_t(s.Stream)))
			}
		}
		return nil
	})
}
