// Package recommend turns a table of items into a catalogue, keeps that in a folder, and answers requests from it.
//
// A request has three steps. Prepare and Rank are the host's work for one request, and run on its own goroutine.
// Retrieve is the device's work for a batch. Whatever is costly about one request happens in the first two, so that
// it holds up no other.
package recommend

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/encode"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
	"gogpu/gogpu/search"
	"gogpu/gogpu/tensor"
)

// ErrUnknown is in the chain of the error for an item or a user that the catalogue does not have.
var ErrUnknown = errors.New("unknown")

// about is how a catalogue was built. It is part of the folder's manifest.
type about struct {
	IDColumn          string   `json:"id_column"`
	TextColumns       []string `json:"text_columns"`
	CategoryColumn    string   `json:"category_column"`
	CategorySeparator string   `json:"category_separator"`
	Encoder           string   `json:"encoder"` // its name, or empty
	EncoderDType      string   `json:"encoder_dtype,omitempty"`
	EncoderTokens     int      `json:"encoder_max_tokens,omitempty"`
	Notes             []string `json:"notes"`
}

// catalog is all that lives on the host. It never changes once built, and recommenders on several devices share it.
// An item is known by its row, which is also its id in the index.
type catalog struct {
	about
	items      *table.Table
	ids        *table.Column
	finder     *table.Finder
	categories *categories // or nil
	users      *users      // or nil
	popularity []float32   // from 0 to 1, or nil
	vectors    vectors
	graph      graphStage
	model      modelFiles

	allFields []field
	numbers   map[*table.Column]func() []float64
	filters   filterCache
	rankers   sync.Pool
	// slow admits work that passes over the whole catalogue for one request, and long a ranking that compares a great
	// many items.
	slow, long gate
	owners     atomic.Int32
}

// Recommender is a catalogue on a device. Any number of goroutines may use it.
type Recommender struct {
	*catalog
	index   *search.Index
	encoder *encode.Encoder // or nil

	mu     sync.RWMutex
	closed bool
}

func (c *catalog) onDevice() *Recommender {
	c.owners.Add(1)
	return &Recommender{catalog: c}
}

// setItems takes typed columns, among which are those that c.about names.
func (c *catalog) setItems(items *table.Table, repeated func(first, again int)) (err error) {
	c.items, c.numbers = items, map[*table.Column]func() []float64{}
	if c.ids, err = items.Find(c.IDColumn); err != nil {
		return err
	}
	for _, column := range items.Columns {
		c.numbers[column] = sync.OnceValue(func() []float64 { return parseNumbers(column) })
		if column != c.ids {
			c.allFields = append(c.allFields, fieldOf(column))
		}
	}
	c.finder, c.slow, c.long = table.NewFinder(&c.ids.Cells, repeated), newGate(), newGate()
	if c.CategoryColumn != "" {
		column, err := items.Find(c.CategoryColumn)
		if err != nil {
			return err
		}
		c.categories = readCategories(column, c.CategorySeparator)
	}
	return nil
}

// Len is the number of items.
func (c *catalog) Len() int { return c.items.Len() }

func (c *catalog) rowOf(id ID) (int32, error) {
	row := c.finder.Find(string(id))
	if row < 0 {
		return 0, fault.Value.Errorf("%w item %s: expected an id, such as %s", ErrUnknown, table.Quote(string(id)), table.Quote(c.ids.Cells.At(0)))
	}
	return row, nil
}

// gate lets as many run at once as it has capacity.
type gate chan struct{}

// newGate keeps a kind of costly work to a quarter of the cores.
func newGate() gate { return make(gate, max(2, cpu.Workers()/4)) }

func (g gate) run(ctx context.Context, work func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// use keeps the recommender open during some work, whose panics become errors.
func (r *Recommender) use(work func() error) (err error) {
	defer fault.Recover(&err)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.closed {
		return fault.Other.Errorf("the recommender is closed")
	}
	return work()
}

// Close waits for calls that are under way, and frees the memory. It may be called more than once.
func (r *Recommender) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	if r.closed = true; r.index != nil {
		r.index.Close()
	}
	if r.encoder != nil {
		r.encoder.Close()
	}
	if r.owners.Add(-1) == 0 {
		r.vectors.release()
		r.graph.links.Release()
		r.model.close()
	}
}

// Info describes a recommender.
type Info struct {
	about
	Items        int             `json:"items"`
	Dim          int             `json:"dim"`
	Device       string          `json:"device"`
	Kind         string          `json:"kind"`
	DType        string          `json:"dtype"`
	Columns      []*table.Column `json:"columns"`
	Categories   int             `json:"categories"`
	Users        int             `json:"users"`
	Interactions int             `json:"interactions"`
	// Text says that it answers requests by text.
	Text bool `json:"text"`
	// Weights are the defaults of the parts that it has.
	Weights map[string]float32 `json:"weights"`
	// DeviceIndex is a GPU's index, or tensor.Host.
	DeviceIndex int `json:"-"`
}

// Info may be called even after Close.
func (r *Recommender) Info() Info {
	index := r.index.Info()
	info := Info{
		about: r.about, Items: r.Len(), Dim: r.vectors.dim, Kind: index.Kind, DType: index.DType, Columns: r.items.Columns,
		Device: tensor.DeviceName(index.Devices[0]), DeviceIndex: index.Devices[0], Text: r.encoder != nil, Weights: map[string]float32{},
	}
	if r.categories != nil {
		info.Categories = len(r.categories.paths)
	}
	if r.users != nil {
		info.Users, info.Interactions = r.users.ids.Len(), len(r.users.rows)
	}
	for part, name := range PartNames {
		if r.lacks(part) == "" {
			info.Weights[name] = defaultWeights[part]
		}
	}
	return info
}
