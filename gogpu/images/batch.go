package images

import (
	"slices"
	"time"

	"gogpu/gogpu/nvjpeg"
)

// laneRoles provides that many streams for each of three: the engines, the work that follows them, and the CUDA
// decoder. A lane does the first two in turn. One stream, though, means one in all.
func laneRoles(streams int) []nvjpeg.Role {
	if streams == 1 {
		return []nvjpeg.Role{nvjpeg.ForEngines}
	}
	return slices.Concat(slices.Repeat([]nvjpeg.Role{nvjpeg.ForEngines}, 2*streams), slices.Repeat([]nvjpeg.Role{nvjpeg.ForCUDA}, streams))
}

const (
	// A batch stops growing at these, once every engine has as many images as the others.
	maxBatch, batchBytes = 56, 32 << 20
	// It stops at hugeBytes in any case.
	hugeBytes = 256 << 20
	// linger is how long a lane waits for the images that would keep the other engines busy.
	linger = time.Millisecond
)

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
		from, most = l.forCUDA, nvjpeg.Depth
	case <-l.ctx.Done():
		return nil
	}
	// Lanes that filled their batches at the same time would each get a part of one.
	if multiple > 1 {
		l.filling.Lock()
		defer l.filling.Unlock()
	}
	batch, patience := []*task{t}, time.NewTimer(linger)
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
