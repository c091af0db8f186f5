// Package dispatch decides where work runs, brings its arrays there, and orders it among streams.
package dispatch

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Auto stands for a device that the caller did not choose.
const Auto = -2

// Operand is an array given to an op.
type Operand struct {
	tensor.Tensor
	Name string
	// Buffer tracks the streams of gogpu's own arrays. Other arrays are ready on Producer.
	Buffer   device.Buffer
	Producer device.Stream
	// Torch marks memory that is reused in the order of Producer, where work on it goes by default.
	Torch    bool
	ReadOnly bool
	// Read and Write say what the op does with it.
	Read, Write bool
	// Strided says that the kernel follows its strides, so that on the target it needs no dense copy.
	Strided bool
}

// Request is the caller's choice of device and stream.
type Request struct {
	Device       int // an index, tensor.Host or Auto
	StreamDevice int // the same, for a stream that knows its device
	Stream       device.Stream
	HasStream    bool
}

// Anywhere leaves both to the defaults.
var Anywhere = Request{Device: Auto, StreamDevice: Auto}

// ParseDevice reads "cpu", "cuda", "cuda:1" or "1".
func ParseDevice(name string) (int, error) {
	switch name = strings.TrimSpace(name); name {
	case "cpu":
		return tensor.Host, nil
	case "cuda":
		return FirstGPU(), nil
	}
	index, err := strconv.ParseUint(strings.TrimPrefix(name, "cuda:"), 10, 16)
	if err != nil {
		return 0, fault.Value.Errorf(`expected a device such as "cpu", "cuda", "cuda:1" or an index, got %q`, name)
	}
	return int(index), nil
}

// FirstGPU is the GPU that GOGPU_DEVICE names, or else 0.
func FirstGPU() int {
	index, _ := strconv.ParseUint(strings.TrimPrefix(setting(), "cuda:"), 10, 16)
	return int(index)
}

var setting = sync.OnceValue(func() string { return os.Getenv("GOGPU_DEVICE") })

// DefaultDevice is where work on host arrays runs. Only a missing driver or GPU selects the CPU.
func DefaultDevice() (int, error) {
	if setting() != "" {
		index, err := ParseDevice(setting())
		if err != nil {
			return 0, fault.Value.Errorf("GOGPU_DEVICE: %w", err)
		}
		return index, nil
	}
	_, err := cuda.Devices()
	if fault.KindOf(err) == fault.NoDevice {
		return tensor.Host, nil
	}
	return 0, err
}

// OrEvery replaces an empty list with every GPU, or with the default device if there is none or GOGPU_DEVICE names one.
func OrEvery(devices []int) ([]int, error) {
	if len(devices) > 0 {
		return devices, nil
	}
	first, err := DefaultDevice()
	if err != nil || first == tensor.Host || setting() != "" {
		return []int{first}, err
	}
	gpus, err := cuda.Devices()
	for index := range gpus {
		devices = append(devices, index)
	}
	return devices, err
}

// Open returns a device by its index, which may be Auto.
func Open(index int) (d device.Device, err error) {
	if index == Auto {
		if index, err = DefaultDevice(); err != nil {
			return nil, err
		}
	}
	if index == tensor.Host {
		return cpu.Get(), nil
	}
	gpu, err := cuda.Get(index)
	if err != nil {
		return nil, err
	}
	return gpu, nil
}

// Target is the device and stream on which one op runs.
type Target struct {
	Op     string
	Device device.Device
	GPU    *cuda.Device // nil on the CPU
	Stream device.Stream
	// SpareBytes is scratch memory that the op plans to use. Inside Run it is at Spare, with unknown contents.
	SpareBytes int64
	Spare      uintptr
	// Workspace, if set, holds that and the dense copies of strided GPU operands, in place of gogpu's pool.
	Workspace *tensor.Tensor
	// Precision names the op's arithmetic, as the hardware's limits do. Empty means float32.
	Precision string
	// CopyRung, if set, is the kernel for dense copies within the GPU, in place of the fastest way.
	CopyRung *Builtin[CopyKey]
	// Graph, if set, takes the launches in place of the stream.
	Graph *cuda.Graph

	chosen bool // the caller chose the stream
	unseen bool // queued work uses host memory
}

// Home returns the GPU that holds the operands, or Auto when all are on the host.
func Home(op string, operands []*Operand) (int, error) {
	var first *Operand
	for _, o := range operands {
		switch {
		case o.Device == tensor.Host:
		case first == nil:
			first = o
		case o.Device != first.Device:
			return 0, fault.Value.Errorf("%s: expected arrays on one GPU, got %s on cuda:%d and %s on cuda:%d",
				op, first.Name, first.Device, o.Name, o.Device)
		}
	}
	if first == nil {
		return Auto, nil
	}
	return first.Device, nil
}

// CheckWrites refuses operands that cannot be written.
func CheckWrites(op string, operands []*Operand) error {
	for _, o := range operands {
		if o.Write && o.ReadOnly {
			return fault.Value.Errorf("%s: %s is written, but the array is read-only", op, o.Name)
		}
		if o.Write && o.Broadcast() {
			return fault.Value.Errorf("%s: %s is written, but the array is a broadcast that repeats its elements", op, o.Name)
		}
	}
	return nil
}

// Place chooses the device and the stream.
func Place(op string, r Request, operands []*Operand) (t Target, err error) {
	index, err := Home(op, operands)
	switch {
	case err != nil:
		return t, err
	case index != Auto && r.Device != Auto && r.Device != index:
		return t, fault.Value.Errorf("%s: the arrays are on %s, but the device asked for is %s; move them with gogpu.asarray",
			op, tensor.DeviceName(index), tensor.DeviceName(r.Device))
	case index == Auto && r.Device != Auto:
		index = r.Device
	case index == Auto:
		index = r.StreamDevice
	}
	t.Op = op
	if t.Device, err = Open(index); err != nil {
		return t, err
	}
	if t.GPU, _ = t.Device.(*cuda.Device); t.GPU == nil {
		return t, nil
	}
	if r.HasStream && r.StreamDevice != tensor.Host {
		if r.StreamDevice != Auto && r.StreamDevice != t.GPU.Index() {
			return t, fault.Value.Errorf("%s: the work is on cuda:%d, but the stream is on cuda:%d", op, t.GPU.Index(), r.StreamDevice)
		}
		t.Stream, t.chosen = r.Stream, true
		return t, nil
	}
	for _, o := range operands {
		if o.Torch && o.Device != tensor.Host {
			t.Stream = o.Producer
			break
		}
	}
	return t, nil
}

// Blocks reports whether running may take long on the host, as opposed to queueing work and returning.
func (t *Target) Blocks(operands []*Operand) bool {
	for _, o := range operands {
		if o.Device == tensor.Host {
			return true
		}
	}
	return false
}

// Outlives reports whether queued work uses memory that its owner could reuse too early. If so, the
// caller must keep the operands alive until the stream reaches its present end.
func (t *Target) Outlives(operands []*Operand) bool {
	outlives := t.unseen
	for _, o := range operands {
		safe := o.Device == tensor.Host || o.Buffer != nil && !o.Buffer.Borrowed() ||
			o.Torch && !t.chosen && o.Producer == t.Stream
		outlives = outlives || !safe
	}
	return outlives && t.GPU != nil && !t.Capturing()
}

// Capturing reports whether the stream is being captured into a CUDA graph.
func (t *Target) Capturing() bool {
	if t.GPU == nil {
		return false
	}
	capturing, _ := t.GPU.Capturing(t.Stream) // a bad stream fails again, with a better message, at the launch
	return capturing
}
