package monitor

import (
	"reflect"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"gogpu/gogpu/internal/testkit"
)

// wired has GPU-a and GPU-b on a bridge of 12 NVLinks, and GPU-c on the other socket.
func wired(ret nvml.Return, missing ...string) *mock.Interface {
	gpus := map[string]*mock.Device{"GPU-a": {}, "GPU-b": {}, "GPU-c": {}}
	for name, gpu := range gpus {
		bridged := func(other nvml.Device) bool { return name != "GPU-c" && other != gpus["GPU-c"] }
		gpu.GetMaxPcieLinkGenerationFunc = func() (int, nvml.Return) { return 4, ret }
		gpu.GetMaxPcieLinkWidthFunc = func() (int, nvml.Return) { return 16, ret }
		gpu.GetNvLinkStateFunc = func(link int) (nvml.EnableState, nvml.Return) {
			switch {
			case link >= 18:
				return nvml.FEATURE_ENABLED, nvml.ERROR_INVALID_ARGUMENT
			case link < 12 && bridged(nil):
				return nvml.FEATURE_ENABLED, ret
			}
			return nvml.FEATURE_DISABLED, ret
		}
		gpu.GetP2PStatusFunc = func(other nvml.Device, what nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
			if what == nvml.P2P_CAPS_INDEX_NVLINK && !bridged(other) {
				return nvml.P2P_STATUS_NOT_SUPPORTED, ret
			}
			return nvml.P2P_STATUS_OK, ret
		}
		gpu.GetTopologyCommonAncestorFunc = func(other nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
			if bridged(other) {
				return nvml.TOPOLOGY_SINGLE, ret
			}
			return nvml.TOPOLOGY_SYSTEM, ret
		}
	}
	l := library(ret, missing...)
	l.DeviceGetHandleByUUIDFunc = func(uuid string) (nvml.Device, nvml.Return) {
		if gpus[uuid] == nil {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return gpus[uuid], nvml.SUCCESS
	}
	return l
}

func TestWiring(t *testing.T) {
	all, far := []string{"GPU-c", "GPU-b", "GPU-a", "GPU-gone"}, "PCIe, between NUMA nodes"
	number := func(n int64) *int64 { return &n }
	for name, c := range map[string]struct {
		library *mock.Interface
		uuid    string
		want    Wiring
	}{
		"bridged":     {wired(nvml.SUCCESS), "GPU-a", Wiring{number(4), number(16), number(12), []string{far, "NVLink", "", ""}}},
		"alone":       {wired(nvml.SUCCESS), "GPU-c", Wiring{number(4), number(16), number(0), []string{"", far, far, ""}}},
		"unsupported": {wired(nvml.ERROR_NOT_SUPPORTED), "GPU-a", Wiring{nil, nil, number(0), make([]string, 4)}},
		"old driver": {
			wired(nvml.SUCCESS, "nvmlDeviceGetP2PStatus", "nvmlDeviceGetNvLinkState"), "GPU-a",
			Wiring{number(4), number(16), nil, []string{far, "PCIe, through one switch", "", ""}},
		},
	} {
		got, err := New(c.library).Wiring(c.uuid, all)
		if testkit.Must(t, err); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if got, err := New(wired(nvml.SUCCESS)).Wiring("GPU-gone", all); err == nil || len(got.Links) != len(all) {
		t.Errorf("an unknown GPU gave %+v and %v", got, err)
	}
}
