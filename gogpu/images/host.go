package images

import (
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/images/codec"
)

const decoderGo = "go"

// decodeOnHost is one of Go's decoders.
func (j *Job) decodeOnHost() {
	var forEngines, forCUDA queue
	for shared := j.shareJPEGs; j.ctx.Err() == nil; {
		var t *task
		select {
		case t = <-j.undecoded:
		case t = <-forEngines:
		case t = <-forCUDA:
		case <-shared:
			forEngines, forCUDA, shared = j.forEngines, j.forCUDA, nil
			continue
		case <-j.ctx.Done():
			return
		}
		err := j.meter.onHost(stageDecode, cpu.Workers(), func() (err error) {
			if t.decoded, err = j.pixels.take(t.Header.Bytes()); err != nil {
				return err
			}
			return codec.Decode(j.ctx, t.file.Bytes(), t.Header, t.decoded.Bytes())
		})
		if err != nil {
			j.finish(t, err)
			continue
		}
		t.Decoder = decoderGo
		t.dropFile()
		j.decoded <- t
	}
}

// forward takes an image that a worker is done with.
func (j *Job) forward(t *task) {
	if j.options.Sink == nil && (t.Encoded != nil || !j.options.Encoded) {
		j.finish(t, nil)
		return
	}
	t.dropInputs()
	j.filtered <- t
}

// store encodes what no GPU has, and writes.
func (j *Job) store() {
	var scratch []byte
	for {
		t, ok := receive(j.ctx, j.filtered)
		if !ok {
			return
		}
		var err error
		if t.Encoded == nil {
			err = j.meter.onHost(stageEncode, cpu.Workers(), func() (err error) {
				if scratch, err = codec.Encode(j.ctx, scratch[:0], t.Pixels.Bytes(), t.Header, j.options.Quality); err != nil {
					return err
				}
				return j.keepEncoded(t, scratch)
			})
			if cap(scratch) > fileSlab {
				scratch = nil
			}
		}
		if err == nil && j.options.Sink != nil {
			err = j.meter.onHost(stageWrite, cpu.Workers(), func() (err error) {
				t.Output, err = j.options.Sink.Write(t.Index, t.Header.Output(), t.Encoded.Bytes())
				return err
			})
		}
		if endsRun(err) {
			j.stop(err)
			return
		}
		j.finish(t, err)
	}
}

func (j *Job) keepEncoded(t *task, file []byte) (err error) {
	if t.Encoded, err = j.encoded.take(int64(len(file))); err == nil {
		copy(t.Encoded.Bytes(), file)
	}
	return err
}
