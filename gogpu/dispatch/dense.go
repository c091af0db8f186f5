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
var (
	CopyNaive     = copyRung("naive")
	CopyCoalesced = copyRung("coalesced")
	CopyVector    = copyRung("vector")
)

// PackBytes is the widest load or store.
const PackBytes = 16

// Alike is the widest word, up to PackBytes, that divides all the numbers whose bits are joined in `bits`.
func Alike(bits int64) int64 {
	bits |= PackBytes
	return bits & -bits
}

// From this size the vector rung is at least as fast as the driver's copy. Smaller copies then never wait for a compiler.
const smallestOwnCopy = 16 << 20

func (t *Target) copyDense(dst, src *tensor.Tensor) error {
	rung, bytes := t.CopyRung, dst.Bytes()
	key := CopyKey{Word: Alike(int64(dst.Ptr|src.Ptr) | dst.ItemSize)}
	if rung == nil && bytes >= smallestOwnCopy && Alike(int64(dst.Ptr|src.Ptr)|bytes) >= 4 {
		rung, key.Word = CopyVector, 4
	}
	if rung == nil || dst.Device != src.Device {
		return t.GPU.Copy(dst.Ptr, src.Ptr, bytes, t.Stream)
	}
	each := key.Word // bytes for a thread
	switch rung {
	case CopyNaive:
		each *= 32
	case CopyVector:
		each, key.Skewed = PackBytes, (dst.Ptr^src.Ptr)%PackBytes != 0
	}
	f, err := rung.On(t.GPU, key)
	if err != nil && t.CopyRung == nil { // a plain copy works even without a compiler
		return t.GPU.Copy(dst.Ptr, src.Ptr, bytes, t.Stream)
	} else if err != nil {
		return err
	}
	p := cuda.NewParams()
	defer p.Release()
	p.Ints(int64(src.Ptr), int64(dst.Ptr), bytes/key.Word)
	return t.Launch(f, Flat((bytes+each-1)/each), p)
}

// Flat is a launch of at least so many threads, along x.
func Flat(threads int64) cuda.Config {
	// Large blocks are a little faster, once there are enough to keep every SM busy to the end.
	block := int64(256)
	if threads >= 1<<23 {
		block = 1024
	}
	return cuda.Config{Grid: cuda.Dim{(threads + block - 1) / block, 1, 1}, Block: cuda.Dim{block, 1, 1}}
}
