package ops

import (
	"context"

	"gogpu/gogpu/dispatch"
)

var copyLadder = newLineLadder("copy", dispatch.CopyNaive, dispatch.CopyCoalesced, dispatch.CopyVector)

func init() { copyLadder.register() }

// PlanCopy plans a copy in any direction. A variant applies to contiguous arrays on one GPU.
func PlanCopy(op string, r dispatch.Request, x, out *dispatch.Operand, variant string) (*dispatch.Call, error) {
	c, err := dispatch.PlanCopy(op, r, out, x)
	if err == nil && variant != "" {
		c.CopyRung, err = copyLadder.choose(variant)
	}
	// A transfer is bound by its link, so its bytes must not be set against the speed of the device's memory.
	if err != nil || op != "copy" || x.Device != out.Device {
		return c, err
	}
	run := c.Run
	c.Run = func(ctx context.Context) error {
		c.Count(0, float64(2*x.Bytes()))
		return run(ctx)
	}
	return c, nil
}
