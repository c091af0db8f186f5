package recommend

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode"
	"gogpu/gogpu/search"
	"gogpu/gogpu/tensor"
)

// All the queries of a search get as many hits as the deepest needs. So the few that need many have their own search.
const (
	shallowSearch = 128
	deepSearch    = 1024
)

// hit is an item and its cosine with a query.
type hit struct {
	row   int32
	score float32
}

// Retrieve encodes the texts of a batch, and finds the nearest items. A failure stays in each query that it affects,
// for Rank to return. The queries may have been prepared by any recommender of the same LoadEach, and one that
// failed may be retrieved again.
func (r *Recommender) Retrieve(ctx context.Context, queries []*Query) {
	var times Times
	for _, q := range queries {
		q.err = nil
	}
	err := r.use(func() error {
		start := time.Now()
		r.encode(ctx, queries)
		times.Encode = time.Since(start)
		for _, depths := range [][2]int{{1, shallowSearch}, {shallowSearch + 1, deepSearch}} {
			group, depth := make([]*Query, 0, len(queries)), 0
			for _, q := range queries {
				if q.err == nil && q.depth >= depths[0] && q.depth <= depths[1] {
					group, depth = append(group, q), max(depth, q.depth)
				}
			}
			fail(group, r.search(ctx, group, depth, nil))
		}
		times.Search = time.Since(start) - times.Encode
		return nil
	})
	fail(queries, err)
	for _, q := range queries {
		q.r, q.retrieved, q.times.Encode, q.times.Search = r, true, times.Encode, times.Search
	}
}

func fail(queries []*Query, err error) {
	for _, q := range queries {
		if q.err == nil {
			q.err = err
		}
	}
}

func (r *Recommender) encode(ctx context.Context, queries []*Query) {
	group, in := make([]*Query, 0, len(queries)), encode.Input{Role: encode.Query}
	for _, q := range queries {
		if q.tokens != nil {
			group, in.IDs, in.Lengths = append(group, q), append(in.IDs, q.tokens...), append(in.Lengths, int32(len(q.tokens)))
		}
	}
	if len(group) == 0 {
		return
	}
	rows, err := r.encoder.Encode(ctx, in)
	if err != nil {
		fail(group, err)
		return
	}
	for i, q := range group {
		vector := rows[i*r.vectors.dim:][:r.vectors.dim]
		if q.tokens = nil; q.vector != nil { // alone, it needs no scaling for a search by cosine
			normalize(vector)
		}
		q.blend(vector)
	}
}

// searchRoom is the arrays of a search.
type searchRoom struct {
	vectors, scores []float32
	ids             []int64
	rows            []int32
}

var searchRooms = sync.Pool{New: func() any { return &searchRoom{} }}

func resized[T any](values []T, size int) []T { return slices.Grow(values[:0], size)[:size] }

// search replaces the hits of some queries. With allow, which must not be empty, they are among those rows.
func (r *Recommender) search(ctx context.Context, queries []*Query, depth int, allow []int32) error {
	if len(queries) == 0 {
		return nil
	}
	room := searchRooms.Get().(*searchRoom)
	defer searchRooms.Put(room)
	room.vectors, room.scores, room.ids = room.vectors[:0], resized(room.scores, len(queries)*depth), resized(room.ids, len(queries)*depth)
	for _, q := range queries {
		room.vectors = append(room.vectors, q.vector...)
	}
	count, k := int64(len(queries)), int64(depth)
	request := search.Query{
		Vectors: hostOperand("queries", room.vectors, tensor.Float32, count, int64(r.vectors.dim)), K: k,
		Scores: hostOperand("scores", room.scores, tensor.Float32, count, k), IDs: hostOperand("ids", room.ids, tensor.Int64, count, k),
	}
	if allow != nil {
		request.Allow = hostOperand("allow", allow, tensor.Int32, int64(len(allow)))
		defer runtime.KeepAlive(allow)
	}
	if err := r.index.Search(ctx, dispatch.Anywhere, &request); err != nil {
		return err
	}
	for i, q := range queries {
		q.hits = slices.Grow(q.hits[:0], q.depth)
		for at := i * depth; at < i*depth+q.depth && room.ids[at] >= 0; at++ {
			q.hits = append(q.hits, hit{int32(room.ids[at]), room.scores[at]})
		}
	}
	return nil
}

// Warm compiles the kernels of a batch's search, for up to `most` queries. They depend on its depth, so the first
// request with a filter or a large k would otherwise hold up its whole batch.
func (r *Recommender) Warm(ctx context.Context, most int) error {
	if r.index.Info().Devices[0] == tensor.Host {
		return nil
	}
	return r.use(func() (err error) {
		q := &Query{vector: make([]float32, r.vectors.dim)}
		r.vectors.load(q.vector, 0)
		for _, depth := range []int{1, 16, shallowSearch, 256, 512, deepSearch} {
			for size := 1; size < 2*most && err == nil; size *= 2 {
				err = r.search(ctx, slices.Repeat([]*Query{q}, min(size, most)), min(depth, r.Len()), nil)
			}
		}
		return err
	})
}

// Batch answers many requests. Each response has its own error.
func (r *Recommender) Batch(ctx context.Context, requests []*Request) []Response {
	const step = 1024 // bounds the hits held at once
	responses := make([]Response, len(requests))
	each := func(count int, work func(i int)) {
		_ = cpu.For(context.WithoutCancel(ctx), cpu.Workers(), int64(count), func(_ int, i int64) error { work(int(i)); return nil })
	}
	for first := 0; first < len(requests); first += step {
		queries, out := make([]*Query, min(step, len(requests)-first)), responses[first:]
		each(len(queries), func(i int) {
			if out[i].Err = ctx.Err(); out[i].Err == nil {
				queries[i], out[i].Err = r.Prepare(ctx, requests[first+i])
			}
		})
		r.Retrieve(ctx, slices.DeleteFunc(slices.Clone(queries), func(q *Query) bool { return q == nil }))
		each(len(queries), func(i int) {
			if queries[i] != nil {
				out[i], _ = queries[i].Rank(ctx)
			}
		})
	}
	return responses
}

// Recommend answers one request.
func (r *Recommender) Recommend(ctx context.Context, request *Request) (Response, error) {
	response := r.Batch(ctx, []*Request{request})[0]
	return response, response.Err
}
