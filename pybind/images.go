package pybind

import (
	"context"
	"encoding/hex"
	"strings"
	"time"

	"gogpu/gogpu/images"
	"gogpu/gogpu/images/files"
	"gogpu/gogpu/nvjpeg"
	"gogpu/gogpu/tensor"
)

// FindNvjpeg says which nvJPEG a pipeline would use, or why there is none.
func FindNvjpeg() (nvjpeg.Installed, error) { return nvjpeg.Find() }

// ImagesStart starts a pipeline on ListImages's result. sink is the number of a handle to an
// images.Sink, or 0. limits are the JPEG quality, the most pixels in an image and the memory budget, each 0 for its default.
func ImagesStart(listing Handle, weight *Value, border string, devices []int64, streams, sink int64,
	pixels, encoded, strict bool, limits []int64,
) (Handle, error) {
	w, err := arrays("images.convolve", named{"weight", weight})
	if err != nil {
		return 0, err
	}
	o := images.Options{
		Weight: &w[0], Border: border, Streams: int(streams), Pixels: pixels, Encoded: encoded, Strict: strict,
		Quality: int(limits[0]), MaxPixels: limits[1], Memory: limits[2], Devices: deviceList(devices),
	}
	if sink != 0 {
		if o.Sink, err = lookUp[images.Sink](Handle(sink)); err != nil {
			return 0, err
		}
	}
	l, err := resultOf[*files.Listing](listing)
	if err != nil {
		return 0, err
	}
	sources := make([]images.Source, len(l.Inputs))
	for i, in := range l.Inputs {
		sources[i] = images.Source{Path: in.Anchored, Data: in.Data}
	}
	j, err := images.Start(sources, o)
	if err != nil {
		return 0, err
	}
	// The collector must not wait for a decoder.
	return keep(j, func() { j.Cancel(); go j.Close() }), nil
}

// ImageItem is an images.Item. Output is hexadecimal.
type ImageItem struct {
	Index                                           int
	Error, Output                                   string
	Skipped                                         bool
	Height, Width, Channels, ItemSize, EncodedBytes int64
	Pixels, Encoded                                 *Memory
}

// ImageItems are the next items.
type ImageItems struct{ Items []ImageItem }

func keepBlock(b *images.Block) *Memory {
	if b == nil {
		return nil
	}
	h := keep(b, b.Release)
	return &Memory{Handle: h, Ptr: int64(b.Ptr), Device: tensor.Host}
}

// ImagesNext waits up to ms for items.
func ImagesNext(h Handle, ms int64) (ImageItems, error) {
	j, err := lookUp[*images.Job](h)
	if err != nil {
		return ImageItems{}, err
	}
	items, _, err := j.Next(time.Duration(ms) * time.Millisecond)
	next := ImageItems{make([]ImageItem, len(items))}
	for i, item := range items {
		s := item.Header.Shape
		next.Items[i] = ImageItem{
			Index: item.Index, Output: hex.EncodeToString([]byte(item.Output)), Skipped: item.Skipped,
			Pixels: keepBlock(item.Pixels), Encoded: keepBlock(item.Encoded),
			Height: int64(s.Height), Width: int64(s.Width), Channels: int64(s.Channels), ItemSize: int64(s.Depth / 8),
		}
		if item.Err != nil {
			next.Items[i].Error = strings.ToValidUTF8(item.Err.Error(), "\ufffd")
		}
		if item.Encoded != nil {
			next.Items[i].EncodedBytes = item.Encoded.Len
		}
	}
	return next, err
}

// ImagesClose stops a job, and frees all but the items that it has delivered. A kernel that is being compiled
// cannot be stopped, so in a hurry it waits only half a second, and the rest is freed later.
func ImagesClose(h Handle, hurry bool) (Pending, error) {
	j, err := lookUp[*images.Job](h)
	if err != nil {
		return 0, err
	}
	j.Cancel()
	return job(func(context.Context) error {
		closed := make(chan struct{})
		go func() { j.Close(); close(closed) }()
		var timeout <-chan time.Time
		if hurry {
			timeout = time.After(500 * time.Millisecond)
		}
		select {
		case <-closed:
		case <-timeout:
		}
		return nil
	}), nil
}

// ImagesReport says how a job has gone so far.
func ImagesReport(h Handle) (images.Report, error) {
	j, err := lookUp[*images.Job](h)
	if err != nil {
		return images.Report{}, err
	}
	return j.Report(), nil
}
