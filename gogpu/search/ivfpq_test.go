package search

import (
	"context"
	"math/rand/v2"
	"testing"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/search/pq"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

func TestAWriteToCodesThatFailsAnywhereLeavesNoTrace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for rescore, interrupts := range map[string]bool{fromHost: false, fromDisk: true} {
		x, err := New(Options{Kind: IVFPQ, Metric: "l2", DType: "float16", Dim: 3, Lists: 2, CodeBytes: 4, Rescore: rescore}, []int{tensor.Host})
		testkit.Must(t, err)
		defer x.Close()
		add := func(count int64) {
			vectors := normalRows(t, random, count, 3)
			failEverywhere(t, x, interrupts, func(ctx context.Context) error { return x.Add(ctx, dispatch.Anywhere, vectors, nil) })
		}
		add(256)
		failEverywhere(t, x, interrupts, func(ctx context.Context) error { return x.Train(ctx, dispatch.Anywhere, nil) })
		add(1)
		add(130)
		failEverywhere(t, x, interrupts, removal(t, x, 254, 258))
		add(2)   // into the places that were freed
		add(150) // which trains again
		if info := x.Info(); info.Size != 535 || x.trainAfter != 535 {
			t.Errorf("got %+v, which trains after %d", info, x.trainAfter)
		}
	}
}

func TestAShortlistKeepsNoRoomForTheVectorsThatLost(t *testing.T) {
	x, err := New(Options{Kind: IVFPQ, Metric: "l2", DType: "float32", Dim: 3, Lists: 1, CodeBytes: 4}, []int{tensor.Host})
	testkit.Must(t, err)
	defer x.Close()
	testkit.Must(t, x.Add(t.Context(), dispatch.Anywhere, normalRows(t, rand.New(rand.NewPCG(1, 2)), 256, 3), nil))
	testkit.Must(t, x.Train(t.Context(), dispatch.Anywhere, nil))
	call, err := x.begin(t.Context(), "search", dispatch.Anywhere)
	testkit.Must(t, err)
	own := x.kind.(*compressed)
	s := pq.Search{Coder: own.coder, In: own.codes, Probes: 1, Keep: 1}
	found, err := s.Run(t.Context(), &call.Target, make([]float32, s.Width()))
	testkit.Must(t, err)
	if hits := found[0]; len(hits) != 1 || cap(hits) > 2 {
		t.Errorf("got %d hits, with room for %d", len(hits), cap(hits))
	}
}

func TestThePlacesOfOriginalsCannotWrapAround(t *testing.T) {
	full := originals{end: scan.MaxRows - 1, unused: []int32{7}}
	_, err := full.reserve(&task{}, 3)
	testkit.Fails(t, err, fault.Value, "save it and load it again")
}
