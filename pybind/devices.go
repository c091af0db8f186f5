package pybind

import (
	"context"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/monitor"
	"gogpu/gogpu/nvtx"
	"gogpu/gogpu/store"
)

// Devices describes the GPUs. It fails with NoDeviceError, and the cause, when there are none.
func Devices() ([]cuda.Properties, error) {
	devices, err := cuda.Devices()
	properties := make([]cuda.Properties, len(devices))
	for i, d := range devices {
		properties[i] = d.Properties
	}
	return properties, err
}

// DeviceIndex resolves a device's name, and checks that it exists. An empty name is the default device.
func DeviceIndex(name string) (index int64, err error) {
	parsed := dispatch.Auto
	if name != "" {
		if parsed, err = dispatch.ParseDevice(name); err != nil {
			return 0, err
		}
	}
	d, err := dispatch.Open(parsed)
	if err != nil {
		return 0, err
	}
	return int64(d.Index()), nil
}

// DeviceModel is the name of a GPU or of the CPU.
func DeviceModel(index int64) (string, error) {
	d, err := dispatch.Open(int(index))
	if err != nil {
		return "", err
	}
	return d.Name(), nil
}

// DeviceStatus reads a GPU's live state.
func DeviceStatus(uuid string) (monitor.Status, error) { return monitor.Default().Status(uuid) }

// Synchronize waits for all work on a device.
func Synchronize(index int64) (Pending, error) {
	d, err := dispatch.Open(int(index))
	if err != nil {
		return 0, err
	}
	return job(func(context.Context) error { return d.Synchronize() }), nil
}

// Libraries says what was found. Each problem is empty when its library is in order.
type Libraries struct {
	CUDA                int // the driver's version, as 1000*major + 10*minor
	DriverProblem       string
	Driver, NVMLProblem string
	NVRTC, NVRTCPath    string
	NVRTCProblem        string
	Includes            []string
	CompleteHeaders     bool
	CacheDir            string
	CPU                 string
	Workers             int
}

// FindLibraries loads the driver, NVML and NVRTC.
func FindLibraries() Libraries {
	l := Libraries{CUDA: cuda.DriverVersion(), CacheDir: store.CacheDir(), CPU: cpu.Get().Name(), Workers: cpu.Workers()}
	capability := 80
	gpu, err := cuda.Get(dispatch.FirstGPU())
	if l.DriverProblem = problem(err); err == nil {
		capability = gpu.Capability()
	}
	l.Driver, err = monitor.Default().DriverVersion()
	l.NVMLProblem = problem(err)
	toolchain, err := compile.Find(capability, l.CUDA)
	if l.NVRTCProblem = problem(err); err == nil {
		l.NVRTC, l.NVRTCPath, l.Includes, l.CompleteHeaders = toolchain.Version(), toolchain.Path, toolchain.Includes, toolchain.Complete()
	}
	return l
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// NvtxPush opens a named range on the calling thread.
func NvtxPush(name string) { nvtx.Push(name) }

// NvtxPop closes it.
func NvtxPop() { nvtx.Pop() }

// Locate returns the GPU that holds an address, or -1 for host memory that the GPU can reach.
func Locate(ptr int64) (int64, error) {
	index, pinned, err := cuda.Locate(uintptr(ptr))
	if err == nil && index < 0 && !pinned {
		err = fault.Value.Errorf("__cuda_array_interface__ gives the address %#x, which is not CUDA memory", ptr)
	}
	return int64(index), err
}
