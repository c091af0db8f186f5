package dispatch

import (
	"slices"
	"strconv"
	"strings"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

// Launch queues one version of a kernel whose arguments are all 8 bytes wide.
func (b *Builtin[K]) Launch(t *Target, key K, config cuda.Config, words ...int64) error {
	return b.LaunchStructs(t, key, config, nil, words...)
}

// LaunchStructs is Launch for a kernel whose first arguments are structs, with fields that are all 8 bytes wide.
func (b *Builtin[K]) LaunchStructs(t *Target, key K, config cuda.Config, structs [][]int64, words ...int64) error {
	p := cuda.NewParams()
	defer p.Release()
	for _, fields := range structs {
		p.Bytes(cuda.BytesOf(fields))
	}
	p.Ints(words...)
	return b.LaunchWith(t, key, config, p)
}

// LaunchWith is Launch for arguments that the caller has laid out.
func (b *Builtin[K]) LaunchWith(t *Target, key K, config cuda.Config, p *cuda.Params) error {
	f, err := b.On(t.GPU, key)
	if err != nil {
		return err
	}
	return t.Launch(f, config, p)
}

// Blocks is a launch of so many blocks, with the grid and the block both along x.
func Blocks(count int64, threads int) cuda.Config {
	return cuda.Config{Grid: cuda.Dim{count, 1, 1}, Block: cuda.Dim{int64(threads), 1, 1}}
}

// Warps is a launch with a warp for each of so many rows.
func Warps(rows int64) cuda.Config { return Blocks(CeilDiv(rows, 8), 256) }

// Reserve plans a piece of spare memory, and returns its offset from Spare.
func (t *Target) Reserve(bytes int64) (offset int64) {
	offset = t.SpareBytes
	t.SpareBytes += Padded(bytes)
	return offset
}

// Address is null for an operand that is absent.
func (o *Operand) Address() int64 {
	if o == nil {
		return 0
	}
	return int64(o.Ptr)
}

// CeilDiv divides, and rounds up.
func CeilDiv[T int | int64](n, by T) T { return (n + by - 1) / by }

// RoundUp returns the first multiple of `to` that is at least n.
func RoundUp[T int | int64](n, to T) T { return CeilDiv(n, to) * to }

// Choose returns the place of a name among those that an op accepts for `what`.
func Choose(op, what, name string, names []string) (int, error) {
	i := slices.Index(names, name)
	if i < 0 {
		return 0, fault.Value.Errorf("%s: expected a %s among %s, got %q", op, what, Quoted(names), name)
	}
	return i, nil
}

// Quoted lists names for an error.
func Quoted(names []string) string { return `"` + strings.Join(names, `", "`) + `"` }

// Defines collects the macros of one version of a kernel.
type Defines []compile.Define

// Number defines an integer.
func (d *Defines) Number(name string, value int) {
	*d = append(*d, compile.Define{Name: name, Value: strconv.Itoa(value)})
}

// Flag defines true or false.
func (d *Defines) Flag(name string, on bool) {
	*d = append(*d, compile.Define{Name: name, Value: strconv.FormatBool(on)})
}

// DType also asks for the header that declares the type, which is too slow to include always.
func (d *Defines) DType(name string, value tensor.DType) {
	*d = append(*d, compile.Define{Name: name, Value: value.CUDA()})
	switch value {
	case tensor.Float16:
		d.Number("WITH_FP16", 1)
	case tensor.BFloat16:
		d.Number("WITH_BF16", 1)
	case tensor.Float8E4M3, tensor.Float8E5M2:
		d.Number("WITH_FP8", 1)
	}
}
