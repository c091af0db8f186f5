package files

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
)

// table numbers names as they are met. A map would wait for memory at every name, which is most of the time that a large
// file takes, while this can fetch for many names at once.
type table struct {
	seed  maphash.Seed
	count int32
	// A slot is empty, or the top of a hash over one more than the offset of a record: a number, a length and a name.
	slots   []uint64
	records []byte
	fetched byte // so that the compiler keeps the early reads
}

const (
	offsetMask = 1<<40 - 1
	recordHead = 8
)

func newTable() table { return table{seed: maphash.MakeSeed(), slots: make([]uint64, 1<<8)} }

func (t *table) hash(name []byte) uint64 { return maphash.Bytes(t.seed, name) }

func (t *table) slot(hash uint64) *uint64 { return &t.slots[hash&uint64(len(t.slots)-1)] }

func (t *table) record(offset uint64) (number int32, name []byte) {
	r := t.records[offset:]
	return int32(binary.LittleEndian.Uint32(r)), r[recordHead:][:binary.LittleEndian.Uint32(r[4:])]
}

// warm brings what find will read into the cache.
func (t *table) warm(hashes []uint64) {
	var sum byte
	for _, hash := range hashes {
		sum += byte(*t.slot(hash))
	}
	offsets := make([]uint64, 0, batchNames)
	for _, hash := range hashes {
		if slot := *t.slot(t.probe(hash, hash)); slot != 0 {
			offsets = append(offsets, slot&offsetMask)
		}
	}
	for _, offset := range offsets {
		sum += t.records[offset-1] + t.records[min(offset+2*recordHead, uint64(len(t.records)-1))]
	}
	t.fetched = sum
}

// probe returns the first place from `at` on whose slot is empty, or could hold a name with this hash.
func (t *table) probe(at, hash uint64) uint64 {
	for *t.slot(at) != 0 && *t.slot(at)^hash > offsetMask {
		at++
	}
	return at
}

// find returns a name's number, or -1.
func (t *table) find(name []byte, hash uint64) int32 {
	for at := t.probe(hash, hash); *t.slot(at) != 0; at = t.probe(at+1, hash) {
		if number, stored := t.record(*t.slot(at)&offsetMask - 1); bytes.Equal(stored, name) {
			return number
		}
	}
	return -1
}

func (t *table) link(hash, offset uint64) {
	at := hash
	for *t.slot(at) != 0 {
		at++
	}
	*t.slot(at) = hash&^offsetMask | (offset + 1)
}

// add returns the number of a name that find lacks.
func (t *table) add(name []byte, hash uint64) int32 {
	if 2*int(t.count) >= len(t.slots) {
		t.slots = make([]uint64, 2*len(t.slots))
		offset := 0
		for _, old := range t.all() {
			t.link(t.hash(old), uint64(offset))
			offset += recordHead + len(old)
		}
	}
	t.link(hash, uint64(len(t.records)))
	t.records = append(binary.LittleEndian.AppendUint64(t.records, uint64(len(name))<<32|uint64(t.count)), name...)
	t.count++
	return t.count - 1
}

func (t *table) all() iter.Seq2[int32, []byte] {
	return func(yield func(int32, []byte) bool) {
		for offset := 0; offset < len(t.records); {
			number, name := t.record(uint64(offset))
			if !yield(number, name) {
				return
			}
			offset += recordHead + len(name)
		}
	}
}
