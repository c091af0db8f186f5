package dispatch

import (
	"cmp"
	"os"
	"slices"
	"sync/atomic"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// MaxDevices is the most devices that share one piece of work.
const MaxDevices = 64

// OpenAll opens a list of devices, which may repeat.
func OpenAll(op string, indexes []int) (devices []device.Device, err error) {
	if len(indexes) > MaxDevices {
		return nil, fault.Value.Errorf("%s: expected at most %d devices, got %d", op, MaxDevices, len(indexes))
	}
	devices = make([]device.Device, len(indexes))
	for i, index := range indexes {
		if devices[i], err = Open(index); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// Route is how bytes get from one device to another.
type Route string

// The routes.
const (
	Local  Route = "local"  // within one device
	Bus    Route = "bus"    // between a GPU and the CPU
	Peer   Route = "peer"   // from GPU to GPU
	Staged Route = "staged" // the same, through pinned host memory
)

var policy atomic.Pointer[string]

func init() { SetExchange(os.Getenv("GOGPU_EXCHANGE")) }

// SetExchange overrides GOGPU_EXCHANGE, and returns what it was. A bad value fails the calls that need a route.
func SetExchange(setting string) (before string) {
	if old := policy.Swap(&setting); old != nil {
		before = *old
	}
	return before
}

// ChooseRoute decides between two devices, given by index. It asks `peers` only about two different GPUs.
// A setting of "peer" or "staged" also applies within one GPU, so that a single one can stand in for several.
func ChooseRoute(to, from int, peers func() (bool, error)) (Route, error) {
	setting := cmp.Or(*policy.Load(), "auto")
	switch settings := []string{"auto", string(Peer), string(Staged)}; {
	case !slices.Contains(settings, setting):
		return "", fault.Value.Errorf("GOGPU_EXCHANGE: expected one of %s, got %q", Quoted(settings), setting)
	case to == from && (to == tensor.Host || setting == "auto"):
		return Local, nil
	case to == tensor.Host || from == tensor.Host:
		return Bus, nil
	case setting != string(Staged) && to != from:
		direct, err := peers()
		if !direct && setting == "auto" {
			return Staged, err
		}
		return Peer, err
	}
	return Route(setting), nil
}

// RouteFrom is the route from another target to this one. It enables peer access where that is the route.
func (t *Target) RouteFrom(from *Target) (Route, error) {
	return ChooseRoute(t.Device.Index(), from.Device.Index(), func() (bool, error) {
		if ok, err := t.GPU.Reach(from.GPU); !ok {
			return false, err
		}
		return from.GPU.Reach(t.GPU)
	})
}
