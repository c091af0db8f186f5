package monitor

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gogpu/gogpu/fault"
)

// Wiring is how a GPU is connected. A nil or empty field is one that NVML does not report.
type Wiring struct {
	// These are the most that both the GPU and its slot allow. An idle link runs slower.
	PcieGeneration, PcieLanes *int64
	Nvlinks                   *int64 // that are up
	// Links has an entry for each GPU that was asked about, such as "NVLink" or "PCIe, through one switch".
	Links []string
}

var pciePaths = map[nvml.GpuTopologyLevel]string{
	nvml.TOPOLOGY_INTERNAL:   "PCIe, on one board",
	nvml.TOPOLOGY_SINGLE:     "PCIe, through one switch",
	nvml.TOPOLOGY_MULTIPLE:   "PCIe, through several switches",
	nvml.TOPOLOGY_HOSTBRIDGE: "PCIe, through a host bridge",
	nvml.TOPOLOGY_NODE:       "PCIe, between host bridges",
	nvml.TOPOLOGY_SYSTEM:     "PCIe, between NUMA nodes",
}

func known(value int, ret nvml.Return) *int64 {
	if ret != nvml.SUCCESS {
		return nil
	}
	return new(int64(value))
}

func (m *Monitor) find(uuid string) (nvml.Device, error) {
	if err := m.start(); err != nil {
		return nil, err
	}
	gpu, ret := m.library.DeviceGetHandleByUUID(uuid)
	if ret != nvml.SUCCESS {
		return nil, fault.Other.Errorf("NVML does not know %s: %w", uuid, ret)
	}
	return gpu, nil
}

// Wiring reads a GPU's connections to the host, and to the GPUs with some UUIDs. It has their Links even if it fails.
func (m *Monitor) Wiring(uuid string, others []string) (Wiring, error) {
	w := Wiring{Links: make([]string, len(others))}
	gpu, err := m.find(uuid)
	if err != nil {
		return w, err
	}
	w.PcieGeneration, w.PcieLanes = known(gpu.GetMaxPcieLinkGeneration()), known(gpu.GetMaxPcieLinkWidth())
	if m.has("nvmlDeviceGetNvLinkState") {
		w.Nvlinks = new(int64(0))
		for link := range nvml.NVLINK_MAX_LINKS {
			if state, ret := gpu.GetNvLinkState(link); ret == nvml.SUCCESS && state == nvml.FEATURE_ENABLED {
				*w.Nvlinks++
			}
		}
	}
	for i, name := range others {
		if other, err := m.find(name); err == nil && name != uuid {
			w.Links[i] = m.link(gpu, other)
		}
	}
	return w, nil
}

func (m *Monitor) link(gpu, other nvml.Device) string {
	if m.has("nvmlDeviceGetP2PStatus") {
		if status, ret := gpu.GetP2PStatus(other, nvml.P2P_CAPS_INDEX_NVLINK); ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			return "NVLink"
		}
	}
	if m.has("nvmlDeviceGetTopologyCommonAncestor") {
		if level, ret := gpu.GetTopologyCommonAncestor(other); ret == nvml.SUCCESS {
			return pciePaths[level]
		}
	}
	return ""
}
