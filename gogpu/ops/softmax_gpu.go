package ops

import "gogpu/gogpu/fault"

func (s *softmax) planGPU(string) error { return nil }

func (s *softmax) launch() error {
	return fault.Value.Errorf("%s: only the CPU version exists so far", s.Op)
}
