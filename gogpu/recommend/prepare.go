package recommend

import (
	"context"
	"slices"
	"strings"
	"time"

	"gogpu/gogpu/encode"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
)

// Times are what each step of a request took. Encode and Search are those of its whole batch.
type Times struct{ Prepare, Encode, Search, Rank time.Duration }

// Query is a request on its way. One goroutine at a time may use it.
type Query struct {
	ranking
	r      *Recommender // the one that prepared it, and then the one that retrieved it
	fields []field
	tokens []int32 // of the text, until it is encoded
	// vector has a length of 1. Until the text is encoded, it is the rest of the blend, or nil.
	vector   []float32
	seeds    []int32 // the liked items, or the user's
	excluded []int32 // in order
	// described says that it has a text or a vector.
	described bool

	// depth is the number of nearest items to ask of the batch's search, or 0 if those are unlikely to do.
	depth     int
	hits      []hit
	retrieved bool
	times     Times
	err       error
}

// Prepare checks a request, and does what it can without a device.
func (r *Recommender) Prepare(ctx context.Context, request *Request) (*Query, error) {
	start, q := time.Now(), &Query{r: r}
	err := r.use(func() (err error) {
		if q.ranking, err = r.ranking(request.Settings); err != nil {
			return err
		}
		if q.fields, err = r.fieldsNamed(request.Fields); err != nil {
			return err
		}
		if err := q.readSubject(ctx, request); err != nil {
			return err
		}
		q.described = request.Text != nil || request.Vector != nil
		if err := q.readItems(request); err != nil {
			return err
		}
		q.depth = q.likelyDepth()
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	q.times.Prepare = time.Since(start)
	return q, nil
}

// Err is the failure of Retrieve, if there was one.
func (q *Query) Err() error { return q.err }

func (q *Query) readSubject(ctx context.Context, request *Request) error {
	switch text, dim := request.Text, q.r.vectors.dim; {
	case text != nil && request.Vector != nil:
		return fault.Value.Errorf("expected text or a vector, got both")
	case text != nil && q.r.encoder == nil:
		return fault.Value.Errorf("this catalogue was built from vectors without an encoder, so it cannot answer text")
	case text != nil && len(*text) > maxTextBytes:
		return fault.Value.Errorf("expected at most %d bytes of text, got %d", maxTextBytes, len(*text))
	case text != nil && strings.TrimSpace(*text) == "":
		return fault.Value.Errorf("the text is empty")
	case text != nil:
		in, err := q.r.encoder.Tokenize(ctx, encode.Input{Texts: []string{*text}, Role: encode.Query})
		q.tokens = in.IDs
		return err
	case request.Vector != nil && len(request.Vector) != dim:
		return fault.Value.Errorf("expected a vector of %d numbers, got %d", dim, len(request.Vector))
	case request.Vector != nil:
		q.vector = slices.Clone(request.Vector)
		if length := normalize(q.vector); length == 0 || length-length != 0 {
			return fault.Value.Errorf("expected a vector that is finite and not all zeros")
		}
	case len(request.Liked) == 0 && request.User == nil:
		return fault.Value.Errorf("expected text, a vector, liked items or a user")
	}
	return nil
}

func (q *Query) readItems(request *Request) error {
	if len(request.Liked) > maxLiked || len(request.Exclude) > maxExcluded {
		return fault.Value.Errorf("expected at most %d liked and %d excluded items, got %d and %d", maxLiked, maxExcluded, len(request.Liked), len(request.Exclude))
	}
	for _, id := range request.Liked {
		row, err := q.r.rowOf(id)
		if err != nil {
			return fault.Value.Errorf("liked: %w", err)
		}
		q.seeds = append(q.seeds, row)
	}
	slices.Sort(q.seeds)
	q.seeds = slices.Compact(q.seeds)
	q.excluded = append(q.excluded, q.seeds...)
	for _, id := range request.Exclude {
		if row := q.r.finder.Find(string(id)); row >= 0 { // an item that has left the catalogue is excluded already
			q.excluded = append(q.excluded, row)
		}
	}
	if request.User != nil {
		liked, seen := q.r.users.history(*request.User)
		if q.excluded = append(q.excluded, seen...); !q.described && q.seeds == nil {
			if q.seeds = liked; q.r.users == nil {
				return fault.Value.Errorf("%w user %s: this catalogue was built without interactions", ErrUnknown, table.Quote(string(*request.User)))
			} else if seen == nil {
				return fault.Value.Errorf("%w user %s", ErrUnknown, table.Quote(string(*request.User)))
			}
		}
	}
	slices.Sort(q.excluded)
	q.excluded = slices.Compact(q.excluded)
	if len(q.seeds) > 0 {
		q.blend(q.r.vectors.centre(q.seeds))
	}
	return nil
}

// centre is the direction of some rows' mean.
func (v *vectors) centre(rows []int32) []float32 {
	room := make([]float32, 2*v.dim)
	sum, one := room[:v.dim], room[v.dim:]
	for _, row := range rows {
		v.load(one, row)
		for i, x := range one {
			sum[i] += x
		}
	}
	normalize(sum)
	return sum
}

// blend takes over a vector of length 1, and gives it as much say as the query has so far.
func (q *Query) blend(vector []float32) {
	if q.vector != nil {
		for i, x := range q.vector {
			vector[i] += x
		}
		normalize(vector)
	}
	q.vector = vector
}

// likelyDepth is how many of the nearest items should hold enough that qualify. A wrong guess costs a second search.
func (q *Query) likelyDepth() int {
	depth := float64(q.candidates + min(len(q.excluded), 4*q.candidates))
	if q.cap > 0 {
		depth *= 2
	}
	if q.filter != nil && q.filter.share < 1 {
		depth *= 2 / max(q.filter.share, 1e-9)
	}
	if depth = min(depth, float64(q.r.Len())); depth > deepSearch {
		return 0
	}
	return int(depth)
}
