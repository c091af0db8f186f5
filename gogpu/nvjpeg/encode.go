package nvjpeg

// #include "bind.h"
import "C"

// Encode queues the encoding of up to Depth images, as baseline JPEGs in grey or 4:2:0.
func (s *Session) Encode(images []*Image, quality int) error {
	stream := C.uintptr_t(s.Stream)
	return s.gpu.Within(func() error {
		for n, i := range images {
			if s.saw(i); s.encoders[n] == nil {
				encoder := &C.gg_encoder{handle: s.library.general}
				if i.Refused = failure(C.gg_encoder_create(encoder, stream)); i.Refused != nil {
					C.gg_encoder_destroy(encoder)
					continue
				}
				s.encoders[n] = encoder
			}
			i.Refused = failure(C.gg_encoder_queue(s.encoders[n], i.c(), C.int(quality), stream))
		}
		return nil
	})
}

// Fetch downloads the nth file of the last Encode, once that is done, to the File of its image.
// With a File of 0 it only sets FileBytes.
func (s *Session) Fetch(n int, i *Image) error {
	return s.gpu.Within(func() error {
		bytes := C.size_t(i.FileBytes)
		i.Refused = failure(C.gg_encoder_fetch(s.encoders[n], C.uintptr_t(i.File), &bytes, C.uintptr_t(s.Stream)))
		i.FileBytes = int64(bytes)
		return nil
	})
}
