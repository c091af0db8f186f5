package recommend

import (
	"cmp"
	"context"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/stages"
)

// Path leads from one item to another through neighbours. It has no steps if they are not connected.
type Path struct {
	Steps   []stages.Step
	catalog *catalog
}

// Explain finds the shortest path between two items.
func (r *Recommender) Explain(ctx context.Context, from, to ID) (Path, error) {
	path := Path{catalog: r.catalog}
	first, badFirst := r.rowOf(from)
	last, badLast := r.rowOf(to)
	if err := cmp.Or(badFirst, badLast); err != nil {
		return path, err
	} else if !r.hasGraph() {
		return path, fault.Value.Errorf("a path needs a catalogue with %s", r.lacks(Graph))
	}
	err := r.slow.run(ctx, func() error { // between distant items, the search can cover much of the graph
		return r.use(func() (err error) {
			path.Steps, err = r.graph.links.Path(ctx, first, last)
			return err
		})
	})
	return path, err
}

// MarshalJSON writes the steps as an array of objects, each with id, similarity and fields.
func (p Path) MarshalJSON() ([]byte, error) {
	to := []byte{'['}
	for i, step := range p.Steps {
		to = appendCell(append(comma(to, i), `{"id":`...), p.catalog.ids, step.Row)
		to = appendFloat(append(to, `,"similarity":`...), step.Similarity)
		to = append(appendFields(append(to, `,"fields":`...), p.catalog.allFields, step.Row), '}')
	}
	return append(to, ']'), nil
}
