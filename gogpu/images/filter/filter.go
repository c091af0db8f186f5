// Package filter makes the weights of image filters: by name, from text, or from a .npy file.
package filter

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/ops"
	"gogpu/gogpu/tensor"
)

// Filter is dense weights of shape (kh, kw) or (channels, kh, kw).
type Filter struct {
	Shape  []int64
	Values []float64
}

// MaxFileBytes is the size of the largest filter file.
const MaxFileBytes = 1 << 20

// Make returns the filter that spec stands for: a name, else a file, else the numbers themselves.
// Only named filters take parameters.
func Make(spec string, parameters map[string]float64, normalize bool) (f Filter, err error) {
	if kind, known := lookUp(spec); known {
		f, err = kind.make(parameters)
	} else if f, err = given(spec); err == nil && len(parameters) > 0 {
		err = fault.Value.Errorf("%s is for named filters, and this one is a matrix", slices.Sorted(maps.Keys(parameters))[0])
	}
	if err != nil {
		return Filter{}, err
	}
	if normalize {
		err = f.normalize()
	}
	for _, v := range f.Values {
		if !(math.Abs(v) <= math.MaxFloat32) && err == nil {
			err = fault.Value.Errorf("expected a filter of finite float32 weights, got %g", v)
		}
	}
	return f, err
}

var (
	digit        = regexp.MustCompile(`\d`)
	likeFileName = regexp.MustCompile(`^[^\n]*\.[A-Za-z]{2,}$|^[\w./~-]*[A-Za-df-z][\w./~:=-]*$`)
)

func given(spec string) (Filter, error) {
	data, err := readFile(spec)
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case absent && (!digit.MatchString(spec) || likeFileName.MatchString(spec)):
		return Filter{}, fault.Value.Errorf("expected a filter's name (%s), a file that exists, or numbers, got %.200q", strings.Join(Names(), ", "), spec)
	case absent:
		return checked("the filter", Parse, []byte(spec))
	case err != nil:
		return Filter{}, fault.Value.Errorf("cannot read the filter %q: %w", spec, err)
	case strings.HasPrefix(string(data), npyMagic) || strings.EqualFold(filepath.Ext(spec), ".npy"):
		return checked(fmt.Sprintf("the filter %q", spec), readNpy, data)
	}
	return checked(fmt.Sprintf("the filter %q", spec), Parse, data)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %s", fault.Bytes(MaxFileBytes))
	}
	return data, errors.Unwrap(err)
}

func checked(what string, read func([]byte) (Filter, error), data []byte) (Filter, error) {
	f, err := read(data)
	if err != nil {
		return Filter{}, fault.Value.Errorf("cannot read %s: %w", what, err)
	}
	if sides := f.Shape[len(f.Shape)-2:]; slices.Min(f.Shape) < 1 || slices.Max(sides) > ops.MaxFilter {
		return Filter{}, fault.Value.Errorf("expected %s to be from 1×1 to %d×%d, got the shape %s", what, ops.MaxFilter, ops.MaxFilter, tensor.FormatShape(f.Shape))
	}
	return f, nil
}

// normalize makes each channel's weights sum to 1, which keeps an image's brightness.
func (f Filter) normalize() error {
	for weights := range slices.Chunk(f.Values, int(f.Shape[len(f.Shape)-2]*f.Shape[len(f.Shape)-1])) {
		var sum, magnitude float64
		for _, w := range weights {
			sum, magnitude = sum+w, magnitude+math.Abs(w)
		}
		if math.Abs(sum) <= 1e-6*magnitude {
			return fault.Value.Errorf("cannot normalize a filter whose weights sum to 0")
		}
		for i := range weights {
			weights[i] /= sum
		}
	}
	return nil
}
