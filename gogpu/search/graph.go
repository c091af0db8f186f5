package search

import (
	"cmp"
	"slices"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/walk"
)

const (
	defaultDegree = 32
	// New vectors are entries, which every search scores, until there are this many to link at once.
	mostWaiting = 1024
)

// graphed keeps its rows as a flat index does, and a graph whose nodes are their slots.
type graphed struct {
	stored
	// whole is the format of rows that can be scanned. It is the index's own, unless those are coded.
	whole format
	codes *walk.Codes
	network
}

// network is a graph and its entries. A write makes a new one, so that searches can go on in the old.
type network struct {
	links  block
	linked int64 // nodes, which are the first. With none, there is no graph.
	// entries are linked nodes, in order. starts has those on the device, and then the nodes that wait for links.
	entries []int32
	starts  block
}

// draft is the rows of an index, as they are or as a write will leave them, and their network.
type draft struct {
	rows block
	size int64
	network
}

func (o *Options) checkGraph(op string) error {
	switch err := cmp.Or(o.owns(op, "degree", o.Degree != 0), o.owns(op, "bits", o.Bits != 0)); {
	case err != nil:
		return err
	case o.Degree != 0 && (o.Degree < walk.MinDegree || o.Degree > walk.MaxDegree):
		return fault.Value.Errorf("%s: expected a degree from %d to %d, got %d", op, walk.MinDegree, walk.MaxDegree, o.Degree)
	case o.Bits != 0 && o.Bits != 8:
		return fault.Value.Errorf("%s: expected 8 for bits, or None to store the dtype whole, got %d", op, o.Bits)
	}
	return nil
}

func newGraphed(x *Index) kind {
	g := &graphed{stored: stored{x}, whole: x.format}
	if x.options.Degree = cmp.Or(x.options.Degree, defaultDegree); x.options.Bits != 0 {
		g.codes = &walk.Codes{DType: x.dtype, Dim: x.dim}
		x.pitch = g.codes.Pitch()
	}
	return g
}

func (x *graphed) blocks() []block { return []block{x.rows, x.links, x.starts} }

func (x *graphed) drop() { x.network = network{} }

func (x *graphed) describe(info *Info) {
	if x.linked == 0 {
		info.Degree = 0
	}
}

func (x *graphed) current() draft { return draft{x.rows, x.size, x.network} }

func (x *graphed) graph(d *draft) walk.Graph {
	return walk.Graph{Links: d.links.values, Degree: x.options.Degree, Linked: d.linked}
}

func (x *graphed) linkBytes() int64 { return x.options.Degree * 4 }

// A graph is built afresh once half as many nodes as it was built with have come or gone.
func lifeOf(size int64) int64 { return max(1, size/2) }

// rebuild runs a build that is due, and returns the changes that may come before the next. Without the memory for it, the
// old graph will do for a while: it frees what the build took, and reports that nothing was built.
func (t *task) rebuild(size int64, build func() error) (built bool, life int64, err error) {
	held := len(t.owned)
	if err := build(); fault.KindOf(err) != fault.OutOfMemory {
		return err == nil, lifeOf(size), err
	}
	err = t.wait()
	for _, b := range t.owned[held:] {
		b.release()
	}
	t.owned = t.owned[:held]
	return false, lifeOf(size / 16), err
}

func (x *graphed) add(t *task, vectors, ids *dispatch.Operand) (err error) {
	count, d := vectors.Shape[0], x.current()
	d.size += count
	if d.rows, err = x.grown(t, d.size); err != nil {
		return err
	}
	fresh := batch{rows: t.from(d.rows, x.size)}
	if fresh.ids, err = x.newIDs(t, ids, count); err != nil {
		return err
	}
	if err := x.store(t, fresh.rows, vectors); err != nil {
		return err
	}
	if err := dispatch.Send(t.ctx, &t.Target, fresh.rows.ids, fresh.ids); err != nil {
		return err
	}
	life, err := x.admit(t, &d, x.trainAfter-count)
	if err == nil {
		err = x.append(t, d.rows, fresh.ids)
	}
	if err == nil {
		x.network, x.trainAfter, x.nextID = d.network, life, max(x.nextID, slices.Max(fresh.ids)+1)
	}
	return err
}

// admit brings a draft's network up to date with its new rows. It takes and returns the changes left before a build.
func (x *graphed) admit(t *task, d *draft, life int64) (_ int64, err error) {
	switch {
	case d.linked == 0 && d.size < firstTraining:
		return 0, nil
	case d.linked == 0:
		return lifeOf(d.size), x.build(t, d)
	case life <= 0:
		var built bool
		if built, life, err = t.rebuild(d.size, func() error { return x.build(t, d) }); built || err != nil {
			return life, err
		}
		d.network = x.network
	}
	if d.size-d.linked >= mostWaiting {
		return life, x.linkWaiting(t, d)
	}
	return life, d.listStarts(t)
}

// train builds the graph of the vectors that there are. It has no use for a sample.
func (x *graphed) train(t *task, _ *dispatch.Operand) (err error) {
	if x.size == 0 {
		return nil
	}
	d := x.current()
	if err = x.build(t, &d); err == nil {
		err = x.commit(t)
	}
	if err == nil {
		x.network, x.trainAfter = d.network, lifeOf(d.size)
	}
	return err
}

func (d *draft) startCount() int64 { return int64(len(d.entries)) + d.size - d.linked }

// listStarts must follow a change to the entries, or to the nodes that wait.
func (d *draft) listStarts(t *task) (err error) {
	d.starts, err = upload(t, slices.Concat(d.entries, counting(d.linked, d.size)))
	return err
}
