package images

import (
	"errors"
	"io"
	"os"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/images/files"
	"gogpu/gogpu/store"
)

// issue makes the tasks. The room in undelivered bounds their number.
func (j *Job) issue() {
	turn := make(chan struct{})
	close(turn)
	for index := range j.sources {
		t := &task{
			Item: Item{Index: index, Worker: -1},
			turn: turn, nextTurn: make(chan struct{}), read: make(chan struct{}), done: make(chan struct{}),
		}
		select {
		case j.undelivered <- t:
		case <-j.ctx.Done():
			return
		}
		j.unread <- t
		j.unadmitted <- t
		turn = t.nextTurn
	}
}

func (j *Job) prefetch() {
	for {
		t, ok := receive(j.ctx, j.unread)
		if !ok {
			return
		}
		t.Err = j.read(t)
		close(t.read)
	}
}

func (j *Job) read(t *task) error {
	source := j.sources[t.Index]
	var file *os.File
	size := int64(len(source.Data))
	err := j.meter.onHost(stageRead, readers, func() (err error) {
		if j.options.Sink != nil {
			t.Output, t.Skipped = j.options.Sink.Skip(t.Index)
		}
		if source.Path != "" && !t.Skipped {
			file, size, err = openImage(source.Path)
		}
		return err
	})
	if file != nil {
		defer file.Close() //nolint:errcheck // it was only read
	}
	if _, ok := receive(j.ctx, t.turn); !ok {
		return j.ctx.Err()
	}
	if err == nil && !t.Skipped {
		t.fileShare, err = j.fileBudget.take(j.ctx, size)
	}
	if close(t.nextTurn); err != nil || t.Skipped {
		return err
	}
	// The first pinned memory waits for the GPU to open, which is no fault of the disk's.
	if t.file, err = j.files.take(size); err != nil {
		return err
	}
	return j.meter.onHost(stageRead, readers, func() (err error) {
		if file != nil {
			err = j.readFile(t.file, file)
		} else {
			err = j.copyData(t.file, source.Data)
		}
		if err != nil {
			return err
		}
		j.mu.Lock()
		j.tally.BytesRead += t.file.Len
		j.mu.Unlock()
		if t.Header, err = codec.Probe(t.file.Bytes(), j.options.MaxPixels); err != nil {
			return err
		}
		t.forGPU = j.hasGPU && t.Header.PlainJPEG() && codec.LooksWhole(t.file.Bytes(), j.options.Strict)
		return j.filter.fits(t.Header.Shape)
	})
}

func openImage(path string) (file *os.File, size int64, err error) {
	file, size, err = store.OpenFile(path)
	switch {
	case err != nil:
	case size > files.MaxBytes:
		err = fault.Value.Errorf("expected a file of at most %s, got %s", fault.Bytes(files.MaxBytes), fault.Bytes(size))
	case size > fileSlab:
		// A film under an image's name is refused by its first bytes.
		start := make([]byte, 64)
		if _, err := file.ReadAt(start, 0); err != nil {
			return file, 0, store.Cause(err)
		}
		if _, known := codec.Sniff(start); !known {
			_, err = codec.Probe(start, 0)
		}
	}
	return file, size, err
}

func (j *Job) readFile(into *Block, file *os.File) error {
	for done := int64(0); done < into.Len && j.ctx.Err() == nil; {
		n, err := file.Read(into.Bytes()[done:min(done+fileSlab, into.Len)])
		if done += int64(n); errors.Is(err, io.EOF) {
			into.Len = done // the file has shrunk, and the decoder will say what it lacks
		} else if err != nil {
			return store.Cause(err)
		}
	}
	return j.ctx.Err()
}

// copyData frees the later stages from the caller's memory, which could change under a decoder that has checked it.
func (j *Job) copyData(into *Block, data []byte) error {
	j.reading.RLock()
	defer j.reading.RUnlock()
	if j.ctx.Err() == nil {
		copy(into.Bytes(), data)
	}
	return j.ctx.Err()
}
