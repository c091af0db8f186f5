package pybind

import (
	"context"
	"encoding/json"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/tensor"
)

func recommenderOf(h Handle) (*recommend.Recommender, error) {
	return openOf[*recommend.Recommender](h)
}

// onRecommender runs a job whose result is JSON, for RecommenderResult.
func onRecommender(h Handle, work func(context.Context, *recommend.Recommender) ([]byte, error)) (Handle, Pending) {
	r, err := recommenderOf(h)
	return later(func(ctx context.Context) ([]byte, error) {
		if err != nil {
			return nil, err
		}
		return work(ctx, r)
	})
}

// RecommenderResult reads the JSON of a job on a recommender.
func RecommenderResult(result Handle) (string, error) {
	text, err := resultOf[[]byte](result)
	return string(text), err
}

// RecommendLoad opens a folder, whose name is hexadecimal.
func RecommendLoad(path string, device int64) (Handle, Pending) {
	return keepOpen(func(ctx context.Context) (*recommend.Recommender, error) {
		return recommend.Load(ctx, unhex(path), int(device))
	})
}

// RecommendCheckFolder refuses a folder that RecommenderSave would.
func RecommendCheckFolder(path string) error { return recommend.CheckFolder(unhex(path)) }

// RecommenderSave writes a folder, whose name is hexadecimal.
func RecommenderSave(h Handle, path string) (Handle, Pending) {
	return onRecommender(h, func(ctx context.Context, r *recommend.Recommender) ([]byte, error) {
		return nil, r.Save(ctx, unhex(path))
	})
}

// RecommenderClose frees a recommender's memory, once the calls that are under way have ended.
func RecommenderClose(h Handle) (Handle, Pending) {
	return onRecommender(h, func(_ context.Context, r *recommend.Recommender) ([]byte, error) { r.Close(); return nil, nil })
}

// answer is a response, or an error and its kind.
type answer struct {
	Results *recommend.Response `json:"results,omitempty"`
	Error   string              `json:"error,omitempty"`
	Kind    fault.Kind          `json:"kind,omitempty"`
}

func answerOf(response *recommend.Response) answer {
	if response.Err != nil {
		return answer{Error: response.Err.Error(), Kind: fault.KindOf(response.Err)}
	}
	return answer{Results: response}
}

// RecommenderAnswer takes requests as JSON, and gives an array of answers.
func RecommenderAnswer(h Handle, bodies []string) (Handle, Pending) {
	return onRecommender(h, func(ctx context.Context, r *recommend.Recommender) ([]byte, error) {
		answers := make([]answer, len(bodies))
		var requests []*recommend.Request
		var places []int
		for i := 0; i < len(bodies) && ctx.Err() == nil; i++ {
			if request, err := recommend.ParseRequest([]byte(bodies[i])); err != nil {
				answers[i] = answerOf(&recommend.Response{Err: err})
			} else {
				requests, places = append(requests, request), append(places, i)
			}
		}
		for i, response := range r.Batch(ctx, requests) {
			answers[places[i]] = answerOf(&response)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return json.Marshal(answers)
	})
}

// RecommenderRead gives part of a catalogue. `what` is "info", "categories" or "likes", or else "column" or "item"
// with a name or an id. An item that is not there is null.
func RecommenderRead(h Handle, what, name string) (Handle, Pending) {
	return onRecommender(h, func(_ context.Context, r *recommend.Recommender) ([]byte, error) {
		switch what {
		case "column":
			return r.ColumnJSON(name)
		case "item":
			var id recommend.ID
			if json.Unmarshal([]byte(name), &id) != nil || !r.Has(id) {
				return []byte("null"), nil
			}
			return r.ItemJSON(id)
		case "categories":
			paths, of := r.Categories()
			return json.Marshal([]any{paths, of})
		case "likes":
			liked, disliked := r.Likes()
			return json.Marshal([]any{liked, disliked})
		}
		return json.Marshal(r.Info())
	})
}

// RecommenderVectors fills a dense host matrix of float32. ids is JSON: an array, or null for every item.
func RecommenderVectors(h Handle, ids string, out *Value) (Handle, Pending) {
	into := tensor.Slice[float32](uintptr(out.Ptr), out.Shape[0]*out.Shape[1])
	return onRecommender(h, func(ctx context.Context, r *recommend.Recommender) ([]byte, error) {
		var wanted []recommend.ID
		err := json.Unmarshal([]byte(ids), &wanted)
		if err == nil {
			err = r.Vectors(ctx, wanted, into)
		}
		return nil, prefixed("Recommender.vectors", err)
	})
}
