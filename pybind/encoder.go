package pybind

import (
	"context"
	"slices"
	"sync/atomic"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode"
	"gogpu/gogpu/encode/seeded"
	"gogpu/gogpu/tensor"
)

func encoderOf(h Handle) (*encode.Encoder, error) { return openOf[*encode.Encoder](h) }

// EncoderOpen loads the model in a folder, whose name is hexadecimal.
func EncoderOpen(folder, name, dtype string, maxTokens int64, devices []int64) (Handle, Pending) {
	path, o := unhex(folder), encode.Options{Name: unhex(name), DType: dtype, MaxTokens: int(maxTokens), Devices: deviceList(devices)}
	return keepOpen(func(ctx context.Context) (*encode.Encoder, error) { return encode.Open(ctx, path, o) })
}

// EncoderWeightFiles checks a model, and names the files of its weights.
func EncoderWeightFiles(folder, name string) ([]string, error) {
	return encode.WeightFiles(unhex(folder), encode.Options{Name: unhex(name)})
}

// EncoderState describes an encoder. Counts are the texts that each device has taken.
type EncoderState struct {
	Dim, MaxTokens int
	Dtype          string
	Devices        []int
	Counts         []int64
}

// EncoderInfo describes an encoder.
func EncoderInfo(h Handle) (EncoderState, error) {
	e, err := encoderOf(h)
	if err != nil {
		return EncoderState{}, err
	}
	return EncoderState{e.Dim(), e.MaxTokens(), e.DType().String(), e.Devices(), e.Counts()}, nil
}

// textInput takes at most one prompt.
func textInput(texts []string, role int64, prompt []string) encode.Input {
	in := encode.Input{Texts: texts, Role: encode.Role(role)}
	if len(prompt) > 0 {
		in.Prompt = new(prompt[0])
	}
	return in
}

// EncoderEncode fills out, which is a vector for a text `alone`. It counts the texts that are done in `progress`,
// a dense host array of one int64.
func EncoderEncode(h Handle, texts []string, alone bool, role int64, prompt []string, out, progress *Value, placement []int64) (Pending, error) {
	in, done := textInput(texts, role, prompt), &tensor.Slice[int64](uintptr(progress.Ptr), 1)[0]
	in.Progress = func(texts int) { atomic.AddInt64(done, int64(texts)) }
	return submitEncoding(h, in, alone, out, placement)
}

// EncoderEncodeTokens fills out. ids and lengths are dense host vectors of int32.
func EncoderEncodeTokens(h Handle, ids, lengths, out *Value, placement []int64) (Pending, error) {
	own := func(v *Value) []int32 { return slices.Clone(tensor.Slice[int32](uintptr(v.Ptr), v.Shape[0])) }
	return submitEncoding(h, encode.Input{IDs: own(ids), Lengths: own(lengths)}, false, out, placement)
}

func submitEncoding(h Handle, in encode.Input, alone bool, out *Value, placement []int64) (Pending, error) {
	e, err := encoderOf(h)
	if err != nil {
		return 0, err
	}
	const op = "Encoder.encode"
	o, err := arrays(op, named{"out", out})
	if err != nil {
		return 0, err
	}
	if row, dim := &o[0], int64(e.Dim()); alone {
		if err := dispatch.CheckResult(op, row, tensor.Float32, []int64{dim}); err != nil {
			return 0, err
		}
		row.Shape, row.Strides = []int64{1, dim}, []int64{dim * row.Strides[0], row.Strides[0]}
	}
	c, err := e.Plan(request(placement), in, &o[0])
	if err != nil {
		return 0, err
	}
	out.Flags |= flagWritten
	return submit(c, o)
}

// EncoderTokenize finds token ids, for EncoderTokens.
func EncoderTokenize(h Handle, texts []string, role int64, prompt []string) (Handle, Pending, error) {
	e, err := encoderOf(h)
	if err != nil {
		return 0, 0, err
	}
	in := textInput(texts, role, prompt)
	result, pending := later(func(ctx context.Context) (encode.Input, error) { return e.Tokenize(ctx, in) })
	return result, pending, nil
}

// EncoderTokens returns each text's ids.
func EncoderTokens(result Handle) ([][]int32, error) {
	in, err := resultOf[encode.Input](result)
	rows := make([][]int32, len(in.Lengths))
	for i, length := range in.Lengths {
		rows[i], in.IDs = in.IDs[:length], in.IDs[length:]
	}
	return rows, err
}

// EncoderClose frees an encoder's memory, once the batches that are under way have ended.
func EncoderClose(h Handle) (Pending, error) {
	e, err := encoderOf(h)
	if err != nil {
		return 0, err
	}
	return job(func(context.Context) error { e.Close(); return nil }), nil
}

// EncoderWriteSeeded writes a model with random weights. sizes are the fields of a seeded.Shape.
func EncoderWriteSeeded(folder string, sizes []int64, seed int64) Pending {
	path, s := unhex(folder), deviceList(sizes)
	shape := seeded.Shape{Hidden: s[0], Heads: s[1], Layers: s[2], Intermediate: s[3], Vocabulary: s[4], MaxTokens: s[5]}
	return job(func(context.Context) error { return seeded.Write(path, shape, uint64(seed)) })
}
