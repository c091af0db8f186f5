package recommend

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
)

// filter is a parsed `where`. One that many items pass is only ever tried on the nearest ones. Only when those are
// not enough are all the items that pass listed.
type filter struct {
	key    string
	passes test
	share  float64 // of a sample
	// turn is held while the list is made, so that requests with one filter make it once.
	turn   gate
	listed bool
	rows   []int32
	bytes  int // that the cache has counted
}

const (
	filterSample = 256
	// cachedBytes bounds the filters that are kept.
	cachedBytes = 64 << 20
)

// filterCache drops filters at random when it is full, which costs those in use little.
type filterCache struct {
	sync.RWMutex
	byKey map[string]*filter
	bytes int
}

// charge keeps a filter, and counts some more bytes for it.
func (c *filterCache) charge(f *filter, bytes int) {
	c.Lock()
	defer c.Unlock()
	if c.byKey == nil {
		c.byKey = map[string]*filter{}
	}
	if old := c.byKey[f.key]; old != nil {
		c.bytes -= old.bytes
	}
	f.bytes += bytes
	c.byKey[f.key], c.bytes = f, c.bytes+f.bytes
	if f.bytes > cachedBytes { // it would push out all the others, and then itself
		delete(c.byKey, f.key)
		c.bytes -= f.bytes
	}
	for key, other := range c.byKey {
		if c.bytes <= cachedBytes {
			break
		} else if other != f {
			delete(c.byKey, key)
			c.bytes -= other.bytes
		}
	}
}

func (c *catalog) filterFor(where json.RawMessage) (*filter, error) {
	c.filters.RLock()
	f := c.filters.byKey[string(where)]
	c.filters.RUnlock()
	if f != nil {
		return f, nil
	}
	if len(where) > maxWhereBytes || !json.Valid(where) {
		return nil, fault.Value.Errorf("where: expected at most %s of valid JSON, got %s", fault.Bytes(maxWhereBytes), brief(where))
	}
	parser := whereParser{catalog: c}
	passes, err := parser.filter(bytes.TrimSpace(where), 0)
	if err != nil {
		return nil, fault.Value.Errorf("where: %w", err)
	}
	f = &filter{key: string(where), passes: passes, turn: make(gate, 1)}
	random := rand.New(rand.NewPCG(1, 1))
	for range filterSample {
		if passes(random.Int32N(int32(c.Len()))) {
			f.share += 1.0 / filterSample
		}
	}
	size := 1024 + 32*len(where) // for its closures and sets
	if c.categories != nil {
		size += parser.conditions * len(c.categories.keys)
	}
	c.filters.charge(f, size)
	return f, nil
}

// passing lists the rows that pass a filter, in order. The caller must not change them.
func (c *catalog) passing(ctx context.Context, f *filter) ([]int32, error) {
	list := func() (err error) {
		f.rows, err = c.scan(ctx, f.passes)
		if f.listed = err == nil; f.listed {
			c.filters.charge(f, 4*len(f.rows))
		}
		return err
	}
	err := f.turn.run(ctx, func() error {
		if f.listed {
			return nil
		}
		return c.slow.run(ctx, list)
	})
	if err != nil {
		return nil, err
	}
	return f.rows, nil
}

// scan tries every item.
func (c *catalog) scan(ctx context.Context, passes test) ([]int32, error) {
	const step, workers = 1 << 14, 2
	pieces := make([][]int32, dispatch.CeilDiv(c.Len(), step))
	err := cpu.For(ctx, workers, int64(len(pieces)), func(_ int, piece int64) error {
		var room [step]int32
		rows := room[:0]
		for row := int32(piece * step); row < min(int32(piece+1)*step, int32(c.Len())); row++ {
			if passes(row) {
				rows = append(rows, row)
			}
		}
		pieces[piece] = slices.Clone(rows)
		return nil
	})
	return slices.Concat(pieces...), err
}
