package geometry

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/graph"
	"gogpu/gogpu/tensor"
)

const (
	waveLanes = 8
	waveBytes = waveLanes * dispatch.PackBytes // a slice of a row, which is one line of the cache

	listStep, sampleStep = 2, 61 // as in forces_sort.cu
)

// waveBlocks is how many blocks share an SM. Reuse grows with the rows in flight, but a 16-bit pack needs twice the sums.
func waveBlocks(threadsPerSM int, d tensor.DType) int64 {
	return min(int64(threadsPerSM)/teamThreads, 4+3*d.Size())
}

// waveRows is the most rows in a wave.
func (f *forces) waveRows() int64 {
	return int64(f.GPU.SMCount) * waveBlocks(f.GPU.MaxThreadsPerSM, f.embeddings.DType) * teamThreads / waveLanes
}

// wavesPay reports whether a wave would read a row about once or more, if each had so many scattered links.
func (f *forces) wavesPay(linksEach float64) bool {
	return linksEach*float64(f.waveRows()) >= float64(f.rows) && linksEach >= 16
}

func (f *forces) reserve(variant string) error {
	fits := f.packed() && f.embeddings.DType != tensor.Float64 && f.count <= MaxRows
	if variant == waves && !fits {
		return fault.Value.Errorf("%s: %s needs aligned rows that are a multiple of 16 bytes, and not float64", f.Op, waves)
	}
	f.choose = variant == "" && fits && f.width*f.embeddings.ItemSize >= waveBytes &&
		3*f.rows*waveBytes > int64(f.GPU.L2Cache) && f.wavesPay(float64(f.count))
	if variant == waves || f.choose {
		f.lists, f.lengths = f.Reserve(8*f.rows*dispatch.RoundUp(f.count, listStep)), f.Reserve(4*f.rows)
	}
	return nil
}

// sortAndSum waits only for the sort, which checks every value. That also counts the active links to rows that are too far
// from their own for a plain gather to find them in L2, and so decides the variant.
func (f *forces) sortAndSum(ctx context.Context, key forcesKey) (int64, error) {
	lists, lengths, pitch := int64(f.Spare)+f.lists, int64(f.Spare)+f.lengths, dispatch.RoundUp(f.count, listStep)
	near := int64(f.GPU.L2Cache) / (16 * waveBytes)
	verdict, err := f.judged(ctx, sortKernel.LaunchStructs(&f.Target, forcesKey{dtype: tensor.Float32, similarity: key.similarity},
		teams(f.rows, 32), f.links(), lists, lengths, pitch, near, int64(f.Spare)+8))
	if err != nil || verdict != 0 {
		return verdict, err
	}
	if f.choose {
		far, err := graph.Integer(ctx, &f.Target, f.Spare+8, 8)
		if err != nil {
			return 0, err
		}
		if !f.wavesPay(float64(far) / float64(dispatch.CeilDiv(f.rows, sampleStep))) {
			return 0, f.gather(key)
		}
	}
	key.lanes, key.blocks = waveLanes, waveBlocks(f.GPU.MaxThreadsPerSM, key.dtype)
	count := dispatch.CeilDiv(f.rows, f.waveRows())
	config := teams(dispatch.CeilDiv(f.rows, count), waveLanes)
	// A launch for each wave is what makes its teams start together. Within one launch they drift apart.
	for i := int64(0); err == nil && i < count*dispatch.CeilDiv(f.width, key.vec*waveLanes); i++ {
		if err = ctx.Err(); err == nil {
			err = wavesKernel.Launch(&f.Target, key, config, f.embeddings.Address(), lists, lengths, f.out.Address(),
				f.rows, f.width, pitch, i%count, i/count)
		}
	}
	return 0, err
}
