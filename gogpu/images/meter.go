package images

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"gogpu/gogpu/nvtx"
)

// The stages, in the order in which an image meets them.
const (
	stageStart    = "start"
	stageRead     = "read"
	stageDecode   = "decode"
	stageUpload   = "upload"
	stageFilter   = "filter"
	stageEncode   = "encode"
	stageDownload = "download"
	stageWrite    = "write"
	stageCaller   = "caller"
)

var stageOrder = []string{stageStart, stageRead, stageDecode, stageUpload, stageFilter, stageEncode, stageDownload, stageWrite, stageCaller}

// A span is a stretch of time, in seconds since the job began.
type span struct{ start, end float64 }

// A union measures overlapping spans, such as those of a GPU's streams, as if they were one.
// They come nearly in order, so only the latest need be remembered.
type union struct{ covered []span }

const maxCovered = 256

// add returns the parts of s that are new.
func (u *union) add(s span) (fresh []span) {
	first := len(u.covered)
	for first > 0 && u.covered[first-1].end >= s.start {
		first--
	}
	last, at, merged := first, s.start, s
	for ; last < len(u.covered) && u.covered[last].start <= s.end; last++ {
		old := u.covered[last]
		if old.start > at {
			fresh = append(fresh, span{at, old.start})
		}
		at, merged = old.end, span{min(merged.start, old.start), max(merged.end, old.end)}
	}
	if at < s.end {
		fresh = append(fresh, span{at, s.end})
	}
	if u.covered = slices.Replace(u.covered, first, last, merged); len(u.covered) > maxCovered {
		u.covered = slices.Delete(u.covered, 0, 1)
	}
	return fresh
}

// A track is the time that one thing was busy.
type track struct {
	threads      int // that share the work, or 0 when overlapping spans count once
	union        union
	seconds      float64
	calls, bytes int64
	bins         []float64 // busy seconds in each step of the timeline; for stages only
}

type trackKind int

const (
	ofStage trackKind = iota
	ofKernel
	ofTransfer
	ofWorker
)

type trackKey struct {
	kind         trackKind
	name, device string
}

// A meter sums what happens in a job, in memory that does not grow with it.
type meter struct {
	origin time.Time

	mu     sync.Mutex
	step   float64
	tracks map[trackKey]*track
}

const maxBins = 512

func newMeter() *meter { return &meter{origin: time.Now(), step: 1e-4, tracks: map[trackKey]*track{}} }

func (m *meter) now() float64 { return time.Since(m.origin).Seconds() }

func (m *meter) add(key trackKey, threads int, s span, calls, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tracks[key]
	if t == nil {
		t = &track{threads: threads}
		if key.kind == ofStage {
			t.bins = make([]float64, maxBins)
		}
		m.tracks[key] = t
	}
	t.calls, t.bytes = t.calls+calls, t.bytes+bytes
	parts := []span{s}
	if t.threads == 0 {
		parts = t.union.add(s)
	}
	m.reach(s.end)
	for _, part := range parts {
		t.seconds += part.end - part.start
		for i := max(0, int(part.start/m.step)); i < len(t.bins) && float64(i)*m.step < part.end; i++ {
			t.bins[i] += min(part.end, float64(i+1)*m.step) - max(part.start, float64(i)*m.step)
		}
	}
}

// reach merges bins in pairs until the timeline takes in a moment.
func (m *meter) reach(moment float64) {
	for ; moment >= m.step*maxBins; m.step *= 2 {
		for _, t := range m.tracks {
			for i := range len(t.bins) / 2 {
				t.bins[i] = t.bins[2*i] + t.bins[2*i+1]
			}
			clear(t.bins[len(t.bins)/2:])
		}
	}
}

// inRange runs work inside an NVTX range.
func inRange(name string, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	nvtx.Push("images: " + name)
	defer nvtx.Pop()
	return work()
}

// onHost times the work of one of the threads that share a stage.
func (m *meter) onHost(stage string, threads int, work func() error) error {
	start := m.now()
	defer func() { m.add(trackKey{ofStage, stage, "cpu"}, threads, span{start, m.now()}, 1, 0) }()
	return inRange(stage, work)
}
