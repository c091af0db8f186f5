package kmeans

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/buildkit"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

type bench struct {
	*testing.T
	target dispatch.Target
}

// onEachDevice includes the first GPU, if there is one.
func onEachDevice(t *testing.T, test func(b *bench)) {
	devices := []int{tensor.Host}
	if gpus, _ := cuda.Devices(); len(gpus) > 0 {
		devices = append(devices, 0)
	}
	for _, index := range devices {
		t.Run(tensor.DeviceName(index), func(t *testing.T) {
			target, err := dispatch.Place("train", dispatch.Request{Device: index}, nil)
			testkit.Must(t, err)
			test(&bench{t, target})
		})
	}
}

func (b *bench) place(host *tensor.Tensor) *tensor.Tensor {
	ptr, release, err := b.target.Scratch(host.Bytes())
	testkit.Must(b, err)
	b.Cleanup(release)
	placed := host.DenseAt(ptr, b.target.Device.Index())
	testkit.Must(b, b.target.Move(b.Context(), &placed, host))
	return &placed
}

// parts stores the rows with gaps between them, as three parts of which one is empty. It rounds the rows in place.
func (b *bench) parts(rows [][]float64, dtype tensor.DType) []tensor.Tensor {
	count, dim := int64(len(rows)), int64(len(rows[0]))
	var values []float64
	for _, row := range rows {
		values = append(append(values, row...), math.NaN())
	}
	host := testkit.Tensor(b, dtype, values, count, dim+1)
	for i, row := range rows {
		tensor.Load(row, host.At(int64(i)*(dim+1)), dtype)
	}
	all := b.place(host)
	part := func(first, end int64) tensor.Tensor {
		x := all.Clone()
		x.Ptr, x.Shape = all.At(first*(dim+1)), []int64{end - first, dim}
		return x
	}
	return []tensor.Tensor{part(0, count/3), part(0, 0), part(count/3, count)}
}

// cluster also requires each label to be the best for its row, by float64 arithmetic.
func (b *bench) cluster(rows [][]float64, dtype tensor.DType, lists int, o Options) (centroids [][]float64, labels []int32) {
	dim, parts := len(rows[0]), b.parts(rows, dtype)
	host := testkit.Tensor(b, tensor.Float32, slices.Repeat([]float64{math.NaN()}, lists*dim), int64(lists), int64(dim))
	placed := b.place(host)
	testkit.Must(b, Train(b.Context(), &b.target, parts, placed, o))
	labels, err := Assign(b.Context(), &b.target, parts, placed, o.Metric)
	testkit.Must(b, err)
	testkit.Must(b, b.target.Move(b.Context(), host, placed))
	centroids = slices.Collect(slices.Chunk(testkit.Values(host), dim))
	for list, c := range centroids {
		if length := floats.Norm(c, 2); math.IsNaN(length) || o.Metric != L2 && length != 0 && math.Abs(length-1) > 1e-6 {
			b.Fatalf("centroid %d has length %v", list, length)
		}
	}
	for i, row := range rows {
		distances := make([]float64, lists)
		if row = slices.Clone(row); o.Metric != L2 {
			cpu.ToUnitLength(row)
		}
		for list, c := range centroids {
			distances[list] = floats.Distance(row, c, 2)
		}
		if got, best := distances[labels[i]], slices.Min(distances); got > 1.05*best+1e-6*slices.Max(distances) {
			b.Fatalf("row %d is %v from its centroid, and %v from another", i, got, best)
		}
	}
	return centroids, labels
}

// blobs puts row i in cluster i % clusters.
func blobs(count, dim, clusters int, offset, scale float64) [][]float64 {
	random, rows := rand.New(rand.NewPCG(1, 2)), make([][]float64, clusters+count)
	for i := range rows {
		for column := range dim {
			value := offset + scale*random.NormFloat64()
			if i >= clusters {
				value = rows[i%clusters][column] + 0.3*scale*random.NormFloat64()
			}
			rows[i] = append(rows[i], value)
		}
	}
	return rows[clusters:]
}

func distinct(labels []int32) int { return len(slices.Compact(slices.Sorted(slices.Values(labels)))) }

func TestFindsSeparateClusters(t *testing.T) {
	const clusters = 50
	onEachDevice(t, func(b *bench) {
		for _, c := range []struct {
			metric        Metric
			dtype         tensor.DType
			offset, scale float64
		}{{L2, tensor.Float32, 1e4, 1}, {L2, tensor.BFloat16, 0, 1e9}, {Cosine, tensor.Float16, 0, 1}, {IP, tensor.Float32, 0, 1e-12}} {
			_, labels := b.cluster(blobs(60*clusters, 37, clusters, c.offset, c.scale), c.dtype, clusters, Options{Metric: c.metric})
			// From random seeds, Lloyd's method alone finds about two in three.
			if found := distinct(labels[:clusters]); found < clusters*9/10 {
				b.Errorf("%+v: the %d clusters are in %d lists", c, clusters, found)
			}
		}
	})
}

func TestOneCentroidIsTheMean(t *testing.T) {
	onEachDevice(t, func(b *bench) {
		for metric, want := range map[Metric][]float64{L2: {1, 4.0 / 3}, IP: {0.6, 0.8}, Cosine: {math.Sqrt(0.5), math.Sqrt(0.5)}} {
			got, _ := b.cluster([][]float64{{3, 0}, {0, 4}, {0, 0}}, tensor.Float32, 1, Options{Metric: metric})
			if !floats.EqualApprox(got[0], want, 1e-6) {
				b.Errorf("metric %d: got %v, want %v", metric, got[0], want)
			}
		}
	})
}

func TestASeedDecidesTheResult(t *testing.T) {
	onEachDevice(t, func(b *bench) {
		run := func(seed uint64) string {
			return fmt.Sprint(b.cluster(blobs(5000, 300, 20, 0, 1), tensor.Float32, 4, Options{Seed: seed, Iterations: 4}))
		}
		if first := run(1); first != run(1) || first == run(2) {
			b.Error("want the same centroids from one seed, and others from another")
		}
	})
}

func TestFewDistinctRows(t *testing.T) {
	onEachDevice(t, func(b *bench) {
		for _, c := range []struct{ kinds, copies, lists int }{{1, 1, 9}, {1, 5000, 9}, {5, 1, 9}, {5, 200, 9}} {
			for _, metric := range []Metric{L2, Cosine} {
				_, labels := b.cluster(slices.Repeat(blobs(c.kinds, 7, c.kinds, 0, 1), c.copies), tensor.Float32, c.lists, Options{Metric: metric})
				if distinct(labels) != c.kinds {
					b.Errorf("%+v, metric %d: %d lists are used", c, metric, distinct(labels))
				}
			}
		}
	})
}

func TestEqualRowsLeaveTheOtherListsToTheRest(t *testing.T) {
	onEachDevice(t, func(b *bench) {
		rows := append(slices.Repeat(blobs(1, 7, 1, 3, 1), 3000), blobs(1000, 7, 100, 0, 1)...)
		if _, labels := b.cluster(rows, tensor.Float32, 32, Options{}); distinct(labels) < 30 {
			b.Errorf("%d of 32 lists are used", distinct(labels))
		}
	})
}

func TestAStrayRowSpoilsNoOthers(t *testing.T) {
	onEachDevice(t, func(b *bench) {
		rows := append(blobs(2000, 37, 20, 0, 1), slices.Repeat([]float64{1e7}, 37))
		if _, labels := b.cluster(rows, tensor.Float32, 21, Options{}); distinct(labels[:20]) < 17 {
			b.Errorf("the 20 clusters are in %d lists", distinct(labels[:20]))
		}
	})
}

func TestRefusalsAndCancellation(t *testing.T) {
	onEachDevice(t, func(b *bench) {
		parts, centroids := b.parts(blobs(9, 7, 3, 0, 1), tensor.Float32), b.place(testkit.Empty(b, tensor.Float32, 3, 7))
		testkit.Fails(b, Train(b.Context(), &b.target, nil, centroids, Options{}), fault.Value, "at least one row")
		testkit.Fails(b, Train(b.Context(), &b.target, parts, b.place(testkit.Empty(b, tensor.Float32, 3, 8)), Options{}), fault.Value, "rows of 8", "(3, 7)")
		testkit.Fails(b, Train(b.Context(), &b.target, parts, b.place(testkit.Empty(b, tensor.Float16, 3, 7)), Options{}), fault.Value, "float32 centroids")
		ctx, cancel := context.WithCancel(b.Context())
		cancel()
		if err := Train(ctx, &b.target, parts, centroids, Options{}); !errors.Is(err, context.Canceled) {
			b.Errorf("want a cancellation, got %v", err)
		}
	})
}

func TestEveryKernelCompiles(t *testing.T) {
	buildkit.Check(t, func(capability int) []buildkit.Build {
		return []buildkit.Build{
			buildkit.Of(centreKernel, tensor.Float32, capability), buildkit.Of(nearestKernel, tensor.Float32, capability),
			buildkit.Of(prepareKernel, tensor.BFloat16, capability), buildkit.Of(averageKernel, tensor.Float16, capability),
		}
	}, func(string) bool { return false })
}
