package dispatch

import (
	"strconv"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/tensor"
)

// CopyKey selects a version of a dense copy.
type CopyKey struct {
	Word   int64
	Skewed bool // the two sides are not aligned alike
}

func copyRung(name string) *Builtin[CopyKey] {
	return &Builtin[CopyKey]{File: "copy/" + name + ".cu", Entry: "copy_" + name, Defines: func(k CopyKey) []compile.Define {
		return []compile.Define{{Name: "WORD", Value: wordTypes[k.Word]}, {Name: "SKEWED", Value: strconv.FormatBool(k.Skewed)}}
	}}
}

// The rungs of copy's ladder.
var CopyNaive, CopyCoalesced, CopyVector = copyRung("naive"), copyRung("coalesced"), copyRung("vector")

// PackBytes is the widest load or store.
const PackBytes = 16

// Alike is the widest word, up to PackBytes, that divides all the numbers whose bits are joined in `bits`.
func Alike(bits int64) int64 {
	bits |= PackBytes
	return bits & -bits
}

func (t *Target) copyDense(dst, src *tensor.Tensor) error {
	rung, bytes := t.CopyRung, dst.Bytes()
	if rung == nil || dst.Device != src.Device {
		return t.GPU.Copy(dst.Ptr, src.Ptr, bytes, t.Stream)
	}
	key := CopyKey{Word: Alike(int64(dst.Ptr|src.Ptr) | dst.ItemSize)}
	each := key.Word // bytes for a thread
	switch rung {
	case CopyNaive:
		each *= 32
	case CopyVector:
		each, key.Skewed = PackBytes, (dst.Ptr^src.Ptr)%PackBytes != 0
	}
	f, err := rung.On(t.GPU, key)
	if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(src.Ptr), int64(dst.Ptr), bytes/key.Word)
	return t.Launch(f, Flat((bytes+each-1)/each), p)
}

// Flat is a launch of at least so many threads, along x.
func Flat(threads int64) cuda.Config {
	return cuda.Config{Grid: cuda.Dim{(threads + flatBlock - 1) / flatBlock, 1, 1}, Block: cuda.Dim{flatBlock, 1, 1}}
}

var flatBlock int64 = 256
