package stages

// places numbers keys in the order that they come. It is a hash table that a request reuses, and is several times as
// fast as a map for that.
type places struct {
	slots []slot
	count int32
}

// slot is empty while its number, which is the place + 1, is 0.
type slot struct{ key, number int32 }

const firstSlots = 1 << 11

func (p *places) reset() {
	if cap(p.slots) < firstSlots {
		p.slots = make([]slot, firstSlots)
	}
	if int(p.count) < len(p.slots)/16 { // one large request must not slow down all the later ones
		p.slots = p.slots[:max(firstSlots, len(p.slots)/2)]
	}
	clear(p.slots)
	p.count = 0
}

func (p *places) slot(key int32) *slot {
	mask := uint64(len(p.slots) - 1)
	for at := uint64(key) * 0x9E3779B97F4A7C15 >> 32; ; at++ {
		if s := &p.slots[at&mask]; s.number == 0 || s.key == key {
			return s
		}
	}
}

// find returns a key's place, or -1.
func (p *places) find(key int32) int32 { return p.slot(key).number - 1 }

// take returns a key's place, and whether it is new.
func (p *places) take(key int32) (place int32, fresh bool) {
	s := p.slot(key)
	if s.number != 0 {
		return s.number - 1, false
	}
	p.count++
	if *s = (slot{key, p.count}); 2*int(p.count) > len(p.slots) {
		old := p.slots
		p.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.number != 0 {
				*p.slot(s.key) = s
			}
		}
	}
	return p.count - 1, true
}
