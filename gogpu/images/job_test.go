package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/tensor"
)

var must = testkit.Must

type picture struct {
	codec.Shape
	pixels []byte
}

func draw(seed, width, height, channels, depth int) picture {
	p := picture{Shape: codec.Shape{Width: width, Height: height, Channels: channels, Depth: depth}}
	p.pixels = make([]byte, p.Bytes())
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(p.pixels)
	return p
}

func (p picture) as(t *testing.T, format codec.Format) Source {
	file, err := codec.Encode(context.Background(), nil, p.pixels, codec.Header{Format: format, Shape: p.Shape}, 0)
	must(t, err)
	return Source{Data: file}
}

// shifted is the result of the shift filter: each colour comes from the pixel to the right, and alpha stays.
func (p picture) shifted() []byte {
	out, sample := slices.Clone(p.pixels), p.Depth/8
	size, colours := p.Channels*sample, p.Channels*sample
	if p.HasAlpha() {
		colours -= sample
	}
	for i := range p.Width * p.Height {
		if i%p.Width < p.Width-1 {
			copy(out[i*size:][:colours], p.pixels[(i+1)*size:])
		}
	}
	return out
}

func weight(t *testing.T, values []float64, shape ...int64) *dispatch.Operand {
	return &dispatch.Operand{Tensor: *testkit.Tensor(t, tensor.Float64, values, shape...)}
}

func shift(t *testing.T, devices ...int) Options {
	return Options{Weight: weight(t, []float64{0, 0, 1}, 1, 3), Border: "replicate", Devices: devices, Streams: 2, Pixels: true}
}

func inUse() int64 {
	bytes := cpu.Get().Memory().Stats().InUse + lentByAll.Load()
	if gpu, err := cuda.Get(0); err == nil {
		bytes += gpu.Memory().Stats().InUse + gpu.Pinned().Stats().InUse
	}
	return bytes
}

// onEachDevice runs a test on the CPU and the GPU, and requires that it leave no memory or goroutine behind.
func onEachDevice(t *testing.T, test func(t *testing.T, d int)) {
	for _, d := range []int{tensor.Host, 0} {
		t.Run(tensor.DeviceName(d), func(t *testing.T) {
			if _, err := dispatch.Open(d); err != nil && os.Getenv("GOGPU_REQUIRE_GPU") != "1" {
				t.Skip(err)
			}
			memory, goroutines := inUse(), runtime.NumGoroutine()
			t.Cleanup(func() {
				eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
				if leaked := inUse() - memory; leaked != 0 {
					t.Errorf("%d bytes were not freed", leaked)
				}
			})
			test(t, d)
		})
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until " + what)
		}
	}
}

func begin(t *testing.T, sources []Source, o Options) *Job {
	j, err := Start(sources, o)
	must(t, err)
	t.Cleanup(j.Close)
	return j
}

// consume visits every item, and requires that they come in order.
func consume(t *testing.T, j *Job, visit func(Item)) error {
	for count, deadline := 0, time.Now().Add(2*time.Minute); time.Now().Before(deadline); {
		items, done, err := j.Next(10 * time.Millisecond)
		for _, item := range items {
			if item.Index != count {
				t.Fatalf("item %d came in place %d", item.Index, count)
			}
			count++
			visit(item)
		}
		if done {
			if err == nil && count != len(j.sources) {
				t.Fatalf("got %d items of %d", count, len(j.sources))
			}
			return err
		}
	}
	t.Fatal("the job is stuck")
	return nil
}

func mixed(t *testing.T, count int) (pictures []picture, sources []Source) {
	for i := range count {
		p := draw(i, 1+i*37%90, 1+i*11%50, []int{3, 4, 1, 2}[i%4], 8)
		if i%8 == 1 {
			p = draw(i, p.Width, p.Height, 4, 16)
		}
		pictures, sources = append(pictures, p), append(sources, p.as(t, codec.PNG))
	}
	return pictures, sources
}

func requireShifted(t *testing.T, j *Job, pictures []picture) {
	t.Helper()
	must(t, consume(t, j, func(item Item) {
		defer item.Release()
		must(t, item.Err)
		if p := pictures[item.Index%len(pictures)]; item.Header.Shape != p.Shape || !bytes.Equal(item.Pixels.Bytes(), p.shifted()) {
			t.Fatalf("image %d, %+v, is wrong", item.Index, p.Shape)
		}
	}))
}

func TestMixedImagesComeBackFilteredAndInOrder(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		pictures, sources := mixed(t, 40)
		// With one byte, every image is over the budget.
		for streams, memory := range []int64{1, 50_000, 0} {
			o := shift(t, d, d)
			o.Streams, o.Memory = streams+1, memory
			requireShifted(t, begin(t, sources, o), pictures)
		}
		requireShifted(t, begin(t, nil, shift(t, d)), nil)
	})
}

func TestEachColourCanHaveItsOwnFilter(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		rgba, o := draw(0, 9, 7, 4, 8), shift(t, d)
		o.Weight = weight(t, []float64{1, 0, 255}, 3, 1, 1)
		must(t, consume(t, begin(t, []Source{rgba.as(t, codec.PNG), draw(1, 9, 7, 1, 8).as(t, codec.PNG)}, o), func(item Item) {
			defer item.Release()
			if item.Index == 1 {
				testkit.Fails(t, item.Err, fault.Value, "grey")
				return
			}
			for i, got := range item.Pixels.Bytes() {
				if v := rgba.pixels[i]; got != []byte{v, 0, 255 * min(v, 1), v}[i%4] {
					t.Fatalf("sample %d is %d, from %d", i, got, v)
				}
			}
		}))
	})
}

func TestBadOptionsAreRefusedAtOnce(t *testing.T) {
	before := inUse()
	for want, spoil := range map[string]func(*Options){
		"streams": func(o *Options) { o.Streams = 0 },
		"quality": func(o *Options) { o.Quality = 101 },
		"border":  func(o *Options) { o.Border = "mirror" },
		"32×1":    func(o *Options) { o.Weight = weight(t, make([]float64, 32), 32, 1) },
		"(2, 1, ": func(o *Options) { o.Weight = weight(t, []float64{1, 1}, 2, 1, 1) },
	} {
		o := shift(t, tensor.Host)
		spoil(&o)
		_, err := Start(nil, o)
		testkit.Fails(t, err, fault.Value, want)
	}
	if inUse() != before {
		t.Error("memory was not freed")
	}
}

func TestBadFilesFailAlone(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		dir, good := t.TempDir(), draw(0, 64, 48, 3, 8).as(t, codec.JPEG)
		path := func(name string) string { return filepath.Join(dir, name) }
		must(t, os.WriteFile(path("good"), good.Data, 0o600))
		must(t, os.WriteFile(path("film"), []byte("not an image"), 0o600))
		must(t, os.Truncate(path("film"), 1<<30))
		must(t, syscall.Mkfifo(path("pipe"), 0o600))
		sources, reasons := []Source{}, []string{}
		for reason, bad := range map[string]Source{
			"empty": {}, "truncated": {Data: good.Data[:len(good.Data)/2]}, "no such file": {Path: path("missing")},
			"pipe": {Path: path("pipe")}, "starts with": {Path: path("film")}, "limit": draw(1, 100, 100, 1, 8).as(t, codec.PNG),
		} {
			sources, reasons = append(sources, bad, Source{Path: path("good")}), append(reasons, reason, "")
		}
		o := shift(t, d)
		o.MaxPixels = 5000
		j := begin(t, sources, o)
		must(t, consume(t, j, func(item Item) {
			defer item.Release()
			if want := reasons[item.Index]; want == "" {
				must(t, item.Err)
			} else if item.Err == nil || !strings.Contains(item.Err.Error(), want) || item.Pixels != nil {
				t.Errorf("want %q, got %v", want, item.Err)
			}
		}))
		if r := j.Report(); r.Images != 6 || r.Failed != 6 || r.BytesRead > 1<<20 {
			t.Errorf("got %d images, %d failures and %d bytes read", r.Images, r.Failed, r.BytesRead)
		}
	})
}

func TestALostWorkersImagesGoToTheOthers(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		pictures, sources := mixed(t, 60)
		o, lost := shift(t, d, d, d), [2]chan struct{}{make(chan struct{}), make(chan struct{})}
		var once [2]sync.Once
		o.beforeBatch = func(worker int) error {
			if worker == 2 {
				<-lost[0]
				<-lost[1]
				return nil
			}
			if once[worker].Do(func() { close(lost[worker]) }); worker == 0 {
				panic("a bug")
			}
			return fault.Cuda.Errorf("it fell off the bus")
		}
		j := begin(t, slices.Repeat(sources, 8), o)
		requireShifted(t, j, pictures)
		if r := j.Report().Devices; !strings.Contains(r[0].Error, "a bug") || r[1].Error != "it fell off the bus" || r[2].Images != 480 {
			t.Errorf("got %+v", r)
		}
	})
}

func TestAnImageThatTheFilterRefusesFailsAlone(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		_, sources := mixed(t, 9)
		o, spoilt := shift(t, d), make(chan struct{})
		o.beforeBatch = func(int) error { <-spoilt; return nil }
		j := begin(t, sources, o)
		j.filter.options.Variant = "unknown"
		close(spoilt)
		must(t, consume(t, j, func(item Item) { testkit.Fails(t, item.Err, fault.Value, "unknown") }))
		if r := j.Report(); r.Failed != 9 || r.Devices[0].Error != "" {
			t.Errorf("got %d failures and %+v", r.Failed, r.Devices)
		}
	})
}

func TestTheJobFailsWithItsLastWorker(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		_, sources := mixed(t, 30)
		o := shift(t, d, d)
		var batches atomic.Int64
		o.Memory, o.beforeBatch = 1, func(int) error {
			if batches.Add(1) > 5 {
				return fault.Cuda.Errorf("it fell off the bus")
			}
			return nil
		}
		delivered := 0
		err := consume(t, begin(t, sources, o), func(item Item) { delivered++; item.Release() })
		testkit.Fails(t, err, fault.Cuda, "no device is left", "fell off")
		if delivered != 5 {
			t.Errorf("got %d items before the failure", delivered)
		}
	})
}

func TestAStalledWorkerHoldsOnlyItsOwnBatches(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		pictures, sources := mixed(t, 50)
		o, wake := shift(t, d, d), make(chan struct{})
		o.beforeBatch = func(worker int) error {
			if worker == 0 {
				<-wake
			}
			return nil
		}
		j := begin(t, slices.Repeat(sources, 20), o)
		eventually(t, "the other worker has done most", func() bool { return j.Report().Devices[1].Images > int64(min(cap(j.undelivered), 1000)/2) })
		close(wake)
		requireShifted(t, j, pictures)
	})
}

func TestACallerWhoWaitsStopsTheJobWithinItsBudget(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		p, o := draw(0, 200, 100, 3, 8), shift(t, d)
		source := p.as(t, codec.BMP)
		o.Memory = 90 * p.Bytes()
		j := begin(t, slices.Repeat([]Source{source}, 2000), o)
		eventually(t, "the prefetcher is ahead", func() bool { return j.Report().BytesRead > 12*p.Bytes() })
		time.Sleep(50 * time.Millisecond)
		if r := j.Report(); r.BytesRead > o.Memory {
			t.Errorf("%d bytes were read, with a budget of %d", r.BytesRead, o.Memory)
		}
		items, _, err := j.Next(time.Minute)
		must(t, err)
		j.Close()
		if _, _, err := j.Next(0); !errors.Is(err, errClosed) {
			t.Errorf("after Close: %v", err)
		}
		for _, item := range items {
			if !bytes.Equal(item.Pixels.Bytes(), p.shifted()) {
				t.Error("closing the job spoilt an image")
			}
			item.Release()
		}
	})
}

func TestClosingAtAnyMomentFreesEverything(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		_, sources := mixed(t, 20)
		sources = slices.Repeat(append(sources, draw(0, 320, 200, 3, 8).as(t, codec.JPEG)), 50)
		for i := range 30 {
			o := shift(t, d, d)
			o.Encoded = i%2 == 0
			j := begin(t, sources, o)
			time.Sleep(time.Duration(i*i) * 20 * time.Microsecond)
			j.Close()
		}
	})
}

func TestACallerMayKeepEveryImage(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		pictures := []picture{draw(0, 2000, 1500, 1, 8), draw(1, 2000, 1500, 1, 8), draw(2, 2000, 1500, 1, 8)}
		var sources []Source
		for _, p := range pictures {
			sources = append(sources, p.as(t, codec.BMP))
		}
		var kept []Item
		must(t, consume(t, begin(t, slices.Repeat(sources, 40), shift(t, d)), func(item Item) { kept = append(kept, item) }))
		if lent := lentByAll.Load(); lent < maxLent || kept[len(kept)-1].Pixels.lent {
			t.Errorf("%d bytes are on loan, and the last image is not a copy", lent)
		}
		for i, p := range pictures {
			for want := p.shifted(); i < len(kept); i += len(pictures) {
				if !bytes.Equal(kept[i].Pixels.Bytes(), want) {
					t.Errorf("image %d was overwritten", i)
				}
				kept[i].Release()
			}
		}
	})
}

type sink struct {
	files sync.Map
	fail  map[int]error
}

func (s *sink) Skip(index int) (string, bool) { return "old", index == 0 }

func (s *sink) Write(index int, format codec.Format, encoded []byte) (string, error) {
	s.files.Store(index, slices.Clone(encoded))
	return fmt.Sprint(index, format.Extension()), s.fail[index]
}

func TestTheSinkSkipsStoresAndFails(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		p, o := draw(0, 30, 20, 1, 8), shift(t, d)
		s := &sink{fail: map[int]error{2: syscall.EACCES, 5: fmt.Errorf("writing: %w", syscall.ENOSPC)}}
		o.Sink, o.Pixels, o.Memory = s, false, 1
		var outcomes []string
		err := consume(t, begin(t, slices.Repeat([]Source{p.as(t, codec.PNG)}, 9), o), func(item Item) {
			outcomes = append(outcomes, fmt.Sprint(item.Output, " ", item.Skipped, " ", item.Err, " ", item.Pixels, item.Encoded))
		})
		const written = ".png false <nil> <nil> <nil>"
		want := []string{"old true <nil> <nil> <nil>", "1" + written, "2.png false permission denied <nil> <nil>", "3" + written, "4" + written}
		if !errors.Is(err, syscall.ENOSPC) || !slices.Equal(outcomes, want) {
			t.Fatalf("got %q and %v", outcomes, err)
		}
		file, _ := s.files.Load(1)
		m, err := png.Decode(bytes.NewReader(file.([]byte)))
		if must(t, err); !bytes.Equal(m.(*image.Gray).Pix, p.shifted()) {
			t.Error("the stored image is wrong")
		}
	})
}

func TestMemoryDoesNotGrowWithTheNumberOfImages(t *testing.T) {
	source := draw(0, 8, 8, 3, 8).as(t, codec.BMP)
	j := begin(t, slices.Repeat([]Source{source}, 20_000), shift(t, tensor.Host))
	var heaps []int64
	must(t, consume(t, j, func(item Item) {
		if item.Release(); item.Index == 1000 || item.Index == 19_000 {
			eventually(t, "the window is full", func() bool { return j.Report().Images >= int64(item.Index+min(cap(j.undelivered), 999)) })
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heaps = append(heaps, int64(stats.HeapAlloc))
			if held := cpu.Get().Memory().Stats().InUse; held > 8*minSlab {
				t.Errorf("%d bytes are held at image %d", held, item.Index)
			}
		}
	}))
	if grown := heaps[1] - heaps[0]; grown > 16*18_000 {
		t.Errorf("%d bytes more after 18,000 images", grown)
	}
}

func TestTheReportAddsUp(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d int) {
		p, o := draw(0, 50, 20, 3, 8), shift(t, d, d)
		source := p.as(t, codec.PNG)
		j := begin(t, slices.Repeat([]Source{source}, 100), o)
		must(t, consume(t, j, func(item Item) { item.Release() }))
		r := j.Report()
		if r.Images != 100 || r.Devices[0].Images+r.Devices[1].Images != 100 || r.BytesRead != 100*int64(len(source.Data)) ||
			r.Kernels[0].Calls != 100 || r.Kernels[0].Bytes != 100*p.Bytes() || r.Stages[len(r.Stages)-1].Name != stageCaller || r.Seconds != j.Report().Seconds {
			r.Timeline = Timeline{}
			t.Errorf("got %+v", r)
		}
		if len(r.Transfers) != 2*(d+1) || d == 0 && r.Transfers[0].Bytes != 100*p.Bytes() {
			t.Errorf("got %+v", r.Transfers)
		}
	})
}
