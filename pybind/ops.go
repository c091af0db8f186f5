package pybind

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/kernel"
	"gogpu/gogpu/ops"
)

// Variants lists an op's ladder.
func Variants(op string) ([]string, error) { return ops.Variants(op) }

// VariantSource returns a rung's CUDA.
func VariantSource(op, variant string) (string, error) { return ops.Source(op, variant) }

// submitOp runs a planned op and returns 0. When torch tensors need a workspace and none was given,
// it runs nothing and returns the size, so that the memory can come from torch's allocator.
func submitOp(c *dispatch.Call, all []dispatch.Operand, out, workspace *Value) (int64, Pending, error) {
	if kernel.ArgKind(workspace.Kind) == kernel.Array {
		room, err := arrays(c.Op, named{"the workspace", workspace})
		if err != nil {
			return 0, 0, err
		}
		detach(room)
		c.Workspace = &room[0].Tensor
	} else if all[0].Torch && c.GPU != nil && all[0].Device == c.GPU.Index() {
		if bytes := c.WorkspaceBytes(c.Operands); bytes > 0 {
			return bytes, 0, nil
		}
	}
	out.Flags |= flagWritten
	pending, err := submit(c, all)
	return 0, pending, err
}
