package recommend

import (
	"context"
	"io"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/folder"
	"gogpu/gogpu/recommend/stages"
	"gogpu/gogpu/store"
)

const (
	defaultNeighbors = 16
	// hitSeeds is how many of its nearest items stand for a text or a vector in the graph and the hierarchy.
	hitSeeds = 5
)

// StageOptions are for the graph stage.
type StageOptions struct {
	// Neighbors is the number of nearest items that each is linked to. With 0 there is no graph.
	Neighbors *int `json:"neighbors"`
	// Refine moves the vectors by the semantic forces between neighbours.
	Refine bool `json:"refine"`
	// GraphSAGE says that the caller has trained the vectors on the interactions.
	GraphSAGE bool `json:"graphsage"`
}

func (o StageOptions) neighbors() (int, error) {
	return within("neighbors", o.Neighbors, defaultNeighbors, 0, stages.MaxNeighbors)
}

func (o StageOptions) check(items int) error {
	count, err := o.neighbors()
	switch {
	case err != nil:
	case count == 0 && o.Refine:
		return fault.Value.Errorf("refine needs a graph, so neighbors above 0")
	case count*items > stages.MaxLinks:
		return fault.Value.Errorf("expected at most %d neighbors for %d items, got %d", stages.MaxLinks/items, items, count)
	}
	return err
}

// graphStage has a hierarchy if the catalogue has categories, and links unless they were not wanted.
type graphStage struct {
	links     *stages.Graph
	hierarchy *stages.Hierarchy
}

func (c *catalog) hasGraph() bool { return c.graph.links != nil }

func (c *catalog) hasStages() bool { return c.graph != graphStage{} }

func (r *Recommender) buildStages(ctx context.Context, o *Options) error {
	device, vectors := r.index.Info().Devices[0], r.vectors.operand().Tensor
	if o.GraphSAGE {
		r.Notes = append(r.Notes, "half of each vector is a GraphSAGE embedding, so cosines with a text are about 0.7 of the encoder's")
	}
	if o.Refine {
		r.Notes = append(r.Notes, "the vectors have been refined by semantic forces")
	}
	if c := r.categories; c != nil {
		points, err := stages.Fit(ctx, device, c.paths)
		if err != nil {
			return err
		}
		r.graph.hierarchy = stages.NewHierarchy(points, len(c.paths), c.sets)
	}
	count, err := o.neighbors()
	if err != nil || count == 0 {
		return err
	}
	o.Progress("linking", 0, r.Len())
	near, err := stages.Nearest(ctx, device, vectors, int64(max(1, min(count, r.Len()-1))), func(more int) { o.Progress("linking", more, r.Len()) })
	if err != nil {
		return err
	}
	if r.graph.links, err = stages.Link(ctx, device, near); err != nil {
		return err
	}
	if err := r.graph.links.Settle(); err != nil || !o.Refine {
		return err
	}
	o.Progress("refining", 0, 0)
	return stages.Refine(ctx, device, vectors, near)
}

// transferStages gives the order of the arrays in the stages' file. Those of a part that is absent are empty.
func (a *arrays) transferStages(points *[]float64, g *stages.Graph) error {
	k := []int64{g.K}
	transferArray(a, points)
	transferArray(a, &k)
	transferArray(a, &g.Offsets)
	transferArray(a, &g.Targets)
	transferArray(a, &g.Lengths)
	transferArray(a, &g.Distances)
	g.K = k[0]
	return a.err
}

func (c *catalog) saveStages(path string) error {
	if !c.hasStages() {
		return nil
	}
	var points []float64
	var links stages.Graph
	if c.graph.hierarchy != nil {
		points = c.graph.hierarchy.Points
	}
	if c.hasGraph() {
		links = *c.graph.links
	}
	return store.Stream(path, func(to io.Writer) error { return (&arrays{to: to}).transferStages(&points, &links) })
}

func (c *catalog) loadStages(v *folder.Version) error {
	var points []float64
	var links stages.Graph
	err := v.Read(stagesFile, func(file io.Reader, size int64) error {
		return (&arrays{from: &io.LimitedReader{R: file, N: size}}).transferStages(&points, &links)
	})
	if err != nil {
		return err
	}
	if links.K != 0 {
		c.graph.links = &links
	}
	if c.categories != nil {
		c.graph.hierarchy = stages.NewHierarchy(points, len(c.categories.paths), c.categories.sets)
	}
	if c.hasGraph() && !links.Fits(c.Len()) || c.categories != nil && c.graph.hierarchy == nil {
		return folder.Damaged("%s does not fit its items", stagesFile)
	} else if c.hasGraph() {
		return links.Settle()
	}
	return nil
}

// stageRoom is what the stages keep for one ranking, which may score several pools.
type stageRoom struct {
	begun   bool
	seeds   []stages.Seed
	walk    stages.Walk
	profile stages.Profile
	scores  []float32
}

func (s *stageRoom) begin() { s.begun = false }

// sow chooses the seeds. As in the query's vector, the liked items together have as much say as a text or a vector.
func (k *ranker) sow() {
	s := &k.stages
	s.begun, s.seeds = true, s.seeds[:0]
	if k.described {
		var sum float32
		for i, c := range k.pool[:min(hitSeeds, len(k.pool))] {
			s.seeds, sum = append(s.seeds, stages.Seed{Row: c.Row, Weight: 1 / float32(i+1)}), sum+1/float32(i+1)
		}
		for i := range s.seeds {
			s.seeds[i].Weight /= sum
		}
	}
	liked := k.seeds[:min(len(k.seeds), stages.MaxSeeds-len(s.seeds))]
	for _, row := range liked {
		s.seeds = append(s.seeds, stages.Seed{Row: row, Weight: 1 / float32(len(liked))})
	}
	for i := 0; k.described && len(liked) > 0 && i < len(s.seeds); i++ {
		s.seeds[i].Weight /= 2
	}
	if k.weights[Graph] != 0 {
		s.walk.Spread(k.r.graph.links, s.seeds)
	}
	if k.weights[Hierarchy] != 0 {
		s.profile.Gather(k.r.graph.hierarchy, s.seeds, k.r.categories.setOf)
	}
}

// scoreByStages sets the pool's parts that have a weight, before they are weighted.
func (k *ranker) scoreByStages() {
	if k.weights[Graph] == 0 && k.weights[Landmark] == 0 && k.weights[Hierarchy] == 0 {
		return
	}
	s := &k.stages
	if !s.begun {
		k.sow()
	}
	k.rows, s.scores = k.rows[:0], resized(s.scores, len(k.pool))
	for i := range k.pool {
		c := &k.pool[i]
		if k.rows = append(k.rows, c.Row); k.weights[Hierarchy] != 0 {
			c.Parts[Hierarchy] = s.profile.Score(k.r.categories.setOf[c.Row])
		}
	}
	keep := func(part int) {
		for i, score := range s.scores {
			k.pool[i].Parts[part] = score
		}
	}
	if k.weights[Graph] != 0 {
		s.walk.Score(k.rows, s.scores)
		keep(Graph)
	}
	if k.weights[Landmark] != 0 {
		k.r.graph.links.Closeness(s.seeds, k.rows, s.scores)
		keep(Landmark)
	}
}
