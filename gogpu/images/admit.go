package images

// route chooses a decoder, by the file alone. nvJPEG's two round differently, and a file should give the same pixels
// in every run. Nor would it help to give the CUDA decoder a share of what the engines can read: it spends
// milliseconds of a core on each image, which holds up those that follow it.
func (j *Job) route(t *task) queue {
	switch jpeg := t.Header.JPEG; {
	case !t.forGPU, jpeg.Subsampling == "411", jpeg.Subsampling == "410": // rare, and decoders differ in how they widen such chroma
		return j.undecoded
	case jpeg.Progressive, jpeg.SampledGrey: // the engines accept the second kind, and get it wrong
		return j.forCUDA
	}
	return j.forEngines
}

// admit lets images past the prefetcher, in input order, as the budget for pixels allows.
func (j *Job) admit() {
	for {
		t, ok := receive(j.ctx, j.unadmitted)
		if ok {
			_, ok = receive(j.ctx, t.read)
		}
		if !ok {
			return
		}
		if t.Err != nil || t.Skipped {
			j.finish(t, t.Err)
			continue
		}
		to, cost := j.route(t), t.Header.Bytes()
		if to == j.undecoded || isClosed(j.shareJPEGs) {
			cost = 2*cost + t.Header.Scratch()
		}
		var err error
		if t.pixelShare, err = j.pixelBudget.take(j.ctx, cost); err == nil && j.options.Pixels {
			// Taken here, the ring's blocks are in the order of delivery, and it reaches its full size at once.
			err = j.needPixels(t)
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
		t.Pixels, err = j.pixels.take(t.Header.Bytes())
	}
	return err
}
