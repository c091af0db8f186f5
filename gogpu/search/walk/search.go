package walk

import (
	"context"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
)

// Search is a batch of queries on a GPU. It uses neither Lists nor Probes.
type Search struct {
	scan.Search
	Graph
	// Coded says that the values of the rows are Codes.
	Coded bool
	// Beam is the number of nodes that a query keeps, from K to scan.MaxK.
	Beam int64
	// Entries has EntryCount int32, in rising order: the nodes where a search may start.
	Entries    uintptr
	EntryCount int64
	// EntryRows returns a whole copy of their rows, without ids, which many queries can share on the tensor cores.
	EntryRows func() (scan.Rows, error)
}

// arguments is Walk of walk_search.cu.
type arguments struct {
	links                            uintptr
	degree, linked                   int64
	entries, seedScores, seedEntries uintptr
	seeds, beam, parents, steps      int64
	table, staged, k                 int64
	scores, ids                      uintptr
}

const (
	// Up to this many queries, each scores the entries for itself.
	fewQueries = 16
	team       = 8 // TEAM of scan_score.cuh
)

func (s *Search) key(gpu *cuda.Device) searchKey {
	key := searchKey{dtype: s.Rows.DType, coded: s.Coded, threads: 256, cluster: 1}
	sms := int64(gpu.SMCount)
	if s.Count <= sms {
		key.threads = 512
	}
	if team*s.Count <= sms && gpu.Capability() >= 90 && !s.Portable {
		key.cluster = team
	}
	return key
}

// layOut sizes a block's shared memory. In order, that holds the query if it fits, the beam, the table of nodes seen,
// the next beam, and three items for each link that a step follows.
func (a *arguments) layOut(key searchKey, queryBytes, limit int64) (bytes int64) {
	bytes = 2*dispatch.RoundUp(a.beam, 2)*8 + 3*a.parents*a.degree*8
	a.table = 4096 // which is also room to select the seeds, and with one beam, to sort the results
	for a.table < min(a.beam*a.degree/int64(key.cluster), 1<<14) && bytes+8*a.table+queryBytes <= limit {
		a.table *= 2
	}
	if bytes += 4 * a.table; queryBytes <= min(limit-bytes, 16<<10) {
		a.staged = queryBytes
	}
	return bytes + a.staged
}

// Run searches and waits. It reports whether any query has a place that is unfilled.
func (s *Search) Run(ctx context.Context, t *dispatch.Target) (unfilled bool, err error) {
	key := s.key(t.GPU)
	kernel, err := searchKernel.On(t.GPU, key)
	if err != nil {
		return false, err
	}
	a := arguments{
		links: s.Links, degree: s.Degree, linked: s.Linked, entries: s.Entries, seeds: s.EntryCount,
		beam: s.Beam, parents: s.parents(s.Beam), steps: s.steps(s.Beam), k: s.K,
	}
	pitch := scan.Pitch(s.Rows.Dim, s.Rows.DType)
	shared := a.layOut(key, pitch/s.Rows.DType.Size()*4, int64(kernel.MaxDynamicShared()))
	seeding, seedBytes := scan.Search{Metric: s.Metric, QueryType: s.QueryType, Portable: s.Portable}, int64(4)
	if s.Count > fewQueries {
		if seeding.Rows, err = s.EntryRows(); err != nil {
			return false, err
		}
		a.seeds, seedBytes = min(s.Beam, s.EntryCount), 12
	}
	// Only the GPU knows how many rows it scores. It is about this many.
	scored := float64(s.Count) * float64(a.seeds+s.Beam*s.Degree/2)
	t.Count(2*scored*float64(s.Rows.Dim), scored*float64(pitch))

	return s.Directly(ctx, t, a.seeds*seedBytes, func(p scan.Prepared) (err error) {
		launch := func(kernel *dispatch.Builtin[searchKey], config cuda.Config) error {
			params := cuda.NewParams()
			defer params.Release()
			params.Bytes(p.Problem)
			params.Bytes(cuda.BytesOf([]arguments{a}))
			config.Early = t.GPU.Capability() >= 90
			return kernel.LaunchWith(t, key, config, params)
		}
		a.scores, a.ids, a.seedScores = s.Scores+uintptr(p.First*s.K*4), s.IDs+uintptr(p.First*s.K*8), p.Spare
		if s.Count > fewQueries {
			a.seedEntries, a.seedScores = p.Spare, p.Spare+uintptr(p.Count*a.seeds*8)
			seeding.Queries = s.Queries + uintptr(p.First*s.Rows.Dim*s.QueryType.Size())
			seeding.Count, seeding.K, seeding.Scores, seeding.IDs = p.Count, a.seeds, a.seedScores, a.seedEntries
			err = seeding.Run(ctx, t)
		} else {
			config := dispatch.Blocks(dispatch.CeilDiv(a.seeds*team, 256), 256)
			config.Grid[1] = p.Count
			err = launch(enterKernel, config)
		}
		if err != nil {
			return err
		}
		config := dispatch.Blocks(p.Count*int64(key.cluster), key.threads)
		config.Shared = int(shared)
		return launch(searchKernel, config)
	})
}
