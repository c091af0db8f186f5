package pybind

import (
	"context"
	"slices"
	"time"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search"
)

// heldIndex closes without waiting long for a job that was interrupted and has yet to stop: the collector must not hang.
type heldIndex struct{ *search.Index }

func (x heldIndex) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		x.Index.Close()
	}()
	select {
	case <-closed:
	case <-time.After(100 * time.Millisecond):
	}
}

func keepIndex(build func(context.Context) (*search.Index, error)) (Handle, Pending) {
	slot := &closing[heldIndex]{}
	return keep(slot, slot.release), job(func(ctx context.Context) error {
		x, err := build(ctx)
		return slot.fill(heldIndex{x}, err)
	})
}

func indexOf(h Handle) (*search.Index, error) {
	slot, err := lookUp[*closing[heldIndex]](h)
	if err != nil {
		return nil, err
	}
	return slot.object.Index, nil
}

// indexAnd returns an index and the arrays of a call on it, ready for a job.
func indexAnd(h Handle, op string, params ...named) (*search.Index, []dispatch.Operand, error) {
	x, err := indexOf(h)
	if err != nil {
		return nil, nil, err
	}
	o, err := arrays(op, params...)
	detach(o)
	return x, o, err
}

func indexOptions(names []string, sizes []int64) search.Options {
	return search.Options{Kind: names[0], Metric: names[1], DType: names[2], Dim: sizes[0], Lists: sizes[1], Probes: sizes[2]}
}

func deviceList(devices []int64) (list []int) {
	for _, index := range devices {
		list = append(list, int(index))
	}
	return list
}

// IndexNew makes an empty index. names are its kind, metric and dtype, and sizes its dim, lists and probes.
func IndexNew(names []string, sizes, devices []int64) (Handle, Pending) {
	o, list := indexOptions(names, sizes), deviceList(devices)
	return keepIndex(func(context.Context) (*search.Index, error) { return search.New(o, list) })
}

// IndexAssemble makes an index from search.Parts.
func IndexAssemble(op string, names []string, sizes, devices []int64, vectors, ids, centroids *Value, counts []int64) (Handle, Pending, error) {
	a, err := arrays(op, named{"the vectors", vectors}, optional("the ids", ids), optional("the centroids", centroids))
	if err != nil {
		return 0, 0, err
	}
	detach(a)
	o, list := indexOptions(names, sizes), deviceList(devices)
	parts := search.Parts{Vectors: &a[0], IDs: given(&a[1]), Centroids: given(&a[2]), Counts: slices.Clone(counts)}
	h, pending := keepIndex(func(ctx context.Context) (*search.Index, error) { return search.Assemble(ctx, op, o, list, parts) })
	return h, pending, nil
}

// IndexLoad opens a file, whose name is hexadecimal.
func IndexLoad(path string, devices []int64) (Handle, Pending) {
	name, list := unhex(path), deviceList(devices)
	return keepIndex(func(ctx context.Context) (*search.Index, error) { return search.Load(ctx, name, list) })
}

// IndexSave writes a file, whose name is hexadecimal.
func IndexSave(h Handle, path string) (Pending, error) {
	x, err := indexOf(h)
	if err != nil {
		return 0, err
	}
	name := unhex(path)
	return job(func(ctx context.Context) error { return x.Save(ctx, name) }), nil
}

// IndexClose frees an index's memory, once the calls that are under way have ended.
func IndexClose(h Handle) (Pending, error) {
	x, err := indexOf(h)
	if err != nil {
		return 0, err
	}
	return job(func(context.Context) error { x.Close(); return nil }), nil
}

// IndexSetProbes changes the default of an index's searches.
func IndexSetProbes(h Handle, probes int64) error {
	x, err := indexOf(h)
	if err != nil {
		return err
	}
	return x.SetProbes(probes)
}

// IndexState is a search.Info.
type IndexState struct {
	Kind, Metric, Dtype             string
	Dim, Lists, Probes, Size, Bytes int64
	Devices                         []int
}

// IndexInfo describes an index.
func IndexInfo(h Handle) (IndexState, error) {
	x, err := indexOf(h)
	if err != nil {
		return IndexState{}, err
	}
	i := x.Info()
	return IndexState{i.Kind, i.Metric, i.DType, i.Dim, i.Lists, i.Probes, i.Size, i.Bytes, i.Devices}, nil
}
