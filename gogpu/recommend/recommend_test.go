package recommend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
	"gogpu/gogpu/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stocked has items that lie near their category's centre.
func stocked(tb testing.TB, count, dim int) *Recommender {
	text, vectors, random := &strings.Builder{}, make([]float32, count*dim), rand.New(rand.NewPCG(1, 2))
	text.WriteString("id,title,genres,year\n")
	for row := range count {
		fmt.Fprintf(text, "%d,Item \"%[1]d\",g%d|h%d,%d\n", row, row%40, row%7, 1900+row%120)
		for i := range dim {
			vectors[row*dim+i] = float32(random.NormFloat64())
		}
		vectors[row*dim+row%40%dim] += 12
	}
	o := Options{Vectors: hostOperand("vectors", vectors, tensor.Float32, int64(count), int64(dim)), Device: new(tensor.Host)}
	o.Neighbors = new(0)
	draft := must(NewDraft(tb.Context(), must(table.Parse(tb.Context(), "items", text.String())), o))
	r := must(draft.Build(tb.Context(), o))
	tb.Cleanup(func() { r.Close(); clear(vectors) })
	return r
}

func parsed(body string) *Request { return must(ParseRequest([]byte(body))) }

func TestMalformedRequestsNameTheCause(t *testing.T) {
	for body, words := range map[string]string{
		"": "got nothing", "[1]": "expected a JSON object", `{"k": 1`: "ends too soon", `{"k" 1}`: "at byte 6", "{} {}": "more after",
		`{"query": "a"}`: `unknown field "query": expected text,`, `{"k": "1"}`: "an integer for k, got string", `{"k": 1e99}`: "an integer for k",
		`{"liked": 7}`: "an array for liked", `{"liked": [null]}`: "for an id, got null", `{"user": {}}`: "for an id", "{\"text\": \"\xff\"}": "UTF-8",
	} {
		if _, err := ParseRequest([]byte(body)); fault.KindOf(err) != fault.Value || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, which lacks %q", body, err, words)
		}
	}
}

func TestABadRequestFailsAloneInItsBatch(t *testing.T) {
	r := stocked(t, 300, 8)
	responses := r.Batch(t.Context(), []*Request{parsed(`{"liked": [1]}`), parsed(`{"liked": ["x"]}`), parsed(`{"liked": [2], "k": 3}`)})
	if len(responses[0].Results) != 10 || !errors.Is(responses[1].Err, ErrUnknown) || len(responses[2].Results) != 3 {
		t.Fatalf("got %+v", responses)
	}
	if text := responses[0].AppendJSON(nil); !json.Valid(text) || responses[0].Times.Search <= 0 {
		t.Errorf("got %s in %+v", text, responses[0].Times)
	}
}

func TestAQueryMayMoveToAnotherReplica(t *testing.T) {
	ctx, path, request := t.Context(), t.TempDir(), parsed(`{"liked": [1], "where": {"year": 1950}}`)
	if err := stocked(t, 3000, 8).Save(ctx, path); err != nil {
		t.Fatal(err)
	}
	replicas := must(LoadEach(ctx, path, []int{tensor.Host, tensor.Host}))
	defer replicas[1].Close()
	want, q := must(replicas[0].Recommend(ctx, request)), must(replicas[0].Prepare(ctx, request))
	replicas[0].Close()
	if replicas[0].Retrieve(ctx, []*Query{q}); q.Err() == nil {
		t.Error("a closed recommender retrieved")
	}
	replicas[1].Retrieve(ctx, []*Query{q})
	if got := must(q.Rank(ctx)); len(got.Results) != 10 || !reflect.DeepEqual(got.Results, want.Results) {
		t.Errorf("got %v, want %v", got.Results, want.Results)
	}
}

func TestCostlyRequestsWaitWithoutHoldingUpOthers(t *testing.T) {
	r := stocked(t, 3000, 64)
	for range cap(r.slow) {
		r.slow <- struct{}{}
		r.long <- struct{}{}
	}
	must(r.Recommend(t.Context(), parsed(`{"liked": [1], "where": {"year": {"$gte": 1950}}}`)))
	for _, options := range []string{`"where": {"year": 1950}`, `"k": 700, "candidates": 1000`} {
		q := must(r.Prepare(t.Context(), parsed(`{"liked": [1], `+options+"}")))
		r.Retrieve(t.Context(), []*Query{q})
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := q.Rank(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s gave %v", options, err)
		}
		cancel()
	}
}

func TestKeptFiltersAreBounded(t *testing.T) {
	r := stocked(t, 50, 8)
	for i := range 200 {
		must(r.filterFor(fmt.Appendf(nil, `{"title": "%020000d"}`, i)))
	}
	sum := 0
	for _, f := range r.filters.byKey {
		sum += f.bytes
	}
	if sum != r.filters.bytes || sum > cachedBytes || sum < cachedBytes/2 {
		t.Errorf("%d filters hold %d bytes, counted as %d", len(r.filters.byKey), sum, r.filters.bytes)
	}
}

func TestSettingsLieOverOthers(t *testing.T) {
	base := parsed(`{"k": 3, "diversity": 0.5, "where": {"a": 1}, "weights": {"graph": 1, "semantic": 2}}`).Settings
	got := must(json.Marshal(parsed(`{"diversity": 0, "where": {"b": 2}, "weights": {"graph": 0}}`).Over(base)))
	if want := `{"k":3,"where":{"$and":[{"a":1},{"b":2}]},"diversity":0,"weights":{"graph":0,"semantic":2}}`; string(got) != want || base.Weights["graph"] != 1 {
		t.Errorf("got %s, want %s", got, want)
	}
}

// BenchmarkHost is all that a request costs but its batch's step.
func BenchmarkHost(b *testing.B) {
	r, ctx := stocked(b, 20_000, 384), b.Context()
	for _, options := range []string{`"k": 10`, `"k": 100`, `"diversity": 0.7`, `"where": {"year": {"$gte": 1960}}`, `"max_per_category": 2`, `"max_per_category": 1`} {
		b.Run(options, func(b *testing.B) {
			b.ReportAllocs()
			body := `{"liked": [7], ` + options + "}"
			first := must(r.Prepare(ctx, parsed(body)))
			r.Retrieve(ctx, []*Query{first})
			var text []byte
			for b.Loop() {
				q := must(r.Prepare(ctx, parsed(body)))
				q.hits, q.retrieved = append(q.hits, first.hits...), true
				response := must(q.Rank(ctx))
				text = response.AppendJSON(text[:0])
			}
		})
	}
}
