package dispatch

import (
	"math/bits"
	"strconv"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/tensor"
)

// TransposeKey selects a version of a transpose.
type TransposeKey struct {
	Word, Rows, Columns int64 // of a tile
}

const (
	transposeThreads = 256
	// squares is the side of the vector rung's tile, in squares that a thread turns.
	squares = 16
	// Smaller matrices would leave most of a block idle, and the cache holds them whole, so the strided copy is as good.
	smallestTiled = 1024
	sectorBytes   = 32
	tileBytes     = 16 << 10
	maxGridY      = 65535
)

func transposeRung(name string) *Builtin[TransposeKey] {
	return &Builtin[TransposeKey]{File: "transpose/" + name + ".cu", Entry: "transpose_" + name, Defines: func(k TransposeKey) []compile.Define {
		number := func(name string, n int64) compile.Define {
			return compile.Define{Name: name, Value: strconv.FormatInt(n, 10)}
		}
		return []compile.Define{
			{Name: "WORD", Value: wordTypes[k.Word]}, number("TILE_ROWS", k.Rows), number("TILE_COLUMNS", k.Columns), number("VEC", k.Rows/squares),
		}
	}}
}

// The rungs of transpose's ladder. They are here because every op's copies of transposed views use them.
var (
	TransposeNaive  = transposeRung("naive")
	TransposeTiled  = transposeRung("tiled")
	TransposePadded = transposeRung("padded")
	TransposeVector = transposeRung("vector")
	transposeRagged = transposeRung("ragged")
)

// PowerOfTwo rounds n >= 1 up to one.
func PowerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(n-1)) }

// TransposeTile chooses the tile for a rung, or for the one below if the matrices do not suit it.
func TransposeTile(dst, src uintptr, m tensor.Transposition, rung *Builtin[TransposeKey]) (*Builtin[TransposeKey], TransposeKey) {
	switch rung {
	case TransposeNaive:
		return rung, TransposeKey{m.Word, 8, 32}
	case TransposeVector:
		// While the cache holds the result, parts of sectors meet there at little cost.
		large := m.Count*m.Rows*m.Columns*m.Word >= 8<<20 && m.Rows >= 512 && m.Columns >= 64
		if large && (m.Word == 2 || m.Word == 4) && Alike(int64(dst)|m.DstPitch|m.DstStep) < PackBytes {
			return transposeRagged, TransposeKey{m.Word, 8 * sectorBytes / m.Word, 64}
		}
		// A square of 16 × 16 bytes would take too many registers.
		pack := min(8, Alike(int64(dst|src)|m.Rows*m.Word|m.Columns*m.Word|m.SrcPitch|m.DstPitch|m.SrcStep|m.DstStep)/m.Word)
		for pack > 1 && min(m.Rows, m.Columns) <= pack*squares/2 {
			pack /= 2
		}
		if pack >= 4 || pack*m.Word == PackBytes {
			return rung, TransposeKey{m.Word, pack * squares, pack * squares}
		}
		rung = TransposePadded
	}
	// A tile is square where the matrix allows, and otherwise as long as it must be to keep its area.
	area := min(tileBytes/max(m.Word, 4), max(transposeThreads, PowerOfTwo(m.Rows)*PowerOfTwo(m.Columns)))
	rows := min(PowerOfTwo(m.Rows), max(1<<(bits.Len64(uint64(area))/2), area/PowerOfTwo(m.Columns)))
	return rung, TransposeKey{m.Word, rows, area / rows}
}

// Transpose queues a transposition within the GPU.
func (t *Target) Transpose(dst, src uintptr, m tensor.Transposition, rung *Builtin[TransposeKey]) error {
	rung, tile := TransposeTile(dst, src, m, rung)
	f, err := rung.On(t.GPU, tile)
	advance := tile.Rows
	if rung == transposeRagged {
		advance -= sectorBytes / m.Word
	}
	tiles := ((m.Rows + advance - 1) / advance) * ((m.Columns + tile.Columns - 1) / tile.Columns)
	for first := int64(0); first < m.Count && err == nil; first += maxGridY {
		p := cuda.NewParams()
		p.Ints(int64(src)+first*m.SrcStep, int64(dst)+first*m.DstStep, m.Rows, m.Columns,
			m.SrcPitch/m.Word, m.DstPitch/m.Word, m.SrcStep/m.Word, m.DstStep/m.Word)
		err = t.Launch(f, cuda.Config{Grid: cuda.Dim{tiles, min(m.Count-first, maxGridY), 1}, Block: cuda.Dim{transposeThreads, 1, 1}}, p)
		p.Release()
	}
	return err
}
