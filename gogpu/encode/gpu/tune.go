package gpu

import (
	"strconv"
	"strings"

	"gogpu/gogpu/encode/model"
)

func tuning() map[string]int { return map[string]int{} }

var last string

// Retune is temporary.
func Retune(of model.Pass, text string) {
	p := of.(*pass)
	if text != last {
		clear(p.graphs)
	}
	last = text
	clear(p.tune)
	for _, f := range strings.Fields(text) {
		k, v, _ := strings.Cut(f, "=")
		p.tune[k], _ = strconv.Atoi(v)
	}
}
