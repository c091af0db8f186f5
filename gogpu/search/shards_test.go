package search

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

func TestShardsThatTrainApartFailTogether(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for o, size := range map[Options]int64{{Kind: Graph, Degree: 2}: 40, {Kind: IVFPQ, Lists: 2, CodeBytes: 4}: 512} {
		o.Metric, o.DType, o.Dim = "l2", "float16", 2
		x, err := New(o, []int{tensor.Host, tensor.Host})
		testkit.Must(t, err)
		defer x.Close()
		testkit.Must(t, x.Add(t.Context(), dispatch.Anywhere, normalRows(t, random, size, 2), nil))
		failEverywhere(t, x, false, func(ctx context.Context) error { return x.Train(ctx, dispatch.Anywhere, nil) })
		for i, interrupts := range []bool{true, false} {
			vectors := normalRows(t, random, 4, 2)
			failEverywhere(t, x, interrupts, func(ctx context.Context) error { return x.Add(ctx, dispatch.Anywhere, vectors, nil) })
			failEverywhere(t, x, interrupts, removal(t, x, size+4*int64(i), size+4*int64(i+1)))
		}
		if sizes := x.Info().ShardSizes; !slices.Equal(sizes, []int64{size / 2, size / 2}) {
			t.Errorf("%s has shards of %v", o.Kind, sizes)
		}
	}
}

func TestSharesLeaveNoShardTwoAboveAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, count := &sharded{}, rapid.Int64Range(0, 100).Draw(t, "count")
		for _, size := range rapid.SliceOfN(rapid.Int64Range(0, 40), 2, 9).Draw(t, "sizes") {
			x.shards = append(x.shards, &Index{contents: &contents{size: size}})
		}
		bounds := x.shares(count)
		if !slices.IsSorted(bounds) || bounds[0] != 0 || bounds[len(x.shards)] != count {
			t.Fatalf("got %v", bounds)
		}
		after := func(i int) int64 { return x.shards[i].size + bounds[i+1] - bounds[i] }
		for i := range x.shards {
			for j := range x.shards {
				if bounds[i+1] > bounds[i] && after(i) > after(j)+1 {
					t.Fatalf("%v fills shard %d above shard %d", bounds, i, j)
				}
			}
		}
	})
}

func TestManyBriefShardsAreNotBrief(t *testing.T) {
	x, err := New(Options{Kind: Flat, Metric: "l2", DType: "float32", Dim: 2}, slices.Repeat([]int{tensor.Host}, dispatch.MaxDevices))
	testkit.Must(t, err)
	defer x.Close()
	for count, want := range map[int64]bool{1: true, 200: false} {
		if got := x.kind.brief(nil, &Query{Vectors: normalRows(t, rand.New(rand.NewPCG(1, 2)), count, 2), K: 1}); got != want {
			t.Errorf("%d queries are brief: %v", count, got)
		}
	}
}

func TestNewLeavesTheCallersDevicesAlone(t *testing.T) {
	devices := []int{tensor.Host, tensor.Host}
	x, err := New(Options{Kind: Flat, Metric: "l2", DType: "float32", Dim: 1}, devices[:1])
	testkit.Must(t, err)
	if x.Close(); devices[1] != tensor.Host {
		t.Errorf("they became %v", devices)
	}
}
