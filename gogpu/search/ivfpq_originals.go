package search

import (
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// originals keeps whole vectors at numbered places, in the host's memory or on disk. None ever moves. A copy can take
// more of them while the first is being read.
type originals struct {
	rowBytes int64
	end      int64
	unused   []int32
	segments []block // each of chunkBytes, whose pages cost nothing until they are written
	disk     *disk   // in place of segments
	sums     []uint32
}

// disk is read by system calls and never mapped, so a file that shrinks gives an error and not a signal.
type disk struct {
	// The first places are in the file that the index was loaded from, which is never written.
	loaded     io.ReaderAt
	loadedRows int64
	opened     *os.File // behind `loaded`
	// The rest are in a file that has no name, so that it goes when the index or the process does.
	added  *os.File
	folder string
	// chosen says that the user named the folder. Otherwise the temporary one will do too.
	chosen bool
}

func (d *disk) close() {
	if d != nil {
		_, _ = d.opened.Close(), d.added.Close() // either may be nil, and nothing in them is needed
	}
}

// outermost is Outer, through any number of sections.
func outermost(section *io.SectionReader) (from io.ReaderAt, offset, length int64) {
	from, offset, length = section.Outer()
	if outer, ok := from.(*io.SectionReader); ok {
		var shift int64
		from, shift, _ = outermost(outer)
		offset += shift
	}
	return from, offset, length
}

// readInPlace keeps a file open, so that its contents outlast its name.
func (d *disk) readInPlace(section *io.SectionReader, rows int64) error {
	from, offset, length := outermost(section)
	source := behind(&from)
	if file, ok := (*source).(*os.File); ok {
		descriptor, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		d.opened = os.NewFile(uintptr(descriptor), file.Name())
		*source = d.opened
	}
	d.loaded, d.loadedRows = io.NewSectionReader(from, offset, length), rows
	return nil
}

func (d *disk) create(op string) (err error) {
	const pattern = ".gogpu-vectors-"
	if d.added, err = os.CreateTemp(d.folder, pattern); err != nil && !d.chosen {
		d.folder = ""
		d.added, err = os.CreateTemp("", pattern)
	}
	if err != nil {
		return d.cannotWrite(op, err)
	}
	_ = os.Remove(d.added.Name()) // if it fails, the file only outlives the index
	return nil
}

func (d *disk) cannotWrite(op string, err error) error {
	return fault.Other.Errorf("%s: cannot keep the vectors in %q: %w", op, cmp.Or(d.folder, os.TempDir()), store.Cause(err))
}

func (o *originals) loadedRows() int64 {
	if o.disk == nil {
		return 0
	}
	return o.disk.loadedRows
}

// trim gives back the disk that a failed write took.
func (o *originals) trim() {
	if o.disk != nil && o.disk.added != nil {
		_ = o.disk.added.Truncate((o.end - o.loadedRows()) * o.rowBytes) // if it fails, later vectors take the room
	}
}

func (o *originals) free(place int32) {
	if int64(place) >= o.loadedRows() {
		o.unused = append(o.unused, place)
	}
}

func (o *originals) segmentRows() int64 { return chunkBytes / o.rowBytes }

// reserve finds places for more vectors.
func (o *originals) reserve(t *task, count int64) ([]int32, error) {
	// The places in a loaded file are never used again, so there can be more places than vectors.
	if o.end+count-int64(len(o.unused)) > scan.MaxRows {
		return nil, fault.Value.Errorf("%s: an index has room for at most %d vectors, with those removed since it was loaded: "+
			"save it and load it again", t.Op, scan.MaxRows)
	}
	left := max(0, len(o.unused)-int(count))
	places := append(make([]int32, 0, count), o.unused[left:]...)
	slices.Sort(places)
	for o.unused = o.unused[:left]; int64(len(places)) < count; o.end++ {
		places = append(places, int32(o.end))
	}
	if o.disk != nil {
		if o.sums = append(o.sums, make([]uint32, o.end-int64(len(o.sums)))...); o.disk.added == nil && o.end > o.loadedRows() {
			return places, o.disk.create(t.Op)
		}
		return places, nil
	}
	for int64(len(o.segments))*o.segmentRows() < o.end {
		if _, err := t.hostBytes(chunkBytes); err != nil {
			return nil, err
		}
		o.segments = append(o.segments, t.owned[len(t.owned)-1])
	}
	return places, nil
}

func (o *originals) inMemory(place int32) []byte {
	rows := o.segmentRows()
	return tensor.Slice[byte](o.segments[int64(place)/rows].values+uintptr(int64(place)%rows*o.rowBytes), o.rowBytes)
}

// inTasks shares out places, with about a huge page of rows in each task.
func (o *originals) inTasks(t *task, places []int32, body func(first int64, places []int32) error) error {
	step := max(1, 2<<20/o.rowBytes)
	return cpu.For(t.ctx, cpu.Workers(), dispatch.CeilDiv(int64(len(places)), step), func(_ int, task int64) error {
		return body(task*step, places[task*step:min(int64(len(places)), (task+1)*step)])
	})
}

// write fills places that reserve gave, from rows on the host.
func (o *originals) write(t *task, places []int32, rows uintptr, pitch int64) error {
	return o.inTasks(t, places, func(first int64, places []int32) error {
		var run []byte
		for i, place := range places {
			row := tensor.Slice[byte](rows+uintptr((first+int64(i))*pitch), o.rowBytes)
			if o.disk == nil {
				copy(o.inMemory(place), row)
				continue
			}
			if o.sums[place] = crc32.Checksum(row, store.Castagnoli); int64(place) < o.loadedRows() {
				continue
			}
			if run == nil {
				run = make([]byte, 0, int64(len(places))*o.rowBytes)
			}
			if run = append(run, row...); i+1 == len(places) || places[i+1] != place+1 {
				if _, err := o.disk.added.WriteAt(run, (int64(place)+1-o.loadedRows())*o.rowBytes-int64(len(run))); err != nil {
					return o.disk.cannotWrite(t.Op, err)
				}
				run = run[:0]
			}
		}
		return nil
	})
}

func (o *originals) read(op string, place int32, to []byte) (err error) {
	if o.disk == nil {
		copy(to, o.inMemory(place))
		return nil
	}
	name := "the index's own file"
	if to = to[:o.rowBytes]; int64(place) >= o.loadedRows() {
		_, err = o.disk.added.ReadAt(to, (int64(place)-o.loadedRows())*o.rowBytes)
	} else if _, err = o.disk.loaded.ReadAt(to, int64(place)*o.rowBytes); o.disk.opened != nil {
		name = o.disk.opened.Name()
	}
	switch {
	case errors.Is(err, io.EOF):
		err = errors.New("it has been truncated")
	case err == nil && crc32.Checksum(to, store.Castagnoli) == o.sums[place]:
		return nil
	case err == nil:
		err = errors.New("it has been changed")
	}
	return fault.Other.Errorf("%s: cannot read a vector from %q: %w", op, name, store.Cause(err))
}

// readAll fills dense rows on the host.
func (o *originals) readAll(t *task, places []int32, rows uintptr) error {
	return o.inTasks(t, places, func(first int64, places []int32) error {
		for i, place := range places {
			if err := o.read(t.Op, place, tensor.Slice[byte](rows+uintptr((first+int64(i))*o.rowBytes), o.rowBytes)); err != nil {
				return err
			}
		}
		return nil
	})
}
