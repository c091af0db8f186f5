package pybind

import (
	"context"
	"encoding/json"

	"gogpu/gogpu/recommend"
)

// RecommenderExplain takes a JSON array of two ids, and gives the steps of a path between them.
func RecommenderExplain(h Handle, ends string) (Handle, Pending) {
	return onRecommender(h, func(ctx context.Context, r *recommend.Recommender) ([]byte, error) {
		var ids [2]recommend.ID
		var path recommend.Path
		err := json.Unmarshal([]byte(ends), &ids)
		if err == nil {
			path, err = r.Explain(ctx, ids[0], ids[1])
		}
		if err != nil {
			return nil, prefixed("Recommender.explain", err)
		}
		return path.MarshalJSON()
	})
}

// RecommendColumns gives a draft's category column and text columns, as JSON.
func RecommendColumns(h Handle) (string, error) {
	d, err := resultOf[*draft](h)
	if err != nil {
		return "", err
	}
	category, text := d.Columns()
	both, err := json.Marshal([]any{category, text})
	return string(both), err
}
