package pybind

import (
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/monitor"
)

// Connections are a GPU's, to the host and to each other GPU. Problem says why NVML gave none.
type Connections struct {
	PcieGeneration, PcieLanes, Nvlinks *int64
	Peers                              []Peer
	Problem                            string
}

// Peer is another GPU. Access is the driver's word, Link is NVML's, and Route is the one that gogpu would take.
type Peer struct {
	Index       int
	Access      bool
	Link, Route string
}

// Topology describes every GPU. It opens no context.
func Topology() (all []Connections) {
	gpus, _ := cuda.Devices() // without any, there is nothing to describe
	var uuids []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
	}
	for _, gpu := range gpus {
		w, err := monitor.Default().Wiring(gpu.UUID, uuids)
		c := Connections{w.PcieGeneration, w.PcieLanes, w.Nvlinks, nil, problem(err)}
		for i, other := range gpus {
			if other == gpu {
				continue
			}
			access := gpu.CanReach(other) && other.CanReach(gpu)
			route, _ := dispatch.ChooseRoute(gpu.Index(), i, func() (bool, error) { return access, nil }) // none, if the setting is bad
			c.Peers = append(c.Peers, Peer{i, access, w.Links[i], string(route)})
		}
		all = append(all, c)
	}
	return all
}

// SetExchange overrides GOGPU_EXCHANGE, and returns what it was.
func SetExchange(setting string) string { return dispatch.SetExchange(setting) }
