package scan

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
)

// Run searches on the target's stream, and waits for the result.
func (s *Search) Run(_ context.Context, t *dispatch.Target) error {
	return fault.Value.Errorf("%s: the GPU cannot search yet", t.Op)
}
