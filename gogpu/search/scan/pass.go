package scan

import (
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// listBox is LIST_BOX of scan_wgmma.cu.
const listBox = 16

// A pass finds the best k rows for a batch of prepared queries.
type pass struct {
	problem
	dtype tensor.DType
	k     int64
	side  int
	wgmma bool
	// visits is the number of lists that a query scans, and 0 if it scans every row.
	visits, lists int64
}

// newPass plans a scan of every row.
func (s *Search) newPass(r *Rows, k int64, capability int) pass {
	// A sum of n float32 is off by at most n units in its last place. The factor covers the scan, in which tensor cores
	// truncate, and also the norms and the direct score.
	sumError := float64(3*r.Dim+64) * 0x1p-24
	p := pass{dtype: r.DType, k: k, wgmma: capability == 90 && r.DType != tensor.Float32 && !s.Portable, problem: problem{
		values: r.Values, norms: r.Norms, ids: r.IDs, rows: r.Count, dim: r.Dim, pitch: Pitch(r.Dim, r.DType), metric: int64(s.Metric),
		sumError: sumError, l2Error: sumError + roundingError(s.QueryType, r.DType), tiles: dispatch.CeilDiv(r.Count, tileRows),
	}}
	p.setGroup(2, r.Count)
	return p
}

func roundingError(from, to tensor.DType) float64 {
	switch {
	case from == to || to == tensor.Float32:
		return 0
	case to == tensor.Float16:
		return 0x1p-11
	}
	return 0x1p-8
}

// setGroup chooses the largest groups of which few have two of the best k among some rows. Such a group is scored
// whole, which for groups of g takes about (gk)²/2rows more rows.
func (p *pass) setGroup(side int, rows int64) {
	const mostSummaries = 8 << 20
	for ; side < 8; side *= 2 {
		if next := int64(4 * side * side); next*next*p.k > rows && p.tiles*tileRows/(next/4) <= mostSummaries {
			break
		}
	}
	p.side, p.group = side, int64(side*side)
}

// reach is at least the number of rows that a query scans, and never 0.
func (p *pass) reach() int64 { return max(1, p.tiles) * tileRows }

func (p *pass) exactBytes() int64 { return p.pitch / p.dtype.Size() * 4 }

// summaryBytes is for each query.
func (p *pass) summaryBytes() int64 { return p.tiles * tileRows / p.group * summaryBytes }

func (p *pass) key() scanKey {
	k := scanKey{dtype: p.dtype, cosine: Metric(p.metric) == Cosine, lists: p.visits > 0, side: p.side, queries: 64}
	together := p.count
	if k.lists {
		together = min(p.count, 2*dispatch.CeilDiv(p.count*p.visits, p.lists))
	}
	switch {
	case p.wgmma && (k.lists || together <= 64):
		k.cluster = 1
	case p.wgmma:
		k.queries, k.cluster = 128, 2
		if across := dispatch.CeilDiv(together, 128); across%2 == 1 && across < 16 {
			k.cluster = 1
		}
	case together <= 8:
		k.queries = 8
	case together <= 32:
		k.queries = 32
	}
	return k
}

// run queues the scan, and the kernel that writes the result. That gives up on a query after `patience` rows.
func (p *pass) run(t *dispatch.Target, patience int64, to results) error {
	if p.tiles > 0 {
		if err := p.scan(t); err != nil {
			return err
		}
	}
	return p.finish(t, p.count, 1, patience, 0, to)
}

func (p *pass) scan(t *dispatch.Target) error {
	key, sms := p.key(), int64(t.GPU.SMCount)
	threads, shared := key.block(t.GPU.Capability())
	cluster := int64(max(key.cluster, 1))
	tiles := p.tiles * dispatch.CeilDiv(p.count, int64(key.queries)*cluster)
	if key.lists {
		tiles = min(p.tiles*p.count, 32*sms) // only the GPU knows how many there are
	}
	if !p.wgmma {
		return launch(t, &tiledKernel, key, following(t, tiles, threads, shared), &p.problem, func(*cuda.Params) {})
	}

	f, err := wgmmaKernel.On(t.GPU, key)
	if err != nil {
		return err
	}
	queries, rows := p.boxes(p.rounded, p.count, min(p.count, int64(key.queries))), p.boxes(p.values, p.rows, tileRows/cluster)
	if key.lists {
		queries, rows.Rows = p.boxes(p.gathered, p.count*p.visits+listBox, listBox), listBox
	}
	rows.Ahead = key.cluster == 1
	params := cuda.NewParams()
	defer params.Release()
	for _, b := range []cuda.Boxes{queries, rows} {
		if err := params.TensorMap(f, b); err != nil {
			return err
		}
	}
	params.Ints(queries.Rows)
	params.Bytes(cuda.BytesOf([]problem{p.problem}))
	return t.Launch(f, following(t, min(tiles, sms/cluster)*cluster, threads, shared), params)
}

func (p *pass) boxes(matrix uintptr, lines, inBox int64) cuda.Boxes {
	whole := lines * p.pitch
	return cuda.Boxes{Ptr: matrix, ItemSize: 2, Shape: [4]int64{p.pitch / 2, lines, 1, 1}, Strides: [3]int64{p.pitch, whole, whole}, Rows: inBox}
}
