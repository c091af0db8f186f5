package pybind

import (
	"context"
	"encoding/hex"

	"gogpu/gogpu/images/files"
	"gogpu/gogpu/tensor"
)

// SpansOf returns the address and the length of each dense vector of bytes, in turn. NumPy takes microseconds to tell an address.
func SpansOf(vectors []Value) (spans []int64) {
	for i := range vectors {
		spans = append(spans, vectors[i].Ptr, vectors[i].Shape[0])
	}
	return spans
}

// ListImages expands the folders among a run's sources. An empty path stands for bytes in memory: the next address and
// length in spans, which must stay valid until the outputs are closed.
func ListImages(hexPaths []string, spans []int64, hexOutDir string) (Handle, Pending) {
	sources := make([]files.Input, len(hexPaths))
	for i, path := range hexPaths {
		if sources[i].Path = unhex(path); path == "" {
			sources[i].Data, spans = tensor.Slice[byte](uintptr(spans[0]), spans[1]), spans[2:]
		}
	}
	return later(func(ctx context.Context) (*files.Listing, error) { return files.List(ctx, sources, unhex(hexOutDir)) })
}

// ImageListing is a run's paths, in hexadecimal, and a count by extension of the files that were passed over.
type ImageListing struct {
	Paths   []string
	Ignored map[string]int
}

// ListedImages returns ListImages's result.
func ListedImages(listing Handle) (ImageListing, error) {
	l, err := resultOf[*files.Listing](listing)
	if err != nil {
		return ImageListing{}, err
	}
	paths := make([]string, len(l.Inputs))
	for i, in := range l.Inputs {
		paths[i] = hex.EncodeToString([]byte(in.Path))
	}
	return ImageListing{paths, l.Ignored}, nil
}

// ImageSink is a handle and its number, which ImagesStart takes.
type ImageSink struct {
	Handle Handle
	ID     int64
}

// OpenOutputs returns the sink that writes a listing's results to a folder. Releasing it unlocks the folder.
func OpenOutputs(listing Handle, hexDir, settings string, resume, overwrite bool) (ImageSink, Pending, error) {
	l, err := resultOf[*files.Listing](listing)
	if err != nil {
		return ImageSink{}, 0, err
	}
	o := files.NewOutputs(unhex(hexDir), l.Inputs, files.Options{Settings: settings, Resume: resume, Overwrite: overwrite})
	h := keep(o, o.Close)
	return ImageSink{h, int64(h)}, job(o.Open), nil
}
