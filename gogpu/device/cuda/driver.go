// Package cuda is the GPU back end, and the only importer of gorgonia.org/cu.
//
// It works in each device's primary context, so memory and streams are shared with torch and CuPy.
package cuda

/*
#cgo LDFLAGS: -ldl
#cgo noescape gg_launch
#cgo nocallback gg_launch
#include "driver.h"
*/
import "C"

import (
	"fmt"
	"os"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"go.uber.org/zap"
	"gorgonia.org/cu"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/logs"
)

var open = sync.OnceValues(func() ([]*Device, error) {
	devices, err := findDevices()
	logs.L().Info("CUDA driver", zap.Int("devices", len(devices)), zap.Error(err))
	return devices, err
})

func findDevices() ([]*Device, error) {
	var detail *C.char
	switch code := C.gg_driver_open(&detail); code {
	case C.CUDA_SUCCESS:
	case -1:
		return nil, fault.NoDevice.Errorf("no GPU: %s", C.GoString(detail))
	case C.CUDA_ERROR_STUB_LIBRARY:
		return nil, fault.NoDevice.Errorf("no GPU: libcuda.so.1 is the toolkit's stub, not the NVIDIA driver")
	case C.CUDA_ERROR_NO_DEVICE, C.CUDA_ERROR_INVALID_DEVICE:
		if visible, ok := os.LookupEnv("CUDA_VISIBLE_DEVICES"); ok {
			return nil, fault.NoDevice.Errorf("no GPU: the driver finds none with CUDA_VISIBLE_DEVICES=%q", visible)
		}
		return nil, fault.NoDevice.Errorf("no GPU: the driver is installed, but finds none")
	case C.CUDA_ERROR_NOT_INITIALIZED:
		return nil, fault.Fork.Errorf("CUDA cannot start in a process forked after its parent initialised CUDA: " +
			`use the "spawn" start method, as in DataLoader(..., multiprocessing_context="spawn")`)
	default:
		return nil, failure("starting the driver", int(code))
	}
	count, err := cu.NumDevices()
	if err != nil {
		return nil, wrap("counting devices", err)
	}
	if count == 0 {
		return nil, fault.NoDevice.Errorf("no GPU: the driver is installed, but finds none")
	}
	devices := make([]*Device, count)
	for i := range devices {
		if devices[i], err = newDevice(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// Devices returns the GPUs. Only an error of kind fault.NoDevice means that there are none.
func Devices() ([]*Device, error) { return open() }

// Get returns one GPU.
func Get(index int) (*Device, error) {
	devices, err := open()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(devices) {
		return nil, fault.NoDevice.Errorf("there is no cuda:%d: the last GPU is cuda:%d", index, len(devices)-1)
	}
	return devices[index], nil
}

// DriverVersion is the newest CUDA that the driver supports, as 1000*major + 10*minor, or 0 without a GPU.
func DriverVersion() int {
	if _, err := open(); err != nil {
		return 0
	}
	return cu.Version()
}

var lastKernel atomic.Pointer[string]

// sticky reports whether the driver repeats an error for every later call of the process.
func sticky(code int) bool {
	switch code {
	case C.CUDA_ERROR_ILLEGAL_ADDRESS, C.CUDA_ERROR_LAUNCH_TIMEOUT, C.CUDA_ERROR_ASSERT,
		C.CUDA_ERROR_HARDWARE_STACK_ERROR, C.CUDA_ERROR_ILLEGAL_INSTRUCTION, C.CUDA_ERROR_MISALIGNED_ADDRESS,
		C.CUDA_ERROR_INVALID_ADDRESS_SPACE, C.CUDA_ERROR_INVALID_PC, C.CUDA_ERROR_LAUNCH_FAILED:
		return true
	}
	return false
}

func failure(doing string, code int) error {
	if code == C.CUDA_SUCCESS {
		return nil
	}
	var name, text *C.char
	C.cuGetErrorName(C.CUresult(code), &name)
	C.cuGetErrorString(C.CUresult(code), &text)
	message := fmt.Sprintf("%s: %s (%s)", doing, C.GoString(text), C.GoString(name))
	switch {
	case code == C.CUDA_ERROR_OUT_OF_MEMORY:
		return fault.OutOfMemory.Errorf("%s", message)
	case sticky(code):
		if last := lastKernel.Load(); last != nil {
			message += ". The last kernel that gogpu launched was " + *last
		}
		message += ". CUDA cannot recover from this, so the process must restart (in Jupyter, restart the kernel)"
	}
	return fault.Cuda.Errorf("%s", message)
}

// wrap converts an error of gorgonia.org/cu, whose result type is an unexported integer.
func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	if code := reflect.ValueOf(err); code.CanInt() {
		return failure(doing, int(code.Int()))
	}
	return err
}

// do runs driver calls with the device's context current, and leaves the thread as it was.
func (d *Device) do(doing string, calls func() error) error {
	context, err := d.context()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	scope := C.gg_enter(C.uintptr_t(context))
	if scope.result != 0 {
		return failure(doing, int(scope.result))
	}
	defer C.gg_leave(scope)
	return wrap(doing, calls())
}

// Within runs calls to another CUDA library with the device's context current.
func (d *Device) Within(calls func() error) error { return d.do("entering the GPU's context", calls) }

// handleOf reads the driver's handle out of one of gorgonia's single-field wrappers.
func handleOf[T cu.CUContext | cu.Stream | cu.Function | cu.Event](wrapper T) uintptr {
	return *(*uintptr)(unsafe.Pointer(&wrapper))
}

func streamOf(s device.Stream) cu.Stream { return *(*cu.Stream)(unsafe.Pointer(&s)) }

func allocPinned(bytes int64) (uintptr, error) {
	v := C.gg_pinned_alloc(C.size_t(bytes))
	return uintptr(v.value), failure("allocating "+fault.Bytes(bytes)+" of pinned memory", int(v.result))
}

// Capturing reports whether work on s goes into a CUDA graph instead of running.
func (d *Device) Capturing(s device.Stream) (bool, error) {
	if s == device.Legacy {
		return false, nil
	}
	context, err := d.context()
	if err != nil {
		return false, err
	}
	v := C.gg_capturing(C.uintptr_t(context), C.uintptr_t(s))
	return v.value != 0, failure("querying a stream", int(v.result))
}

// Locate returns the index of the GPU that holds ptr, or -1 and whether the host memory is page-locked.
func Locate(ptr uintptr) (index int, pinned bool, err error) {
	if _, err := open(); err != nil {
		return -1, false, err
	}
	v := C.gg_locate(C.uintptr_t(ptr))
	return max(int(v.value)-2, -1), v.value == 1, failure("querying an address", int(v.result))
}

func allowShared(function uintptr, bytes int) error {
	return failure("raising the shared memory limit", int(C.gg_allow_shared(C.uintptr_t(function), C.int(bytes))))
}

// Launch queues the kernel on s. It checks nothing that the driver does not.
func (f *Function) Launch(c Config, p *Params, s device.Stream) error {
	if int64(c.Shared) > f.sharedAllowed.Load() {
		if err := f.allowAllShared(); err != nil {
			return err
		}
	}
	var manner C.int = C.GG_PLAIN
	if c.Cooperative {
		manner = C.GG_COOPERATIVE
	} else if f.startsEarly(c) {
		manner = C.GG_EARLY
	}
	code := C.gg_launch(C.uintptr_t(f.context), C.uintptr_t(f.handle),
		C.uint(c.Grid[0]), C.uint(c.Grid[1]), C.uint(c.Grid[2]),
		C.uint(c.Block[0]), C.uint(c.Block[1]), C.uint(c.Block[2]), C.uint(c.Shared), manner, C.uintptr_t(s),
		(*C.char)(unsafe.Pointer(unsafe.SliceData(p.values))),
		(*C.int32_t)(unsafe.Pointer(unsafe.SliceData(p.offsets))), C.int(len(p.offsets)))
	if code != 0 {
		return failure("launching "+f.Name, int(code))
	}
	lastKernel.Store(&f.Name)
	return nil
}

// CUDA graphs learned of early launches in 12.3.
func (f *Function) startsEarly(c Config) bool {
	return c.Early && f.device.Major >= 9 && DriverVersion() >= 12030
}
