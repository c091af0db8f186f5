package ops

var (
	softmaxLadder          = newReductionLadder("softmax")
	softmaxColumns         = newLineKernel("softmax", "columns")
	softmaxBackward        = newLineKernel("softmax", "backward")
	softmaxBackwardColumns = newLineKernel("softmax", "backward_columns")
)

func init() { softmaxLadder.register() }

func (s *softmax) planGPU(variant string) (err error) {
	if s.kernel, err = softmaxLadder.choose(variant); err != nil || s.GPU == nil || s.x.Len() == 0 {
		return err
	}
	if s.kernel != softmaxLadder.last() {
		s.shape = linePlain(softmaxLadder, s.kernel, s.x.DType, s.count())
		return nil
	}
	rows, columns, arrays := s.kernel, softmaxColumns, int64(1)
	if s.grad != nil {
		rows, columns, arrays = softmaxBackward, softmaxBackwardColumns, 2
	}
	anchor := s.placed(s.out)
	if s.inner == 1 {
		s.kernel, s.shape = rows, rowNeeds{dtype: s.x.DType, rows: s.outer, width: s.length, anchor: anchor, arrays: arrays}.launch(&s.GPU.Properties)
	} else if s.kernel, s.shape = columns, columnsLaunch(&s.GPU.Properties, s.x.DType, s.lines, anchor, arrays); s.shape.pieces > 1 {
		s.shape.key.split = 1
	}
	for _, in := range s.Operands[:arrays] {
		s.shape.skew(anchor, s.placed(in), in.ItemSize)
	}
	if s.shape.key.split > 0 {
		s.Reserve(s.count() * s.shape.pieces * 2 * lineReal(s.x.DType).Size())
	}
	return nil
}

func (s *softmax) launch() error {
	var room [8]int64
	args := room[:0]
	for _, o := range s.Operands {
		args = append(args, int64(o.Ptr))
	}
	switch s.kernel {
	case softmaxLadder.last(), softmaxBackward:
		args = append(args, s.outer, s.length, int64(s.Spare), s.shape.pieces)
	case softmaxColumns, softmaxBackwardColumns:
		args = append(args, s.outer, s.length, s.inner, s.shape.piece, int64(s.Spare))
	default:
		args = append(args, s.count(), s.length, s.inner)
	}
	return s.startBoth(s.kernel, s.shape, args...)
}
