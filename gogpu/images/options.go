package images

import (
	"cmp"

	"golang.org/x/sys/unix"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/tensor"
)

const op = "images.convolve"

// Source is a file, or without a Path the bytes of one. Data is not read once Cancel has returned.
type Source struct {
	Path string
	Data []byte
}

// Sink stores the results. Many goroutines call it at once.
type Sink interface {
	// Skip reports whether a source's output exists already.
	Skip(index int) (output string, done bool)
	// Write stores an encoded image. An error fails that image alone, unless the disk is full or read-only.
	Write(index int, format codec.Format, encoded []byte) (output string, err error)
}

// Options are a job's choices. Zero means the default, except for Weight, Border and Streams.
type Options struct {
	// Weight is (kh, kw), or (C, kh, kw) with a filter for each colour. Alpha is copied, and colours are filtered as
	// they are stored: an edge detector sums to zero, and would make an opaque image invisible.
	Weight *dispatch.Operand
	Border string
	// Devices each get a worker, and may repeat. The default is that of GOGPU_DEVICE, or every GPU, or the CPU.
	Devices []int
	Streams int

	Sink            Sink
	Pixels, Encoded bool // what each Item carries
	Quality         int

	// Strict checks every code of a baseline JPEG before a GPU decodes it, and leaves progressive ones to Go.
	Strict    bool
	MaxPixels int64
	// Memory is the budget for the images in flight. One that is larger runs alone.
	Memory int64

	beforeBatch func(worker int) error // lets a test break a worker
}

const maxStreams = 16

func (o *Options) check() error {
	switch {
	case o.Streams < 1 || o.Streams > maxStreams:
		return fault.Value.Errorf("%s: expected from 1 to %d streams, got %d", op, maxStreams, o.Streams)
	case o.Quality < 0 || o.Quality > 100:
		return fault.Value.Errorf("%s: expected a quality from 1 to 100, got %d", op, o.Quality)
	case o.MaxPixels < 0:
		return fault.Value.Errorf("%s: expected a positive limit on pixels, got %d", op, o.MaxPixels)
	case o.Memory < 0:
		return fault.Value.Errorf("%s: expected a positive memory budget, got %d", op, o.Memory)
	}
	o.Quality = cmp.Or(o.Quality, codec.DefaultQuality)
	return nil
}

func (o *Options) encodes() bool { return o.Encoded || o.Sink != nil }

func openDevices(indexes []int) (devices []device.Device, err error) {
	if indexes, err = dispatch.OrEvery(indexes); err != nil {
		return nil, err
	}
	return dispatch.OpenAll(op, indexes)
}

// maxInFlight bounds the images in flight when they are too small for the budget to.
func maxInFlight(devices []device.Device) (images int) {
	for _, d := range devices {
		if d.Index() != tensor.Host {
			images += 512
		} else {
			images += 16 * cpu.Workers()
		}
	}
	return images
}

// defaultMemory keeps every stream and core fed, within an eighth of the machine's memory.
func defaultMemory(devices int) int64 {
	wanted := max(int64(devices)*640<<20, int64(cpu.Workers())*40<<20)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return wanted
	}
	return min(wanted, int64(info.Totalram)*int64(info.Unit)/8)
}
