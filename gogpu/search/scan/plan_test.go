package scan

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestReachCountsTheLongestListsFirst(t *testing.T) {
	got := ReachOf([]Span{{0, 1}, {300, 0}, {300, 513}, {900, 256}})
	if want := (Reach{3, 4, 5, 5}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWorkComesInStepsThatCanBeInterrupted(t *testing.T) {
	for _, c := range []struct{ rows, dim, batch, crowded int64 }{
		{0, 8, 16384, 528}, {1e6, 768, 5632, 357}, {1e7, 768, 512, 35}, {2e6, 8192, 256, 16}, {MaxRows, 8, 2, 1},
	} {
		s := Search{Rows: Rows{DType: types[1], Dim: c.dim, Count: c.rows}, QueryType: types[1], Count: 1e6, K: 100}
		p := s.plan(90)
		if batch, crowded := p.batch(), p.rows.spreadQueries(132); batch != c.batch || crowded != c.crowded {
			t.Errorf("%+v: got steps of %d queries, and of %d crowded ones", c, batch, crowded)
		}
	}
}

// anySize draws every magnitude, and the limit itself.
func anySize(t *rapid.T, name string, limit int64) int64 {
	return max(1, limit>>rapid.IntRange(0, 31).Draw(t, name))
}

func TestEveryWorkspaceIsUnderAGigabyte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := Rows{DType: rapid.SampledFrom(types[:3]).Draw(t, "type"), Dim: anySize(t, "dim", MaxDim), Count: anySize(t, "rows", MaxRows)}
		rows.Count = min(rows.Count, 1<<40/Pitch(rows.Dim, rows.DType)) // more than any GPU holds
		s := Search{Rows: rows, QueryType: types[0], Count: anySize(t, "queries", 1<<31), K: anySize(t, "k", MaxK)}
		if rapid.Bool().Draw(t, "lists") {
			// One list may have nearly all the rows.
			spans := make([]Span, anySize(t, "lists", 4096))
			each := rows.Count / int64(len(spans)) >> rapid.IntRange(0, 20).Draw(t, "skew")
			for i := range spans {
				spans[i].Count = int32(each)
			}
			spans[0].Count += int32(rows.Count - each*int64(len(spans)))
			rows.Count = int64(len(spans))
			s.Lists, s.Probes = &Lists{Centroids: rows, Reach: ReachOf(spans)}, anySize(t, "probes", MaxK)
		}
		p := s.plan(90)
		batch := p.batch()
		if bytes := p.layOut(0, batch); batch < 1 || batch > s.Count || bytes > 0.9e9 { // crowded queries take a little more
			t.Fatalf("%d of %d queries take %d bytes", batch, s.Count, bytes)
		}
	})
}
