package filter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"gogpu/gogpu/tensor"
)

const npyMagic = "\x93NUMPY"

var (
	npyType    = regexp.MustCompile(`'descr':\s*'([<>|=])(\w+)'`)
	npyFortran = regexp.MustCompile(`'fortran_order':\s*True`)
	npyShape   = regexp.MustCompile(`'shape':\s*\(([\d\s,L]*)\)`)
	digits     = regexp.MustCompile(`\d+`)
	npyTypes   = map[string]tensor.DType{
		"b1": tensor.Bool, "i1": tensor.Int8, "i2": tensor.Int16, "i4": tensor.Int32, "i8": tensor.Int64,
		"u1": tensor.Uint8, "u2": tensor.Uint16, "u4": tensor.Uint32, "u8": tensor.Uint64,
		"f2": tensor.Float16, "f4": tensor.Float32, "f8": tensor.Float64,
	}
)

func readNpy(data []byte) (Filter, error) {
	if len(data) < 12 || string(data[:6]) != npyMagic {
		return Filter{}, errors.New("it is not a .npy file: write it with numpy.save")
	}
	start, length := 10, int(binary.LittleEndian.Uint16(data[8:]))
	if data[6] > 1 {
		start, length = 12, int(binary.LittleEndian.Uint32(data[8:]))
	}
	if start+length > len(data) {
		return Filter{}, errors.New("it is truncated")
	}
	header, body := string(data[start:start+length]), data[start+length:]
	kind, axes := npyType.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if kind == nil || axes == nil || npyTypes[kind[2]] == tensor.Opaque {
		return Filter{}, fmt.Errorf("expected an array of real numbers, got the header %.80q", header)
	}
	dtype, count := npyTypes[kind[2]], int64(1)
	var shape []int64
	for _, text := range digits.FindAllString(axes[1], -1) {
		side, _ := strconv.ParseInt(text, 10, 32)
		if shape, count = append(shape, side), count*side; count*dtype.Size() > int64(len(body)) {
			return Filter{}, errors.New("it is truncated")
		}
	}
	if count*dtype.Size() > int64(len(body)) {
		return Filter{}, errors.New("it is truncated")
	}
	f := Filter{shape, make([]float64, count)}
	fortran := npyFortran.MatchString(header)
	for i := range count {
		from := i
		if fortran {
			from = 0
			for axis, rest := len(shape)-1, i; axis >= 0; axis, rest = axis-1, rest/shape[axis] {
				from = from*shape[axis] + rest%shape[axis]
			}
		}
		item := slices.Clone(body[from*dtype.Size():][:dtype.Size()])
		if kind[1] == ">" {
			slices.Reverse(item)
		}
		f.Values[i] = number(dtype, item)
	}
	return f, f.tidyShape()
}

// tidyShape makes a row of a vector, and drops the axes of length 1 that torch's weights have before the last two.
func (f *Filter) tidyShape() error {
	given := f.Shape
	padded := append([]int64{1, 1}, given...)
	leading := slices.DeleteFunc(slices.Clone(padded[:len(given)]), func(side int64) bool { return side == 1 })
	if f.Shape = append(leading, padded[len(given):]...); len(leading) > 1 {
		return fmt.Errorf("expected the shape (kh, kw) or (channels, kh, kw), got %s", tensor.FormatShape(given))
	}
	return nil
}

// number reads a little-endian element.
func number(dtype tensor.DType, item []byte) float64 {
	var word [8]byte
	copy(word[:], item)
	bits, spare := binary.LittleEndian.Uint64(word[:]), 64-8*len(item)
	switch {
	case dtype.IsFloat():
		return dtype.Format().Decode(bits)
	case dtype.IsSigned():
		return float64(int64(bits<<spare) >> spare)
	}
	return float64(bits)
}
