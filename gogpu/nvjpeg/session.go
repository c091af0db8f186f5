package nvjpeg

// #include "bind.h"
import "C"

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/fault"
)

// Image is a JPEG on the host, and its dense grey or RGB pixels, as they are stored, on the GPU.
// Neither may be in Go's heap.
type Image struct {
	File, Pixels            uintptr
	FileBytes               int64
	Width, Height, Channels int
	// Refused says why nvJPEG did not take the image. It is no reason to doubt the GPU or the other images.
	Refused error
}

func (i *Image) c() C.gg_image {
	return C.gg_image{
		file: C.uintptr_t(i.File), pixels: C.uintptr_t(i.Pixels), bytes: C.size_t(i.FileBytes),
		width: C.int(i.Width), height: C.int(i.Height), channels: C.int(i.Channels),
	}
}

var statuses = [...]string{
	1: "not initialised", "invalid parameter", "bad JPEG", "not supported", "out of memory", "execution failed",
	"wrong architecture", "internal error", "not implemented", "incomplete file",
}

func failure(status C.int) error {
	switch {
	case status == 0:
		return nil
	case status > 0 && int(status) < len(statuses):
		return fault.Cuda.Errorf("nvJPEG: %s", statuses[status])
	}
	return fault.Cuda.Errorf("nvJPEG: status %d", status)
}

// A library is nvJPEG on one GPU. Its handles last as long as the process.
type library struct {
	general unsafe.Pointer
	engines *engines
	idle    map[Role][]*Session
}

var opened = struct {
	sync.Mutex
	on map[*cuda.Device]*library
}{on: map[*cuda.Device]*library{}}

// Role says what a session will mostly do, so that it is given one that has the memory for that.
type Role bool

// The roles.
const (
	ForEngines Role = true
	ForCUDA    Role = false
)

// Session is the working memory of one goroutine, on its own stream. Making it is slow, so closed ones are kept.
type Session struct {
	Stream device.Stream

	gpu      *cuda.Device
	library  *library
	role     Role
	parser   unsafe.Pointer // for the engines
	singles  [Depth]*C.gg_single
	encoders [Depth]*C.gg_encoder
	reused   bool
	largest  int // in pixels
}

// Depth is how many images a session's CUDA decoder, or its encoder, takes at once.
const Depth = 8

func newHandle(gpu *cuda.Device, backend C.int) (unsafe.Pointer, error) {
	var handle unsafe.Pointer
	if err := gpu.Within(func() error { return failure(C.gg_jpeg_handle(backend, &handle)) }); err != nil {
		return nil, fmt.Errorf("starting %w", err)
	}
	return handle, nil
}

// Open returns a session.
func Open(gpu *cuda.Device, role Role) (*Session, error) {
	if _, err := Find(); err != nil {
		return nil, err
	}
	// Opening a context is slow too, and several GPUs can do it at once.
	if err := gpu.Within(func() error { return nil }); err != nil {
		return nil, err
	}
	opened.Lock()
	defer opened.Unlock()
	l := opened.on[gpu]
	if l == nil {
		general, err := newHandle(gpu, C.GG_GPU_HYBRID)
		if err != nil {
			return nil, err
		}
		l = &library{general, newEngines(gpu), map[Role][]*Session{}}
		opened.on[gpu] = l
	}
	if idle := l.idle[role]; len(idle) > 0 {
		l.idle[role] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	stream, err := gpu.NewStream()
	if err != nil {
		return nil, err
	}
	return &Session{Stream: stream, gpu: gpu, library: l, role: role}, nil
}

// New reports whether the session has not been used before.
func (s *Session) New() bool { return !s.reused }

// A session's buffers only grow, so one that has seen an image of more than maxKeptPixels is not kept.
const maxKeptPixels, maxIdle = 9 << 20, 8

func (s *Session) saw(i *Image) { s.largest = max(s.largest, i.Width*i.Height) }

// Close ends the use of a session, whose stream must be idle.
func (s *Session) Close() {
	opened.Lock()
	large := s.largest > maxKeptPixels
	keep := !large && len(s.library.idle[s.role]) < maxIdle
	if keep {
		s.reused = true
		s.library.idle[s.role] = append(s.library.idle[s.role], s)
	}
	opened.Unlock()
	if !keep {
		s.destroy()
	}
	if large {
		s.library.engines.empty()
	}
}

func (s *Session) destroy() {
	_ = s.gpu.Within(func() error { // fails only when the GPU is lost
		C.gg_parser_destroy(s.parser)
		for i := range Depth {
			if s.singles[i] != nil {
				C.gg_single_destroy(s.singles[i])
			}
			if s.encoders[i] != nil {
				C.gg_encoder_destroy(s.encoders[i])
			}
		}
		return nil
	})
	s.gpu.ReleaseStream(s.Stream)
}

// EmptyCache frees the working memory that nobody is using.
func EmptyCache() {
	var idle []*Session
	opened.Lock()
	for _, l := range opened.on {
		idle = slices.Concat(idle, l.idle[ForEngines], l.idle[ForCUDA])
		clear(l.idle)
		defer l.engines.empty()
	}
	opened.Unlock()
	for _, s := range idle {
		s.destroy()
	}
}
