package pybind

import (
	"context"
	"encoding/json"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search"
)

func keepIndex(build func(context.Context) (*search.Index, error)) (Handle, Pending) {
	return keepOpen(build)
}

func indexOf(h Handle) (*search.Index, error) { return openOf[*search.Index](h) }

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

// indexOptions reads search.Options from JSON, where the folder's name is hexadecimal.
func indexOptions(text string) (search.Options, error) {
	var given struct {
		search.Options
		Name string `json:"folder"`
	}
	err := json.Unmarshal([]byte(text), &given)
	given.Folder = unhex(given.Name)
	return given.Options, err
}

func deviceList(devices []int64) (list []int) {
	for _, index := range devices {
		list = append(list, int(index))
	}
	return list
}

// IndexNew makes an empty index.
func IndexNew(options string, devices []int64) (Handle, Pending, error) {
	o, err := indexOptions(options)
	if err != nil {
		return 0, 0, err
	}
	list := deviceList(devices)
	h, pending := keepIndex(func(context.Context) (*search.Index, error) { return search.New(o, list) })
	return h, pending, nil
}

// IndexAssemble makes an index from search.Parts.
func IndexAssemble(op, options string, devices []int64, vectors, ids, centroids *Value, counts []int64) (Handle, Pending, error) {
	a, err := arrays(op, named{"the vectors", vectors}, optional("the ids", ids), optional("the centroids", centroids))
	if err != nil {
		return 0, 0, err
	}
	o, err := indexOptions(options)
	if err != nil {
		return 0, 0, err
	}
	detach(a)
	list := deviceList(devices)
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

// IndexSetCandidates changes the default of an index's searches.
func IndexSetCandidates(h Handle, candidates int64) error {
	x, err := indexOf(h)
	if err != nil {
		return err
	}
	return x.SetCandidates(candidates)
}

// IndexState is a search.Info.
type IndexState struct {
	Kind, Metric, Dtype, Rescore        string
	Dim, Lists, Probes, Size, Bytes     int64
	Candidates, CodeBytes, Degree, Bits int64
	Devices                             []int
	ShardSizes                          []int64
}

// IndexInfo describes an index.
func IndexInfo(h Handle) (IndexState, error) {
	x, err := indexOf(h)
	if err != nil {
		return IndexState{}, err
	}
	i := x.Info()
	return IndexState{i.Kind, i.Metric, i.DType, i.Rescore, i.Dim, i.Lists, i.Probes, i.Size, i.Bytes, i.Candidates, i.CodeBytes, i.Degree, i.Bits, i.Devices, i.ShardSizes}, nil
}
