package ops

import (
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// placeAlike checks and places a call that writes its last operand. Those in `alike` must have one shape and floating type.
func placeAlike(op string, r dispatch.Request, c *dispatch.Call, alike ...*dispatch.Operand) (err error) {
	first, out := alike[0], c.Operands[len(c.Operands)-1]
	if d := first.DType; d != tensor.Float16 && d != tensor.BFloat16 && d != tensor.Float32 {
		return fault.Type.Errorf("%s: expected %s to be float16, bfloat16 or float32, got %s", op, first.Name, d)
	}
	for _, o := range alike[1:] {
		if err := dispatch.CheckOut(op, o, first); err != nil {
			return err
		}
	}
	out.Write = true
	for _, in := range c.Operands[:len(c.Operands)-1] {
		in.Read = true
		if err := dispatch.CheckOverlap(op, out, in, false); err != nil {
			return err
		}
	}
	if err := dispatch.CheckWrites(op, c.Operands); err != nil {
		return err
	}
	c.Target, err = dispatch.Place(op, r, c.Operands)
	return err
}
