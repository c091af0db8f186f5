package search

import (
	"io"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// kind is what differs between the kinds of index. The Index checks the arguments, holds the locks, and has what all
// kinds share: the id of each slot, the size, and the next id.
type kind interface {
	// These run within Index.write, and must commit before they change anything.
	add(t *task, vectors, ids *dispatch.Operand) error // at least one vector
	remove(t *task, holes []int64) error               // at least one slot, in order
	train(t *task, sample *dispatch.Operand) error     // the sample may be nil

	// plan decides where to look. It leaves the queries and the results to be filled in.
	plan(t *task, q *Query) (plan, error)
	// exact returns the plan that recall compares with.
	exact(t *task, p plan) (plan, error)
	answer(t *task, p plan) error
	// brief says whether a search is sure to take less than about a tenth of a second.
	brief(t *task, q *Query) bool
	// vectors hands out those in some slots, as dense pieces of the index's type. Each is valid until the next.
	vectors(t *task, slots []int32, use func(first int64, chunk tensor.Tensor) error) error

	// blocks is all the memory on the device. What a write drops from it is freed when that write ends.
	blocks() []block
	describe(info *Info)
	// drop forgets the contents, once the blocks have been freed.
	drop()

	// summarise completes a header, and save writes the sections that it announces.
	summarise(h *header)
	save(t *task, sections io.Writer) error
	// fileBytes is the length of the sections. It is not ok for sizes that no index has.
	fileBytes(h header) (length int64, ok bool)
	// arrays describes them, so that they can be split among shards. It is not asked of a Graph.
	arrays(h header) []array
	// restore reads the sections into an empty index, within Index.write.
	restore(t *task, h header, sections *io.SectionReader) error
}

var makers = map[string]func(*Index) kind{
	Flat:    func(x *Index) kind { return stored{x} },
	IVFFlat: func(x *Index) kind { return stored{x} },
	IVFPQ:   newCompressed,
	Graph:   newGraphed,
}

// stored keeps whole vectors in the index's rows, and in lists once it is trained. Other kinds may build on it.
type stored struct{ *Index }

func (x stored) exact(_ *task, p plan) (plan, error) {
	p.probes, p.candidates = 0, 0
	return p, nil
}

func (x stored) vectors(t *task, slots []int32, use func(int64, tensor.Tensor) error) error {
	return t.gather(x.rows, slots, use)
}

func (x stored) blocks() []block { return []block{x.rows, x.centroids, x.spans} }

func (x stored) describe(info *Info) { info.Lists = int64(len(x.lists)) }

func (x stored) drop() {}
