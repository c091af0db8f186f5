package serve

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/tensor"
)

// replicas are the real catalog, by worker.
type replicas []*recommend.Recommender

type prepared struct{ *recommend.Query }

func (r replicas) prepare(ctx context.Context, worker int, request *recommend.Request) (query, error) {
	q, err := r[worker].Prepare(ctx, request)
	return prepared{q}, err
}

func (r replicas) retrieve(ctx context.Context, worker int, queries []query) {
	own := make([]*recommend.Query, len(queries))
	for i, q := range queries {
		own[i] = q.(prepared).Query
	}
	r[worker].Retrieve(ctx, own)
}

func (q prepared) err() error { return q.Err() }

func (q prepared) rank(ctx context.Context, spent *times) (results, error) {
	response, err := q.Rank(ctx)
	spent.add(response.Times)
	return &response, err
}

// warm sends each GPU batches of every size class, on all lanes at once. Then no request waits for a kernel to compile,
// and the GPU's pool already holds the memory that a peak will need.
func (r replicas) warm(ctx context.Context, settings recommend.Settings, most int) error {
	for _, each := range r {
		if err := each.Warm(ctx, most); err != nil {
			return err
		}
	}
	for _, words := range []int{6, 200} {
		for size := 1; size < 2*most; size *= 2 {
			var group errgroup.Group
			for _, each := range slices.Repeat(r, lanes) {
				group.Go(func() error { return rehearse(ctx, each, settings, words, min(size, most)) })
			}
			if err := group.Wait(); err != nil {
				return err
			}
		}
	}
	return nil
}

func rehearse(ctx context.Context, r *recommend.Recommender, settings recommend.Settings, words, size int) (err error) {
	defer fault.Recover(&err)
	info := r.Info()
	if info.DeviceIndex == tensor.Host {
		return nil
	}
	request := &recommend.Request{Settings: settings, Text: new(strings.Repeat("a ", words))}
	if !info.Text {
		request.Text, request.Vector = nil, slices.Repeat([]float32{1}, info.Dim)
	}
	queries := make([]*recommend.Query, size)
	for i := range queries {
		if queries[i], err = r.Prepare(ctx, request); err != nil {
			return err
		}
	}
	r.Retrieve(ctx, queries)
	_, err = queries[0].Rank(ctx)
	return err
}
