package ops

import "gogpu/gogpu/dispatch"

var (
	layerNormLadder          = newReductionLadder("layer_norm")
	layerNormBackward        = newLineKernel("layer_norm", "backward")
	layerNormBackwardColumns = newLineKernel("layer_norm", "backward_columns")
)

func init() { layerNormLadder.register() }

// The REALs in Norm and in Slopes, the larger summary, of kernels/layer_norm.
const layerNormReals, layerNormSummaryReals = 3, 5

type layerNormLaunches struct {
	kernel *lineKernel
	shape  lineLaunch
	// The gradients of weight and bias are summed down pieces of each column, and then over those.
	columns lineLaunch
	finish  sumSteps
	// Offsets in the spare memory.
	norms, between, dweights, dbiases int64
}

func (n *layerNorm) planGPU(variant string) (err error) {
	if n.kernel, err = layerNormLadder.choose(variant); err != nil || n.GPU == nil || n.x.Len() == 0 {
		return err
	}
	if n.kernel == layerNormLadder.last() {
		n.planRows()
	} else {
		n.shape = linePlain(layerNormLadder, n.kernel, n.x.DType, n.outer)
	}
	if n.weight != nil {
		n.shape.key.weight = n.weight.DType
	}
	if n.bias != nil {
		n.shape.key.bias = n.bias.DType
	}
	if n.grad != nil {
		n.planColumns()
	}
	return nil
}

func (n *layerNorm) planRows() {
	anchor, arrays := n.placed(n.out), int64(1)
	if n.grad != nil {
		n.kernel, arrays = layerNormBackward, 2
	}
	n.shape = rowNeeds{dtype: n.x.DType, rows: n.outer, width: n.length, anchor: anchor, arrays: arrays}.launch(&n.GPU.Properties)
	for _, in := range n.Operands[:arrays] {
		n.shape.skew(anchor, n.placed(in), in.ItemSize)
	}
	for _, in := range []*dispatch.Operand{n.weight, n.bias} {
		if in != nil {
			n.shape.skew(0, n.placed(in), in.ItemSize)
		}
	}
	size := lineReal(n.x.DType).Size()
	if n.shape.key.split > 0 {
		n.between = n.Reserve(n.outer * n.shape.pieces * layerNormSummaryReals * size)
	}
	if n.shape.key.split > 0 || n.grad != nil {
		n.norms = n.Reserve(n.outer * layerNormReals * size)
	}
}

func (n *layerNorm) planColumns() {
	n.columns = columnsLaunch(&n.GPU.Properties, n.x.DType, lines{1, n.outer, n.length}, 0, 2)
	n.columns.skew(0, n.placed(n.x)|n.placed(n.grad), n.x.ItemSize)
	if pieces := n.columns.pieces; pieces > 1 {
		n.dweights, n.dbiases = n.Reserve(pieces*n.dweight.Bytes()), n.Reserve(pieces*n.dbias.Bytes())
		n.finish = n.planSum(sumLadder.last(), lines{1, pieces, n.length}, n.dweight.DType, n.dweight.DType, 0)
	}
}

func (n *layerNorm) launch() error {
	x, weight, out, spare := n.x.Address(), n.weight.Address(), n.out.Address(), int64(n.Spare)
	eps, norms := lineScalar(n.eps, n.x.DType), spare+n.norms
	switch n.kernel {
	case layerNormLadder.last():
		return n.startBoth(n.kernel, n.shape, x, weight, n.bias.Address(), out, eps, norms, n.outer, n.length, spare+n.between, n.shape.pieces)
	case layerNormBackward:
		err := n.startBoth(n.kernel, n.shape, x, n.grad.Address(), weight, out, eps, norms, n.outer, n.length, spare+n.between, n.shape.pieces)
		if err != nil {
			return err
		}
		return n.launchColumns(norms)
	}
	return n.start(n.kernel, n.shape, x, weight, n.bias.Address(), out, eps, n.outer, n.length)
}

func (n *layerNorm) launchColumns(norms int64) error {
	dweights, dbiases := n.dweight.Address(), n.dbias.Address()
	if n.finish != nil {
		dweights, dbiases = int64(n.Spare)+n.dweights, int64(n.Spare)+n.dbiases
	}
	err := n.start(layerNormBackwardColumns, n.columns, n.x.Address(), n.grad.Address(), norms, dweights, dbiases, 1, n.outer, n.length, n.columns.piece)
	if err != nil {
		return err
	}
	if err := n.startSum(n.finish, dweights, n.dweight.Address()); err != nil {
		return err
	}
	return n.startSum(n.finish, dbiases, n.dbias.Address())
}
