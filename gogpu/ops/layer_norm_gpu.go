package ops

import "gogpu/gogpu/fault"

func (n *layerNorm) planGPU(string) error { return nil }

func (n *layerNorm) launch() error {
	return fault.Value.Errorf("%s: only the CPU version exists so far", n.Op)
}
