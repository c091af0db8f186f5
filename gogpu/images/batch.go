package images

import (
	"slices"
	"time"

	"gogpu/gogpu/nvjpeg"
)

// laneRoles gives the number of streams to each of the engines, the work that follows them, and the CUDA decoder.
// But one stream means one in all.
func laneRoles(streams int) []nvjpeg.Role {
	if streams == 1 {
		return []nvjpeg.Role{nvjpeg.ForEngines}
	}
	return slices.Concat(slices.Repeat([]nvjpeg.Role{nvjpeg.ForEngines}, knob("H", 2*streams)), slices.Repeat([]nvjpeg.Role{nvjpeg.ForCUDA}, knob("C", streams)))
}

const (
	// A batch stops growing at these, once every engine has as many images as the others.
	maxBatch = 56
	// It stops at hugeBytes in any case.
	hugeBytes = 256 << 20
	// linger is how long a lane waits for the images that would keep the other engines busy.
	linger = time.Millisecond
)

var batchBytes int64 = 32 << 20

// pull waits for one task, and adds more from the same queue.
func (l *lane) pull() []*task {
	var t *task
	from, most, multiple := l.job.decoded, maxBatch, 1
	select {
	case t = <-from:
	case t = <-l.forEngines:
		l.starting(func() { multiple = l.jpeg.Engines() })
		if from = l.forEngines; multiple == 0 {
			most, multiple = nvjpeg.Depth, 1
		}
	case t = <-l.forCUDA:
		from, most = l.forCUDA, knob("CB", nvjpeg.Depth)
	case <-l.ctx.Done():
		return nil
	}
	// Lanes that filled their batches at the same time would each get a part of one.
	if multiple > 1 {
		l.filling.Lock()
		defer l.filling.Unlock()
	}
	batch, patience := []*task{t}, time.NewTimer(time.Duration(knob("L", 1000))*time.Microsecond)
	defer patience.Stop()
	for bytes := t.Header.Bytes(); bytes < hugeBytes; batch, bytes = append(batch, t), bytes+t.Header.Bytes() {
		if len(batch)%multiple != 0 {
			select {
			case t = <-from:
				continue
			case <-patience.C:
				return batch
			}
		}
		if len(batch) >= most || bytes >= batchBytes || len(from) < multiple {
			break
		}
		select {
		case t = <-from:
		default:
			return batch
		}
	}
	return batch
}
