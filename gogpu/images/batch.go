package images

import (
	"hash/crc32"
	"slices"
	"time"

	"gogpu/gogpu/nvjpeg"
)

// laneRoles gives each of nvJPEG's two decoders the number of streams, except that one stream means one in all.
func laneRoles(streams int) []nvjpeg.Role {
	nvjpeg.MinGPUHuffman = knob("HH", 0)<<30 + 65536
	roles := slices.Repeat([]nvjpeg.Role{nvjpeg.ForEngines}, knob("H", streams))
	if streams == 1 {
		return roles
	}
	return append(roles, slices.Repeat([]nvjpeg.Role{nvjpeg.ForCUDA}, knob("C", streams))...)
}

// The hardware engines alone cannot fill the bus, so the CUDA decoder takes one in cudaShare of the larger JPEGs.
var cudaShare, minSharedBytes = uint32(4), int64(1 << 20)

// route chooses a decoder. The two of nvJPEG round differently, so the choice rests on the file alone and
// not on which is free: the same file then gives the same pixels in every run.
func (j *Job) route(t *task) queue {
	file := t.file.Bytes()
	switch {
	case !t.forGPU:
		return j.undecoded
	case t.Header.JPEG.Progressive,
		t.Header.JPEG.SampledGrey, // the engines accept these, and get them wrong
		t.Header.Bytes() >= minSharedBytes && crc32.ChecksumIEEE(file[len(file)/2:][:min(len(file)/2, 64)])%cudaShare == 0:
		return j.forCUDA
	}
	return j.forEngines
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
		if from, multiple = l.forEngines, l.jpeg.Engines(); multiple == 0 {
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
