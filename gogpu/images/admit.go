package images

import (
	"hash/crc32"

	"gogpu/gogpu/device/cpu"
)

// A gate lets images past the prefetcher, in input order, as its budget for pixels allows.
type gate struct {
	waiting queue
	budget  budget
	pixels  *ring
}

// The engines alone cannot fill the bus, so the CUDA decoder takes one in cudaShare of the JPEGs of middling size.
// It spends milliseconds of a core on each, so it would hold up a host with few cores, or a run of large images.
const minSharedBytes, maxSharedBytes, minSharingCores = 1 << 20, 8 << 20, 12

var cudaShare = uint32(8)

// shared rests on the file alone, and not on which decoder is free: the two round differently, and
// a file should give the same pixels in every run.
func (t *task) shared() bool {
	file, bytes := t.file.Bytes(), t.Header.Bytes()
	return t.forGPU && bytes >= minSharedBytes && bytes <= maxSharedBytes && cpu.Workers() >= minSharingCores &&
		crc32.ChecksumIEEE(file[len(file)/2:][:min(len(file)/2, 64)])%cudaShare == 0
}

// route chooses a decoder.
func (j *Job) route(t *task) queue {
	switch {
	case !t.forGPU:
		return j.undecoded
	case t.Header.JPEG.Progressive, t.shared(),
		t.Header.JPEG.SampledGrey: // the engines accept these, and get them wrong
		return j.forCUDA
	}
	return j.forEngines
}

// sort sends each image that has been read to a gate.
func (j *Job) sort() {
	for {
		t, ok := receive(j.ctx, j.unsorted)
		if ok {
			_, ok = receive(j.ctx, t.read)
		}
		switch {
		case !ok:
			return
		case t.Err != nil || t.Skipped:
			j.finish(t, t.Err)
		case t.shared() && 8*t.Header.Bytes() <= j.early.budget.size && !isClosed(j.shareJPEGs):
			j.early.waiting <- t
		default:
			j.main.waiting <- t
		}
	}
}

func (j *Job) admit(g *gate) {
	for {
		t, ok := receive(j.ctx, g.waiting)
		if !ok {
			return
		}
		to, cost := j.route(t), t.Header.Bytes()
		if to == j.undecoded || isClosed(j.shareJPEGs) {
			cost = 2*cost + t.Header.Scratch()
		}
		var err error
		if t.pixelShare, err = g.budget.take(j.ctx, cost); err == nil && j.options.Pixels {
			// Taken here, the ring's blocks are in the order of delivery, and it reaches its full size at once.
			t.Pixels, err = g.pixels.take(t.Header.Bytes())
		}
		if err != nil {
			j.finish(t, err)
			continue
		}
		to <- t
	}
}

// needPixels gives a task the host memory for its result.
func (j *Job) needPixels(t *task) (err error) {
	if t.Pixels == nil {
		t.Pixels, err = j.main.pixels.take(t.Header.Bytes())
	}
	return err
}
