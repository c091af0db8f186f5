package pybind

import (
	"context"
	"encoding/hex"

	"gogpu/gogpu/images/files"
)

// ListImages expands the folders among a run's sources. An empty path stands for the next of `data`, which are dense
// vectors of bytes that must last until the job and its outputs are closed.
func ListImages(hexPaths []string, data []Value, hexOutDir string) (Handle, Pending) {
	sources := make([]files.Input, len(hexPaths))
	for i, path := range hexPaths {
		if sources[i].Path = unhex(path); path == "" {
			sources[i].Data, data = data[0].bytes(), data[1:]
		}
	}
	return later(func(ctx context.Context) (*files.Listing, error) { return files.List(ctx, sources, unhex(hexOutDir)) })
}

// ImageListing counts a run's inputs, and by extension the files that were passed over.
type ImageListing struct {
	Count   int
	Ignored map[string]int
}

// ListedImages describes ListImages's result.
func ListedImages(listing Handle) (ImageListing, error) {
	l, err := resultOf[*files.Listing](listing)
	if err != nil {
		return ImageListing{}, err
	}
	return ImageListing{len(l.Inputs), l.Ignored}, nil
}

// ListedPath returns an input's path as it was given, in hexadecimal.
func ListedPath(listing Handle, index int64) (string, error) {
	l, err := resultOf[*files.Listing](listing)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString([]byte(l.Inputs[index].Path)), nil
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
