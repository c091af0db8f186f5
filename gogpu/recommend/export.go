package recommend

import (
	"context"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Has reports whether there is an item with an id.
func (r *Recommender) Has(id ID) bool { return r.finder.Find(string(id)) >= 0 }

// ItemJSON is an object of an item's fields.
func (r *Recommender) ItemJSON(id ID) ([]byte, error) {
	row, err := r.rowOf(id)
	if err != nil {
		return nil, err
	}
	return appendFields(nil, r.allFields, row), nil
}

// ColumnJSON is an array of a column's values.
func (r *Recommender) ColumnJSON(name string) ([]byte, error) {
	column, err := r.items.Find(name)
	if err != nil {
		return nil, err
	}
	text := []byte{'['}
	for row := range r.Len() {
		text = appendCell(comma(text, row), column, int32(row))
	}
	return append(text, ']'), nil
}

// Categories returns the distinct paths, and which of them each item has. The caller must not change them.
func (r *Recommender) Categories() (paths [][]string, of [][]int32) {
	if r.categories == nil {
		return nil, nil
	}
	for row := range r.Len() {
		of = append(of, r.categories.of(int32(row)))
	}
	return r.categories.paths, of
}

// Likes returns the rows that each user liked, and the others that the user met, from the latest back. The caller must
// not change them.
func (r *Recommender) Likes() (liked, disliked [][]int32) {
	for u, user := r.users, 0; u != nil && user < u.ids.Len(); user++ {
		seen := u.rows[u.starts[user]:u.starts[user+1]]
		liked, disliked = append(liked, seen[:u.liked[user]]), append(disliked, seen[u.liked[user]:])
	}
	return liked, disliked
}

// Vectors fills a row of `into` for each id, or for every item if ids is nil.
func (r *Recommender) Vectors(ctx context.Context, ids []ID, into []float32) error {
	count, dim := len(ids), r.vectors.dim
	if ids == nil {
		count = r.Len()
	}
	if len(into) != count*dim {
		return fault.Value.Errorf("expected room for %d vectors of %d numbers", count, dim)
	}
	return r.use(func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			row := int32(i)
			if ids != nil {
				row, err = r.rowOf(ids[i])
			}
			if tensor.Load(into[i*dim:][:dim], r.vectors.at(int(row)), r.vectors.dtype); i%4096 == 0 && err == nil {
				err = ctx.Err()
			}
		}
		return err
	})
}
