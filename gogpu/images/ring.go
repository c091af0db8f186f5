package images

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// A ring cuts blocks from slabs, one after another. Images leave in about the order in which they came, so the
// same few slabs go round whatever the mix of sizes, and pinning memory, which is slow, happens only at the start.
type ring struct {
	pool    device.Pool
	maxSlab int64
	lent    *atomic.Int64 // bytes of the job's slabs that the caller holds a part of

	mu      sync.Mutex
	current *slab
	used    int64
}

type slab struct {
	ring   *ring
	buffer device.Buffer
	bytes  int64
	holds  atomic.Int64 // its blocks, and the ring while it is being cut
	loans  atomic.Int64
}

// Block is host memory with one owner.
type Block struct {
	Ptr uintptr
	Len int64

	slab     *slab
	lent     bool
	released atomic.Bool
}

// A caller may keep every image. Past these limits, for one job and for all, it gets copies in ordinary memory.
const maxLent, maxLentByAll = 256 << 20, 1 << 30

var lentByAll atomic.Int64

func newSlab(r *ring, pool device.Pool, bytes int64) (*slab, error) {
	buffer, err := pool.Alloc(bytes, device.Legacy)
	if ordinary := cpu.Get().Memory(); err != nil && pool != ordinary {
		// Pinning fails when its GPU is lost, and the other devices must go on. Copies work without it, more slowly.
		buffer, err = ordinary.Alloc(bytes, device.Legacy)
	}
	if err != nil {
		return nil, err
	}
	return &slab{ring: r, buffer: buffer, bytes: bytes}, nil
}

func (s *slab) cut(offset, bytes int64) *Block {
	s.holds.Add(1)
	return &Block{Ptr: s.buffer.Ptr() + uintptr(offset), Len: bytes, slab: s}
}

func (s *slab) drop() {
	if s != nil && s.holds.Add(-1) == 0 {
		s.buffer.Release()
	}
}

const minSlab = 512 << 10

func (r *ring) take(bytes int64) (*Block, error) {
	if bytes > r.maxSlab/2 {
		own, err := newSlab(r, r.pool, bytes)
		if err != nil {
			return nil, err
		}
		return own.cut(0, bytes), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil || r.used+bytes > r.current.bytes {
		r.current.drop()
		var err error
		// Small images get small slabs, so that a short run touches as much memory as a long one.
		size := min(max(int64(8)<<bits.Len64(uint64(bytes)), minSlab), r.maxSlab)
		if r.current, err = newSlab(r, r.pool, size); err != nil {
			return nil, err
		}
		r.current.holds.Add(1)
		r.used = 0
	}
	block := r.current.cut(r.used, bytes)
	r.used += dispatch.Padded(bytes)
	return block, nil
}

// close lets go of the last slab. Blocks stay valid until they are released.
func (r *ring) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current.drop()
	r.current = nil
}

// Bytes is a view of the block, valid until it is released.
func (b *Block) Bytes() []byte { return tensor.Slice[byte](b.Ptr, b.Len) }

// Release gives the memory back. It may be called more than once, and on nil.
func (b *Block) Release() {
	if b == nil || b.released.Swap(true) {
		return
	}
	if s := b.slab; b.lent && s.loans.Add(-1) == 0 {
		s.ring.lent.Add(-s.bytes)
		lentByAll.Add(-s.bytes)
	}
	b.slab.drop()
}

// handOver returns the block that the caller is to own: this one while the limits allow, or else a copy in its place.
func (b *Block) handOver() *Block {
	if b == nil {
		return nil
	}
	s := b.slab
	if s.loans.Load() == 0 && (s.ring.lent.Load() >= maxLent || lentByAll.Load() >= maxLentByAll) {
		// With no room for a copy, the block itself is the best there is.
		if own, err := newSlab(nil, cpu.Get().Memory(), b.Len); err == nil {
			defer b.Release()
			twin := own.cut(0, b.Len)
			copy(twin.Bytes(), b.Bytes())
			return twin
		}
	}
	if b.lent = true; s.loans.Add(1) == 1 {
		s.ring.lent.Add(s.bytes)
		lentByAll.Add(s.bytes)
	}
	return b
}
