package images

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
)

// Report is how a job has gone so far. Its size does not depend on the number of images.
type Report struct {
	Total, Images, Failed, Skipped       int64
	Seconds, ImagesPerSecond, Megapixels float64
	BytesRead, BytesWritten              int64
	Devices                              []DeviceReport
	Kernels, Transfers                   []Activity // longest first
	Stages                               []Stage
	Bottleneck                           string // the name of the busiest stage
	Notes                                []string
	Timeline                             Timeline
}

// DeviceReport is one worker's part. Seconds is the time in which it had work, and the rate is over the whole job.
type DeviceReport struct {
	Device, Name                         string
	Streams                              int
	Images                               int64
	Megapixels, Seconds, ImagesPerSecond float64
	Decoders                             map[string]int64
	Error                                string // why it was given up
}

// Activity is one kind of kernel or transfer on a device. Time in which several ran at once counts once.
type Activity struct {
	Name, Device string
	Calls        int64
	Seconds      float64
	Bytes        int64
}

// Stage is how busy a stage was. On a GPU, that is the share of the time in which any stream was in it.
// On the host it is the share of its threads' time, and Seconds is their mean.
type Stage struct {
	Name, Device  string
	Seconds, Busy float64
}

// Timeline is each stage's busy share in bins of Step seconds.
type Timeline struct {
	Step  float64
	Lanes []Strip
}

// Strip is one stage of a timeline.
type Strip struct {
	Stage, Device string
	Busy          []float64
}

// Report may be called at any time, also after Close.
func (j *Job) Report() Report {
	j.mu.Lock()
	r := j.tally
	r.Notes, r.Seconds = slices.Clone(r.Notes), cmp.Or(r.Seconds, j.meter.now())
	for _, w := range j.workers {
		d := w.tally
		d.Decoders, d.ImagesPerSecond = maps.Clone(d.Decoders), float64(d.Images)/r.Seconds
		r.Devices = append(r.Devices, d)
	}
	j.mu.Unlock()
	r.ImagesPerSecond = float64(r.Images) / r.Seconds
	j.meter.fill(&r)
	return r
}

func workerKey(index int) trackKey { return trackKey{ofWorker, strconv.Itoa(index), ""} }

func (m *meter) fill(r *Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reach(r.Seconds)
	r.Timeline.Step = m.step
	for i := range r.Devices {
		if t := m.tracks[workerKey(i)]; t != nil {
			r.Devices[i].Seconds = t.seconds
		}
	}
	keys := slices.SortedFunc(maps.Keys(m.tracks), func(a, b trackKey) int {
		return cmp.Or(slices.Index(stageOrder, a.name)-slices.Index(stageOrder, b.name), cmp.Compare(a.device, b.device))
	})
	busiest := 0.0
	for _, key := range keys {
		t := m.tracks[key]
		activity := Activity{key.name, key.device, t.calls, t.seconds, t.bytes}
		switch key.kind {
		case ofKernel:
			r.Kernels = append(r.Kernels, activity)
		case ofTransfer:
			r.Transfers = append(r.Transfers, activity)
		case ofStage:
			threads := float64(max(t.threads, 1))
			stage := Stage{key.name, key.device, t.seconds / threads, min(t.seconds/threads/r.Seconds, 1)}
			if r.Stages = append(r.Stages, stage); stage.Busy > busiest {
				busiest, r.Bottleneck = stage.Busy, stage.Name
			}
			busy := slices.Clone(t.bins[:int(math.Ceil(r.Seconds/m.step))])
			for i := range busy {
				busy[i] = min(max(busy[i]/m.step/threads, 0), 1)
			}
			r.Timeline.Lanes = append(r.Timeline.Lanes, Strip{key.name, key.device, busy})
		}
	}
	for _, table := range [][]Activity{r.Kernels, r.Transfers} {
		slices.SortFunc(table, func(a, b Activity) int { return cmp.Compare(b.Seconds, a.Seconds) })
	}
}
