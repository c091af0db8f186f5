package nvjpeg

// #include "bind.h"
import "C"

import (
	"context"

	"gogpu/gogpu/device/cpu"
)

// Prepare does the host's part of the CUDA decoder for up to Depth images, on as many cores. It is the slow part.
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
			i.Refused = failure(C.gg_single_prepare(s.singles[n], i.c()))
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
