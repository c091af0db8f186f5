package pq

import (
	"cmp"
	"context"
	"slices"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// MaxKeep is the most hits for a query.
const MaxKeep = 1 << 14

const (
	workspaceBytes = 256 << 20
	hitBytes       = 16
	// A block is worth adding for about this many vectors, and the host merges at most this many hits for a query.
	blockVectors, mostMerged = 1 << 14, 1 << 15
	// So many vectors take a fraction of a second, and a launch cannot be interrupted.
	mostScanned = 1 << 31
)

// Hit is a vector, and its cost to a query. A lower cost is better, and then a lower id.
type Hit struct {
	ID   int64
	Cost float32
	Slot int32
}

// Best sorts hits, and returns at most k.
func Best(hits []Hit, k int64) []Hit {
	slices.SortFunc(hits, func(a, b Hit) int {
		switch {
		case a.Cost < b.Cost:
			return -1
		case a.Cost > b.Cost:
			return 1
		}
		return cmp.Compare(a.ID, b.ID)
	})
	return hits[:min(int64(len(hits)), k)]
}

// Search asks for the `Keep` lowest estimated costs in each query's nearest lists.
type Search struct {
	*Coder
	In *Lists
	// Probes is at most scan.MaxK, or else the number of lists.
	Probes, Keep int64
	// The ids that may be returned are those in the table of index_allow.cuh, if there is one. Allows reads it on the CPU.
	Allowed uintptr
	Shift   int64
	Allows  func(id int64) bool
	// Portable keeps to the kernels that every GPU has.
	Portable bool
}

func (s *Search) scanned() int64 { return s.In.size * s.Probes / s.Lists }
func (s *Search) room() int64    { return 2*s.Keep + 2*scanThreads }

// Run takes queries as rows of Width, with a length of 1 under cosine. Each one's hits are in no order.
func (s *Search) Run(ctx context.Context, t *dispatch.Target, queries []float32) ([][]Hit, error) {
	found := make([][]Hit, int64(len(queries))/s.Width())
	t.Count(float64(len(found))*float64(s.scanned()*s.Bytes+2*(s.Lists+s.components())*s.Width()),
		float64(min(s.In.size, int64(len(found))*s.scanned())*s.RecordBytes()+4*s.Floats()))
	each := (2*s.room()+s.Keep)*hitBytes + 24*s.Probes + 4*(s.Width()+s.components()+s.Bytes*Entries)
	for batch := range slices.Chunk(found, int(max(1, min(workspaceBytes/each, mostScanned/(s.scanned()+s.Probes*s.Width()/16))))) {
		own := queries[:int64(len(batch))*s.Width()]
		if err := cmp.Or(ctx.Err(), s.batch(ctx, t, own, batch)); err != nil {
			return nil, err
		}
		queries = queries[len(own):]
	}
	return found, nil
}

func (s *Search) batch(ctx context.Context, t *dispatch.Target, queries []float32, found [][]Hit) error {
	var given, turned uintptr
	count := int64(len(found))
	release, err := scratch(t, piece{&given, 4 * count * s.Width()}, piece{&turned, 4 * count * s.components()})
	if err != nil {
		return err
	}
	defer release()
	if err := dispatch.Send(ctx, t, given, queries); err != nil {
		return err
	}
	if err := s.rotate(ctx, t, turned, given, count); err != nil {
		return err
	}
	if t.GPU != nil {
		return s.onGPU(ctx, t, given, turned, found)
	}
	return cpu.For(ctx, cpu.Workers(), count, func(_ int, query int64) (err error) {
		found[query], err = s.onCPU(ctx, floatRow(given, query, s.Width()), floatRow(turned, query, s.components()))
		return err
	})
}

func (s *Search) onGPU(ctx context.Context, t *dispatch.Target, queries, turned uintptr, found [][]Hit) error {
	count := int64(len(found))
	parts := max(1, min(2*int64(t.GPU.SMCount)/count, s.scanned()/blockVectors, mostMerged/s.Keep))
	blocks, tableBytes := count*parts, 4*s.Bytes*Entries
	limit := int64(t.GPU.SharedMemoryPerBlock)
	if s.Portable {
		limit = min(limit, 64<<10)
	}
	shared := tableBytes+(10<<10) <= limit // beside the kernel's own
	var nearest, scores, visits, tables, pools, results uintptr
	release, err := scratch(t, piece{&nearest, 8 * count * s.Probes}, piece{&scores, 4 * count * s.Probes}, piece{&visits, 12 * count * s.Probes},
		piece{&tables, when(!shared, 1) * blocks * tableBytes}, piece{&pools, blocks * 2 * s.room() * hitBytes}, piece{&results, blocks * s.Keep * hitBytes})
	if err != nil {
		return err
	}
	defer release()
	if s.Probes < s.Lists {
		coarse := scan.Search{
			Rows: scan.Rows{DType: tensor.Float32, Dim: s.Width(), Count: s.Lists, Values: s.on.centroids, Norms: s.on.norms}, Metric: scan.L2,
			Queries: queries, QueryType: tensor.Float32, Count: count, K: s.Probes, Scores: scores, IDs: nearest, Portable: s.Portable,
		}
		if !s.distance() {
			coarse.Metric = scan.InnerProduct
		}
		if err := coarse.Run(ctx, t); err != nil {
			return err
		}
	}
	distance := when(s.distance(), 1)
	err = visitKernel.Launch(t, struct{}{}, dispatch.Warps(count*s.Probes),
		int64(visits), when(s.Probes < s.Lists, nearest), int64(s.In.starts), int64(queries), int64(s.on.centroids), count, s.Probes, s.Width(), distance)
	if err != nil {
		return err
	}
	config := cuda.Config{Grid: cuda.Dim{count, parts, 1}, Block: cuda.Dim{scanThreads, 1, 1}, Shared: int(when(shared, uintptr(tableBytes)))}
	err = scanKernel.LaunchStructs(t, when(shared, 1), config, [][]int64{{
		int64(results), int64(pools), int64(tables), int64(turned), int64(s.on.books), int64(visits), int64(s.In.table), int64(s.Allowed),
		s.Shift, s.Probes, s.Bytes, s.part(), distance, s.Keep, s.room(),
	}})
	if err != nil {
		return err
	}
	hits := make([]Hit, blocks*s.Keep)
	if err := dispatch.Fetch(ctx, t, hits, results); err != nil {
		return err
	}
	return cpu.Chunks(ctx, count, max(1, 32/parts), func(query, end int64) {
		for ; query < end; query++ {
			found[query] = slices.DeleteFunc(hits[query*parts*s.Keep:][:parts*s.Keep], func(h Hit) bool { return h.ID < 0 })
			if parts > 1 {
				found[query] = Best(found[query], s.Keep)
			}
		}
	})
}
