package pybind

import (
	"context"
	"sync"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/recommend/table"
)

// TableRead reads a file, whose name is hexadecimal.
func TableRead(path string) (Handle, Pending) {
	return later(func(ctx context.Context) (*table.Table, error) { return table.Read(ctx, unhex(path)) })
}

// TableParse reads a file's text.
func TableParse(source, text string) (Handle, Pending) {
	return later(func(ctx context.Context) (*table.Table, error) { return table.Parse(ctx, source, text) })
}

// TableFromColumns takes a JSON array for each column.
func TableFromColumns(source string, names, columns []string) (Handle, Pending) {
	return later(func(ctx context.Context) (*table.Table, error) { return table.FromJSON(ctx, source, names, columns) })
}

// BuildProgress is how far a step of a build has got. Total is 0 for one that cannot tell.
type BuildProgress struct {
	Step        string
	Done, Total int
}

// draft is a build between its two halves.
type draft struct {
	*recommend.Draft
	mu       sync.Mutex
	progress BuildProgress
}

func (d *draft) report(step string, done, total int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.progress.Step != step {
		d.progress = BuildProgress{Step: step, Total: total}
	}
	d.progress.Done += done
}

// prefixed names the op in an error.
func prefixed(op string, err error) error {
	if err != nil {
		err = fault.KindOf(err).Errorf("%s: %w", op, err)
	}
	return err
}

const buildOp = "recommend.build"

// RecommendDraft checks a table of items, and one of interactions if that is another. options are recommend.Options as JSON.
func RecommendDraft(items, interactions Handle, options string) (Handle, Pending) {
	return later(func(ctx context.Context) (d *draft, err error) {
		var o recommend.Options
		t, err := resultOf[*table.Table](items)
		if err == nil && interactions != items {
			o.Interactions, err = resultOf[*table.Table](interactions)
		}
		if err == nil {
			err = recommend.Decode([]byte(options), &o)
		}
		if d = (&draft{progress: BuildProgress{Step: "loading"}}); err == nil {
			d.Draft, err = recommend.NewDraft(ctx, t, o)
		}
		return d, prefixed(buildOp, err)
	})
}

// RecommendProgress may be called from another thread during RecommendBuild.
func RecommendProgress(h Handle) (BuildProgress, error) {
	d, err := resultOf[*draft](h)
	if err != nil {
		return BuildProgress{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.progress, nil
}

// RecommendBuild finishes a draft. encoder is a folder's name in hexadecimal, or empty, and vectors may be None.
func RecommendBuild(h Handle, options, encoder string, vectors *Value) (Handle, Pending, error) {
	d, err := resultOf[*draft](h)
	if err != nil {
		return 0, 0, err
	}
	a, err := arrays(buildOp, optional("vectors", vectors))
	if err != nil {
		return 0, 0, err
	}
	detach(a)
	o := recommend.Options{Encoder: unhex(encoder), Vectors: given(&a[0]), Progress: d.report}
	if err := recommend.Decode([]byte(options), &o); err != nil {
		return 0, 0, prefixed(buildOp, err)
	}
	result, pending := keepOpen(func(ctx context.Context) (*recommend.Recommender, error) {
		r, err := d.Build(ctx, o)
		return r, prefixed(buildOp, err)
	})
	return result, pending, nil
}
