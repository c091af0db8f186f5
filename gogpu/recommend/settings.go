package recommend

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search"
)

// The parts of a score.
const (
	Semantic = iota
	Graph
	Landmark
	Hierarchy
	Popularity
	partCount
)

// PartNames are in the order of Parts.
var PartNames = [partCount]string{"semantic", "graph", "landmark", "hierarchy", "popularity"}

// Parts holds a number for each part of a score.
type Parts [partCount]float32

// defaultWeights count only where a catalogue has the part. Beyond the cosine, none has shown a clear gain on both halves
// of a held-out task: see docs/performance.md.
var defaultWeights = Parts{Semantic: 1}

// The defaults and limits of a request.
const (
	defaultK         = 10
	defaultDiversity = 0.3
	MaxK             = 1000
	maxWeight        = 1e6
	maxTextBytes     = 1 << 16
	maxLiked         = 10_000
	maxExcluded      = 100_000
)

// Settings say how to rank. Those that are nil take their defaults.
type Settings struct {
	K              *int            `json:"k,omitempty"`
	Where          json.RawMessage `json:"where,omitempty"`
	MaxPerCategory *int            `json:"max_per_category,omitempty"`
	Diversity      *float64        `json:"diversity,omitempty"`
	// Weights replace the defaults of the parts that they name.
	Weights map[string]float64 `json:"weights,omitempty"`
	// Candidates is the number of nearest items that are ranked.
	Candidates *int `json:"candidates,omitempty"`
}

func given(where json.RawMessage) bool { return len(where) > 0 && string(where) != "null" }

// Over fills in what s leaves open from base. Constraints are hard, so both filters apply.
func (s Settings) Over(base Settings) Settings {
	s.K, s.Diversity = cmp.Or(s.K, base.K), cmp.Or(s.Diversity, base.Diversity)
	s.MaxPerCategory, s.Candidates = cmp.Or(s.MaxPerCategory, base.MaxPerCategory), cmp.Or(s.Candidates, base.Candidates)
	if !given(s.Where) {
		s.Where = base.Where
	} else if given(base.Where) {
		s.Where = slices.Concat([]byte(`{"$and":[`), base.Where, []byte(","), s.Where, []byte("]}"))
	}
	if own := s.Weights; len(own) == 0 {
		s.Weights = base.Weights
	} else if len(base.Weights) > 0 {
		s.Weights = maps.Clone(base.Weights)
		maps.Copy(s.Weights, own)
	}
	return s
}

// ranking is settings that have been checked.
type ranking struct {
	k, candidates, cap int // a cap of 0 is none
	diversity          float32
	weights            Parts
	filter             *filter // or nil
}

// Check refuses settings that no request could use, and a recommender that is closed.
func (r *Recommender) Check(_ context.Context, s Settings) error {
	return r.use(func() error {
		_, err := r.ranking(s)
		return err
	})
}

func within[T int | float64](name string, value *T, otherwise, least, most T) (T, error) {
	if value == nil {
		return otherwise, nil
	} else if *value >= least && *value <= most {
		return *value, nil
	}
	return otherwise, fault.Value.Errorf("expected %s from %v to %v, got %v", name, least, most, *value)
}

func (c *catalog) ranking(s Settings) (o ranking, err error) {
	k, badK := within("k", s.K, defaultK, 1, MaxK)
	candidates, badCandidates := within("candidates", s.Candidates, min(max(50, 4*k), search.MaxK), 1, search.MaxK)
	most, badCap := within("max_per_category", s.MaxPerCategory, 0, 1, MaxK)
	diversity, badDiversity := within("diversity", s.Diversity, defaultDiversity, 0, 1)
	weights, badWeights := c.weights(s.Weights)
	if err := cmp.Or(badK, badCandidates, badCap, badDiversity, badWeights); err != nil {
		return o, err
	}
	if most > 0 && c.categories == nil {
		return o, fault.Value.Errorf("max_per_category needs a catalogue with a category column")
	}
	o = ranking{k: k, candidates: max(candidates, k), diversity: float32(diversity), weights: weights}
	if most < k {
		o.cap = most
	}
	if diversity == 0 && weights[Semantic] > 0 && weights == (Parts{Semantic: weights[Semantic]}) {
		o.candidates = k // nothing could lift a further one
	}
	if given(s.Where) {
		o.filter, err = c.filterFor(s.Where)
	}
	return o, err
}

// lacks says what a catalogue would need in order to have a part, or is empty.
func (c *catalog) lacks(part int) string {
	switch {
	case (part == Graph || part == Landmark) && !c.hasGraph():
		return "a graph: build it with neighbors above 0"
	case part == Hierarchy && c.categories == nil:
		return "a category column"
	case part == Popularity && c.popularity == nil:
		return "interactions or a popularity column"
	}
	return ""
}

func (c *catalog) weights(named map[string]float64) (Parts, error) {
	weights := defaultWeights
	for part := range weights {
		if c.lacks(part) != "" {
			weights[part] = 0
		}
	}
	for name, weight := range named {
		part := slices.Index(PartNames[:], name)
		switch {
		case part < 0:
			return weights, fault.Value.Errorf("expected weights among %s, got %.40q", dispatch.Quoted(PartNames[:]), name)
		case !(math.Abs(weight) <= maxWeight):
			return weights, fault.Value.Errorf("expected a weight from %g to %g for %s, got %g", -maxWeight, maxWeight, name, weight)
		case weight != 0 && c.lacks(part) != "":
			return weights, fault.Value.Errorf("a weight for %s needs a catalogue with %s", name, c.lacks(part))
		}
		weights[part] = float32(weight)
	}
	return weights, nil
}
