package search

import (
	"gogpu/gogpu/compile"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

// only is the key of a kernel that has one version.
type only struct{}

func plain(name string) *dispatch.Builtin[only] {
	return &dispatch.Builtin[only]{File: "search/" + name + ".cu", Entry: name}
}

type conversion struct{ from, to tensor.DType }

var (
	ingestRows = &dispatch.Builtin[conversion]{File: "search/index_ingest.cu", Entry: "index_ingest", Defines: func(c conversion) []compile.Define {
		var d dispatch.Defines
		d.DType("SOURCE", c.from)
		d.DType("T", c.to)
		return d
	}}
	allowCollect = &dispatch.Builtin[tensor.DType]{File: "search/index_allow_collect.cu", Entry: "index_allow_collect", Defines: func(ids tensor.DType) []compile.Define {
		var d dispatch.Defines
		d.DType("T", ids)
		return d
	}}
	allowList = plain("index_allow_list")
	allowMark = plain("index_allow_mark")
)
