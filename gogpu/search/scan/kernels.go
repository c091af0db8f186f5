package scan

import (
	"slices"
	"strconv"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// problem is Problem of scan_problem.cuh, which describes its fields.
type problem struct {
	values, norms, ids, allow                         uintptr
	rows, dim, pitch, metric                          int64
	sumError, l2Error                                 float64
	count                                             int64
	exact, rounded, queries, verdicts, summaries      uintptr
	group, tiles                                      int64
	tileRows, tilesUsed, gathered, seats, work, works uintptr
}

// probing is Probing of scan_lists.cu.
type probing struct {
	spans                                      uintptr
	lists, probes, tileQueries                 int64
	probed, visits, members, starts, seatCount uintptr
}

// A verdict is what the GPU says of a query.
type verdict byte

const (
	searched verdict = iota
	notFinite
	tooLong
	crowded // too many rows come close to its best for one block to score
)

// The sizes of the kernels' structs.
const queryBytes, summaryBytes, spanBytes, tileBytes, seatBytes, visitBytes, hitBytes = 16, 8, 8, 24, 8, 8, 16

// types is in the order of the kernels' Type.
var types = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Float64}

// StoredAs defines the type of the rows, for a kernel that includes scan_problem.cuh.
func StoredAs(dtype tensor.DType) (d dispatch.Defines) {
	d.Number("STORED", slices.Index(types, dtype))
	return d
}

var prepareKernel = dispatch.Builtin[tensor.DType]{File: "search/scan_prepare.cu", Entry: "scan_prepare", Defines: func(dtype tensor.DType) []compile.Define {
	return append(StoredAs(dtype), compile.Define{Name: "MAX_NORM", Value: strconv.FormatFloat(MaxNorm, 'e', -1, 32) + "f"})
}}

func plainKernel(file, entry string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: file, Entry: entry}
}

var (
	joinKernel   = plainKernel("search/scan_lists.cu", "scan_join")
	planKernel   = plainKernel("search/scan_lists.cu", "scan_plan")
	gatherKernel = plainKernel("search/scan_lists.cu", "scan_gather")
	mergeKernel  = plainKernel("search/scan_merge.cu", "scan_merge")
)

// scanKey selects a version of either scan.
type scanKey struct {
	dtype         tensor.DType
	cosine, lists bool
	side          int // a group has side×side rows
	queries       int // in a tile
	cluster       int // 0 for scan_tiled
}

var (
	wgmmaKernel = dispatch.Builtin[scanKey]{File: "search/scan_wgmma.cu", Entry: "scan_wgmma", Defines: scanKey.defines}
	tiledKernel = dispatch.Builtin[scanKey]{File: "search/scan_tiled.cu", Entry: "scan_tiled", Defines: scanKey.defines}
)

func (k scanKey) defines() []compile.Define {
	d, bit := StoredAs(k.dtype), map[bool]int{true: 1}
	d.Number("BM", k.queries)
	d.Number("SIDE", k.side)
	d.Number("LISTS", bit[k.lists])
	d.Number("BY_COSINE", bit[k.cosine])
	if k.cluster > 0 {
		d.Number("STAGES", k.stages())
		d.Number("CLUSTER", k.cluster)
	}
	return d
}

func (k scanKey) stages() int { return 6 - k.queries/64 }

// block returns the threads of a block, and its bytes of shared memory.
func (k scanKey) block(capability int) (threads, shared int) {
	if k.cluster > 0 {
		consumers := k.queries / 64
		return 128 * (1 + consumers), k.stages()*((k.queries+tileRows)*128+16) + consumers*2*tileRows*4
	}
	shared = (k.queries + tileRows) * (128 + 16)
	if capability >= 80 {
		shared *= 2
	}
	return 256, shared
}

type finishKey struct {
	dtype   tensor.DType
	threads int
}

// queueRows is QUEUE of scan_finish.cu.
const queueRows = 256

var finishKernel = dispatch.Builtin[finishKey]{File: "search/scan_finish.cu", Entry: "scan_finish", Defines: func(k finishKey) []compile.Define {
	d := StoredAs(k.dtype)
	d.Number("BLOCK", k.threads)
	return d
}}

// poolRoom is the number of hits that scan_finish holds. It is enough that a usual round sorts them once.
func poolRoom(k int64) int64 { return k + k/4 + 2*queueRows }

// launch queues a kernel whose first argument is a problem.
func launch[K comparable](t *dispatch.Target, b *dispatch.Builtin[K], key K, config cuda.Config, p *problem, rest func(*cuda.Params)) error {
	params := cuda.NewParams()
	defer params.Release()
	params.Bytes(cuda.BytesOf([]problem{*p}))
	rest(params)
	return b.LaunchWith(t, key, config, params)
}

// following is the shape of a launch that may start while the one before it runs.
func following(t *dispatch.Target, blocks int64, threads, shared int) cuda.Config {
	return cuda.Config{Grid: cuda.Dim{blocks, 1, 1}, Block: cuda.Dim{int64(threads), 1, 1}, Shared: shared, Early: t.GPU.Capability() >= 90}
}
