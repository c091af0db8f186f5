// Package codec reads and writes image files on the host.
//
// Pixels are upright and dense, (height, width, channels), in uint8 or native-endian uint16. The channels are grey,
// grey and alpha, RGB, or RGB and alpha. Alpha is never premultiplied.
package codec

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"gogpu/gogpu/tensor"
)

// Format is a kind of image file.
type Format uint8

// The formats.
const (
	JPEG Format = iota
	PNG
	TIFF
	WebP
	BMP
)

var formats = [...]struct {
	name       string
	extensions []string
}{
	JPEG: {"JPEG", []string{".jpg", ".jpeg", ".jpe", ".jfif"}},
	PNG:  {"PNG", []string{".png"}},
	TIFF: {"TIFF", []string{".tif", ".tiff"}},
	WebP: {"WebP", []string{".webp"}},
	BMP:  {"BMP", []string{".bmp"}},
}

const formatNames = "JPEG, PNG, TIFF, WebP or BMP"

func (f Format) String() string { return formats[f].name }

// Extension is the usual ending of a file's name, with its dot.
func (f Format) Extension() string { return formats[f].extensions[0] }

// FormatOf returns the format that a file's name promises.
func FormatOf(name string) (Format, bool) {
	extension := strings.ToLower(filepath.Ext(name))
	for f := range formats {
		if slices.Contains(formats[f].extensions, extension) {
			return Format(f), true
		}
	}
	return 0, false
}

// SniffBytes is how much of a file's start Sniff needs.
const SniffBytes = 32

// Sniff returns the format that a file's first bytes show.
func Sniff(data []byte) (Format, bool) {
	switch {
	case at(data, 0, "\xff\xd8\xff"):
		return JPEG, true
	case at(data, 0, pngSignature):
		return PNG, true
	case at(data, 0, "II*\x00"), at(data, 0, "MM\x00*"):
		return TIFF, true
	case at(data, 0, "RIFF") && at(data, 8, "WEBP"):
		return WebP, true
	case at(data, 0, "BM") && at(data, 15, "\x00\x00\x00"):
		return BMP, true
	}
	return 0, false
}

func at(data []byte, offset int, text string) bool {
	return offset <= len(data) && bytes.HasPrefix(data[offset:], []byte(text))
}

// Shape describes pixels in memory.
type Shape struct {
	Width, Height, Channels int
	Depth                   int // bits in a sample: 8 or 16
}

// Bytes is the size of the pixels.
func (s Shape) Bytes() int64 { return s.pixels() * int64(s.pixelBytes()) }

// DType is the type of a sample.
func (s Shape) DType() tensor.DType {
	if s.Depth == 16 {
		return tensor.Uint16
	}
	return tensor.Uint8
}

// HasAlpha reports whether the last channel is alpha.
func (s Shape) HasAlpha() bool { return s.Channels%2 == 0 }

func (s Shape) pixels() int64   { return int64(s.Width) * int64(s.Height) }
func (s Shape) pixelBytes() int { return s.Channels * s.Depth / 8 }
