package recommend

import (
	"context"
	"io"
	"path/filepath"
	"runtime"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/folder"
	"gogpu/gogpu/recommend/table"
	"gogpu/gogpu/search"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// The files of a catalogue.
const (
	tablesFile    = "tables.bin"
	indexFile     = "index.bin"
	stagesFile    = "stages.bin"
	encoderFolder = "encoder"
)

// together runs some tasks at once.
func together(ctx context.Context, tasks ...func() error) error {
	return cpu.For(ctx, len(tasks), int64(len(tasks)), func(_ int, i int64) error { return tasks[i]() })
}

func saveError(path string, err error) error {
	if err != nil {
		err = fault.KindOf(err).Errorf("cannot save to %q: %w", path, err)
	}
	return err
}

// CheckFolder gives the error that Save would for a path, before a build has been spent on it.
func CheckFolder(path string) error { return saveError(path, folder.Check(path)) }

// Save writes all that a server needs, the encoder included. It replaces a catalogue at once or not at all.
func (r *Recommender) Save(ctx context.Context, path string) error {
	h := header{about: r.about, Columns: r.items.Columns, Items: r.Len(), Stages: r.hasStages()}
	if r.users != nil {
		h.Users = r.users.ids.Len()
	}
	write := func(data string) error {
		return together(ctx,
			func() error { return r.index.Save(ctx, filepath.Join(data, indexFile)) },
			func() error { return r.model.save(ctx, filepath.Join(data, encoderFolder)) },
			func() error { return r.saveStages(filepath.Join(data, stagesFile)) },
			func() error {
				return store.Stream(filepath.Join(data, tablesFile), func(to io.Writer) error { return (&arrays{to: to}).transfer(&h, r.catalog) })
			})
	}
	return saveError(path, r.use(func() error { return folder.Write(ctx, path, write) }))
}

// Load opens a saved catalogue on a device: an index, tensor.Host or dispatch.Auto.
func Load(ctx context.Context, path string, device int) (*Recommender, error) {
	all, err := LoadEach(ctx, path, []int{device})
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// LoadEach returns a recommender for each device. They share what is on the host.
func LoadEach(ctx context.Context, path string, devices []int) (all []*Recommender, err error) {
	if len(devices) == 0 {
		devices = []int{dispatch.Auto}
	}
	for _, device := range devices {
		if _, err := dispatch.Open(device); err != nil {
			return nil, err
		}
	}
	err = folder.Read(ctx, path, func(v *folder.Version) (err error) {
		c := &catalog{}
		for i := 0; i < len(devices) && err == nil; i++ {
			r := c.onDevice()
			all, err = append(all, r), r.use(func() error { return r.load(ctx, v, devices[i]) })
		}
		if err != nil {
			for _, r := range all {
				r.Close()
			}
			all = nil
		}
		return err
	})
	if err != nil {
		err = fault.KindOf(err).Errorf("cannot load %q: %w", path, err)
	}
	return all, err
}

// load also reads what is on the host, if it is the first to.
func (r *Recommender) load(ctx context.Context, v *folder.Version, device int) error {
	first := r.items == nil
	err := together(ctx, func() (err error) {
		if r.index, err = search.Load(ctx, v.Path(indexFile), []int{device}); err == nil && first {
			err = r.fetchVectors(ctx)
		}
		return err
	}, func() (err error) {
		if first {
			err = r.loadTables(v)
		}
		if err == nil && r.Encoder != "" {
			err = r.openEncoder(ctx, v.Path(encoderFolder), device)
		}
		return err
	})
	if err == nil && (r.vectors.count != r.Len() || r.encoder != nil && r.encoder.Dim() != r.vectors.dim) {
		return folder.Damaged("its index does not fit its items or its encoder")
	}
	return err
}

func (c *catalog) loadTables(v *folder.Version) error {
	var h header
	err := v.Read(tablesFile, func(file io.Reader, size int64) error {
		return (&arrays{from: &io.LimitedReader{R: file, N: size}}).transfer(&h, c)
	})
	if err != nil {
		return err
	}
	if c.about = h.about; c.users != nil {
		c.users.finder = table.NewFinder(&c.users.ids, func(int, int) {})
	}
	if err := c.setItems(&table.Table{Columns: h.Columns}, func(int, int) {}); err != nil || !h.Stages {
		return err
	}
	return c.loadStages(v)
}

func (r *Recommender) fetchVectors(ctx context.Context) (err error) {
	info := r.index.Info()
	if r.vectors, err = newVectors(int(info.Size), int(info.Dim), storedTypes[info.DType]); err != nil {
		return err
	}
	rows := make([]int32, info.Size)
	for row := range rows {
		rows[row] = int32(row)
	}
	defer runtime.KeepAlive(rows)
	return r.index.Vectors(ctx, dispatch.Anywhere, hostOperand("ids", rows, tensor.Int32, info.Size), r.vectors.operand())
}
