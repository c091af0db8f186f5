package walk

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/search/scan"
	"gogpu/gogpu/tensor"
)

// searchKey selects a version of walk_search.cu.
type searchKey struct {
	dtype            tensor.DType
	coded            bool
	threads, cluster int
}

func (k searchKey) defines() []compile.Define {
	d := scan.StoredAs(k.dtype)
	d.Number("CODED", map[bool]int{true: 1}[k.coded])
	d.Number("BLOCK", k.threads)
	d.Number("CLUSTER", k.cluster)
	return d
}

func codesKernel(entry string) *dispatch.Builtin[tensor.DType] {
	return &dispatch.Builtin[tensor.DType]{File: "search/walk_codes.cu", Entry: entry, Defines: func(dtype tensor.DType) []compile.Define {
		return scan.StoredAs(dtype)
	}}
}

func weaveKernel(entry string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "search/walk_weave.cu", Entry: entry}
}

var (
	enterKernel  = &dispatch.Builtin[searchKey]{File: "search/walk_search.cu", Entry: "walk_enter", Defines: searchKey.defines}
	searchKernel = &dispatch.Builtin[searchKey]{File: "search/walk_search.cu", Entry: "walk_search", Defines: searchKey.defines}
	encodeKernel = codesKernel("walk_encode")
	decodeKernel = codesKernel("walk_decode")
	noteKernel   = weaveKernel("walk_note")
	pruneKernel  = weaveKernel("walk_prune")
	offerKernel  = weaveKernel("walk_offer")
	acceptKernel = weaveKernel("walk_accept")
	mendKernel   = weaveKernel("walk_mend")
)

// weaveThreads is THREADS of walk_weave.cu.
const weaveThreads = 128
