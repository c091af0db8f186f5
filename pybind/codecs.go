package pybind

import (
	"context"
	"encoding/hex"

	"gogpu/gogpu/images/codec"
	"gogpu/gogpu/images/files"
	"gogpu/gogpu/images/filter"
	"gogpu/gogpu/tensor"
)

// unhex reads a path, which comes as hexadecimal bytes since it need not be UTF-8.
func unhex(text string) string {
	raw, _ := hex.DecodeString(text)
	return string(raw)
}

// bytes views a dense vector of them on the host.
func (v *Value) bytes() []byte { return tensor.Slice[byte](uintptr(v.Ptr), v.Shape[0]) }

type imageFile struct {
	data   []byte
	header codec.Header
}

// OpenImage reads a file and its header. With no path it takes the bytes of `data`, which must outlive the handle's use.
func OpenImage(hexPath string, data *Value, maxPixels int64) (Handle, Pending) {
	var given []byte
	if hexPath == "" {
		given = data.bytes()
	}
	return later(func(context.Context) (f imageFile, err error) {
		if f.data = given; hexPath != "" {
			if f.data, err = files.Read(unhex(hexPath)); err != nil {
				return f, err
			}
		}
		f.header, err = codec.Probe(f.data, maxPixels)
		return f, err
	})
}

// ImageShape describes the pixels of an open image.
func ImageShape(image Handle) (codec.Shape, error) {
	f, err := resultOf[imageFile](image)
	return f.header.Shape, err
}

// DecodeImage fills a dense host array of the image's shape. It takes OpenImage's data only so that C holds it.
func DecodeImage(image Handle, data, out *Value) (Pending, error) { //nolint:revive // the generated module needs a name for data
	f, err := resultOf[imageFile](image)
	if err != nil {
		return 0, err
	}
	o, err := arrays("read", named{"out", out})
	if err != nil {
		return 0, err
	}
	pixels := tensor.Slice[byte](o[0].Ptr, o[0].Bytes())
	return job(func(ctx context.Context) error { return codec.Decode(ctx, f.data, f.header, pixels) }), nil
}

// MakeFilter finds a filter by its name, its file or its text. It is a job because the file may be a pipe.
func MakeFilter(hexSpec string, names []string, values []float64, normalize bool) (Handle, Pending) {
	parameters := map[string]float64{}
	for i, name := range names {
		parameters[name] = values[i]
	}
	return later(func(context.Context) (filter.Filter, error) {
		return filter.Make(unhex(hexSpec), parameters, normalize)
	})
}

// FilterOf returns MakeFilter's result.
func FilterOf(h Handle) (filter.Filter, error) { return resultOf[filter.Filter](h) }
