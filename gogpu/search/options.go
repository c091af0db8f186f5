package search

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/pq"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// The kinds of index.
const (
	Flat    = "flat"
	IVFFlat = "ivf_flat"
	IVFPQ   = "ivf_pq"
	Graph   = "graph"
)

const maxLists = 1 << 16

var (
	metrics     = []string{scan.Cosine: "cosine", scan.InnerProduct: "ip", scan.L2: "l2"}
	storedTypes = map[string]tensor.DType{"float32": tensor.Float32, "float16": tensor.Float16, "bfloat16": tensor.BFloat16}
)

// Options describe an index. The names in the tags are those of its file, and of Python's arguments.
type Options struct {
	Kind   string `json:"kind"`
	Metric string `json:"metric"`
	DType  string `json:"dtype"`
	Dim    int64  `json:"dim"`
	// The rest are for some kinds only, as `owners` says. With 0, the index chooses.
	Lists      int64 `json:"lists,omitempty"`
	Probes     int64 `json:"probes,omitempty"`
	Candidates int64 `json:"candidates,omitempty"`
	CodeBytes  int64 `json:"code_bytes,omitempty"`
	// Rescore is "host", the default, "disk" or "none". Folder is for "disk", and is never in a file.
	Rescore string `json:"rescore,omitempty"`
	Folder  string `json:"-"`
	Degree  int64  `json:"degree,omitempty"`
	Bits    int64  `json:"bits,omitempty"`
}

// owners lists the kinds that take each option.
var owners = map[string][]string{
	"lists": {IVFFlat, IVFPQ}, "probes": {IVFFlat, IVFPQ}, "candidates": {IVFPQ, Graph},
	"code_bytes": {IVFPQ}, "rescore": {IVFPQ},
	"degree": {Graph}, "bits": {Graph},
}

// owns refuses an option that is set, unless the kind takes it.
func (o *Options) owns(op, name string, set bool) error {
	if set && !slices.Contains(owners[name], o.Kind) {
		return fault.Value.Errorf(`%s: %s is for the kind "%s", got %q`, op, name, strings.Join(owners[name], `" or "`), o.Kind)
	}
	return nil
}

// checkCount accepts 0, and for the kinds that take the option, up to `most`.
func (o *Options) checkCount(op, name string, value, most int64) error {
	if err := o.owns(op, name, value != 0); err != nil || value >= 0 && value <= most {
		return err
	}
	return fault.Value.Errorf("%s: expected from 1 to %d %s, got %d", op, most, name, value)
}

// checkEffort checks the options that a search can choose.
func (o *Options) checkEffort(op string, probes, candidates int64) error {
	if probes < 0 {
		return fault.Value.Errorf("%s: expected at least 1 probe, got %d", op, probes)
	}
	most := int64(MaxK)
	if o.Kind == IVFPQ {
		most = pq.MaxKeep
	}
	return cmp.Or(o.owns(op, "probes", probes != 0), o.checkCount(op, "candidates", candidates, most))
}

// format is the part of the options that says how rows are stored and scored.
type format struct {
	dim, pitch int64
	dtype      tensor.DType
	metric     scan.Metric
}

func (o *Options) format(op string) (format, error) {
	kinds := slices.Sorted(maps.Keys(makers))
	_, badKind := dispatch.Choose(op, "kind", o.Kind, kinds)
	metric, badMetric := dispatch.Choose(op, "metric", o.Metric, metrics)
	dtype, known := storedTypes[o.DType]
	err := cmp.Or(badKind, badMetric)
	switch {
	case err != nil:
	case !known:
		err = fault.Type.Errorf("%s: expected a dtype of float32, float16 or bfloat16, got %q", op, o.DType)
	case o.Dim < 1 || o.Dim > scan.MaxDim:
		err = fault.Value.Errorf("%s: expected a dim from 1 to %d, got %d", op, scan.MaxDim, o.Dim)
	default:
		err = cmp.Or(
			o.checkCount(op, "lists", o.Lists, maxLists),
			o.checkEffort(op, o.Probes, o.Candidates),
			o.checkCodes(op),
			o.checkGraph(op),
		)
	}
	return format{o.Dim, scan.Pitch(o.Dim, dtype), dtype, scan.Metric(metric)}, err
}
