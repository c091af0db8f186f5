package nvjpeg

// #include "bind.h"
import "C"

import (
	"slices"
	"sync"
	"unsafe"

	"go.uber.org/zap"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/logs"
)

// engines are a GPU's hardware decoders, which all its sessions share.
type engines struct {
	gpu *cuda.Device
	// Opening takes a quarter of a second, so it waits for a first JPEG.
	open func() (handle unsafe.Pointer, count int)
	// A state holds one batch. Two keep the engines busy, and more slow them. They are nil until used.
	states chan unsafe.Pointer
}

func newEngines(gpu *cuda.Device) *engines {
	e := &engines{gpu: gpu, states: make(chan unsafe.Pointer, 2)}
	for range cap(e.states) {
		e.states <- nil
	}
	e.open = sync.OnceValues(func() (handle unsafe.Pointer, count int) {
		handle, err := newHandle(gpu, C.GG_HARDWARE)
		if err == nil {
			err = gpu.Within(func() error {
				count = max(1, int(C.gg_jpeg_engines(handle)))
				return nil
			})
		}
		logs.L().Info("nvJPEG's hardware decoders", zap.Int("device", gpu.Index()), zap.Int("engines", count), zap.Error(err))
		return handle, count
	})
	return e
}

// empty frees the states that are not in use.
func (e *engines) empty() {
	for range cap(e.states) {
		select {
		case state := <-e.states:
			_ = e.gpu.Within(func() error { C.gg_batch_destroy(state); return nil }) // fails only when the GPU is lost
			e.states <- nil
		default:
		}
	}
}

// Engines counts the GPU's hardware decoders. A batch is dealt out to them from the first on, so only a multiple
// of this number keeps them all busy.
func (s *Session) Engines() int {
	_, count := s.library.engines.open()
	return count
}

// EnginesTake reports whether the hardware decoders can read an image.
func (s *Session) EnginesTake(i *Image) (yes bool) {
	handle, count := s.library.engines.open()
	if count == 0 {
		return false
	}
	_ = s.gpu.Within(func() error { // a lost GPU is reported by the next call
		var parser unsafe.Pointer
		if s.parser == nil && C.gg_parser_create(handle, &parser) == 0 {
			s.parser = parser
		}
		yes = s.parser != nil && C.gg_batch_accepts(handle, s.parser, i.c()) == 0
		return nil
	})
	return yes
}

// DecodeOnEngines decodes images that EnginesTake, all with the same number of channels, and waits for them.
func (s *Session) DecodeOnEngines(images []*Image) error {
	refused, err := s.decodeBatch(images)
	if err != nil || refused == nil {
		return err
	}
	if len(images) == 1 {
		images[0].Refused = refused
		return nil
	}
	// One bad file fails its whole batch, and nvJPEG does not say which.
	for one := range slices.Chunk(images, 1) {
		if err := s.DecodeOnEngines(one); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) decodeBatch(images []*Image) (refused, err error) {
	described := make([]C.gg_image, len(images))
	for n, i := range images {
		s.saw(i)
		described[n] = i.c()
	}
	e := s.library.engines
	handle, _ := e.open()
	state := <-e.states
	defer func() { e.states <- state }()
	err = s.gpu.Within(func() error {
		if state == nil {
			var made unsafe.Pointer
			if refused = failure(C.gg_batch_create(handle, &made)); refused != nil {
				return nil
			}
			state = made
		}
		refused = failure(C.gg_batch_decode(handle, state, &described[0], C.int(len(images)), C.uintptr_t(s.Stream)))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return refused, s.gpu.Await(s.Stream)
}
