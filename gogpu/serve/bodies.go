package serve

import (
	"context"
	"net/http"
	"time"

	"gogpu/gogpu/recommend"
)

// Reply is what POST /recommend would answer.
type Reply struct {
	Status int
	Body   string
}

// Bodies answers a batch that another server has gathered.
func Bodies(ctx context.Context, r *recommend.Recommender, bodies []string) []Reply {
	since, replies := time.Now(), make([]Reply, len(bodies))
	var requests []*recommend.Request
	var places []int
	for place, body := range bodies {
		if request, err := recommend.ParseRequest([]byte(body)); err != nil {
			replies[place] = Reply{statusOf(err), string(errorJSON(err))}
		} else {
			requests, places = append(requests, request), append(places, place)
		}
	}
	for i, response := range r.Batch(ctx, requests) {
		if response.Err != nil {
			replies[places[i]] = Reply{statusOf(response.Err), string(errorJSON(response.Err))}
			continue
		}
		spent := times{total: time.Since(since)}
		spent.add(response.Times)
		replies[places[i]] = Reply{http.StatusOK, string(appendAnswer(nil, &response, "", false, &spent))}
	}
	return replies
}
