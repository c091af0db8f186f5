package stages

import (
	"context"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search"
	"gogpu/gogpu/tensor"
)

// MaxNeighbors limits the memory and the time of a build.
const MaxNeighbors = 256

// Neighbors lists the K items most like each one, best first. A place holds -1 if no more have a positive cosine.
type Neighbors struct {
	Items, K     int64
	Rows         []int32
	Similarities []float32
}

// An exact search of all against all takes seconds up to these sizes. Past them it looks in the nearest lists of IVF-Flat.
const (
	exactOnGPU, probesOnGPU = 2_000_000, 64
	exactOnCPU, probesOnCPU = 20_000, 24
)

// Nearest finds the neighbours of each row of a dense matrix. It tells progress how many more rows are done.
func Nearest(ctx context.Context, device int, vectors tensor.Tensor, k int64, progress func(more int)) (*Neighbors, error) {
	s := begin(ctx, device)
	defer s.end()
	items := vectors.Shape[0]
	options, exact, batch := search.Options{Kind: search.Flat, Metric: "cosine", DType: "float16", Dim: vectors.Shape[1], Probes: probesOnGPU}, int64(exactOnGPU), int64(1<<15)
	if device == tensor.Host {
		options.DType, options.Probes, exact, batch = vectors.DType.String(), probesOnCPU, exactOnCPU, 1<<11
	}
	if items > exact {
		options.Kind = search.IVFFlat
	} else {
		options.Probes = 0
	}
	index, err := search.New(options, []int{device})
	if err != nil {
		return nil, err
	}
	defer index.Close()
	if err := index.Add(ctx, s.request, array(vectors), nil); err != nil {
		return nil, err
	}
	n := &Neighbors{Items: items, K: k, Rows: make([]int32, items*k), Similarities: make([]float32, items*k)}
	batch = min(batch, items)
	scores, ids := make([]float32, batch*(k+1)), make([]int64, batch*(k+1))
	for first := int64(0); first < items; first += batch {
		count, queries := min(batch, items-first), array(vectors)
		queries.Shape[0], queries.Ptr = count, vectors.Ptr+uintptr(first*vectors.Strides[0])
		q := search.Query{Vectors: queries, K: k + 1, Scores: lend(s, scores, tensor.Float32, count, k+1), IDs: lend(s, ids, tensor.Int64, count, k+1)}
		if err := index.Search(ctx, dispatch.Anywhere, &q); err != nil {
			return nil, err
		}
		for i := range count {
			n.keep(first+i, ids[i*(k+1):][:k+1], scores[i*(k+1):])
		}
		progress(int(count))
	}
	return n, nil
}

// keep stores a row's hits without the row itself, which among its duplicates need not come first, or at all.
func (n *Neighbors) keep(row int64, ids []int64, scores []float32) {
	at, end := row*n.K, (row+1)*n.K
	for i, id := range ids {
		if at < end && id != row && id >= 0 && scores[i] > 0 {
			n.Rows[at], n.Similarities[at] = int32(id), min(scores[i], 1)
			at++
		}
	}
	for ; at < end; at++ {
		n.Rows[at] = -1
	}
}
