package codec

import (
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"gogpu/gogpu/fault"
)

// DefaultMaxPixels is the size of the largest image that is read without being asked for: 16,384 × 16,384.
const DefaultMaxPixels = 1 << 28

// Header is what a file says about its image. It keeps no reference to the file's bytes.
type Header struct {
	Format      Format
	Shape           // once upright
	Orientation int // as in EXIF, from 1 (upright already) to 8
	JPEG        JPEGInfo

	profile []byte // ICC
}

// Stored is the size of the image before it is turned upright.
func (h Header) Stored() (width, height int) {
	if h.Orientation >= 5 {
		return h.Height, h.Width
	}
	return h.Width, h.Height
}

// Scratch estimates the memory that Decode takes besides its result.
func (h Header) Scratch() int64 {
	perPixel := int64(h.Depth / 8)
	if h.Channels > 1 {
		perPixel *= 4
	}
	switch {
	case h.JPEG.Progressive: // every coefficient is kept, as an int32
		perPixel += 4 * int64(h.JPEG.Components)
	case h.Format != JPEG: // a pass of an interlaced image, or a strip that is the whole of it
		perPixel *= 2
	}
	return perPixel * h.pixels()
}

// Probe reads a file's header, and refuses an image of more than maxPixels, or DefaultMaxPixels if that is 0.
func Probe(data []byte, maxPixels int64) (h Header, err error) {
	format, known := Sniff(data)
	if !known {
		return h, unrecognised(data)
	}
	h = Header{Format: format, Shape: Shape{Depth: 8}, Orientation: 1}
	if err := guarded(format, func() error { return readers[format].probe(data, &h) }); err != nil {
		return Header{}, err
	}
	h.Width, h.Height = h.Stored() // the same swap turns a stored size upright
	if maxPixels == 0 {
		maxPixels = DefaultMaxPixels
	}
	switch {
	case h.Width <= 0 || h.Height <= 0:
		return Header{}, fault.Value.Errorf("a damaged %s file: its size is %d × %d", format, h.Width, h.Height)
	case int64(h.Width) > maxPixels/int64(h.Height):
		return Header{}, fault.Value.Errorf("it is %d × %d, and the limit is %s pixels: raise it with max_pixels= or --max-pixels", h.Width, h.Height, grouped(maxPixels))
	case h.pixels() > hostMemory() || h.Bytes()+h.Scratch() > hostMemory():
		// Go cannot recover from a failed allocation.
		return Header{}, fault.OutOfMemory.Errorf("%d × %d pixels cannot be decoded in this machine's %s of memory", h.Width, h.Height, fault.Bytes(hostMemory()))
	}
	return h, nil
}

func grouped(n int64) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

var hostMemory = sync.OnceValue(func() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return math.MaxInt64 >> 8
	}
	return int64(info.Totalram+info.Totalswap) * int64(info.Unit)
})

func unrecognised(data []byte) error {
	if len(data) == 0 {
		return fault.Value.Errorf("the file is empty")
	}
	for _, other := range []struct {
		offset      int
		magic, name string
	}{
		{0, "GIF8", "GIF"}, {4, "ftypavi", "AVIF"}, {4, "ftyphei", "HEIC"}, {4, "ftypmif1", "HEIF"},
		{0, "II+\x00", "BigTIFF"}, {0, "MM\x00+", "BigTIFF"}, {0, "\xff\x0a", "JPEG XL"}, {4, "JXL ", "JPEG XL"},
		{4, "jP  ", "JPEG 2000"}, {0, "%PDF", "PDF"}, {0, "<", "HTML or XML"}, {0, "version https://git-lfs", "a Git LFS pointer"},
	} {
		if at(data, other.offset, other.magic) {
			return fault.Value.Errorf("expected %s, got %s", formatNames, other.name)
		}
	}
	return fault.Value.Errorf("expected %s, got a file that starts with %+q", formatNames, data[:min(len(data), 8)])
}

// ErrTruncated is in the chain of the error for a file that ends too soon.
var ErrTruncated = errors.New("truncated")

// unsupported is a valid feature of a format that cannot be read.
type unsupported string

func (u unsupported) Error() string { return "unsupported feature: " + string(u) }

// guarded runs a parser, and words its failure. Parsers index without checking, because an index
// out of range can only mean that the file is damaged.
func guarded(format Format, parse func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case runtime.Error:
			err = fault.Value.Errorf("a damaged or truncated %s file", format)
		default:
			err = fault.Value.Errorf("a damaged %s file: %v", format, r)
		}
	}()
	if err = parse(); err == nil {
		return nil
	}
	text := strings.TrimPrefix(err.Error(), strings.ToLower(format.String())+": ")
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || strings.Contains(text, "not enough pixel data") {
		return fault.Value.Errorf("a %w %s file", ErrTruncated, format)
	}
	if _, feature, found := strings.Cut(text, "feature: "); found {
		return fault.Value.Errorf("a kind of %s that is not supported: %s", format, feature)
	}
	if _, detail, found := strings.Cut(text, "format: "); found {
		text = detail
	}
	return fault.Value.Errorf("a damaged %s file: %s", format, text)
}
