package ops

import (
	"context"

	"gonum.org/v1/gonum/blas/gonum"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// inside is the index in [0, n) that stands for i, or -1 for a zero.
func inside(i, n int64, border int) int64 {
	switch {
	case i >= 0 && i < n:
		return i
	case border == borderZero:
		return -1
	case border == borderReplicate || n == 1:
		return min(max(i, 0), n-1)
	case border == borderCircular:
		return (i%n + n) % n
	}
	period := 2 * (n - 1)
	i = (i%period + period) % period
	return min(i, period-i)
}

// A task is a patch whose last kh rows stay in the cache.
const cpuPatchRows, cpuPatchElements = 64, 2048

func (c *conv) onCPU(ctx context.Context) error {
	columns := min(c.width, max(1, cpuPatchElements/c.step))
	across, down := dispatch.CeilDiv(c.width, columns), dispatch.CeilDiv(c.height, cpuPatchRows)
	patches := make([]*convPatch, cpu.Workers())
	return cpu.For(ctx, len(patches), c.planes*down*across, func(worker int, task int64) error {
		if patches[worker] == nil {
			patches[worker] = c.newPatch(columns)
		}
		left, top := task%across*columns, task/across%down*cpuPatchRows
		patches[worker].filter(task/across/down, top, min(top+cpuPatchRows, c.height), left, min(left+columns, c.width))
		return nil
	})
}

// convPatch is one goroutine's scratch space. Channels are kept apart, so that the inner loops are the same for both layouts.
type convPatch struct {
	*conv
	pitch  int64
	ring   []float32 // the last kh input rows, each as [channel][pitch]
	pixels []float32 // one row, as it is stored
	sums   []float32
}

func (c *conv) newPatch(columns int64) *convPatch {
	pitch := columns + int64(c.kw) - 1
	return &convPatch{c, pitch, make([]float32, int64(c.kh)*c.step*pitch), make([]float32, c.step*pitch), make([]float32, pitch)}
}

func (p *convPatch) line(row, channel int64) []float32 {
	return p.ring[(row%int64(p.kh)*p.step+channel)*p.pitch:][:p.pitch]
}

func (c *conv) filterOf(all []float32, size int, plane, channel int64) []float32 {
	return all[(plane*c.step+channel)%c.filters*int64(size):][:size]
}

func (p *convPatch) filter(plane, top, bottom, left, right int64) {
	n, kh := right-left, int64(p.kh)
	sums := p.sums[:n]
	for row := range bottom - top + kh - 1 {
		p.readRow(row, plane, top+row-p.before(p.kh), left, right)
		first := row - kh + 1
		if first < 0 {
			continue
		}
		result := sums
		for channel := range p.step {
			clear(sums)
			for ky := range kh {
				var weights []float32
				if p.factors != nil {
					weights = p.filterOf(p.factors, p.kw+p.kh, plane, channel)[int64(p.kw)+ky:][:1]
				} else {
					weights = p.filterOf(p.taps, p.kh*p.kw, plane, channel)[ky*int64(p.kw):][:p.kw]
				}
				addTaps(sums, p.line(first+ky, channel), weights)
			}
			if p.step > 1 {
				result = p.pixels[:n*p.step]
				for i, v := range sums {
					result[int64(i)*p.step+channel] = v
				}
			}
		}
		tensor.Store(p.address(&p.out.Tensor, plane, top+first, left), p.out.DType, result)
	}
}

func (c *conv) address(t *tensor.Tensor, plane, y, x int64) uintptr {
	return t.At(((plane*c.height+y)*c.width + x) * c.step)
}

// readRow puts image row y, with its halo, in the ring. A separable filter's row pass happens here.
func (p *convPatch) readRow(row, plane, y, left, right int64) {
	begin := left - p.before(p.kw)
	end := begin + right - left + int64(p.kw) - 1
	pixels := p.pixels[:(end-begin)*p.step]
	if p.step == 1 {
		pixels = p.line(row, 0)[:end-begin]
	}
	y = inside(y, p.height, p.border)
	for x := begin; x < end; {
		n := int64(1)
		if x >= 0 && x < p.width {
			n = min(end, p.width) - x
		}
		run := pixels[(x-begin)*p.step:][:n*p.step]
		if at := inside(x, p.width, p.border); y < 0 || at < 0 {
			clear(run)
		} else {
			tensor.Load(run, p.address(&p.x.Tensor, plane, y, at), p.x.DType)
		}
		x += n
	}
	for channel := range p.step {
		line := p.line(row, channel)[:end-begin]
		if p.step > 1 {
			for i := range line {
				line[i] = pixels[int64(i)*p.step+channel]
			}
		}
		if p.factors != nil {
			sums := p.sums[:right-left]
			clear(sums)
			addTaps(sums, line, p.filterOf(p.factors, p.kw+p.kh, plane, channel)[:p.kw])
			copy(line, sums)
		}
	}
}

// addTaps adds the correlation of line with weights to sums. BLAS has the vector instructions that Go's compiler lacks.
func addTaps(sums, line, weights []float32) {
	for kx, w := range weights {
		if w != 0 {
			gonum.Implementation{}.Saxpy(len(sums), w, line[kx:], 1, sums, 1)
			continue
		}
		// BLAS skips a zero weight, but zero times NaN or infinity is NaN, as on the GPU.
		for i, v := range line[kx:][:len(sums)] {
			if v-v != 0 {
				sums[i] += w * v
			}
		}
	}
}
