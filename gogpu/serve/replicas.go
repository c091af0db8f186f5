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

// warm sends each GPU's lanes batches of every size class, so that no request waits for a kernel to compile.
func (r replicas) warm(ctx context.Context, settings recommend.Settings, most int) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, each := range r {
		if each.Info().DeviceIndex == tensor.Host {
			continue
		}
		for range lanes {
			for _, words := range []int{6, 200} {
				group.Go(func() error { return rehearse(ctx, each, settings, words, most) })
			}
		}
	}
	return group.Wait()
}

func rehearse(ctx context.Context, r *recommend.Recommender, settings recommend.Settings, words, most int) (err error) {
	defer fault.Recover(&err)
	request := &recommend.Request{Settings: settings, Text: new(strings.Repeat("a ", words))}
	if info := r.Info(); !info.Text {
		request.Text, request.Vector = nil, slices.Repeat([]float32{1}, info.Dim)
	}
	for size := 1; size < 2*most && err == nil; size *= 2 {
		err = r.Batch(ctx, slices.Repeat([]*recommend.Request{request}, min(size, most)))[0].Err
	}
	return err
}
